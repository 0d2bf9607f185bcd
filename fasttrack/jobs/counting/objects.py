"""One summary for each object."""

from __future__ import annotations

import math
from collections import Counter
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fasttrack.io.step import Step
from fasttrack.jobs.counting.observations import (
    CLEARANCE,
    MEMORY_SECONDS,
    Observation,
    RecentObjects,
    Sightings,
)

if TYPE_CHECKING:
    from fasttrack.jobs.track_table import TrackTable


class ObjectSummary(NamedTuple):
    """One object's time in a video.

    Attributes:
        tracker_id: Its id.
        class_id: The class that it had on most frames.
        label: That class's name.
        first_frame: The first frame on which it is visible.
        last_frame: The last.
        first_time: The time of the first, in seconds.
        last_time: The time of the last.
        frames: On how many frames it is visible.
        distance: The length of its centre's path in pixels, without the box's jitter.
        confidence: Its mean confidence.

    Examples:
        >>> car = ObjectSummary(9, 2, "car", 0, 20, 0.0, 2.0, 21, 300.0, 0.8)
        >>> car.distance / (car.last_time - car.first_time)  # Pixels a second.
        150.0
    """

    tracker_id: int
    class_id: int
    label: str
    first_frame: int
    last_frame: int
    first_time: float
    last_time: float
    frames: int
    distance: float
    confidence: float


class ObjectLog:
    """Sums up each object once it is gone, in memory that does not grow with the video.

    Args:
        memory: The seconds after which an object that is gone is summed up and forgotten.

    Examples:
        >>> from fasttrack import Detections
        >>> log = ObjectLog()
        >>> for index, x in enumerate([0, 30, 60]):
        ...     car = Detections([[x, 0, x + 9, 9]], tracker_id=[1], class_names=["car"])
        ...     gone = log.update(Step(index, index / 30, None, car))
        >>> [(each.label, each.last_frame, each.distance) for each in log.finish()]
        [('car', 2, 60.0)]
    """

    def __init__(self, *, memory: float = MEMORY_SECONDS) -> None:
        self._histories: RecentObjects[_History] = RecentObjects(memory)

    def update(self, step: Step) -> list[ObjectSummary]:
        """Take in one frame's objects.

        Args:
            step: The next step. Its frame is not read.

        Returns:
            The objects that have now been gone for `memory` seconds.

        Raises:
            ValueError: Its detections have no `tracker_id`.
        """
        gone = self._histories.advance(step.time)
        for seen in Sightings.of(step).observations():
            history = self._histories.get(seen) or _History(seen)
            history.add(seen)
            self._histories.keep(seen, history)
        return [history.summary() for history in gone + self._histories.expire(step.time)]

    def finish(self) -> list[ObjectSummary]:
        """End the video.

        Returns:
            The objects not yet returned, by id.
        """
        return sorted(history.summary() for history in self._histories.clear())


def summarise(table: TrackTable, memory: float) -> list[ObjectSummary]:
    """What an `ObjectLog` gives on a whole table, by id."""
    rows, is_first = table.by_object(memory)
    summaries = []
    for start, stop in pairwise([*np.flatnonzero(is_first), len(rows)]):
        observations = table.sightings.take(rows[start:stop]).observations()
        history = _History(observations[0])
        for seen in observations:
            history.add(seen)
        summaries.append(history.summary())
    return summaries


class _History:
    """Running sums over one object's observations."""

    def __init__(self, first: Observation) -> None:
        self._first = self._last = self._waypoint = first
        self._classes: Counter[tuple[int, str]] = Counter()
        self._distance = self._confidence_sum = 0.0

    def add(self, seen: Observation) -> None:
        self._last = seen
        self._classes[seen.class_id, seen.label] += 1
        self._confidence_sum += seen.confidence
        # The path is measured in strides longer than jitter, or a parked car would travel far.
        if (stride := self._stride()) > CLEARANCE * seen.size:
            self._distance += stride
            self._waypoint = seen

    def summary(self) -> ObjectSummary:
        first, last, frames = self._first, self._last, self._classes.total()
        [((class_id, label), _)] = self._classes.most_common(1)
        span = first.frame, last.frame, first.time, last.time, frames
        sums = self._distance + self._stride(), self._confidence_sum / frames
        return ObjectSummary(first.tracker_id, class_id, label, *span, *sums)

    def _stride(self) -> float:
        return math.hypot(self._last.x - self._waypoint.x, self._last.y - self._waypoint.y)
