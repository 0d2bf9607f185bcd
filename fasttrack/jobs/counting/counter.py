"""What lines and zones share: from steps, or from a saved table, to each object's course."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, Generic, TypeVar

import numpy as np

from fasttrack.core.arrays import Array, Floats
from fasttrack.io.step import Step
from fasttrack.jobs.counting.events import Event, Point
from fasttrack.jobs.counting.jolts import JoltFilter, steady_frames
from fasttrack.jobs.counting.observations import (
    Observation,
    RecentObjects,
    Sightings,
    anchor_shares,
)
from fasttrack.jobs.counting.riders import Riders

if TYPE_CHECKING:
    from fasttrack.jobs.track_table import TrackTable


@dataclass(slots=True)
class Course:
    """An object's latest observation, and its distance from the line or zone."""

    before: Observation
    distance: float


State = TypeVar("State", bound=Course)
# An observation, its distance from the line or zone, and whether it is of a rider.
_Measured = tuple[Observation, float, bool]


class ShapeCounter(ABC, Generic[State]):
    """Keeps a `State` for each object. A subclass moves it on and reports the events."""

    def __init__(self, name: str, points: tuple[Point, ...], anchor: str, memory: float) -> None:
        self.name, self.points, self.memory = name, points, memory
        self.anchor = anchor_shares(anchor)
        self._states: RecentObjects[State] = RecentObjects(memory)
        self._jolts: JoltFilter[tuple[float, list[_Measured]]] = JoltFilter(points)
        self._riders = Riders()
        self._present: list[State] = []

    def update(self, step: Step) -> list[Event]:
        """Take in one frame's objects.

        Args:
            step: The next step. Its frame is not read.

        Returns:
            The events that it shows. After a sudden move of the camera they come up to half a
            second late.

        Raises:
            ValueError: Its detections have no `tracker_id`.
        """
        seen, measured = Sightings.of(step), list[_Measured]()
        if len(seen.found):
            distances = self._distances(*seen.anchors(self.anchor)[:2]).tolist()
            riders = self._riders.update(seen).tolist()
            measured += zip(seen.observations(self.anchor), distances, riders, strict=True)
        ready = self._jolts.push((step.time, measured), step.time, step.camera)
        return [event for frame in ready for event in self._count(*frame)]

    def finish(self) -> list[Event]:
        """End the video, and forget every object.

        Returns:
            The events that a move of the camera still held back. Then, for a zone, the exits of
            the visits that were open, each at the last frame on which the object was inside.
        """
        events = [event for frame in self._jolts.flush() for event in self._count(*frame)]
        self._riders = Riders()
        return events + self._ended(self._states.clear())

    def _count(self, time: float, measured: list[_Measured]) -> list[Event]:
        events = self._ended(self._states.advance(time))
        self._present = []
        for seen, distance, is_rider in measured:
            state = self._states.get(seen) or self._begin(seen, distance)
            self._states.keep(seen, state)
            self._present.append(state)
            events += self._advance(state, seen, distance, is_rider)
        return events + self._ended(self._states.expire(time))

    def _ended(self, states: list[State]) -> list[Event]:
        return []

    @abstractmethod
    def _distances(self, x: Floats, y: Floats) -> Floats:
        """Of points from the line or zone."""

    @abstractmethod
    def _phases(self, distance: Floats, size: Floats, stride: Floats) -> Array:
        """A code for each observation. Of a run with one code, only the ends change a `State`.

        A negative code makes no run. `stride` is how far each moved since the one before.
        """

    @abstractmethod
    def _begin(self, seen: Observation, distance: float) -> State:
        """The state of an object that is new."""

    @abstractmethod
    def _advance(
        self, state: State, seen: Observation, distance: float, is_rider: bool
    ) -> list[Event]:
        """Move an object on."""


def replay(counter: ShapeCounter[State], table: TrackTable) -> list[Event]:
    """The events that `update` would give on a whole table, from the few rows that decide them."""
    is_steady = steady_frames(counter.points, table.times, table.cameras)
    rows, is_first = table.by_object(counter.memory, is_steady)
    x, y, size = (values[rows] for values in table.sightings.anchors(counter.anchor))
    distance, is_rider = counter._distances(x, y), table.is_rider[rows]
    phase = counter._phases(distance, size, np.hypot(x - np.roll(x, 1), y - np.roll(y, 1)))
    begins = (
        is_first | (phase < 0) | (phase != np.roll(phase, 1)) | (is_rider ^ np.roll(is_rider, 1))
    )
    matters = begins | np.roll(begins, -1)
    events, states = list[Event](), list[State]()
    for seen, apart, rides, is_new, is_change in zip(
        table.sightings.take(rows[matters]).observations(counter.anchor),
        *(values[matters].tolist() for values in (distance, is_rider, is_first, begins)),
        strict=True,
    ):
        if is_new:
            states.append(counter._begin(seen, apart))
        if not is_change:  # Nothing happened on the rows that were left out.
            states[-1].before = seen
        events += counter._advance(states[-1], seen, apart, rides)
    return events + counter._ended(states)
