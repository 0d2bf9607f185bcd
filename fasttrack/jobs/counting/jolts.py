"""Leaves out the frames on which a jolt of the camera has moved the picture under a line."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Generic, TypeVar

import numpy as np

from fasttrack.core.arrays import Bools, Floats
from fasttrack.io.step import Camera
from fasttrack.io.writers.table import FIXED_CAMERA
from fasttrack.jobs.counting.events import Point

# A jolt starts with a shift of at least these pixels, and this many times the one before.
MIN_JOLT_PIXELS, SUDDENNESS = 2.0, 3.0
# It ends when the picture is back to within this share of its furthest shift.
RETURN_SHARE = 0.25
# A camera that stays away for longer has been turned, and lines stay where they are in the picture.
JOLT_SECONDS = 0.5

Frame = TypeVar("Frame")


class JoltFilter(Generic[Frame]):
    """Holds frames back after a sudden shift, until it is known whether the camera comes back.

    Args:
        points: Where in the picture the shift is measured.
    """

    def __init__(self, points: Sequence[Point]) -> None:
        self._points, self._moved = points, points
        self._held: list[Frame] = []
        self._last_shift = self._furthest = self._held_since = 0.0

    def push(self, frame: Frame, time: float, camera: Camera | None) -> list[Frame]:
        """Take what stands for the next frame, and give those that are ready to be counted."""
        shift = 0.0 if camera is None else _furthest(self._points, _moved(self._points, camera))
        is_sudden = shift > max(MIN_JOLT_PIXELS, SUDDENNESS * max(self._last_shift, self._furthest))
        self._last_shift = shift
        ready = self.flush() if is_sudden else []
        if not (is_sudden or self._held):
            return [frame]
        self._moved = _moved(self._moved, camera or FIXED_CAMERA)
        distance = _furthest(self._points, self._moved)
        self._furthest = max(self._furthest, distance)
        if distance <= RETURN_SHARE * self._furthest:
            self.flush()
            self._last_shift = 0.0  # The next jolt may follow at once.
            return [frame]
        self._held_since = self._held_since if self._held else time
        self._held.append(frame)
        is_over = not 0 <= time - self._held_since <= JOLT_SECONDS
        return ready + self.flush() if is_over else ready

    def flush(self) -> list[Frame]:
        """Give the frames that are held."""
        held, self._held, self._moved, self._furthest = self._held, [], self._points, 0.0
        return held


def steady_frames(points: Sequence[Point], times: Floats, cameras: Floats) -> Bools:
    """Which frames of a whole video a `JoltFilter` lets through."""
    shifts = np.array(_moved(points, cameras.T)) - np.array(points)[..., None]  # type: ignore[arg-type]
    may_jolt = np.hypot(shifts[:, 0], shifts[:, 1]).max(axis=0) > MIN_JOLT_PIXELS
    # Only a frame soon after such a shift can be held. The filter also needs those on either side.
    is_near = times - np.maximum.accumulate(np.where(may_jolt, times, -np.inf)) <= JOLT_SECONDS
    is_near |= np.roll(is_near, 1) | np.roll(is_near, -1)
    is_steady, jolts, passed = ~is_near, JoltFilter[int](points), list[int]()
    frames = np.flatnonzero(is_near)
    for frame, time, camera in zip(
        *(a.tolist() for a in (frames, times[frames], cameras[frames])), strict=True
    ):
        passed += jolts.push(frame, time, camera)
    is_steady[passed + jolts.flush()] = True
    return is_steady


def _moved(points: Sequence[Point], camera: Camera) -> Sequence[Point]:
    x_scale, y_scale, dx, dy = camera
    return [(x_scale * x + dx, y_scale * y + dy) for x, y in points]


def _furthest(points: Sequence[Point], others: Sequence[Point]) -> float:
    return max(map(math.dist, points, others))
