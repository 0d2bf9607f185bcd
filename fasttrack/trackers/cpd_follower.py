"""The correlation filter that carries the long-term tracker's box between checks."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from fasttrack.core.arrays import Array, Floats
from fasttrack.core.boxes import paired_iou
from fasttrack.trackers.kcf import KCFTracker
from fasttrack.trackers.siamese import moved

# The filter falters when its score falls below this share of its running mean.
FALTER_SHARE = 0.55
SCORE_RATE = 0.1
# The filter is steadier and the network sees changes of shape; a mix beats either alone.
NETWORK_SHARE = 0.5
# Once the filter has been restarted on a box from the network, it knows the outline no better.
RESTARTED_NETWORK_SHARE = 0.8
OFFSET_RATE = 0.5
# The filter itself is moved only when the two persistently overlap less than this.
DRIFT_IOU = 0.6
DRIFT_LEARNING_RATE = 0.15


class Guess(NamedTuple):
    """The box after one frame, and whether the filter had trouble finding it."""

    xyxy: Floats
    falters: bool


class Follower:
    """A filter, and a running offset from its box to the network's."""

    def __init__(self, frame: Array, xyxy: Floats) -> None:
        self._filter = KCFTracker()
        self._filter.init(frame, xyxy)
        self._filtered, self._is_visible = xyxy, True
        self._offset = np.zeros(4)
        self._usual_score, self._network_share = 0.0, NETWORK_SHARE

    def set_learning(self, learning: bool) -> None:
        """Let the filter adapt to the target, or freeze it."""
        self._filter.learning = learning

    def distrust(self) -> None:
        """Note that the filter no longer descends from the user's box."""
        self._network_share = RESTARTED_NETWORK_SHARE

    def advance(self, frame: Array) -> Guess:
        """Move on by one frame."""
        self._filtered, score, self._is_visible = self._filter.update(frame)
        falters = not self._is_visible or score < FALTER_SHARE * self._usual_score
        if self._filter.learning:
            self._usual_score += SCORE_RATE * (score - self._usual_score)
        return Guess(self._shifted(self._network_share), falters)

    def blend(self, frame: Array, found: Floats) -> Floats:
        """Take in the network's box for the same object on this frame, and return the mix."""
        if not self._is_visible:
            return self.move(frame, found, DRIFT_LEARNING_RATE, size_rate=NETWORK_SHARE)
        seen = (found - self._filtered) / self._sides()
        self._offset = self._offset + OFFSET_RATE * (seen - self._offset)
        mixed = self._shifted(self._network_share)
        if paired_iou(self._shifted(1.0), self._filtered)[0] < DRIFT_IOU:
            return self.move(frame, mixed, DRIFT_LEARNING_RATE, size_rate=1.0)
        return mixed

    def move(self, frame: Array, xyxy: Floats, learning_rate: float, size_rate: float) -> Floats:
        """Put the filter on a box, adopting its size by `size_rate`, and return the new box."""
        box = moved(self._shifted(self._network_share), xyxy, size_rate, frame.shape)
        self._filter.correct(frame, box, learning_rate * self._filter.learning)
        self._filtered, self._offset = box, np.zeros(4)
        return box

    def rescale(self, factors: Floats) -> None:
        """Follow a change of frame size. The filter notices it by itself."""
        self._filtered = self._filtered * factors

    def _shifted(self, share: float) -> Floats:
        return self._filtered + share * self._offset * self._sides()

    def _sides(self) -> Floats:
        x1, y1, x2, y2 = self._filtered.tolist()
        return np.array([x2 - x1, y2 - y1] * 2)
