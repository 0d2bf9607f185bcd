"""Aggregation by a Bottleneck-LSTM, which corrects the rule's box, confidence and class.

It sees no class, position, size or shape, only how an object's evidence agrees with itself and
with its neighbours. That is why one model serves any detector and class set. Its corrections are
not fed back to the trackers, so recordings of the rule are exactly what it meets in use.
"""

from __future__ import annotations

import os
from collections.abc import Sequence

import numpy as np

from fasttrack.core.arrays import Floats32
from fasttrack.core.boxes import box_iou
from fasttrack.core.geometry import cxcywh_to_xyxy
from fasttrack.keyframes.aggregators import RuleAggregator
from fasttrack.keyframes.learned import load_network
from fasttrack.keyframes.objects import Estimate, Objects, coverage

# The columns of `evidence`, in order, with their widths.
EVIDENCE = {
    "box": 4,
    "tracked_box": 4,
    "anchor": 4,
    "surprise": 4,
    "usual_size": 2,
    "velocity": 2,
    "anchor_velocity": 2,
    "votes": 2,
    "frame_size": 2,
    "confidence": 1,
    "last_confidence": 1,
    "mean_confidence": 1,
    "hits": 1,
    "misses": 1,
    "unseen_frames": 1,
    "score": 1,
    "trust": 1,
    "likeness": 1,
    "hidden": 1,
    "stronger_overlap": 1,
    "stronger_cover": 1,
    "nearer_cover": 1,
    "weaker_support": 1,
}


def evidence(objects: Objects, frame_shape: Sequence[int]) -> Floats32:
    """(N, F) raw facts; the network turns them into features, which is faster than NumPy."""
    xyxy = cxcywh_to_xyxy(objects.box)
    strength = objects.confidence * objects.trust
    iou = box_iou(xyxy, xyxy)
    iou.flat[:: len(iou) + 1] = 0.0
    cover = coverage(iou, objects.box)
    stronger = (strength > strength[:, None]) * strength
    # On a ground plane, the object whose box ends lower hides the other.
    nearer = (xyxy[:, 3] > xyxy[:, 3, None]) * strength
    columns = (
        objects.box.T,
        objects.tracked_box.T,
        objects.anchor.T,
        objects.surprise.T,
        objects.usual_size.T,
        objects.velocity.T,
        objects.anchor_velocity.T,
        objects.votes.T,
        ([frame_shape[1]] * len(iou), [frame_shape[0]] * len(iou)),
        (
            objects.confidence,
            objects.last_confidence,
            objects.mean_confidence,
            objects.hits,
            objects.misses,
            objects.unseen_frames,
            objects.score,
            objects.trust,
            objects.likeness,
            objects.hidden,
        ),
        np.maximum.reduce(
            (iou * stronger, cover * stronger, cover * nearer, iou * (strength - stronger)), axis=2
        ),
    )
    return np.ascontiguousarray(np.concatenate(columns).T, np.float32)


class LstmAggregator(RuleAggregator):
    """The rule, corrected on every frame by the network in ``path``."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.network = load_network(path, "aggregator")

    def estimate(self, objects: Objects, frame_shape: Sequence[int]) -> Estimate:
        if not len(objects):
            return super().estimate(objects, frame_shape)
        result, objects.memory = self.network(evidence(objects, frame_shape), objects.memory)
        result = result.astype(np.float64)
        return Estimate(
            objects.key,
            result[:, :4],
            result[:, 4],
            np.where(result[:, 5] >= 0, objects.classes[:, 0], objects.classes[:, 1]),
            objects.score.copy(),
            objects.unseen_frames == 0,
        )
