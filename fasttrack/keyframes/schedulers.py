"""Schedulers: which frames get the detector."""

from __future__ import annotations

import math

from fasttrack.core.arrays import Array
from fasttrack.keyframes.scene import Scene

# The paper's μ. Trackers that do well score above it, so that only failures shorten the gap.
HEALTHY_SCORE = 0.5
# However bad things look, a scheduler waits this share of the interval, which bounds its cost.
SHORTEST_SHARE = 1 / 3
# Under `fps`, the longest gap; past it the boxes would be too stale to be worth the rate.
LONGEST_PACED_INTERVAL = 120
# Running means of costs forget over about ten keyframes.
COST_RATE = 0.1


class Scheduler:
    """The fixed schedule, and the base of those that may shorten the interval D.

    Attributes:
        base_interval: The paper's D_base, the longest gap.
        interval: The paper's D, the gap that is planned now.
        age: Frames since the last keyframe.
    """

    def __init__(self, base_interval: int) -> None:
        self.base_interval = base_interval
        self.restart()

    def restart(self) -> None:
        """Note that this frame is a keyframe."""
        self.age = 0
        self.interval: float = self.base_interval

    def is_due(self, scene: Scene, frame: Array) -> bool:
        """Whether the frame that the scene has just moved to should be a keyframe."""
        self.age += 1
        if self.age < self.interval:
            self.interval = self.revise(scene, frame)
        return self.age >= self.interval

    def revise(self, scene: Scene, frame: Array) -> float:
        """The new D."""
        return self.interval


class HeuristicScheduler(Scheduler):
    """Detects sooner as the trackers' scores fall."""

    def revise(self, scene: Scene, frame: Array) -> float:
        objects = scene.objects
        # Weighted, so that a doubtful object does not call for the detector as a sure one does.
        weight = objects.confidence.sum()
        if not weight:
            return self.interval
        mean_score = float(objects.score @ objects.confidence / weight)
        # D ← min(D, D_base·mean(s)/μ)
        share = max(mean_score / HEALTHY_SCORE, SHORTEST_SHARE)
        return min(self.interval, self.base_interval * share)


class PacedScheduler(Scheduler):
    """Detects as often as a frame rate allows."""

    def __init__(self, fps: float) -> None:
        super().__init__(1)
        self.fps = fps
        self._detect_seconds = self._other_seconds = 0.0
        self._keyframes = self._frames = 0

    def charge(self, detect_seconds: float, other_seconds: float) -> None:
        """Note what a frame cost, and plan the interval from it."""
        if detect_seconds:
            self._keyframes += 1
            rate = max(1 / self._keyframes, COST_RATE)
            self._detect_seconds += rate * (detect_seconds - self._detect_seconds)
        self._frames += 1
        rate = max(1 / self._frames, COST_RATE / self.base_interval)
        self._other_seconds += rate * (other_seconds - self._other_seconds)
        # detect / D + other ≤ 1 / fps
        spare_seconds = 1 / self.fps - self._other_seconds
        needed = self._detect_seconds / spare_seconds if spare_seconds > 0 else math.inf
        self.interval = self.base_interval = math.ceil(min(max(needed, 1), LONGEST_PACED_INTERVAL))
