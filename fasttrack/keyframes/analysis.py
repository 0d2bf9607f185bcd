"""What can be told of a frame before any object is looked at: its time, cuts and motion."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fasttrack.core.arrays import Array, Floats, Floats32, Image
from fasttrack.core.cuts.shots import Boundary, ShotDetector
from fasttrack.core.cuts.thumbnail import SAMPLES
from fasttrack.core.frames import to_bgr8
from fasttrack.core.motion import Motion, MotionEstimator, flow
from fasttrack.core.motion.camera import IDENTITY
from fasttrack.core.motion.estimator import thumbnail_stride
from fasttrack.core.yuv import Canvas, Pixels, YuvPicture

# Bare frames carry no time, so they are given that of a common video.
ASSUMED_FPS = 30.0
# The usual time between frames averages over about ten of them.
PERIOD_RATE = 0.1
# Frames of a common video. Motion changes a picture little more over a longer gap.
MAX_GAP = 4.0

Camera = tuple[float, float, float, float]
"""(x scale, y scale, dx, dy) from one picture to the next: new = scale * old + shift."""

FIXED: Camera = (1.0, 1.0, 0.0, 0.0)


@dataclass(slots=True)
class Frame:
    """One picture and how it follows the one analysed before.

    Attributes:
        shape: The height and the width.
        time: Seconds on a clock that starts at the first frame's time, or 0, and always rises.
        seconds: The time since the frame before.
        shot: A new number after a cut, or an earlier one if its scene is back within a second.
        camera: The camera's motion, and any change of the frame's size. After an interruption,
            it is that since the last undisturbed frame of the same shot.
        motion: What else moved; None after a cut or an interruption, and on a disturbed frame.
        is_cut: The frame before belongs to another shot, or there is none.
        is_disturbed: The picture is blank, flashed or suddenly covered, so it says nothing about
            the objects.
    """

    picture: Pixels
    shape: tuple[int, int]
    time: float
    seconds: float
    shot: int = 0
    camera: Camera = FIXED
    motion: Motion | None = None
    is_cut: bool = False
    is_disturbed: bool = False
    canvas: Canvas = field(default_factory=Canvas, repr=False)

    @property
    def image(self) -> Array:
        """The whole picture as BGR, converted on first use."""
        return np.asarray(self.picture)

    def around(self, xyxy: ArrayLike) -> Array:
        """A full-size BGR array that shows the picture at least in the (N, 4) boxes.

        The frames of one analyzer share it, so it is valid until the next call on another frame.
        """
        picture = self.picture
        return self.canvas.draw(picture, xyxy) if isinstance(picture, YuvPicture) else picture


class FrameAnalyzer:
    """Turns the pictures of one video into `Frame`s. The first is a cut.

    Frames may be left out, if the others come with their times. Changes outside the xyxy `region`
    are not reported.
    """

    def __init__(self, region: Sequence[float] | None = None) -> None:
        self._region = region
        self._shots, self._motion, self._canvas = ShotDetector(), MotionEstimator(), Canvas()
        self._time: float | None = None
        self._clock: float | None = None
        self._period: float | None = None
        self._shape: tuple[int, ...] = ()

    def analyze(self, picture: Pixels, time: float | None, object_xyxy: Floats) -> Frame:
        """Take the next picture. `object_xyxy` are the known objects on the one before."""
        if time is not None and not math.isfinite(time):
            raise ValueError(f"a frame's time must be a finite number of seconds, got {time}")
        shape = picture.shape[0], picture.shape[1]
        stride = thumbnail_stride(*shape)
        gray, samples = _thumbnails(picture, stride)
        clock, seconds = self._advance(time)
        gap = min(max(seconds * ASSUMED_FPS, 1.0), MAX_GAP)
        boundary = self._shots.update(samples, gray, clock, gap)
        frame = Frame(picture, shape, clock, seconds, self._shots.shot, canvas=self._canvas)
        before, self._shape = self._shape, shape
        frame.is_cut, frame.is_disturbed = boundary.is_cut or not before, boundary.is_disturbed
        if before and before != shape and not frame.is_cut:
            frame.camera = (shape[1] / before[1], shape[0] / before[0], 0.0, 0.0)
        if frame.is_cut or before != shape or boundary.is_resumed:
            self._motion = MotionEstimator()
            self._motion.take(gray, stride)
        elif not frame.is_disturbed:
            frame.motion = self._motion.take(gray, stride, object_xyxy)
            if self._region is not None:
                frame.motion = frame.motion.inside(self._region)
        self._move_camera(frame, boundary, gray, stride)
        return frame

    def _move_camera(self, frame: Frame, boundary: Boundary, gray: Floats32, stride: int) -> None:
        """A scene that came back tells where the camera is, without the errors on the way."""
        if boundary.transform is not None:
            scale, dx, dy = boundary.transform
            dx, dy = dx * stride, dy * stride
        else:
            scale, dx, dy = frame.motion.transform if frame.motion else IDENTITY
        if (scale, dx, dy) != IDENTITY:
            frame.camera = (scale, scale, dx, dy)
            self._shots.follow((scale, dx / stride, dy / stride), gray)

    def _advance(self, time: float | None) -> tuple[float, float]:
        """The clock, and the seconds since the last picture."""
        # In whole microseconds, so that the rounding of a clock cannot change a result.
        seconds = max(round(self._elapsed(time), 6), 1e-6)
        if self._clock is None:
            self._clock = time or 0.0
        else:
            self._clock = max(self._clock + seconds, math.nextafter(self._clock, math.inf))
        return self._clock, seconds

    def _elapsed(self, time: float | None) -> float:
        """Seconds since the last picture. A time that stands still is unknown."""
        before, self._time = self._time, time
        if time is None or before is None or time <= before:
            return self._period or 1 / ASSUMED_FPS
        seconds = time - before
        period = self._period or seconds
        self._period = period + PERIOD_RATE * (min(seconds, 2 * period) - period)
        return seconds

    def state(self) -> dict[str, Any]:
        return self._shots.state() | {
            "motion": self._motion.state(),
            "time": self._time,
            "clock": self._clock,
            "period": self._period,
            "shape": self._shape,
        }

    def restore(self, state: dict[str, Any]) -> None:
        self._shots.restore(state)
        if state["motion"] is not None:
            self._motion = MotionEstimator.from_state(state["motion"])
        self._time, self._period, self._shape = state["time"], state["period"], state["shape"]
        self._clock = state.get("clock", self._time)


def _thumbnails(picture: Pixels, stride: int) -> tuple[Floats32, Image]:
    """The gray thumbnail for motion, and what the samples for cuts are taken from."""
    if isinstance(picture, YuvPicture):
        return picture.planes.thumbnails(stride, SAMPLES)
    image = to_bgr8(picture)
    return flow.thumbnail(image, stride), image
