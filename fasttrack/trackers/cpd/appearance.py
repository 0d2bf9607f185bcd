"""The networks that verify the target, each with its own memory of the target's appearance."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cache
from typing import ClassVar, NamedTuple

import numpy as np

from fasttrack.core.arrays import Array, Floats, Floats32
from fasttrack.core.boxes import nms
from fasttrack.matching.search import (
    CLOSE_SIDE,
    NEUTRAL_QUALITY,
    SAME_PEAK_IOU,
    Tile,
    look_closer,
)
from fasttrack.models.siamese import (
    KERNEL_CELLS,
    STRIDE,
    SiameseNetwork,
    centre_prior,
    window_around,
)
from fasttrack.trackers.cpd.classifier import Classifier
from fasttrack.trackers.cpd.shape import Margins, overlap
from fasttrack.trackers.cpd.stored import Stored
from fasttrack.trackers.siamese.base import square_window
from fasttrack.trackers.siamese.nano import CloseNanoTrack

# The running mean of the templates forgets one within about ten.
RECENT_RATE = 0.15
# Recent templates confirm their own mistakes, so the first keeps this share of the kernel.
FIRST_SHARE = 0.62
# A template with its background also matches the place that the target has left.
BARE_SHARE = 0.4
# Within one verification, a peak one box from the expected place must be this much likelier.
MOTION_PENALTY = 3.0
# Evidence adds up the network's logit and expected IoU, and the classifier's score.
LOGIT_WEIGHT, QUALITY_WEIGHT, CLASSIFIER_WEIGHT, NEUTRAL_SCORE = 0.37, 29.0, 10.0, 0.42
# In a scan the box is too rough for the expected IoU to tell much.
SCAN_LOGIT_WEIGHT, SCAN_CLASSIFIER_WEIGHT = 0.45, 8.0
# NanoTrack's evidence adds up its logit and its own classifier's score.
NANO_LOGIT_WEIGHT, NEUTRAL_NANO_LOGIT, NANO_CLASSIFIER_WEIGHT = 0.15, 5.0, 3.0
# NanoTrack's box counts from not at all to fully as its IoU on the first frame spans these.
NANO_TRUST_IOUS = (0.45, 0.83)

_centre_prior = cache(centre_prior)
_CELL_SHARES = np.arange(KERNEL_CELLS) / KERNEL_CELLS


class Match(NamedTuple):
    """A network's box, the evidence in log odds that it holds the target, and its template."""

    xyxy: Floats
    evidence: float
    template: Floats32


class Peak(NamedTuple):
    """A place in a scan, with rough evidence and the network's own logit, which learns nothing."""

    xyxy: Floats
    evidence: float
    logit: float


def best_peaks(peaks: Sequence[Peak], count: int) -> list[Peak]:
    """The `count` peaks with the most evidence that are different objects, best first."""
    xyxy = np.array([peak.xyxy for peak in peaks]).reshape(-1, 4)
    kept = nms(xyxy, np.array([peak.evidence for peak in peaks]), SAME_PEAK_IOU)
    return [peaks[index] for index in kept[:count]]


class AppearanceModel(Stored, ABC):
    """One network, and what it remembers: the first template, recent ones, and a classifier."""

    STORED: ClassVar[tuple[str, ...]] = ("_first", "_recent", "_kernel", "_classifier", "_margins")
    _first: Floats32
    _recent: Floats32

    def __init__(self) -> None:
        self._classifier = Classifier()
        self._margins = Margins()

    @abstractmethod
    def start(self, frame: Array, xyxy: Floats) -> None:
        """Learn the target on its first frame."""

    @abstractmethod
    def localize(self, frame: Array, xyxy: Floats) -> Match:
        """Find the target within about half a box of `xyxy`."""

    @abstractmethod
    def template(self, frame: Array, xyxy: Floats) -> Floats32:
        """The features of a box."""

    def learn(self, template: Floats32) -> None:
        """Learn a template that surely shows the target."""
        self._recent = self._recent + RECENT_RATE * (template - self._recent)
        self._kernel = self._recent + FIRST_SHARE * (self._first - self._recent)
        self._classifier.add_positive(template)

    def forget(self) -> None:
        """Unlearn every template of the target but the first."""
        self._recent = self._kernel = self._first
        self._classifier.forget_positives()

    def add_distractor(self, frame: Array, xyxy: Floats) -> None:
        """Learn a box that surely shows something else."""
        self._classifier.add_distractor(self.template(frame, xyxy))


class SiameseModel(AppearanceModel):
    """The shipped network, which can also search."""

    def __init__(self, network: SiameseNetwork) -> None:
        super().__init__()
        self._network = network

    def start(self, frame: Array, xyxy: Floats) -> None:
        network = self._network
        whole, bare = network.kernel(frame, xyxy), network.kernel(frame, xyxy, bare=True)
        self._classifier.start(whole)
        self._classifier.add_positive(bare)
        self._first, self._recent = _unit_cells(whole + BARE_SHARE * (bare - whole)), whole
        self._kernel = _unit_cells(whole + FIRST_SHARE * (self._first - whole))
        self._margins.start(look_closer(network, self._kernel, frame, xyxy).xyxy, xyxy)

    def localize(self, frame: Array, xyxy: Floats) -> Match:
        embedded, window = self._embed_around(frame, xyxy)
        prior = _centre_prior(CLOSE_SIDE, CLOSE_SIDE, MOTION_PENALTY)
        best = self._network.respond(self._kernel, embedded, window[None])[0].best(prior)
        found = self._margins.apply(best.xyxy)
        template = _template_in(embedded, window, found)
        offline = LOGIT_WEIGHT * best.logit + QUALITY_WEIGHT * (best.quality - NEUTRAL_QUALITY)
        online = CLASSIFIER_WEIGHT * (self._classifier.score(template) - NEUTRAL_SCORE)
        return Match(found, offline + online, template)

    def centre_on(self, frame: Array, xyxy: Floats) -> Floats:
        """A better box for a candidate, which may be far from the size that was scanned for."""
        return self._margins.apply(look_closer(self._network, self._kernel, frame, xyxy).xyxy)

    def scan(self, frame: Array, tile: Tile, count: int, floor: float) -> list[Peak]:
        """Up to `count` peaks in a tile whose logits top `floor`."""
        embedded = self._network.embed(frame, tile.window[None], tile.size)
        (response,) = self._network.respond(self._kernel, embedded, tile.window[None])
        found = []
        for peak in response.peaks(count, floor):
            score = self._classifier.score(_template_in(embedded, tile.window, peak.xyxy))
            online = SCAN_CLASSIFIER_WEIGHT * (score - NEUTRAL_SCORE)
            found.append(Peak(peak.xyxy, SCAN_LOGIT_WEIGHT * peak.logit + online, peak.logit))
        return found

    def template(self, frame: Array, xyxy: Floats) -> Floats32:
        # Read as in `localize`, or the classifier would tell the two kinds apart by their padding.
        return _template_in(*self._embed_around(frame, xyxy), xyxy)

    def learn(self, template: Floats32) -> None:
        super().learn(template)
        self._kernel = _unit_cells(self._kernel)

    def _embed_around(self, frame: Array, xyxy: Floats) -> tuple[Floats32, Floats]:
        window = window_around(xyxy, CLOSE_SIDE, CLOSE_SIDE)
        size = CLOSE_SIDE, CLOSE_SIDE
        return self._network.embed(frame, window[None], size, antialias=True), window


class NanoModel(AppearanceModel):
    """NanoTrack, which was trained on far more objects, but cannot tell absence by itself.

    Attributes:
        trust: In 0..1, by how well it found the box that was drawn on the first frame.
    """

    STORED = (*AppearanceModel.STORED, "trust")

    def __init__(self, nano: CloseNanoTrack) -> None:
        super().__init__()
        self._nano = nano

    def start(self, frame: Array, xyxy: Floats) -> None:
        self._first = self._recent = self._kernel = self.template(frame, xyxy)
        self._classifier.start(self._first)
        found, _ = self._nano.locate(self._first, self._first, xyxy)
        self._margins.start(found, xyxy)
        self.trust = float(np.interp(overlap(found, xyxy), NANO_TRUST_IOUS, (0, 1)))

    def localize(self, frame: Array, xyxy: Floats) -> Match:
        features = self.template(frame, xyxy)
        found, logit = self._nano.locate(self._kernel, features, xyxy)
        found = self._margins.apply(found)
        template = _resample(features, square_window(xyxy), square_window(found))
        score = self._classifier.score(template)
        online = NANO_CLASSIFIER_WEIGHT * (score - NEUTRAL_SCORE)
        return Match(found, online + NANO_LOGIT_WEIGHT * (logit - NEUTRAL_NANO_LOGIT), template)

    def template(self, frame: Array, xyxy: Floats) -> Floats32:
        return self._nano.kernel(frame, xyxy)


def _template_in(embedded: Floats32, window: Floats, xyxy: Floats) -> Floats32:
    """A box's template, read off its window's embedding: a second pass would double the cost."""
    side = KERNEL_CELLS * STRIDE
    return _unit_cells(_resample(embedded, window, window_around(xyxy, side, side)))


def _resample(features: Floats32, window: Floats, region: Floats) -> Floats32:
    """The 8x8 cells of a region, from the (1, C, rows, columns) features of a window."""
    (left, top, right, bottom), (x1, y1, x2, y2) = window.tolist(), region.tolist()
    rows, columns = features.shape[2:]
    down = _interpolation((y1 - top + _CELL_SHARES * (y2 - y1)) * (rows / (bottom - top)), rows)
    across = _interpolation(
        (x1 - left + _CELL_SHARES * (x2 - x1)) * (columns / (right - left)), columns
    )
    return down @ features @ across.T


def _interpolation(places: Floats, cells: int) -> Floats32:
    """The matrix that reads a row of cells at fractional places, linearly."""
    inside = np.minimum(np.maximum(places, 0), cells - 1)
    return np.maximum(1 - abs(inside[:, None] - np.arange(cells)), 0, dtype=np.float32)


def _unit_cells(kernel: Floats32) -> Floats32:
    lengths: Floats32 = np.sqrt(np.square(kernel).sum(axis=1, keepdims=True))
    return kernel / (lengths + 1e-6)
