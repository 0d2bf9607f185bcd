"""Look-alikes near the target, each followed by a cheap filter."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from fasttrack.core.arrays import Array, Floats, Floats32
from fasttrack.core.boxes import box_iou
from fasttrack.trackers.cpd.shape import boxes_apart
from fasttrack.trackers.exclusion import COINCIDING_IOU
from fasttrack.trackers.kcf import KCFTracker

# Rivals are followed while they are within this many boxes of the target.
RIVAL_BOXES = 3.0


@dataclass(eq=False)
class Rival:
    """An object that surely is not the target, and its descriptor."""

    xyxy: Floats
    vector: Floats32


class Rivals:
    """The rivals in this shot. One is dropped as soon as its filter loses it."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._filters = KCFTracker.create_backend("fast", threads=1)
        self._rivals: list[Rival] = []

    def __len__(self) -> int:
        return len(self._rivals)

    def add(self, frame: Array, rival: Rival) -> None:
        """Follow a rival, in place of the one that is there already or else of the oldest."""
        x1, y1, x2, y2 = rival.xyxy.tolist()
        is_inside = 0 < x1 + x2 < 2 * frame.shape[1] and 0 < y1 + y2 < 2 * frame.shape[0]
        if not (is_inside and self._capacity):
            return
        if known := self.at(rival.xyxy, COINCIDING_IOU):
            self.remove(known)
        elif len(self) == self._capacity:
            self.remove(self._rivals[0])
        self._filters.start(frame, rival.xyxy[None], np.array([len(self)]))
        self._rivals.append(rival)

    def at(self, xyxy: Floats, least_iou: float) -> Rival | None:
        """The rival that overlaps a box the most, if it does by this much."""
        if not self._rivals:
            return None
        ious = box_iou(xyxy, np.array([rival.xyxy for rival in self._rivals]))[0]
        return self._rivals[ious.argmax()] if ious.max() >= least_iou else None

    def advance(self, frame: Array) -> None:
        """Move on by one frame."""
        if self._rivals:
            table = self._filters.update(frame, None)
            for rival, row in zip(self._rivals, table, strict=True):
                rival.xyxy = row[:4]
            self._keep([visible > 0 for visible in table[:, 5].tolist()])

    def keep_near(self, xyxy: Floats) -> None:
        """Drop the rivals that are too far from the target's box to be confused with it."""
        self._keep([boxes_apart(rival.xyxy, xyxy) <= RIVAL_BOXES for rival in self._rivals])

    def remove(self, rival: Rival) -> None:
        """Stop following a rival."""
        self._keep([other is not rival for other in self._rivals])

    def clear(self) -> None:
        """Stop following all of them."""
        self._keep([False] * len(self))

    def rescale(self, factors: Floats) -> None:
        """Follow a change of frame size."""
        self._filters.rescale(*factors[:2].tolist())
        for rival in self._rivals:
            rival.xyxy = rival.xyxy * factors

    def state(self) -> dict[str, Any]:
        """The rivals as plain data."""
        return {"filters": self._filters.state(), "rivals": [vars(r) for r in self._rivals]}

    def restore(self, state: dict[str, Any]) -> None:
        """Take back what `state` gave."""
        self._filters.restore(state["filters"])
        self._rivals = [Rival(**fields) for fields in state["rivals"]]

    def _keep(self, mask: list[bool]) -> None:
        if not all(mask):
            self._filters.keep(np.array(mask))
            self._rivals = [rival for rival, kept in zip(self._rivals, mask, strict=True) if kept]
