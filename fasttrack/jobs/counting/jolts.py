"""Leaves out the frames on which a jolt of the camera has moved the picture under a line."""

from __future__ import annotations

import math
from collections.abc import Sequence

from fasttrack.io.step import Step
from fasttrack.jobs.counting.events import Point

# A jolt starts with a shift of at least these pixels, and this many times the one before.
MIN_JOLT_PIXELS, SUDDENNESS = 2.0, 3.0
# It ends when the picture is back to within this share of its furthest shift.
RETURN_SHARE = 0.25
# A camera that stays away for longer has been turned, and lines stay where they are in the picture.
JOLT_SECONDS = 0.5


class JoltFilter:
    """Holds steps back after a sudden shift, until it is known whether the camera comes back.

    Args:
        points: Where in the picture the shift is measured.
    """

    def __init__(self, points: Sequence[Point]) -> None:
        self._points, self._moved = points, points
        self._held: list[Step] = []
        self._last_shift = self._furthest = 0.0

    def push(self, step: Step) -> list[Step]:
        """Take the next step, and give those that are ready to be counted."""
        shift = _furthest(self._points, _moved(self._points, step))
        is_sudden = shift > max(MIN_JOLT_PIXELS, SUDDENNESS * max(self._last_shift, self._furthest))
        self._last_shift = shift
        ready = self.flush() if is_sudden else []
        if not (is_sudden or self._held):
            return [step]
        self._moved = _moved(self._moved, step)
        distance = _furthest(self._points, self._moved)
        self._furthest = max(self._furthest, distance)
        if distance <= RETURN_SHARE * self._furthest:
            self.flush()
            self._last_shift = 0.0  # The next jolt may follow at once.
            return [step]
        self._held.append(Step(step.index, step.time, None, step.detections))
        is_over = not 0 <= step.time - self._held[0].time <= JOLT_SECONDS
        return ready + self.flush() if is_over else ready

    def flush(self) -> list[Step]:
        """Give the steps that are held."""
        held, self._held, self._moved, self._furthest = self._held, [], self._points, 0.0
        return held


def _moved(points: Sequence[Point], step: Step) -> Sequence[Point]:
    if step.camera is None:
        return points
    x_scale, y_scale, dx, dy = step.camera
    return [(x_scale * x + dx, y_scale * y + dy) for x, y in points]


def _furthest(points: Sequence[Point], others: Sequence[Point]) -> float:
    return max(map(math.dist, points, others))
