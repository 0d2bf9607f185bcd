"""What can be told of a frame before any object is looked at: its time, cuts and motion."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from fasttrack.core.arrays import Array, Floats
from fasttrack.core.cuts import CutDetector
from fasttrack.core.motion import Motion, MotionEstimator

# Bare frames carry no time, so they are given that of a common video.
ASSUMED_FPS = 30.0
# The usual time between frames averages over about ten of them.
PERIOD_RATE = 0.1
# A wait of more than the first number of periods means dropped frames. Past the second, objects
# are not extrapolated further.
LATE_PERIODS, MAX_PERIODS = 1.6, 8.0

Camera = tuple[float, float, float, float]
"""(x scale, y scale, dx, dy) from one picture to the next: new = scale * old + shift."""

FIXED: Camera = (1.0, 1.0, 0.0, 0.0)


@dataclass
class Frame:
    """One picture and how it follows the one before.

    Attributes:
        seconds: The time since the frame before.
        periods: That time in usual frames: 1, unless frames were dropped.
        camera: The camera's motion, and any change of the frame's size.
        motion: What else moved; None on the first frame of a shot and on a disturbed one.
        is_disturbed: The picture is blank or flashed, so it says nothing about the objects.
    """

    image: Array
    seconds: float
    periods: float = 1.0
    camera: Camera = FIXED
    motion: Motion | None = None
    is_cut: bool = False
    is_disturbed: bool = False


class FrameAnalyzer:
    """Turns the pictures of one video into `Frame`s. The first is a cut.

    Changes outside the xyxy `region` are left out.
    """

    def __init__(self, region: Sequence[float] | None = None) -> None:
        self._region = region
        self._cuts, self._motion = CutDetector(), MotionEstimator()
        self._time: float | None = None
        self._period: float | None = None
        self._shape: tuple[int, ...] = ()

    def analyze(self, image: Array, time: float | None, object_xyxy: Floats) -> Frame:
        """Take the next picture. `object_xyxy` are the known objects on the one before."""
        if time is not None and not math.isfinite(time):
            raise ValueError(f"a frame's time must be a finite number of seconds, got {time}")
        is_cut = self._cuts.update(image) or not self._shape
        frame = Frame(image, *self._elapsed(time), is_cut=is_cut)
        frame.is_disturbed = self._cuts.is_disturbed and not is_cut
        before, self._shape = self._shape, image.shape[:2]
        if is_cut or before != self._shape:
            self._motion = MotionEstimator()
            self._motion.update(image)
            if not is_cut:
                frame.camera = (image.shape[1] / before[1], image.shape[0] / before[0], 0.0, 0.0)
        elif not frame.is_disturbed:
            frame.motion = self._motion.update(image, object_xyxy)
            if self._region is not None:
                frame.motion = frame.motion.inside(self._region)
            scale, dx, dy = frame.motion.transform
            frame.camera = (scale, scale, dx, dy)
        return frame

    def _elapsed(self, time: float | None) -> tuple[float, float]:
        """Seconds and usual frames since the last picture. A time that stands still is unknown."""
        before, self._time = self._time, time
        if time is None or before is None or time <= before:
            return self._period or 1 / ASSUMED_FPS, 1.0
        seconds = time - before
        period = self._period or seconds
        self._period = period + PERIOD_RATE * (min(seconds, 2 * period) - period)
        periods = seconds / period
        return seconds, min(periods, MAX_PERIODS) if periods > LATE_PERIODS else 1.0

    def state(self) -> dict[str, Any]:
        return {
            "cuts": self._cuts.state(),
            "motion": self._motion.state(),
            "time": self._time,
            "period": self._period,
            "shape": self._shape,
        }

    def restore(self, state: dict[str, Any]) -> None:
        self._cuts = CutDetector.from_state(state["cuts"])
        if state["motion"] is not None:
            self._motion = MotionEstimator.from_state(state["motion"])
        self._time, self._period, self._shape = state["time"], state["period"], state["shape"]


def compose(first: Camera, second: Camera) -> Camera:
    """The motion of `first` and then `second`."""
    x, y, dx, dy = second
    return first[0] * x, first[1] * y, first[2] * x + dx, first[3] * y + dy


def invert(camera: Camera) -> Camera:
    x, y, dx, dy = camera
    return 1 / x, 1 / y, -dx / x, -dy / y
