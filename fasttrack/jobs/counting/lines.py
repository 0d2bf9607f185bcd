"""Counting the objects that cross a line."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import dataclass

import numpy as np

from fasttrack.core.arrays import Array, Floats
from fasttrack.jobs.counting.counter import Course, ShapeCounter
from fasttrack.jobs.counting.events import Event, Point, as_points, event_at
from fasttrack.jobs.counting.observations import CLEARANCE, MEMORY_SECONDS, Observation


@dataclass(slots=True)
class _Passage(Course):
    """One object's way past the line. Its distance is positive on the "in" side."""

    is_in: bool  # The side that the counts have it on.
    is_armed: bool = False  # It has been clear of the line on that side.
    crossing: Observation | None = None  # Its latest change of side, if between the line's ends.


class LineCounter(ShapeCounter[_Passage]):
    """Counts the objects that cross a line, by direction and class.

    As in supervision's `LineZone`, "in" is to the left as seen from `start` towards `end`: upwards,
    for a line drawn from left to right. After a crossing, an object counts again only once it has
    been clear of the line, so a box that jitters on it counts once. A person who rides a cycle is
    not counted beside it, and a jolt of the camera, which `Step.camera` shows, is no crossing.

    Args:
        start: One end, as x, y in pixels.
        end: The other end. Objects that pass beyond the ends are not counted.
        name: Its name in events and pictures.
        anchor: The point of a box that must cross, such as "center" or "bottom_center".
        memory: The seconds after which an object that is gone is forgotten.

    Attributes:
        counts: For "in" and for "out", the crossings by class name.
        directions: For "in" and for "out", the nearest of "up", "down", "left" and "right".

    Raises:
        ValueError: The ends are not two different points in pixels, or `anchor` is unknown.

    Examples:
        >>> from fasttrack import Detections, Step
        >>> line = LineCounter((0, 50), (100, 50))
        >>> for index, y in enumerate([80, 44, 46, 44, 46, 10]):
        ...     car = Detections([[20, y, 30, y + 10]], tracker_id=[1], class_names=["car"])
        ...     events = line.update(Step(index, index / 30, None, car))
        >>> line.in_count, line.out_count, line.counts["in"]
        (1, 0, Counter({'car': 1}))
    """

    def __init__(
        self,
        start: Point,
        end: Point,
        name: str = "line",
        *,
        anchor: str = "center",
        memory: float = MEMORY_SECONDS,
    ) -> None:
        super().__init__(name, as_points([start, end], name), anchor, memory)
        (x1, y1), (x2, y2) = self.points
        self._length = math.hypot(x2 - x1, y2 - y1)
        if not self._length:
            raise ValueError(f"both ends of {name} are at {self.points[0]}")
        self._unit = dx, dy = (x2 - x1) / self._length, (y2 - y1) / self._length
        self.directions = {"in": _direction(dy, -dx), "out": _direction(-dy, dx)}
        self.counts: dict[str, Counter[str]] = {"in": Counter(), "out": Counter()}

    @property
    def in_count(self) -> int:
        """The crossings inwards so far."""
        return self.counts["in"].total()

    @property
    def out_count(self) -> int:
        """The crossings outwards so far."""
        return self.counts["out"].total()

    def caption(self) -> tuple[str, ...]:
        """The words that are drawn beside the line."""
        ways = self.directions
        return f"{self.name}:", f"{self.in_count} {ways['in']},", f"{self.out_count} {ways['out']}"

    def __repr__(self) -> str:
        return f"<LineCounter {self.name!r}: {self.in_count} in, {self.out_count} out>"

    def _distances(self, x: Floats, y: Floats) -> Floats:
        (x1, y1), (dx, dy) = self.points[0], self._unit
        return (x - x1) * dy - (y - y1) * dx

    def _phases(self, distance: Floats, size: Floats, stride: Floats) -> Array:
        return (distance > 0) + 2 * (np.abs(distance) > CLEARANCE * size)

    def _begin(self, seen: Observation, distance: float) -> _Passage:
        return _Passage(seen, distance, distance > 0)

    def _advance(
        self, state: _Passage, seen: Observation, distance: float, is_rider: bool
    ) -> list[Event]:
        crossing = self._crossing(state, seen, distance)
        if crossing is None or is_rider:
            return []
        kind = "in" if state.is_in else "out"
        self.counts[kind][crossing.label] += 1
        return [event_at(crossing, self.name, kind, self.directions[kind])]

    def _crossing(
        self, passage: _Passage, seen: Observation, distance: float
    ) -> Observation | None:
        """Move an object on. If that completes a crossing, return where it crossed."""
        is_in, is_clear = distance > 0, abs(distance) > CLEARANCE * seen.size
        if is_in != (passage.distance > 0):
            share = passage.distance / (passage.distance - distance)
            passage.crossing = seen if self._is_between_ends(passage.before, seen, share) else None
        passage.before, passage.distance = seen, distance
        if is_in == passage.is_in:
            passage.is_armed |= is_clear
        elif passage.is_armed or is_clear:
            passage.is_in, passage.is_armed = is_in, is_clear
            return passage.crossing
        return None

    def _is_between_ends(self, before: Observation, after: Observation, share: float) -> bool:
        """Whether the point this share of the way from `before` to `after` is on the segment."""
        x = before.x + share * (after.x - before.x) - self.points[0][0]
        y = before.y + share * (after.y - before.y) - self.points[0][1]
        return 0 <= x * self._unit[0] + y * self._unit[1] <= self._length


def _direction(dx: float, dy: float) -> str:
    if abs(dx) > abs(dy):
        return "right" if dx > 0 else "left"
    return "down" if dy > 0 else "up"
