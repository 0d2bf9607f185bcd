"""From the objects that are followed to those that the user sees."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from fasttrack.core.arrays import Ints
from fasttrack.core.detections import Detections
from fasttrack.core.geometry import clip_xyxy
from fasttrack.keyframes.objects import Estimate

FIRST_ID = 1
# Ids of ended objects are dropped in batches, so that most frames pay nothing for it.
SPARE_IDS = 256


class Reporter:
    """Keeps the confident objects in view, and numbers each when it is first reported."""

    def __init__(self, min_confidence: float) -> None:
        self.min_confidence = min_confidence
        self.class_names: Sequence[str] | None = None
        self._ids: dict[int, int] = {}
        self._next_id = FIRST_ID

    def report(self, estimate: Estimate, frame_shape: Sequence[int]) -> Detections:
        """One frame's result."""
        xyxy = clip_xyxy(estimate.xyxy, frame_shape)
        in_view = (xyxy[:, 2] > xyxy[:, 0]) & (xyxy[:, 3] > xyxy[:, 1])
        rows = (in_view & (estimate.confidence >= self.min_confidence)).nonzero()[0]
        return Detections(
            xyxy[rows],
            estimate.confidence[rows],
            estimate.class_id[rows],
            tracker_id=[self._id_of(key) for key in estimate.key[rows].tolist()],
            tracking_score=estimate.score[rows],
            detected=estimate.detected[rows],
            class_names=self.class_names,
        )

    def forget_all_but(self, *keys: Ints) -> None:
        """Keep memory from growing with the length of the video."""
        if len(self._ids) > sum(map(len, keys)) + SPARE_IDS:
            alive = set(np.concatenate(keys).tolist())
            self._ids = {key: number for key, number in self._ids.items() if key in alive}

    def _id_of(self, key: int) -> int:
        if key not in self._ids:
            self._ids[key] = self._next_id
            self._next_id += 1
        return self._ids[key]
