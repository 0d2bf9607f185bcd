"""What a scheduler must offer, and the two that do not look at the footage."""

from __future__ import annotations

import math
from typing import Protocol, runtime_checkable

import numpy as np

from fasttrack.core.arrays import Array, Floats
from fasttrack.keyframes import following
from fasttrack.keyframes.analysis import Frame

# Under `fps`, the longest gap; past it the boxes would be too stale to be worth the rate.
LONGEST_PACED_INTERVAL = 120
# Running means of costs forget over about ten keyframes.
COST_RATE = 0.1


class Situation:
    """What a scheduler may look at. Its columns have a row for each object that has a tracker.

    Attributes:
        frame: The picture and its motion.
        frames: How many frames on from the last situation it is. That is 1 unless the scheduler
            has an attribute `spared_frames`, the number of a file's frames in a row to pass over.
    """

    __slots__ = ("_frame_seconds", "_paths", "_xyxy", "frame", "frames")

    def __init__(
        self, frame: Frame, frames: int, xyxy: Floats, paths: Array, frame_seconds: float
    ) -> None:
        self.frame, self.frames = frame, frames
        self._xyxy, self._paths, self._frame_seconds = xyxy, paths, frame_seconds

    @property
    def xyxy(self) -> Floats:
        """(N, 4) where the objects are expected on this frame."""
        return self._xyxy[self._paths["member"].astype(np.intp)]

    @property
    def confidence(self) -> Floats:
        """(N,) as of each one's last detection."""
        return self._paths["confidence"].copy()

    @property
    def hits(self) -> Floats:
        """(N,) how many keyframes have detected each."""
        return self._paths["hits"].copy()

    @property
    def tracking_score(self) -> Floats:
        """(N,) each tracker's latest score, in 0..1."""
        return self._paths["point"]["score"].copy()

    @property
    def speed(self) -> Floats:
        """(N,) in box sides a frame, apart from the camera's motion."""
        size = self._paths["point"]["box"][:, 2:].prod(axis=1)
        return np.hypot(*self._paths["velocity"].T) / np.sqrt(size) * self._frame_seconds

    def stray_share(self) -> float:
        """The share of the picture that changed where no object is expected."""
        motion = self.frame.motion
        return 0.0 if motion is None else motion.outside(self._xyxy).changed_share

    def summary(self) -> tuple[float, ...]:
        """Seven sums over the objects, weighted by squared confidence: 1; 1 less the score; the
        change of width and the way gone since the detection, in sides; being new; the share that
        is covered; and touching the edge."""
        return following.summary(self._paths, np.array([0.0, 0.0, *self.frame.shape[::-1]]))


@runtime_checkable
class Scheduler(Protocol):
    """Chooses the keyframes of one video. The first frame of each shot is one in any case.

    Examples:
        >>> isinstance(FixedScheduler(5), Scheduler)
        True
    """

    def urgency(self, situation: Situation) -> float:
        """How much the detector is needed. It is called on each frame.

        Args:
            situation: The frame, and the objects as they are expected on it.

        Returns:
            1 or more when a keyframe is due.
        """

    def restart(self, situation: Situation, loss: float | None) -> None:
        """Begin a new gap. It is called on each keyframe.

        Args:
            situation: The keyframe, and the objects that are followed from it.
            loss: The share of the objects that the keyframe showed to be wrong, if known.
        """


class FixedScheduler:
    """Detects on one frame in `interval`."""

    def __init__(self, interval: int) -> None:
        self.interval, self.age = interval, 0

    def urgency(self, situation: Situation) -> float:
        self.age += 1
        return self.age / self.interval

    def restart(self, situation: Situation, loss: float | None) -> None:
        self.age = 0


class PacedScheduler(FixedScheduler):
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
        rate = max(1 / self._frames, COST_RATE / self.interval)
        self._other_seconds += rate * (other_seconds - self._other_seconds)
        # detect / D + other ≤ 1 / fps
        spare_seconds = 1 / self.fps - self._other_seconds
        needed = self._detect_seconds / spare_seconds if spare_seconds > 0 else math.inf
        self.interval = math.ceil(min(max(needed, 1), LONGEST_PACED_INTERVAL))
