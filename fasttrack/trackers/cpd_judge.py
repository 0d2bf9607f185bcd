"""The networks' opinion of a place: where exactly the object is, and whether it is the target."""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

from fasttrack.core.arrays import Array, Floats
from fasttrack.core.boxes import paired_iou
from fasttrack.matching.colours import colour_signature
from fasttrack.matching.search import CLOSE_SIDE, NEUTRAL_COLOUR, Tile, evidence, look_closer, scan
from fasttrack.matching.siamese import Candidate, SiameseNetwork, centre_prior, window_around
from fasttrack.trackers.cpd_memory import Memory, RunningKernel
from fasttrack.trackers.cpd_shape import Margins
from fasttrack.trackers.nano import NanoTrack
from fasttrack.trackers.siamese import moved

SAME_PLACE_IOU = 0.4
# A candidate one box from the expected place must be this much likelier, in log odds.
MOTION_PENALTY = 8.0
# Some targets never score high, so evidence counts relative to what is usual for this one.
USUAL_WEIGHT, TYPICAL_EVIDENCE, USUAL_RATE = 0.6, 6.0, 0.25
# A new shot brings a new viewpoint and light, so even an easy target then counts as this hard.
EXCESS_AFTER_CUT = -1.5

# Recent templates know the present look best, but confirm their own mistakes. So the first has
# a share in each answer, overrules them above this evidence, and must give a box this logit
# before it is learned.
FIRST_BOX_SHARE, FIRST_EVIDENCE_SHARE = 0.5, 0.25
FIRST_OVERRULES = -1.0
FAMILIAR_LOGIT = -4.0

# A second peak this strong, clear of a sure target, is remembered as a look-alike.
LOOK_ALIKE_LOGIT, LOOK_ALIKE_IOU = 0.0, 0.1
# A candidate pays for being nearer, within this cosine, to a look-alike than to the target.
LOOK_ALIKE_WEIGHT, LOOK_ALIKE_MARGIN = 20.0, 0.05

# Where NanoTrack agrees, the boxes are mixed and its logit's excess adds to the evidence.
NANO_BOX_SHARE = 0.35
NANO_WEIGHT, NEUTRAL_NANO_LOGIT = 0.3, 7.0
NANO_DISSENT_PENALTY = 2.0

_centre_prior = cache(centre_prior)


class Verdict(NamedTuple):
    """A box, and the evidence, in log odds, that it holds the target.

    Attributes:
        rival: The box of something else nearby that resembles the target.
        is_familiar: Whether the first template, too, sees something of the target in the box.
    """

    xyxy: Floats
    evidence: float
    rival: Floats | None = None
    is_familiar: bool = True


def same_place(a: Floats, b: Floats) -> bool:
    """Whether two boxes are answers about the same object."""
    return bool(paired_iou(a, b)[0] >= SAME_PLACE_IOU)


def _margins(found: Floats, drawn: Floats) -> Margins:
    """A network that misses the target on the first frame tells nothing of how it draws it."""
    return Margins(found if same_place(found, drawn) else drawn, drawn)


class Judge:
    """Compares places with the memory of one target, using the shipped network."""

    def __init__(self, network: SiameseNetwork, frame: Array, xyxy: Floats) -> None:
        self._network = network
        self._memory = Memory(network.kernel(frame, xyxy), colour_signature(frame, xyxy))
        self._usual_excess = 0.0
        self._margins = _margins(look_closer(network, self._memory.kernel, frame, xyxy).xyxy, xyxy)

    def check(self, frame: Array, xyxy: Floats, side: int) -> Verdict:
        """Look for the target around its expected box, in a window of `side` network pixels."""
        window = window_around(xyxy[None], side, side)
        embedded = self._network.embed(frame, window, (side, side))
        by_first, by_recent = self._network.respond(self._memory.first_and_recent, embedded, window)
        prior = _centre_prior(side, side, MOTION_PENALTY)
        first, recent = self._as_drawn(by_first.best(prior)), self._as_drawn(by_recent.best(prior))
        if same_place(first.xyxy, recent.xyxy):
            best = _mix(recent, first)
        elif evidence(first, NEUTRAL_COLOUR) > FIRST_OVERRULES:
            best = first
        else:
            best = _mix(recent, recent._replace(logit=by_first.logit_at(recent.xyxy)))
        rival = by_recent.best_apart_from(best.xyxy, LOOK_ALIKE_LOGIT)
        is_familiar = by_first.logit_at(best.xyxy) > FAMILIAR_LOGIT
        return Verdict(best.xyxy, self._evidence(frame, best), rival, is_familiar)

    def scan(self, frame: Array, tile: Tile, count: int, floor: float) -> list[Candidate]:
        """The places in a tile that are worth verifying."""
        return scan(self._network, self._memory.kernel, frame, tile, count, floor)

    def verify(self, frame: Array, xyxy: Floats) -> Verdict:
        """Judge a place that no track leads to: centre on it, then ask each kind of memory."""
        centred = look_closer(self._network, self._memory.kernel, frame, xyxy)
        look = self._network.kernel(frame, centred.xyxy)
        close = look_closer(self._network, self._memory.kernels_for(look), frame, centred.xyxy)
        target, other = self._memory.resemblance(look)
        look_alike_term = LOOK_ALIKE_WEIGHT * min(target - other - LOOK_ALIKE_MARGIN, 0.0)
        return Verdict(
            self._margins.apply(close.xyxy), self._evidence(frame, close) + look_alike_term
        )

    def learn(self, frame: Array, xyxy: Floats, verdict: Verdict) -> None:
        """Remember the target's look in a box that `verdict` was sure of, and its rival's."""
        self._memory.learn(self._network.kernel(frame, xyxy), colour_signature(frame, xyxy))
        excess = verdict.evidence + USUAL_WEIGHT * self._usual_excess - TYPICAL_EVIDENCE
        self._usual_excess += USUAL_RATE * (excess - self._usual_excess)
        if verdict.rival is not None:
            self.learn_look_alike(frame, xyxy, verdict.rival)

    def expect_a_new_look(self) -> None:
        """Lower the bar after a cut, until the target's templates are fresh again."""
        self._usual_excess = min(self._usual_excess, EXCESS_AFTER_CUT)

    def learn_look_alike(self, frame: Array, xyxy: Floats, rival: Floats) -> None:
        """Remember the object in `rival`, unless it is a part of the target in `xyxy`."""
        if paired_iou(xyxy, rival)[0] < LOOK_ALIKE_IOU:
            self._memory.learn_look_alike(self._network.kernel(frame, rival))

    def _as_drawn(self, found: Candidate) -> Candidate:
        return found._replace(xyxy=self._margins.apply(found.xyxy))

    def _evidence(self, frame: Array, found: Candidate) -> float:
        colour_match = self._memory.colour_match(colour_signature(frame, found.xyxy))
        return evidence(found, colour_match) - USUAL_WEIGHT * self._usual_excess


def _mix(recent: Candidate, first: Candidate) -> Candidate:
    return Candidate(
        recent.xyxy + FIRST_BOX_SHARE * (first.xyxy - recent.xyxy),
        recent.logit + FIRST_EVIDENCE_SHARE * (first.logit - recent.logit),
        recent.quality + FIRST_EVIDENCE_SHARE * (first.quality - recent.quality),
    )


class NanoJudge(Judge):
    """Lets NanoTrack find the object, and joins its opinion to the shipped network's."""

    def __init__(
        self, network: SiameseNetwork, nano: NanoTrack, frame: Array, xyxy: Floats
    ) -> None:
        super().__init__(network, frame, xyxy)
        self._nano, self._nano_kernel = nano, RunningKernel(nano.kernel(frame, xyxy))
        self._nano_margins = _margins(nano.locate(frame, self._nano_kernel.blend, xyxy)[0], xyxy)

    def check(self, frame: Array, xyxy: Floats, side: int) -> Verdict:
        # NanoTrack's own window is wide, so the shipped network only needs to look closely.
        found, logit = self._locate(frame, xyxy)
        here = _joined(super().check(frame, xyxy, CLOSE_SIDE), found, logit)
        if same_place(here.xyxy, found):
            return here
        there = super().check(frame, moved(xyxy, found, NANO_BOX_SHARE, frame.shape), CLOSE_SIDE)
        return max(here, _joined(there, found, logit), key=lambda verdict: verdict.evidence)

    def verify(self, frame: Array, xyxy: Floats) -> Verdict:
        own = super().verify(frame, xyxy)
        return _joined(own, *self._locate(frame, own.xyxy))

    def learn(self, frame: Array, xyxy: Floats, verdict: Verdict) -> None:
        self._nano_kernel.learn(self._nano.kernel(frame, xyxy))
        super().learn(frame, xyxy, verdict)

    def _locate(self, frame: Array, xyxy: Floats) -> tuple[Floats, float]:
        found, logit, _ = self._nano.locate(frame, self._nano_kernel.blend, xyxy)
        return self._nano_margins.apply(found), logit


def _joined(own: Verdict, nano_xyxy: Floats, nano_logit: float) -> Verdict:
    if not same_place(own.xyxy, nano_xyxy):
        return own._replace(evidence=own.evidence - NANO_DISSENT_PENALTY)
    return own._replace(
        xyxy=own.xyxy + NANO_BOX_SHARE * (nano_xyxy - own.xyxy),
        evidence=own.evidence + NANO_WEIGHT * (nano_logit - NEUTRAL_NANO_LOGIT),
    )
