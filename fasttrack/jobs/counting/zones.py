"""Counting the objects that visit a zone, and how long they stay."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from fasttrack.io.step import Step
from fasttrack.jobs.counting.events import Event, as_points, event_at
from fasttrack.jobs.counting.jolts import JoltFilter
from fasttrack.jobs.counting.observations import (
    CLEARANCE,
    MEMORY_SECONDS,
    Observation,
    RecentObjects,
    anchor_shares,
    observe,
)
from fasttrack.jobs.counting.riders import Riders

# A box cut off by the frame has its anchor on the frame's edge, where zones are drawn to, give or
# take a pixel.
EDGE_PIXELS = 1.0


@dataclass(slots=True)
class _Visit:
    """An object's first and latest observation inside the zone."""

    first: Observation
    last: Observation


class ZoneCounter:
    """Counts visits to a polygon by class, and times them.

    A visit begins when an object's anchor is inside. It ends when the object is clear of the zone,
    has been gone for `memory` seconds, or the video ends. So a box that jitters on the edge, or
    that is hidden for a while, makes one visit. A person who rides a cycle is not counted beside
    it, and a jolt of the camera, which `Step.camera` shows, begins and ends no visit.

    Args:
        polygon: (N, 2) corners in pixels, in order round the zone.
        name: Its name in events and pictures.
        anchor: The point of a box that must be inside. The default is that of supervision's
            `PolygonZone`, and is where a person or a car touches the ground.
        memory: The seconds after which an object that is gone is forgotten.

    Attributes:
        counts: The visits begun so far, by class name.
        current_count: The visitors on the latest frame.

    Raises:
        ValueError: The corners enclose nothing or are not in pixels, or `anchor` is unknown.

    Examples:
        >>> from fasttrack import Detections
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
    ) -> None:
        corners = as_points(polygon, name)
        if np.linalg.matrix_rank(np.subtract(corners, corners[0])) < 2:
            raise ValueError(f"{name} needs three or more corners that are not in one line")
        self.name, self.points = name, (*corners, corners[0])
        self.counts: Counter[str] = Counter()
        self.current_count = 0
        self._edges = [(*a, b[0] - a[0], b[1] - a[1]) for a, b in pairwise(self.points) if a != b]
        self._anchor = anchor_shares(anchor)
        self._visits: RecentObjects[_Visit | None] = RecentObjects(memory)
        self._jolts, self._riders = JoltFilter(self.points), Riders()
        self._dwell_seconds, self._exit_count = 0.0, 0

    @property
    def mean_dwell(self) -> float:
        """The mean seconds of the visits that have ended; NaN before the first."""
        return self._dwell_seconds / self._exit_count if self._exit_count else math.nan

    def update(self, step: Step) -> list[Event]:
        """Take in one frame's objects.

        Args:
            step: The next step. Its frame is not read.

        Returns:
            The entries and exits that it shows. After a sudden move of the camera they come up to
            half a second late.

        Raises:
            ValueError: Its detections have no `tracker_id`.
        """
        return [event for ready in self._jolts.push(step) for event in self._count(ready)]

    def finish(self) -> list[Event]:
        """End the visits that are still open, at the end of a video.

        Returns:
            Their exits, each at the last frame on which the object was inside. Before them come
            any events that a move of the camera still held back.
        """
        events = [event for held in self._jolts.flush() for event in self._count(held)]
        self.current_count, self._riders = 0, Riders()
        return events + [self._exit(visit) for visit in self._visits.clear() if visit]

    def caption(self) -> tuple[str, ...]:
        """The words that are drawn beside the zone."""
        words = f"{self.name}:", f"{self.current_count} inside,", f"{self.counts.total()} entered"
        return (*words, f"(dwell {self.mean_dwell:.1f} s)") if self._exit_count else words

    def __repr__(self) -> str:
        return f"<ZoneCounter {self.name!r}: {self.counts.total()} entered>"

    def _count(self, step: Step) -> list[Event]:
        events = [self._exit(visit) for visit in self._visits.advance(step.time) if visit]
        riders, self.current_count = self._riders.update(step), 0
        for seen in observe(step, self._anchor):
            visit, distance = self._visits.get(seen), self._distance(seen.x, seen.y)
            if visit is None and seen.tracker_id in riders:
                continue
            if distance <= EDGE_PIXELS:
                if visit is None:
                    visit = _Visit(seen, seen)
                    self.counts[seen.label] += 1
                    events.append(event_at(seen, self.name, "enter"))
                visit.last = seen
            elif visit is None:
                continue
            elif distance > CLEARANCE * seen.size:
                events.append(self._exit(visit))
                visit = None
            self._visits.keep(seen, visit)
            self.current_count += visit is not None
        return events + [self._exit(visit) for visit in self._visits.expire(step.time) if visit]

    def _exit(self, visit: _Visit) -> Event:
        dwell = visit.last.time - visit.first.time
        self._dwell_seconds += dwell
        self._exit_count += 1
        # The class is that of the entry, so that each class's entries and exits agree.
        last = visit.first._replace(frame=visit.last.frame, time=visit.last.time)
        return event_at(last, self.name, "exit", dwell=dwell)

    def _distance(self, x: float, y: float) -> float:
        """From a point to the zone; 0 inside, by the even-odd rule."""
        is_inside, nearest = False, math.inf
        for x1, y1, dx, dy in self._edges:
            u, v = x - x1, y - y1
            is_inside ^= (v < 0) != (v < dy) and u < dx * v / dy
            along = min(max((u * dx + v * dy) / (dx * dx + dy * dy), 0.0), 1.0)
            nearest = min(nearest, math.hypot(u - along * dx, v - along * dy))
        return 0.0 if is_inside else nearest
