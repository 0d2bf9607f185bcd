"""What is known of each track, in one table that the kernels walk row by row."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from fasttrack.core.arrays import Array, Bools, Floats, Floats32, Ints
from fasttrack.keyframes.tracks import kernels

LSTM_CHANNELS = 32
_WIDTH = kernels.LAYOUT.itemsize // 8


class Observations(NamedTuple):
    """M detections on one keyframe, as association sees them.

    Attributes:
        box: (M, 4) cxcywh.
        appearance: (M, D) unit vectors; zero where the picture says nothing.
        clarity: In 0..1; low for a weak detection, and for one that another covers.
    """

    box: Floats
    confidence: Floats
    class_id: Ints
    appearance: Floats32
    clarity: Floats

    def take(self, rows: Array) -> Observations:
        columns: list[Any] = [column[rows] for column in self]
        return Observations(*columns)


class _Column:
    """A view of the table's column of the same name."""

    def __set_name__(self, owner: type, name: str) -> None:
        assert kernels.LAYOUT.fields is not None
        kind, offset = kernels.LAYOUT.fields[name][:2]
        first = offset // 8
        self._index = (slice(None), slice(first, first + kind.shape[0]) if kind.shape else first)

    def __get__(self, tracks: Tracks, owner: type) -> Floats:
        return tracks.values[self._index]

    def __set__(self, tracks: Tracks, values: Any) -> None:
        tracks.values[self._index] = values


class Tracks:
    """N tracks. Boxes are cxcywh. Velocities are pixels a frame, apart from the camera's motion.

    Attributes:
        key: A serial number.
        tracker_id: The public id; 0 until the track is first reported.
        box: The best estimate.
        tracked_box: Where the tracker puts the object.
        anchor: The estimate when the object was last detected.
        innovation: That detection minus the estimate just before it.
        usual_size: A slow average of the detected width and height.
        velocity: Follows the tracker from frame to frame.
        anchor_velocity: Follows the detections.
        growth: The change of log size a frame.
        rest_box, rest_seconds: Where the object last stood still, and for how long.
        confidence: The paper's c, as of the last keyframe.
        last_confidence: That of the last detection.
        mean_confidence: The paper's mean detection confidence.
        hits: The paper's n: how many keyframes detected it.
        misses: How many keyframes in a row did not.
        unseen_frames, unseen_seconds: The time since it was last detected.
        score: The paper's tracking score s.
        trust: In 0..1; falls on every frame with a poor score, until the next detection.
        hidden: For a missed object, the share of it that a detected one covered.
        classes: The leading class and its rival.
        votes: Their summed confidences: the two largest entries of the paper's n·c̄·p.
        similarity: How well the last detection's appearance agreed with the track's.
        appearance: (N, D) a weighted sum of the detections' appearances, old ones fading.
        memory: (N, 64) the LSTM's output and cell state.
    """

    key, tracker_id = _Column(), _Column()
    box, tracked_box, anchor, innovation = _Column(), _Column(), _Column(), _Column()
    usual_size, velocity, anchor_velocity, growth = _Column(), _Column(), _Column(), _Column()
    rest_box, rest_seconds = _Column(), _Column()
    confidence, last_confidence, mean_confidence = _Column(), _Column(), _Column()
    hits, misses, unseen_frames, unseen_seconds = _Column(), _Column(), _Column(), _Column()
    score, trust, hidden, similarity = _Column(), _Column(), _Column(), _Column()
    classes, votes = _Column(), _Column()

    def __init__(self, values: Floats, appearance: Floats32, memory: Floats32) -> None:
        self.values, self.appearance, self.memory = values, appearance, memory

    @classmethod
    def zeros(cls, count: int, appearance_length: int) -> Tracks:
        return cls(
            np.zeros((count, _WIDTH)),
            np.zeros((count, appearance_length), np.float32),
            np.zeros((count, 2 * LSTM_CHANNELS), np.float32),
        )

    @classmethod
    def open(cls, seen: Observations, first_key: int) -> Tracks:
        """A new track for each observation."""
        new = cls.zeros(*seen.appearance.shape)
        new.key = np.arange(first_key, first_key + len(new))
        new.box = new.tracked_box = new.anchor = new.rest_box = seen.box
        new.usual_size = seen.box[:, 2:]
        new.confidence = new.last_confidence = new.mean_confidence = seen.confidence
        new.hits = new.score = new.trust = new.similarity = 1.0
        new.classes = seen.class_id[:, None]
        new.votes[:, 0] = seen.confidence
        new.appearance[:] = seen.appearance * seen.clarity[:, None]
        return new

    @property
    def is_parked(self) -> Bools:
        return self.rest_seconds >= kernels.PARKED_SECONDS

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: Array | slice) -> Tracks:
        """The chosen rows: a view for a slice, and a copy otherwise."""
        return Tracks(self.values[rows], self.appearance[rows], self.memory[rows])

    def __setitem__(self, rows: Array, other: Tracks) -> None:
        self.values[rows], self.appearance[rows] = other.values, other.appearance

    def __add__(self, other: Tracks) -> Tracks:
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return Tracks(*[np.concatenate(pair) for pair in pairs])

    def copy(self) -> Tracks:
        return Tracks(self.values.copy(), self.appearance.copy(), self.memory.copy())

    def state(self) -> dict[str, Array]:
        """Every column by name."""
        names = (*(kernels.LAYOUT.names or ()), "appearance", "memory")
        return {name: getattr(self, name).copy() for name in names}

    @classmethod
    def from_state(cls, state: dict[str, Array], appearance_length: int) -> Tracks:
        """Columns that `state` lacks are zero, and so is an appearance of another length."""
        tracks = cls.zeros(len(state["key"]), appearance_length)
        for name, column in state.items():
            if getattr(tracks, name).shape == column.shape:
                getattr(tracks, name)[:] = column
        return tracks


# The columns of an estimate, which has a row for each followed track on one frame.
XYXY, CONFIDENCE, CLASS_ID, SCORE, DETECTED = slice(0, 4), 4, 5, 6, 7


def side_of(box: Floats) -> Floats:
    """The geometric mean of width and height, of cxcywh boxes or of sizes."""
    return np.sqrt(box[..., -2] * box[..., -1])


def matching_keys(keys: Floats | Ints, others: Floats | Ints) -> tuple[Ints, Ints]:
    """The places in `keys` of those that are among `others`, and their places there."""
    if not len(others):
        return np.empty(0, np.int64), np.empty(0, np.int64)
    order = others.argsort()
    places = order[others.searchsorted(keys, sorter=order) % len(others)]
    rows = np.flatnonzero(others[places] == keys)
    return rows, places[rows]
