"""The scheduler learned by reinforcement: detect now, halve the interval, or keep it."""

from __future__ import annotations

import math
import os

import numpy as np

from fasttrack.keyframes.analysis import FIXED
from fasttrack.keyframes.schedulers.base import Situation
from fasttrack.keyframes.schedulers.heuristic import HeuristicScheduler
from fasttrack.keyframes.weights import open_network

DETECT, SHORTEN, KEEP = range(3)
# The state is the age, the paper's D and D_base, and the features. A version 1 file reads 7.
CLOCK_INPUTS, FEATURES = 3, 17
# By format version: D_base over the heuristic's gap, and the share of it that always passes.
STRETCH, SHORTEST_SHARE = {1: 1.0, 2: 2.0}, {1: 1 / 3, 2: 1 / 6}
LONGEST_BASE = 32
# Stray motion is averaged over about two frames, as single pixels flicker.
STRAY_RATE = 0.5
# This share of the picture is noise, even if nothing else moves.
NOISE_SHARE = 0.001


class FeatureScheduler(HeuristicScheduler):
    """The heuristic, which can also tell how stale the tracks look since the last keyframe."""

    def __init__(
        self, interval: int | None = None, effort: float = 1.0, call_price: float = 1.0
    ) -> None:
        super().__init__(interval, effort, call_price)
        self._first_mass = self._first_covered = 0.0
        self._least_stray = self._stray = self._excess_sum = 0.0

    def features(self, situation: Situation) -> list[float]:
        """`FEATURES` numbers, on each active frame in turn. Mass sums squared confidences."""
        (mass, *sums), is_first = situation.summary(), self.active_age == situation.frames
        stray = self.stray_share / (self.changed_share + NOISE_SHARE)
        if is_first:
            self._first_mass, self._excess_sum = mass, 0.0
            self._least_stray = self._stray = stray
        self._stray += STRAY_RATE * (stray - self._stray)
        self._least_stray = min(self._least_stray, self._stray)
        # Subtract the unexplained motion that was already present at the keyframe.
        excess = self._stray - self._least_stray
        self._excess_sum += excess * situation.frames
        failing, resized, travel, new, covered, at_edge = (
            each / (self._first_mass + 0.5) for each in sums
        )
        if is_first:
            self._first_covered = covered
        return [
            (self._first_mass - mass) / (self._first_mass + 0.5),
            failing,
            resized,
            math.sqrt(self.changed_share),
            self._least_stray,
            math.sqrt(excess),
            math.sqrt(self._excess_sum / self.active_age),
            math.log(self.planned_effort),
            math.log(self.staleness),
            math.log1p(self._first_mass),
            math.sqrt(self.speed),
            math.sqrt(travel),
            new,
            float(situation.frame.camera != FIXED),
            covered,
            covered - self._first_covered,
            at_edge,
        ]


class PolicyScheduler(FeatureScheduler):
    """Shortens or stretches the heuristic's gap by the likeliest action of the policy `model`."""

    def __init__(
        self,
        model: str | os.PathLike[str],
        interval: int | None = None,
        effort: float = 1.0,
        call_price: float = 1.0,
    ) -> None:
        super().__init__(interval, effort, call_price)
        self._network, self._version = open_network(model, "scheduler")
        self._gap = 1.0

    def planned_urgency(self, situation: Situation) -> float:
        base = base_interval(self.planned_gap, self._version)
        if self.active_age == situation.frames:
            self._gap = base
        features = self.features(situation)
        if SHORTEST_SHARE[self._version] * base <= self.active_age < self._gap:
            width = self._network.inputs["state"][1]
            state = np.array([[self.active_age, self._gap, base, *features][:width]], np.float32)
            action = self._network(state)[0].argmax()
            if action != KEEP:
                self._gap = self.active_age if action == DETECT else self._gap / 2
        return self.active_age / self._gap


def base_interval(planned_gap: float, version: int) -> int:
    """The paper's D_base: the longest gap that the policy may choose."""
    return min(max(round(STRETCH[version] * planned_gap), 1), LONGEST_BASE)
