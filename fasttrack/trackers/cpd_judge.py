"""The networks' opinion of a place: where exactly the object is, and whether it is the target."""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

from fasttrack.core.arrays import Array, Floats
from fasttrack.core.boxes import paired_iou
from fasttrack.matching.colours import colour_signature
from fasttrack.matching.search import CLOSE_SIDE, Tile, evidence, look_closer, scan
from fasttrack.matching.siamese import Candidate, SiameseNetwork, centre_prior, window_around
from fasttrack.trackers.cpd_memory import Memory, RunningKernel
from fasttrack.trackers.nano import NanoTrack
from fasttrack.trackers.siamese import moved

# NanoTrack's logit adds this weight times its excess over a neutral value to the evidence.
NANO_WEIGHT, NEUTRAL_NANO_LOGIT = 0.5, 8.0
# A candidate pays for being nearer, within this cosine, to a look-alike than to the target.
LOOK_ALIKE_WEIGHT, LOOK_ALIKE_MARGIN = 20.0, 0.05
# Some targets never score high, so evidence counts relative to what is usual for this one.
USUAL_WEIGHT, TYPICAL_EVIDENCE, USUAL_RATE = 0.5, 6.0, 0.25

# A second peak this strong, beside a sure target, is remembered as a look-alike.
LOOK_ALIKE_LOGIT = 0.0
LOOK_ALIKE_IOU = 0.1
# A candidate one box from the expected place must be this much likelier, in log odds.
MOTION_PENALTY = 6.0
# The two networks err independently, so their boxes are averaged.
NANO_BOX_SHARE = 0.5

_centre_prior = cache(centre_prior)


class Verdict(NamedTuple):
    """A box, and the evidence, in log odds, that it holds the target.

    Attributes:
        rival: The box of something else nearby that resembles the target.
    """

    xyxy: Floats
    evidence: float
    rival: Floats | None = None


class Judge:
    """Compares places with the memory of one target, using the shipped network."""

    def __init__(self, network: SiameseNetwork, frame: Array, xyxy: Floats) -> None:
        self._network = network
        self._memory = Memory(network.kernel(frame, xyxy), colour_signature(frame, xyxy))
        self._usual_excess = 0.0

    def check(self, frame: Array, xyxy: Floats, side: int) -> Verdict:
        """Look for the target around its expected box, in a window of `side` network pixels."""
        window = window_around(xyxy[None], side, side)
        embedded = self._network.embed(frame, window, (side, side))
        (response,) = self._network.respond(self._memory.kernel, embedded, window)
        best = response.best(_centre_prior(side, side, MOTION_PENALTY))
        rival = response.best_apart_from(best.xyxy, LOOK_ALIKE_LOGIT)
        return Verdict(best.xyxy, self._evidence(frame, best), rival)

    def scan(self, frame: Array, tile: Tile, count: int, floor: float) -> list[Candidate]:
        """The places in a tile that are worth verifying."""
        return scan(self._network, self._memory.kernel, frame, tile, count, floor)

    def verify(self, frame: Array, xyxy: Floats) -> Verdict:
        """Judge a place that no track leads to: centre on it, then ask each kind of memory."""
        centred = look_closer(self._network, self._memory.kernel, frame, xyxy)
        close = look_closer(self._network, self._memory.first_and_recent(), frame, centred.xyxy)
        target, other = self._memory.resemblance(self._network.kernel(frame, close.xyxy))
        look_alike_term = LOOK_ALIKE_WEIGHT * min(target - other - LOOK_ALIKE_MARGIN, 0.0)
        return Verdict(close.xyxy, self._evidence(frame, close) + look_alike_term)

    def learn(self, frame: Array, xyxy: Floats, verdict: Verdict) -> None:
        """Remember the target's look in a box that `verdict` was sure of, and its rival's."""
        self._memory.learn(self._network.kernel(frame, xyxy), colour_signature(frame, xyxy))
        excess = verdict.evidence + USUAL_WEIGHT * self._usual_excess - TYPICAL_EVIDENCE
        self._usual_excess += USUAL_RATE * (excess - self._usual_excess)
        if verdict.rival is not None:
            self.learn_look_alike(frame, xyxy, verdict.rival)

    def learn_look_alike(self, frame: Array, xyxy: Floats, rival: Floats) -> None:
        """Remember the object in `rival`, unless it is a part of the target in `xyxy`."""
        if paired_iou(xyxy, rival)[0] < LOOK_ALIKE_IOU:
            self._memory.learn_look_alike(self._network.kernel(frame, rival))

    def _evidence(self, frame: Array, found: Candidate) -> float:
        colour_match = self._memory.colour_match(colour_signature(frame, found.xyxy))
        return evidence(found, colour_match) - USUAL_WEIGHT * self._usual_excess


class NanoJudge(Judge):
    """Lets NanoTrack find the object, and adds its opinion to the shipped network's."""

    def __init__(
        self, network: SiameseNetwork, nano: NanoTrack, frame: Array, xyxy: Floats
    ) -> None:
        super().__init__(network, frame, xyxy)
        self._nano, self._nano_kernel = nano, RunningKernel(nano.kernel(frame, xyxy))

    def check(self, frame: Array, xyxy: Floats, side: int) -> Verdict:
        found, logit, _ = self._nano.locate(frame, self._nano_kernel.blend, xyxy)
        own = super().check(frame, moved(xyxy, found, 0.5, frame.shape), CLOSE_SIDE)
        return self._joined(own, found, logit)

    def verify(self, frame: Array, xyxy: Floats) -> Verdict:
        own = super().verify(frame, xyxy)
        found, logit, _ = self._nano.locate(frame, self._nano_kernel.blend, own.xyxy)
        return self._joined(own, found, logit)

    def learn(self, frame: Array, xyxy: Floats, verdict: Verdict) -> None:
        self._nano_kernel.learn(self._nano.kernel(frame, xyxy))
        super().learn(frame, xyxy, verdict)

    @staticmethod
    def _joined(own: Verdict, found: Floats, logit: float) -> Verdict:
        joint = own.evidence + NANO_WEIGHT * (logit - NEUTRAL_NANO_LOGIT)
        return Verdict(own.xyxy + NANO_BOX_SHARE * (found - own.xyxy), joint, own.rival)
