"""The gap follows the footage: what the last keyframes revealed, and what has moved since."""

from __future__ import annotations

import math

import numpy as np

from fasttrack.keyframes.analysis import FIXED
from fasttrack.keyframes.schedulers.base import Situation

# What a call costs at the usual effort, in frames of wholly wrong boxes.
PRICE = 0.47
# Staleness is the loss that a keyframe reveals, over its gap. It averages over a few keyframes.
STALENESS_RATE, FIRST_STALENESS = 0.3, 0.03
# Even perfect keyframes leave this much loss, for the newcomers that may have come.
LEAST_LOSS = 0.02
# While anything moves, no gap is longer than this at the usual effort.
LONGEST_SECONDS = 0.7
# While nothing moves, a gap lasts this many frames and this many seconds.
IDLE_FRAMES, IDLE_SECONDS = 60, 5.0
# Changed pixels of the motion mask are summed with this decay. Noise stays below the threshold.
ACTIVITY_DECAY, ACTIVE_PIXELS = 0.8, 15.0
# From this stride on, a mask's pixel averages so much noise away that it counts twice.
COARSE_STRIDE = 8
# Motion that no object explains is looked at within so many frames and seconds, while it is this
# many times its usual level. From this share of the picture on, it is looked at a frame sooner.
ALERT_FRAMES, ALERT_SECONDS, ALERT_RATIO, LARGE_SHARE = 3, 0.2, 3.0, 0.01
# That level rises over the first number of frames, so wind in a tree soon costs nothing. It falls
# over the second, so each car of a stream is news.
RISING_FRAMES, FALLING_FRAMES = 90, 6
# A sure newcomer that its tracker cannot follow, or that appeared where nothing moved, is checked
# after this many frames. The checks are at least this far apart.
CHECK_FRAMES, CHECK_SPACING = 2, 20
SURE_CONFIDENCE, FAILING_SCORE = 0.5, 0.2
# An object moves if it goes this many sides a frame.
MOVING_SIDES = 0.005
# A file's frames may be passed over while objects go less far in a frame, and gaps are as long.
SPARING_SIDES, SPARING_GAP = 0.1, 5.0
# While nothing moves, a file's pictures are looked at about this far apart.
IDLE_LOOK_SECONDS = 0.14


class HeuristicScheduler:
    """Plans each gap from how fast tracks go stale, and counts only frames on which things move.

    Args:
        interval: The longest gap in frames, if any.
        effort: About proportional to the number of calls.
        call_price: What a call costs, where that online is 1. It lengthens the planned gaps,
            but not those in which a newcomer could be lost.

    Attributes:
        age: Frames since the last keyframe.
        active_age: Those of them on which something moved.
        staleness: The share of the tracks that goes wrong in a frame.
        speed: The objects' mean speed in sides a frame, on the last keyframe.
        changed_share, stray_share: The share of this picture that changed, and that no object
            explains.
        spared_frames: How many frames in a row it can do without.
    """

    def __init__(
        self, interval: int | None = None, effort: float = 1.0, call_price: float = 1.0
    ) -> None:
        self.interval, self.effort = interval, effort
        self.planned_effort = effort / math.sqrt(call_price)
        self.staleness, self.speed, self._top_speed = FIRST_STALENESS, 0.0, 0.0
        self.changed_share = self.stray_share = 0.0
        self.age = self.active_age = self.spared_frames = 0
        self._seconds = self._active_seconds = 0.0
        self._activity = self._stray_activity = self._usual_stray = 0.0
        self._has_newcomer = self._is_first = self._is_disturbed = False
        self._is_alert = False
        self._since_check, self._frames_seen = CHECK_SPACING, 0

    @property
    def planned_gap(self) -> float:
        """The gap g with the least cost a frame: price / g + staleness · g / 2."""
        return math.sqrt(2 * PRICE / self.staleness) / self.planned_effort

    def urgency(self, situation: Situation) -> float:
        frame = situation.frame
        self.age += situation.frames
        self._since_check += situation.frames
        self._seconds += frame.seconds
        urgency = min(self.age / IDLE_FRAMES, self._seconds / IDLE_SECONDS) * self.effort**0.5
        was_disturbed, self._is_disturbed = self._is_disturbed, frame.is_disturbed
        if not frame.is_disturbed:
            urgency = max(urgency, float(was_disturbed), self._check_urgency(situation))
            is_active = self._is_active(situation)
            if is_active:
                urgency = max(urgency, self._active_urgency(situation))
            is_slow = self.speed < SPARING_SIDES and self.planned_gap >= SPARING_GAP
            is_slow &= frame.seconds * SPARING_GAP * 2 < LONGEST_SECONDS * situation.frames
            idle_frames = max(int(IDLE_LOOK_SECONDS * situation.frames / frame.seconds) - 1, 1)
            self.spared_frames = (int(is_slow) if is_active else idle_frames) * (not self.interval)
        return max(urgency, self.age / self.interval) if self.interval else urgency

    def restart(self, situation: Situation, loss: float | None) -> None:
        if loss is not None and self.active_age:
            revealed = (loss + LEAST_LOSS) / self.active_age
            self.staleness += STALENESS_RATE * (revealed - self.staleness)
        speed, confidence = situation.speed, situation.confidence
        weight = np.square(confidence)
        self.speed = float(weight @ speed / (weight.sum() + 0.1))
        self._top_speed = float(speed[confidence > SURE_CONFIDENCE].max(initial=0))
        self._has_newcomer = bool((situation.hits == 1).any())
        self._is_first = loss is None
        self.age = self.active_age = 0
        self._seconds = self._active_seconds = self._stray_activity = 0.0

    def planned_urgency(self, situation: Situation) -> float:
        """How much of the gap has passed, on a frame on which something moves."""
        return (self.active_age + situation.frames / 2) / self.planned_gap

    def _active_urgency(self, situation: Situation) -> float:
        frame = situation.frame
        self.active_age += situation.frames
        self._active_seconds += frame.seconds
        urgency = max(
            self.planned_urgency(situation),
            (self._active_seconds + frame.seconds) / LONGEST_SECONDS * self.planned_effort,
        )
        if self._is_alert and frame.camera == FIXED:
            frames = ALERT_FRAMES - (self.stray_share >= LARGE_SHARE)
            waited = max(self.age / frames, round(self._seconds, 3) / ALERT_SECONDS)
            return max(urgency, waited * min(self.effort, 1.0))
        return urgency

    def _is_active(self, situation: Situation) -> bool:
        motion = situation.frame.motion
        if motion is None:
            return True
        self.changed_share = motion.changed_share
        self.stray_share = self.changed_share and situation.stray_share()
        pixels = motion.mask.size * (2 if motion.stride >= COARSE_STRIDE else 1)
        self._activity = ACTIVITY_DECAY * self._activity + self.changed_share * pixels
        stray = self.stray_share * pixels / situation.frames
        excess = max(stray - ALERT_RATIO * self._usual_stray, 0)
        self._stray_activity = ACTIVITY_DECAY * self._stray_activity + excess * situation.frames
        self._is_alert = self._stray_activity > ACTIVE_PIXELS
        self._frames_seen += situation.frames
        frames = RISING_FRAMES if stray > self._usual_stray else FALLING_FRAMES
        rate = min(situation.frames / min(self._frames_seen + FALLING_FRAMES, frames), 1.0)
        self._usual_stray += rate * (stray - self._usual_stray)
        is_moving = self._activity > ACTIVE_PIXELS or self._top_speed > MOVING_SIDES
        return is_moving or situation.frame.camera != FIXED

    def _check_urgency(self, situation: Situation) -> float:
        """A false detection shows briefly, and a fast object is seen again while it is near."""
        is_time = self.age - situation.frames < CHECK_FRAMES <= self.age
        if not (self._has_newcomer and is_time and self._since_check >= CHECK_SPACING):
            return 0.0
        is_odd = situation.tracking_score < FAILING_SCORE
        if not self._is_first:
            is_odd |= situation.speed < MOVING_SIDES
        if not (is_odd & (situation.hits == 1) & (situation.confidence >= SURE_CONFIDENCE)).any():
            return 0.0
        self._since_check = 0
        return 1.0
