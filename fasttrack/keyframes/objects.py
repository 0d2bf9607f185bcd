"""What is known of each object, a column for each fact so that a frame costs few NumPy calls."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fasttrack.core.arrays import Array, Bools, Floats, Floats32, Ints
from fasttrack.core.detections import Detections
from fasttrack.core.geometry import xyxy_to_cxcywh

LSTM_CHANNELS = 32


@dataclass
class Objects:
    """N objects. Boxes are (N, 4) cxcywh, and velocities are (N, 2) pixels a frame.

    Attributes:
        key: A serial number; the public id is only given when an object is first reported.
        box: The best estimate.
        tracked_box: Where the tracker puts the object.
        anchor: The estimate when the object was last detected.
        surprise: That detection minus the estimate just before it.
        usual_size: (N, 2) a slow average of the detected width and height.
        velocity: Follows the tracker from frame to frame.
        anchor_velocity: The velocity when the object was last detected.
        confidence: The paper's c, as of the last keyframe.
        last_confidence: That of the last detection.
        mean_confidence: The paper's mean detection confidence.
        hits: The paper's n: how many keyframes detected it.
        misses: How many keyframes in a row did not.
        unseen_frames: Frames since it was last detected.
        score: The paper's tracking score s.
        trust: In 0..1; falls on every frame with a poor score, until the next detection.
        hidden: For a missed object, the share of it that a detected one covered.
        classes: (N, 2) the leading class and its rival.
        votes: (N, 2) their summed confidences: the two largest entries of the paper's n·c̄·p.
        look: (N, D) colours, to tell objects apart.
        likeness: How well the last detection's look agreed with it.
        memory: (N, 64) the LSTM's output and cell state.
    """

    key: Ints
    box: Floats
    tracked_box: Floats
    anchor: Floats
    surprise: Floats
    usual_size: Floats
    velocity: Floats
    anchor_velocity: Floats
    confidence: Floats
    last_confidence: Floats
    mean_confidence: Floats
    hits: Ints
    misses: Ints
    unseen_frames: Ints
    score: Floats
    trust: Floats
    hidden: Floats
    classes: Ints
    votes: Floats
    look: Floats32
    likeness: Floats
    memory: Floats32

    @classmethod
    def open(cls, found: Detections, look: Floats32, first_key: int) -> Objects:
        """A new object for each detection."""
        count = len(found)
        box = xyxy_to_cxcywh(found.xyxy)
        return cls(
            key=np.arange(first_key, first_key + count, dtype=np.int64),
            box=box,
            tracked_box=box.copy(),
            anchor=box.copy(),
            surprise=np.zeros((count, 4)),
            usual_size=box[:, 2:].copy(),
            velocity=np.zeros((count, 2)),
            anchor_velocity=np.zeros((count, 2)),
            confidence=found.confidence.copy(),
            last_confidence=found.confidence.copy(),
            mean_confidence=found.confidence.copy(),
            hits=np.ones(count, np.int64),
            misses=np.zeros(count, np.int64),
            unseen_frames=np.zeros(count, np.int64),
            score=np.ones(count),
            trust=np.ones(count),
            hidden=np.zeros(count),
            classes=found.class_id[:, None].repeat(2, axis=1),
            votes=found.confidence[:, None] * (1.0, 0.0),
            look=look,
            likeness=np.ones(count),
            memory=np.zeros((count, 2 * LSTM_CHANNELS), np.float32),
        )

    def __len__(self) -> int:
        return len(self.key)

    def __getitem__(self, rows: Array) -> Objects:
        return Objects(*[column[rows] for column in vars(self).values()])

    def __add__(self, other: Objects) -> Objects:
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return Objects(*[np.concatenate(pair) for pair in pairs])

    def coasted_box(self) -> Floats:
        """Where each object would be, had it kept its velocity since its last detection."""
        box = self.anchor.copy()
        box[:, :2] += self.anchor_velocity * self.unseen_frames[:, None]
        return box

    def rescale(self, x_factor: float, y_factor: float) -> None:
        """Follow a change of frame size."""
        for box in (self.box, self.tracked_box, self.anchor, self.surprise):
            box *= (x_factor, y_factor, x_factor, y_factor)
        for pair in (self.usual_size, self.velocity, self.anchor_velocity):
            pair *= (x_factor, y_factor)


class Estimate(NamedTuple):
    """The objects on one frame, however unsure, in order of key. No array is changed later."""

    key: Ints
    xyxy: Floats
    confidence: Floats
    class_id: Ints
    score: Floats
    detected: Bools


def coverage(iou: Floats, box: Floats) -> Floats:
    """(N, N) the share of box i that lies in box j, from their IoUs and cxcywh."""
    area = box[:, 2] * box[:, 3]
    return iou / (1 + iou) * (1 + area / area[:, None])
