"""Counting the objects that visit a zone, and how long they stay."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from fasttrack.core.arrays import Array, Floats
from fasttrack.io.writers.table import TIME_DIGITS
from fasttrack.jobs.counting.counter import Course, ShapeCounter
from fasttrack.jobs.counting.events import Event, as_points, edge_distances, event_at
from fasttrack.jobs.counting.observations import CLEARANCE, MEMORY_SECONDS, Observation

# A box cut off by the frame has its anchor on the frame's edge, where zones are drawn to, give or
# take a pixel.
EDGE_PIXELS = 1.0


@dataclass(slots=True)
class _Visitor(Course):
    """An object, with the first and latest observation of the visit that it is on."""

    first: Observation | None = None
    last: Observation | None = None
    is_counted: bool = False


class ZoneCounter(ShapeCounter[_Visitor]):
    """Counts visits to a polygon by class, and times them.

    A visit begins when an object's anchor is inside, or has passed through since its last frame.
    It ends when the object is clear of the zone, has been gone for `memory` seconds, or the video
    ends. So a box that jitters on the edge, or that is hidden for a while, makes one visit. A
    person who rides a cycle is not counted beside it, and a jolt of the camera, which
    `Step.camera` shows, begins and ends no visit.

    Args:
        polygon: (N, 2) corners in pixels, in order round the zone.
        name: Its name in events and pictures.
        anchor: The point of a box that must be inside. The default is that of supervision's
            `PolygonZone`, and is where a person or a car touches the ground.
        memory: The seconds after which an object that is gone is forgotten.
        min_dwell: A visit counts only once it has lasted this many seconds.

    Attributes:
        counts: The visits begun so far, by class name.

    Raises:
        ValueError: The corners enclose nothing or are not in pixels, `anchor` is unknown, or
            `min_dwell` is negative.

    Examples:
        >>> from fasttrack import Detections, Step
        >>> zone = ZoneCounter([(40, 0), (80, 0), (80, 99), (40, 99)])
        >>> for second, x in enumerate([0, 45, 55, 65, 90]):
        ...     dog = Detections([[x, 20, x + 10, 30]], tracker_id=[1], class_names=["dog"])
        ...     for event in zone.update(Step(second, float(second), None, dog)):
        ...         print(event.label, event.event, event.time, event.dwell)
        dog enter 1.0 None
        dog exit 3.0 2.0
    """

    def __init__(
        self,
        polygon: ArrayLike,
        name: str = "zone",
        *,
        anchor: str = "bottom_center",
        memory: float = MEMORY_SECONDS,
        min_dwell: float = 0.0,
    ) -> None:
        corners = as_points(polygon, name)
        if np.linalg.matrix_rank(np.subtract(corners, corners[0])) < 2:
            raise ValueError(f"{name} needs three or more corners that are not in one line")
        if not min_dwell >= 0:
            raise ValueError(f"min_dwell must be 0 or more seconds, got {min_dwell}")
        super().__init__(name, (*corners, corners[0]), anchor, memory)
        self.min_dwell = min_dwell
        self.counts: Counter[str] = Counter()
        self._edges = [(*a, b[0] - a[0], b[1] - a[1]) for a, b in pairwise(self.points) if a != b]
        self._dwell_seconds, self._exit_count = 0.0, 0

    @property
    def mean_dwell(self) -> float:
        """The mean seconds of the visits that have ended; NaN before the first."""
        return self._dwell_seconds / self._exit_count if self._exit_count else math.nan

    @property
    def current_count(self) -> int:
        """The visitors on the latest frame."""
        return sum(visitor.is_counted for visitor in self._present)

    def caption(self) -> tuple[str, ...]:
        """The words that are drawn beside the zone."""
        words = f"{self.name}:", f"{self.current_count} inside,", f"{self.counts.total()} entered"
        return (*words, f"(dwell {self.mean_dwell:.1f} s)") if self._exit_count else words

    def __repr__(self) -> str:
        return f"<ZoneCounter {self.name!r}: {self.counts.total()} entered>"

    def _distances(self, x: Floats, y: Floats) -> Floats:
        """0 inside, by the even-odd rule."""
        is_inside = np.zeros(len(x), bool)
        for x1, y1, dx, dy in self._edges:
            if dy:
                is_inside ^= ((y < y1) != (y - y1 < dy)) & (x - x1 < dx * (y - y1) / dy)
        return np.where(is_inside, 0.0, edge_distances(self.points, x, y))

    def _phases(self, distance: Floats, size: Floats, stride: Floats) -> Array:
        outside = np.where(distance < stride, -1, 1 + (distance > CLEARANCE * size))
        return np.where(distance <= EDGE_PIXELS, 0, outside)

    def _begin(self, seen: Observation, distance: float) -> _Visitor:
        return _Visitor(seen, distance)

    def _advance(
        self, state: _Visitor, seen: Observation, distance: float, is_rider: bool
    ) -> list[Event]:
        events, is_inside = [], distance <= EDGE_PIXELS
        if (
            state.first is None
            and not is_rider
            and (is_inside or self._passed(state, seen, distance))
        ):
            state.first = state.last = seen
        state.before, state.distance = seen, distance
        if state.first is None or state.last is None:
            return []
        state.last = seen if is_inside else state.last
        if not state.is_counted and _dwell(state.first, state.last) >= self.min_dwell:
            state.is_counted = True
            self.counts[state.first.label] += 1
            events.append(event_at(state.first, self.name, "enter"))
        if not is_inside and distance > CLEARANCE * seen.size:
            events += self._ended([state])
        return events

    def _passed(self, state: _Visitor, seen: Observation, distance: float) -> bool:
        """Whether the straight way between two places outside the zone crosses an edge."""
        x, y = state.before.x, state.before.y
        u, v = seen.x - x, seen.y - y
        if state.distance <= EDGE_PIXELS or state.distance + distance >= math.hypot(u, v):
            return False
        for x1, y1, dx, dy in self._edges:
            if across := u * dy - v * dx:
                on_way = ((x1 - x) * dy - (y1 - y) * dx) / across
                on_edge = ((x1 - x) * v - (y1 - y) * u) / across
                if 0 <= on_way <= 1 and 0 <= on_edge <= 1:
                    return True
        return False

    def _ended(self, states: list[_Visitor]) -> list[Event]:
        exits = []
        for state in states:
            if state.first and state.last and state.is_counted:
                dwell = _dwell(state.first, state.last)
                self._dwell_seconds += dwell
                self._exit_count += 1
                # The class is that of the entry, so that each class's entries and exits agree.
                last = state.first._replace(frame=state.last.frame, time=state.last.time)
                exits.append(event_at(last, self.name, "exit", dwell=dwell))
            state.first, state.is_counted = None, False
        return exits


def _dwell(first: Observation, last: Observation) -> float:
    return round(last.time - first.time, TIME_DIGITS)
