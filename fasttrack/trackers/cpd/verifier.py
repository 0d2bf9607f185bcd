"""The networks' joint answer about a place, and what they may learn from it."""

from __future__ import annotations

import math
from typing import NamedTuple

from fasttrack.core.arrays import Array, Floats, Floats32
from fasttrack.core.geometry import clip_xyxy
from fasttrack.matching.search import Tile, Tiling
from fasttrack.models.siamese import SiameseNetwork, window_around
from fasttrack.trackers.cpd.appearance import (
    AppearanceModel,
    NanoModel,
    Peak,
    SiameseModel,
    best_peaks,
)
from fasttrack.trackers.cpd.shape import overlap, same_place, searched_size
from fasttrack.trackers.cpd.stored import Stored
from fasttrack.trackers.siamese.nano import CloseNanoTrack

# Windows are in the shipped network's pixels, of which the box takes 48.
NEARBY_SIDE, FIRST_SURVEY_SIDE = 176, 416
# How many distractors the first survey learns, and each later one from the peaks above a logit.
FIRST_DISTRACTORS, LATER_DISTRACTORS, SURVEY_LOGIT_FLOOR = 10, 2, -6.0
# Distractors are the best matches that overlap the target less than this.
DISTRACTOR_IOU = 0.1
# How many peaks a tile yields above a logit, and the rough evidence that makes one worth verifying.
SCAN_PEAKS, SCAN_LOGIT_FLOOR, TO_VERIFY = 4, -3.5, -3.3
# With NanoTrack, evidence is a share of the shipped network's, NanoTrack's, and their IoU.
SHIPPED_SHARE, AGREEMENT_WEIGHT, NEUTRAL_AGREEMENT = 0.85, 3.8, 0.9
NANO_BOX_SHARE = 0.6


class Verification(NamedTuple):
    """A box, the evidence in log odds that it holds the target, and each network's template."""

    xyxy: Floats
    evidence: float
    templates: tuple[Floats32, ...]


class Verifier(Stored):
    """Compares places with the appearance models of one target."""

    STORED = ("_siamese", "_nano")

    def __init__(self, network: SiameseNetwork, nano: CloseNanoTrack | None) -> None:
        self._siamese = SiameseModel(network)
        self._nano = None if nano is None else NanoModel(nano)
        self._models: list[AppearanceModel] = [m for m in (self._siamese, self._nano) if m]

    def start(self, frame: Array, xyxy: Floats) -> list[Peak]:
        """Learn the target, and learn and return the distractors within four boxes of it."""
        for model in self._models:
            model.start(frame, xyxy)
        around = clip_xyxy(window_around(xyxy, FIRST_SURVEY_SIDE, FIRST_SURVEY_SIDE), frame.shape)
        tiling = Tiling(around, searched_size(xyxy[2:] - xyxy[:2]))
        tiles = [tiling[index] for index in range(tiling.tile_count)]
        return self._survey(frame, xyxy, tiles, FIRST_DISTRACTORS, -math.inf)

    def verify(self, frame: Array, xyxy: Floats) -> Verification:
        """Look for the target within about half a box of `xyxy`."""
        own = self._siamese.localize(frame, xyxy)
        if self._nano is None:
            return Verification(own.xyxy, own.evidence, (own.template,))
        nano, trust = self._nano.localize(frame, xyxy), self._nano.trust
        agreement = AGREEMENT_WEIGHT * (overlap(own.xyxy, nano.xyxy) - NEUTRAL_AGREEMENT)
        return Verification(
            own.xyxy + trust * NANO_BOX_SHARE * (nano.xyxy - own.xyxy),
            SHIPPED_SHARE * own.evidence + nano.evidence + trust * agreement,
            (own.template, nano.template),
        )

    def verify_candidate(self, frame: Array, xyxy: Floats) -> Verification:
        """Verify a peak of a scan, whose box is rough."""
        return self.verify(frame, self._siamese.centre_on(frame, xyxy))

    def look_nearby(self, frame: Array, xyxy: Floats, known: Floats | None) -> Verification | None:
        """The likeliest place within about two boxes of `xyxy`, other than the one `known`."""
        places = self.scan(frame, _nearby_tile(xyxy))
        if known is not None:
            places = [place for place in places if not same_place(place.xyxy, known)]
        best = max(places, key=lambda place: place.evidence, default=None)
        return best and self.verify(frame, best.xyxy)

    def scan(self, frame: Array, tile: Tile) -> list[Peak]:
        """The places in a tile that are worth verifying."""
        places = self._siamese.scan(frame, tile, SCAN_PEAKS, SCAN_LOGIT_FLOOR)
        return [place for place in places if place.evidence > TO_VERIFY]

    def add_positive(self, frame: Array, xyxy: Floats) -> None:
        """Learn a box that surely shows the target."""
        for model in self._models:
            model.learn(model.template(frame, xyxy))

    def learn(self, verification: Verification) -> None:
        """Learn the templates of a verification that was sure of the target."""
        for model, template in zip(self._models, verification.templates, strict=True):
            model.learn(template)

    def forget(self) -> None:
        """Unlearn every template of the target but the first."""
        for model in self._models:
            model.forget()

    def survey(self, frame: Array, xyxy: Floats) -> list[Peak]:
        """Learn and return the distractors within about two boxes of the target's."""
        tiles = [_nearby_tile(xyxy)]
        return self._survey(frame, xyxy, tiles, LATER_DISTRACTORS, SURVEY_LOGIT_FLOOR)

    def add_distractor(self, frame: Array, xyxy: Floats) -> None:
        """Learn a box that surely shows something else."""
        for model in self._models:
            model.add_distractor(frame, xyxy)

    def _survey(
        self, frame: Array, xyxy: Floats, tiles: list[Tile], count: int, floor: float
    ) -> list[Peak]:
        # The target itself is one of the peaks.
        peaks = [
            peak for tile in tiles for peak in self._siamese.scan(frame, tile, count + 1, floor)
        ]
        others = [
            peak
            for peak in best_peaks(peaks, count + 1)
            if overlap(xyxy, peak.xyxy) < DISTRACTOR_IOU
        ]
        for peak in others:
            self.add_distractor(frame, peak.xyxy)
        return others


def _nearby_tile(xyxy: Floats) -> Tile:
    return Tile(window_around(xyxy, NEARBY_SIDE, NEARBY_SIDE), (NEARBY_SIDE, NEARBY_SIDE))
