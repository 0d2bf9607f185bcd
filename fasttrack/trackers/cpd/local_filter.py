"""The correlation filter that carries the long-term tracker's box between verifications."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from fasttrack.core.arrays import Array, Floats
from fasttrack.trackers.cpd.parameters import CPDParameters
from fasttrack.trackers.cpd.shape import overlap, sides
from fasttrack.trackers.cpd.stored import Stored
from fasttrack.trackers.kcf import KCFTracker
from fasttrack.trackers.siamese.base import moved

_ONLY_ROW = np.zeros(1, np.int64)


class Prediction(NamedTuple):
    """The filter's box on a new frame.

    Attributes:
        falters: Its score is far below its running mean.
        has_weakened: Its score has fallen since the last verification.
    """

    xyxy: Floats
    falters: bool
    has_weakened: bool


class LocalFilter(Stored):
    """A correlation filter, and a running offset from its box to the network's."""

    STORED = (
        *("_filter", "_xyxy", "_is_visible", "_offset", "_network_share"),
        *("_score", "_mean_score", "_verified_score", "_frames"),
    )

    def __init__(self, parameters: CPDParameters) -> None:
        self._parameters = parameters
        self._filter = KCFTracker.create_backend(rotation=parameters.rotation, threads=1)

    def start(self, frame: Array, xyxy: Floats) -> None:
        """Learn the target on its first frame."""
        self._filter.start(frame, xyxy[None], _ONLY_ROW)
        self._xyxy, self._is_visible = xyxy, True
        self._offset, self._network_share = np.zeros(4), self._parameters.rigid_network_share
        self._score = self._mean_score = self._parameters.rigid_score
        self._frames, self._verified_score = 1, 0.0

    @property
    def deformability(self) -> float:
        """0 for a target that the filter follows with ease, up to 1 for one that it barely does."""
        p = self._parameters
        share = (p.rigid_score - self._mean_score) / (p.rigid_score - p.deformable_score)
        return min(max(share, 0.0), 1.0)

    @property
    def score(self) -> float:
        """The filter's score on the last frame."""
        return self._score

    @property
    def steadiness(self) -> float:
        """The last score as a share of the running mean, up to 1."""
        return self._score / self._mean_score if self._score < self._mean_score else 1.0

    def set_learning(self, learning: bool) -> None:
        """Let the filter adapt to the target, or freeze it."""
        self._filter.learning = learning

    def mark_verified(self) -> None:
        """Note that the box on this frame has been found right."""
        self._verified_score = self._score

    def advance(self, frame: Array) -> Prediction:
        """Move on by one frame."""
        p = self._parameters
        table = self._filter.update(frame, None)
        self._xyxy, score, self._is_visible = table[0, :4], table.item(4), table.item(5) > 0
        falters = not self._is_visible or score < p.falter_share * self._mean_score
        self._score, self._frames = score, self._frames + 1
        self._mean_score += max(p.score_rate, 1 / self._frames) * (score - self._mean_score)
        has_weakened = score < p.weaker_share * self._verified_score
        return Prediction(self._shifted(self._network_share), falters, has_weakened)

    def blend(self, frame: Array, found: Floats) -> Floats:
        """Mix in the network's box for the same object on this frame, and return the result."""
        p = self._parameters
        if not self._is_visible:
            return self.move(frame, found, p.drift_learning_rate, p.rigid_network_share)
        seen = (found - self._xyxy) / sides(self._xyxy)
        self._offset = self._offset + p.offset_rate * (seen - self._offset)
        extra_share = self.deformability * (p.deformable_network_share - p.rigid_network_share)
        self._network_share = p.rigid_network_share + extra_share
        mixed = self._shifted(self._network_share)
        is_small = sides(self._xyxy)[:2].prod() < p.small_side**2
        least_iou = p.small_drift_iou if is_small else p.drift_iou
        if overlap(self._shifted(1.0), self._xyxy) < least_iou:
            return self.move(frame, mixed, p.drift_learning_rate, size_rate=1.0)
        return mixed

    def move(self, frame: Array, xyxy: Floats, learning_rate: float, size_rate: float) -> Floats:
        """Put the filter on a box, adopting its size by `size_rate`, and return the new box."""
        box = moved(self._shifted(self._network_share), xyxy, size_rate, frame.shape)
        self._filter.correct(frame, box[None], _ONLY_ROW, learning_rate)
        self._xyxy, self._offset = box, np.zeros(4)
        return box

    def rescale(self, factors: Floats) -> None:
        """Follow a change of frame size."""
        self._filter.rescale(*factors[:2].tolist())
        self._xyxy = self._xyxy * factors

    def _shifted(self, share: float) -> Floats:
        return self._xyxy + share * self._offset * sides(self._xyxy)
