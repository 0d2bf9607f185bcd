"""Gathers the cues about a box, and gives the probability that it holds the target."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fasttrack.core.arrays import Array, Floats, Floats32
from fasttrack.core.boxes import box_iou
from fasttrack.trackers.cpd.appearance import Peak
from fasttrack.trackers.cpd.identity import TYPICAL_LIKENESS, UNRELATED, Identity
from fasttrack.trackers.cpd.parameters import NEUTRAL_BIAS, CPDParameters
from fasttrack.trackers.cpd.presence import Cues, Origin, log_odds, shipped_weights
from fasttrack.trackers.cpd.rivals import Rival, Rivals
from fasttrack.trackers.cpd.shape import UsualSize, overlap
from fasttrack.trackers.cpd.stored import Stored
from fasttrack.trackers.cpd.verifier import DISTRACTOR_IOU, Verification
from fasttrack.trackers.exclusion import COINCIDING_IOU

NO_BOXES = np.empty((0, 4))
# The log odds of a box that the user drew. One that is known to be wrong has the opposite.
CERTAIN = 7.0
# A box that the user drew typically has this evidence.
TYPICAL_EVIDENCE = 6.0
# Nine in ten true finds after a cut are at least this like the user's view in colour.
LEAST_COLOUR = 0.55
# How fast the means along a track move, and the worst filter score recovers.
TRACK_RATE, RECOVERY_RATE = 0.25, 0.03
# Nothing is learned from a box that overlaps another object's by this much.
TOUCHING_IOU = 0.25
# Where two objects coincide, the one whose descriptor is nearer by this much is in front.
FRONT_MARGIN = 0.08
# The peaks of a survey with this logit are followed as rivals.
RIVAL_LOGIT = -1.0


@dataclass(slots=True)
class Candidate:
    """A box that may hold the target, and a summary of its track so far.

    Attributes:
        xyxy: Its box before the present frame, or the network's if it has just been verified.
        checks: How many times the track has been verified.
        means: The two running means of `Cues`, in their order.
        worst_filter_score, leap: As in `Cues`.
    """

    xyxy: Floats
    origin: Origin
    log_odds: float = CERTAIN
    checks: int = 0
    means: Sequence[float] = (0.0, 0.0)
    worst_filter_score: float = 1.0
    leap: float = 0.0

    @classmethod
    def drawn(cls, xyxy: Floats) -> Candidate:
        """The track that begins with a box from the user."""
        return cls(xyxy, "followed", checks=1, means=(TYPICAL_EVIDENCE, TYPICAL_LIKENESS))


class Motion(NamedTuple):
    """The cues about where a box is, and how it was come to."""

    out_of_view: float = 0.0
    filter_score: float = 0.0
    competition: float = 0.0


class Judge(Stored):
    """What is known about the target and the objects around it, besides the networks' templates.

    Attributes:
        others: (N, 4), where the caller says that other objects are on this frame.
    """

    STORED = ("identity", "rivals", "size")

    def __init__(self, identity: Identity, parameters: CPDParameters) -> None:
        self.identity, self.rivals, self.size = identity, Rivals(parameters.max_rivals), UsualSize()
        self.weights, self.others = shipped_weights(), NO_BOXES
        self._bias_after_cut = parameters.identity_bias - NEUTRAL_BIAS

    def appearance(self, found: Verification, vector: Floats32) -> float:
        """The log odds of a box on any frame, as a find after a cut in a shot of its own."""
        if self.identity.is_ruled_out(vector):
            return -CERTAIN
        cues = self.cues(Candidate(found.xyxy, "after_cut"), found, vector, Motion())
        return log_odds(self.weights, "after_cut", cues) + self._bias_after_cut

    def assess(
        self, track: Candidate, found: Verification, vector: Floats32, motion: Motion
    ) -> Candidate:
        """The track, continued by a verified box with this descriptor."""
        cues = self.cues(track, found, vector, motion)
        odds = log_odds(self.weights, track.origin, cues)
        if track.origin == "after_cut":
            odds += self._bias_after_cut
        if self.identity.is_ruled_out(vector) or self._is_another(track, found.xyxy, vector):
            odds = -CERTAIN
        worst, checks = cues.worst_filter_score if track.checks else 1.0, track.checks + 1
        means = cues.mean_evidence, cues.mean_likeness
        return Candidate(found.xyxy, track.origin, odds, checks, means, worst, cues.leap)

    def cues(self, track: Candidate, found: Verification, vector: Floats32, motion: Motion) -> Cues:
        """What `assess` weighs."""
        first_colour, likeness, other_likeness = self.identity.compare(vector)
        now = found.evidence, likeness
        rate = max(1 / (track.checks + 1), TRACK_RATE)
        means = [mean + rate * (new - mean) for mean, new in zip(track.means, now, strict=True)]
        score, worst = motion.filter_score, track.worst_filter_score
        rival = self.rivals.at(found.xyxy, DISTRACTOR_IOU)
        return Cues(
            evidence=found.evidence,
            mean_evidence=means[0],
            mean_likeness=means[1],
            first_colour=max(first_colour, UNRELATED),
            colour_mismatch=max(LEAST_COLOUR - first_colour, 0.0),
            other_likeness=other_likeness,
            worst_filter_score=min(score, worst + RECOVERY_RATE * (score - worst)),
            size_change=self.size.gap(found.xyxy),
            leap=track.leap,
            rival_overlap=overlap(rival.xyxy, found.xyxy) if rival else 0.0,
            competition=motion.competition,
            out_of_view=motion.out_of_view,
        )

    def _is_another(self, track: Candidate, xyxy: Floats, vector: Floats32) -> bool:
        """Whether the box that would continue a track holds an object that is followed too.

        No likeness tells identical objects apart, so this is decided by following them.
        """
        if not track.checks and self._is_claimed(xyxy, COINCIDING_IOU):
            return True
        if (rival := self.rivals.at(xyxy, COINCIDING_IOU)) is None:
            return False
        lead = self.identity.positives.nearest(vector) - float(rival.vector @ vector)
        if not track.checks or overlap(rival.xyxy, track.xyxy) < DISTRACTOR_IOU:
            return lead < FRONT_MARGIN
        if lead > FRONT_MARGIN:  # The rival has gone behind, and its filter would take the target.
            self.rivals.remove(rival)
        return lead < -FRONT_MARGIN

    def is_touched(self, xyxy: Floats) -> bool:
        """Whether another object reaches into a box, so that nothing may be learned from it."""
        is_rival = self.rivals.at(xyxy, TOUCHING_IOU) is not None
        return is_rival or self._is_claimed(xyxy, TOUCHING_IOU)

    def add_distractors(self, frame: Array, peaks: Sequence[Peak]) -> None:
        """Learn what was seen beside the target, and follow the likeliest as rivals."""
        peaks = sorted(peaks, key=lambda peak: peak.logit)
        boxes = np.array([peak.xyxy for peak in peaks]).reshape(-1, 4)
        for peak, vector in zip(peaks, self.identity.describe(frame, boxes), strict=True):
            self.identity.negatives.add(vector)
            if peak.logit >= RIVAL_LOGIT and not self._is_claimed(peak.xyxy, COINCIDING_IOU):
                self.rivals.add(frame, Rival(peak.xyxy, vector))

    def _is_claimed(self, xyxy: Floats, least_iou: float) -> bool:
        return len(self.others) > 0 and bool(box_iou(xyxy, self.others).max() >= least_iou)


def competition(log_odds: float) -> float:
    """The cue of that name, beside a followed box with these log odds."""
    return math.log1p(math.exp(min(log_odds, CERTAIN)))
