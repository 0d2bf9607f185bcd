"""NanoTrack v3, on its makers' public weights."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from fasttrack.core.arrays import Array, Floats, Floats32
from fasttrack.core.resample import crop
from fasttrack.matching.siamese import sigmoid
from fasttrack.models.runtime import Network
from fasttrack.models.store import find_model
from fasttrack.trackers.siamese import (
    SiameseGroup,
    SiameseTracker,
    Target,
    moved,
    padded_side,
    square_window,
)

# The geometry and the three weights of the makers' own tracker.
EXEMPLAR_SIDE, SEARCH_SIDE = 127, 255
CELLS, STRIDE = 15, 16
WINDOW_WEIGHT = 0.455
SHAPE_PENALTY = 0.138
SIZE_RATE = 0.348

# The network's own probability is near 1 on any object, so presence is read higher up its scale.
PRESENT_LOGIT = 2.5
LOGIT_SPREAD = 2.0

_CELL_OFFSETS = STRIDE * (np.indices((CELLS, CELLS))[::-1].reshape(2, -1) - CELLS // 2)
_WINDOW = WINDOW_WEIGHT * np.outer(np.hanning(CELLS), np.hanning(CELLS)).ravel()


class NanoTrack:
    """The two networks, and the choice of one box from their maps."""

    score_after_cut = 0.92

    def __init__(self, threads: int | None = None) -> None:
        backbone = find_model("nanotrack_v3_backbone")
        self._exemplar = Network(backbone, threads, [(1, 3, EXEMPLAR_SIDE, EXEMPLAR_SIDE)])
        self._search = Network(backbone, threads)
        self._head = Network(find_model("nanotrack_v3_head"), threads)

    def kernel(self, frame: Array, xyxy: Floats) -> Floats32:
        """The features of the exemplar around a box."""
        return self._exemplar(crop(frame, square_window(xyxy[None]), EXEMPLAR_SIDE))[0]

    def locate(self, frame: Array, kernel: Floats32, xyxy: Floats) -> tuple[Floats, float, float]:
        """The best box near `xyxy`, its logit, and the rate at which to adopt its size."""
        window = square_window(xyxy, SEARCH_SIDE / EXEMPLAR_SIDE)
        classes, edges = self._head(kernel, self._search(crop(frame, window[None], SEARCH_SIDE))[0])
        logits = (classes[0, 1] - classes[0, 0]).ravel()
        left, top, right, bottom = edges.reshape(4, -1)
        width, height = left + right, top + bottom
        growth = padded_side(width, height) / EXEMPLAR_SIDE
        stretch = (xyxy[2] - xyxy[0]) / (xyxy[3] - xyxy[1]) * height / width
        # penalty = exp(-k (max(r/r', r'/r) max(s/s', s'/s) - 1)), as in SiamRPN
        change = np.maximum(growth, 1 / growth) * np.maximum(stretch, 1 / stretch)
        trust = np.exp(SHAPE_PENALTY * (1 - change)) * (1 + np.tanh(logits / 2)) / 2
        best = int(((1 - WINDOW_WEIGHT) * trust + _WINDOW).argmax())
        x, y = _CELL_OFFSETS[:, best]
        box = np.array([x - left[best], y - top[best], x + right[best], y + bottom[best]])
        centre = np.tile(window[:2] + window[2:], 2) / 2
        found = centre + box * (window[2] - window[0]) / SEARCH_SIDE
        return found, float(logits[best]), SIZE_RATE * float(trust[best])

    def start(self, frame: Array, xyxy: Floats) -> Target:
        return Target(xyxy, (self.kernel(frame, xyxy),))

    def follow(self, frame: Array, targets: Sequence[Target]) -> list[Target]:
        # The makers' graphs take one window at a time.
        return [self._follow(frame, target) for target in targets]

    def _follow(self, frame: Array, target: Target) -> Target:
        found, logit, size_rate = self.locate(frame, target.template[0], target.xyxy)
        score = sigmoid((logit - PRESENT_LOGIT) / LOGIT_SPREAD)
        if logit < PRESENT_LOGIT:
            return target.lost(score)
        return target.seen(moved(target.xyxy, found, size_rate, frame.shape), score)


class NanoTracker(SiameseTracker):
    """Follows one target with NanoTrack v3. Its weights (2 MB) are downloaded on first use.

    Args:
        threads: How many the networks compute on; FASTTRACK_THREADS by default.
    """

    def __init__(self, threads: int | None = None) -> None:
        super().__init__(NanoTrack(threads))


class NanoGroup(SiameseGroup):
    """Many `NanoTracker` targets that share the networks."""

    def __init__(self, threads: int | None = None) -> None:
        super().__init__(NanoTrack(threads))
