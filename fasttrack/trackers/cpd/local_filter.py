"""The correlation filter that carries the long-term tracker's box between verifications."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from fasttrack.core.arrays import Array, Floats
from fasttrack.trackers.cpd.shape import overlap, sides
from fasttrack.trackers.cpd.stored import Stored
from fasttrack.trackers.kcf import KCFTracker
from fasttrack.trackers.siamese.base import moved

# How fast the mean of the filter's score moves.
SCORE_RATE = 0.1
# A score below this share of the one at the last verification calls for the next.
WEAKER_SHARE = 0.8
# The filter's mean score tells a rigid target from a deformable one.
RIGID_SCORE, DEFORMABLE_SCORE = 0.77, 0.45
# The network's share of the box. It is far better than the filter only on deformable targets.
RIGID_NETWORK_SHARE, DEFORMABLE_NETWORK_SHARE = 0.6, 0.92
# The filter tracks better when left alone, so it is moved only below this IoU with the network.
DRIFT_IOU = 0.55
# How much the filter learns of the box that it is moved to.
LEARNING_RATE = 0.3
# Below this side, in pixels, the filter hardly follows a change of size, so it is moved sooner.
SMALL_SIDE, SMALL_DRIFT_IOU = 40.0, 0.75

_ONLY_ROW = np.zeros(1, np.int64)


class Prediction(NamedTuple):
    """The filter's box on a new frame.

    Attributes:
        falters: It does not see the target.
        has_weakened: Its score has fallen since the last verification.
    """

    xyxy: Floats
    falters: bool
    has_weakened: bool


class LocalFilter(Stored):
    """A correlation filter, and the offset from its box to the network's last one."""

    STORED = (
        *("_filter", "_xyxy", "_is_visible", "_offset", "_network_share"),
        *("_score", "_mean_score", "_verified_score", "_frames"),
    )

    def __init__(self, rotation: bool) -> None:
        self._filter = KCFTracker.create_backend(rotation=rotation, threads=1)

    def start(self, frame: Array, xyxy: Floats) -> None:
        """Learn the target on its first frame."""
        self._filter.start(frame, xyxy[None], _ONLY_ROW)
        self._xyxy, self._is_visible = xyxy, True
        self._offset, self._network_share = np.zeros(4), RIGID_NETWORK_SHARE
        self._score = self._mean_score = RIGID_SCORE
        self._frames, self._verified_score = 1, 0.0

    @property
    def deformability(self) -> float:
        """0 for a target that the filter follows with ease, up to 1 for one that it barely does."""
        share = (RIGID_SCORE - self._mean_score) / (RIGID_SCORE - DEFORMABLE_SCORE)
        return min(max(share, 0.0), 1.0)

    @property
    def score(self) -> float:
        """The filter's score on the last frame."""
        return self._score

    def set_learning(self, learning: bool) -> None:
        """Let the filter adapt to the target, or freeze it."""
        self._filter.learning = learning

    def mark_verified(self) -> None:
        """Note that the box on this frame has been found right."""
        self._verified_score = self._score

    def advance(self, frame: Array) -> Prediction:
        """Move on by one frame."""
        table = self._filter.update(frame, None)
        self._xyxy, score, self._is_visible = table[0, :4], table.item(4), table.item(5) > 0
        self._score, self._frames = score, self._frames + 1
        self._mean_score += max(SCORE_RATE, 1 / self._frames) * (score - self._mean_score)
        has_weakened = score < WEAKER_SHARE * self._verified_score
        return Prediction(self._shifted(self._network_share), not self._is_visible, has_weakened)

    def blend(self, frame: Array, found: Floats) -> Floats:
        """Mix in the network's box for the same object on this frame, and return the result."""
        if not self._is_visible:
            return self.move(frame, found)
        self._offset = (found - self._xyxy) / sides(self._xyxy)
        extra_share = self.deformability * (DEFORMABLE_NETWORK_SHARE - RIGID_NETWORK_SHARE)
        self._network_share = RIGID_NETWORK_SHARE + extra_share
        mixed = self._shifted(self._network_share)
        is_small = sides(self._xyxy)[:2].prod() < SMALL_SIDE**2
        least_iou = SMALL_DRIFT_IOU if is_small else DRIFT_IOU
        if overlap(found, self._xyxy) < least_iou:
            return self.move(frame, mixed)
        return mixed

    def move(self, frame: Array, xyxy: Floats, rate: float | None = None) -> Floats:
        """Put the filter on a box, with its centre in the frame, and return the result.

        It learns the box at `rate`, or else as usual, which is not at all while it is frozen.
        """
        box = moved(self._xyxy, xyxy, 1.0, frame.shape)
        rate = LEARNING_RATE * self._filter.learning if rate is None else rate
        self._filter.correct(frame, box[None], _ONLY_ROW, rate)
        self._xyxy, self._offset = box, np.zeros(4)
        return box

    def rescale(self, factors: Floats) -> None:
        """Follow a change of frame size."""
        self._filter.rescale(*factors[:2].tolist())
        self._xyxy = self._xyxy * factors

    def _shifted(self, share: float) -> Floats:
        return self._xyxy + share * self._offset * sides(self._xyxy)
