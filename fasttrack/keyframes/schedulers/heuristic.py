"""The gap follows the footage: what the last keyframes revealed, and what has moved since."""

from __future__ import annotations

import math

import numpy as np

from fasttrack.keyframes.analysis import FIXED, Frame
from fasttrack.keyframes.tracks.kernels import is_at_edge
from fasttrack.keyframes.tracks.manager import TrackManager
from fasttrack.keyframes.tracks.table import XYXY, side_of

# What a call costs at the usual effort, in frames of wholly wrong boxes.
PRICE = 0.4
# Staleness is the loss that a keyframe reveals, over its gap. It averages over a few keyframes.
STALENESS_RATE, FIRST_STALENESS = 0.3, 0.025
# Even perfect keyframes leave this much loss, for the newcomers that may have come.
LEAST_LOSS = 0.02
# While anything moves, no gap is longer than this at the usual effort.
LONGEST_SECONDS = 0.7
# Nor may the objects go further than this many of their sides on average.
LONGEST_TRAVEL = 3.0
# While nothing moves, a gap lasts this many frames and this many seconds.
IDLE_FRAMES, IDLE_SECONDS = 60, 5.0
# Changed pixels of the motion mask are summed with this decay. Noise stays below the threshold.
ACTIVITY_DECAY, ACTIVE_PIXELS = 0.8, 15.0
# From this stride on, a mask's pixel averages so much noise away that it counts twice.
COARSE_STRIDE = 8
# In a quiet scene, motion that no track explains is looked at every few frames. If it stays
# unexplained, as wind in a tree does, the gap grows by one frame in this many.
ALERT_FRAMES, ALERT_PATIENCE = 3, 12
# A sure newcomer that its tracker cannot follow, or that appeared where nothing moved, is checked
# after this many frames. The checks are at least this far apart.
CHECK_FRAMES, CHECK_SPACING = 2, 20
SURE_CONFIDENCE, FAILING_SCORE = 0.5, 0.2
# An object moves if it goes this many sides a frame.
MOVING_SIDES = 0.005


class HeuristicScheduler:
    """Plans each gap from how fast tracks go stale, and counts only frames on which things move.

    Args:
        interval: The longest gap in frames, if any.
        effort: About proportional to the number of calls.

    Attributes:
        age: Frames since the last keyframe.
        active_age: Those of them on which something moved.
        staleness: The share of the tracks that goes wrong in a frame.
        speed: The tracks' mean speed in sides a frame, on the last keyframe.
        changed_share, stray_share: The share of this picture that changed, and that no track
            explains.
    """

    def __init__(self, interval: int | None = None, effort: float = 1.0) -> None:
        self.interval, self.effort = interval, effort
        self.staleness, self.speed = FIRST_STALENESS, 0.0
        self.changed_share = self.stray_share = 0.0
        self.age = self.active_age = self._alert_age = 0
        self._seconds = self._active_seconds = self._activity = self._stray_activity = 0.0
        self._has_newcomer = self._is_quiet = self._is_first = self._is_disturbed = False
        self._since_check = CHECK_SPACING

    @property
    def planned_gap(self) -> float:
        """The gap g with the least cost a frame: price / g + staleness · g / 2."""
        return math.sqrt(2 * PRICE / self.staleness) / self.effort

    def urgency(self, manager: TrackManager, frame: Frame) -> float:
        self.age += 1
        self._since_check += 1
        self._seconds += frame.seconds
        urgency = min(self.age / IDLE_FRAMES, self._seconds / IDLE_SECONDS) * self.effort**0.5
        was_disturbed, self._is_disturbed = self._is_disturbed, frame.is_disturbed
        if not frame.is_disturbed:
            urgency = max(urgency, float(was_disturbed), self._check_urgency(manager))
            if self._is_active(manager, frame):
                urgency = max(urgency, self._active_urgency(manager, frame))
        return max(urgency, self.age / self.interval) if self.interval else urgency

    def restart(self, manager: TrackManager, loss: float | None) -> None:
        if loss is not None and self.active_age:
            revealed = (loss + LEAST_LOSS) / self.active_age
            self.staleness += STALENESS_RATE * (revealed - self.staleness)
        tracks = manager.followed
        weight = np.square(tracks.confidence)
        speed = np.hypot(*tracks.velocity.T) / side_of(tracks.box)
        self.speed = float(weight @ speed / (weight.sum() + 0.1))
        self._is_quiet = not ((speed > MOVING_SIDES) & (tracks.confidence > SURE_CONFIDENCE)).any()
        self._has_newcomer = bool((tracks.hits == 1).any())
        self._is_first = loss is None
        self.age = self.active_age = 0
        self._seconds = self._active_seconds = 0.0

    def planned_urgency(self, manager: TrackManager, frame: Frame) -> float:
        """How much of the gap has passed, on a frame on which something moves."""
        return (self.active_age + 0.5) / self.planned_gap

    def _active_urgency(self, manager: TrackManager, frame: Frame) -> float:
        self.active_age += 1
        self._active_seconds += frame.seconds
        urgency = max(
            self.planned_urgency(manager, frame),
            (self._active_seconds + frame.seconds) / LONGEST_SECONDS * self.effort,
            (self.active_age + 1) * self.speed / LONGEST_TRAVEL * self.effort,
        )
        if self._is_quiet and frame.camera == FIXED and self._stray_activity > ACTIVE_PIXELS:
            self._alert_age += 1
            gap = max(ALERT_FRAMES, self._alert_age / ALERT_PATIENCE) / min(self.effort, 1.0)
            return max(urgency, self.age / gap)
        return urgency

    def _is_active(self, manager: TrackManager, frame: Frame) -> bool:
        if frame.motion is None:
            return True
        self.changed_share = self.stray_share = frame.motion.changed_share
        if self.changed_share:
            self.stray_share = frame.motion.outside(manager.latest[:, XYXY]).changed_share
        pixels = frame.motion.mask.size * (2 if frame.motion.stride >= COARSE_STRIDE else 1)
        self._activity = ACTIVITY_DECAY * self._activity + self.changed_share * pixels
        self._stray_activity = ACTIVITY_DECAY * self._stray_activity + self.stray_share * pixels
        if self._stray_activity < 1:
            self._alert_age = max(self._alert_age - ALERT_PATIENCE, 0)
        return frame.camera != FIXED or self._activity > ACTIVE_PIXELS or not self._is_quiet

    def _check_urgency(self, manager: TrackManager) -> float:
        """A false detection shows briefly, and a fast object is seen again while it is near."""
        if not self._has_newcomer or self.age != CHECK_FRAMES or self._since_check < CHECK_SPACING:
            return 0.0
        tracks = manager.followed
        is_failing = (tracks.score < FAILING_SCORE) & (tracks.confidence >= SURE_CONFIDENCE)
        is_motionless = np.hypot(*tracks.velocity.T) < MOVING_SIDES * side_of(tracks.box)
        is_motionless &= ~is_at_edge(tracks.box, manager.frame_shape).any(axis=1)
        if not ((tracks.hits == 1) & (is_failing | (is_motionless & (not self._is_first)))).any():
            return 0.0
        self._since_check = 0
        return 1.0
