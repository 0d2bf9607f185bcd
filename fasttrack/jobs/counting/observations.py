"""What every counter reads from a step, and how long it remembers an object."""

from __future__ import annotations

import math
from collections import OrderedDict
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from fasttrack.core.arrays import Floats, Ints
from fasttrack.core.detections import Detections
from fasttrack.io.step import Step
from fasttrack.io.writers.table import PIXEL_DIGITS, TIME_DIGITS

T = TypeVar("T")

# Longer than trackers keep the id of a hidden object, so that one that returns is not new.
MEMORY_SECONDS = 600.0
# An object is clear of a line or an edge at this share of its size, which is beyond a box's jitter.
CLEARANCE = 0.3

# supervision's `Position` names, with their places as shares of a box's width and height.
ANCHORS = {
    "center": (0.5, 0.5),
    "center_left": (0.0, 0.5),
    "center_right": (1.0, 0.5),
    "top_center": (0.5, 0.0),
    "top_left": (0.0, 0.0),
    "top_right": (1.0, 0.0),
    "bottom_center": (0.5, 1.0),
    "bottom_left": (0.0, 1.0),
    "bottom_right": (1.0, 1.0),
}


class Observation(NamedTuple):
    """One object on one frame. `x` and `y` are its anchor, and `size` is its mean side."""

    frame: int
    time: float
    tracker_id: int
    class_id: int
    label: str
    confidence: float
    x: float
    y: float
    size: float


def anchor_shares(anchor: str) -> tuple[float, float]:
    """Where the named point lies in a box, as shares of its width and height."""
    if anchor.lower() not in ANCHORS:
        raise ValueError(f"the anchor must be one of {', '.join(ANCHORS)}, got {anchor!r}")
    return ANCHORS[anchor.lower()]


class Sightings(NamedTuple):
    """The boxes that count on one or more frames, in order, with each one's frame and time.

    Places and times are rounded as in a result CSV, so that both give the same events.
    """

    found: Detections
    frame: Ints
    time: Floats

    @classmethod
    def of(cls, step: Step) -> Sightings:
        """Those of one step."""
        count, time = len(step.detections), round(step.time, TIME_DIGITS)
        return cls.among(step.detections, np.full(count, step.index), np.full(count, time))

    @classmethod
    def among(cls, found: Detections, frame: Ints, time: Floats) -> Sightings:
        """The boxes that are visible and have an id."""
        every = cls(found, frame, time)
        if not len(found):
            return every
        x1, y1, x2, y2 = found.xyxy.T
        # Other trackers give the id -1 until a track is confirmed.
        counts = (every.ids >= 0) & (x2 - x1 + y2 - y1 >= 0)
        counts &= True if found.visible is None else found.visible
        return every if counts.all() else every.take(np.flatnonzero(counts))

    @property
    def ids(self) -> Ints:
        """Each box's object."""
        if self.found.tracker_id is None and len(self.found):
            raise ValueError("counting needs detections with a tracker_id, as a tracker gives them")
        return self.found.class_id if self.found.tracker_id is None else self.found.tracker_id

    def take(self, rows: Ints) -> Sightings:
        """Some of the rows."""
        return Sightings(self.found[rows], self.frame[rows], self.time[rows])

    def anchors(self, shares: tuple[float, float]) -> tuple[Floats, Floats, Floats]:
        """Each box's x and y at these shares of its width and height, and its mean side."""
        x1, y1, x2, y2 = self.found.xyxy.round(PIXEL_DIGITS).T
        width, height = x2 - x1, y2 - y1
        return x1 + shares[0] * width, y1 + shares[1] * height, (width + height) / 2

    def observations(self, shares: tuple[float, float] = ANCHORS["center"]) -> list[Observation]:
        """A record for each row."""
        found = self.found
        if not len(found):
            return []
        who = (values.tolist() for values in (self.frame, self.time, self.ids, found.class_id))
        where = (values.tolist() for values in (found.confidence, *self.anchors(shares)))
        return list(map(Observation._make, zip(*who, found.labels, *where, strict=True)))


class RecentObjects(Generic[T]):
    """A state for each object seen in the last `memory` seconds, so that memory stays flat."""

    def __init__(self, memory: float) -> None:
        if not memory >= 0:
            raise ValueError(f"memory must be 0 or more seconds, got {memory}")
        self._memory = memory
        self._entries: OrderedDict[int, tuple[float, T]] = OrderedDict()
        self._time: float | None = None
        self._period = math.inf

    def advance(self, now: float) -> list[T]:
        """Start a frame. After a gap in time, `expire` before any object is matched.

        A wait of about the usual length is no gap, however short `memory` is.
        """
        before, self._time = self._time, now
        if before is None:
            return []
        is_gap, self._period = now - before > 2 * self._period, now - before
        return self.expire(now) if is_gap else []

    def get(self, seen: Observation) -> T | None:
        """The state of the object, or None if it is new."""
        entry = self._entries.get(seen.tracker_id)
        return None if entry is None else entry[1]

    def keep(self, seen: Observation, state: T) -> None:
        """Store the state of an object that has just been seen."""
        self._entries[seen.tracker_id] = seen.time, state
        self._entries.move_to_end(seen.tracker_id)

    def expire(self, now: float) -> list[T]:
        """Remove and return the states of the objects that have been gone too long."""
        expired = []
        while self._entries and now - next(iter(self._entries.values()))[0] > self._memory:
            expired.append(self._entries.popitem(last=False)[1][1])
        return expired

    def clear(self) -> list[T]:
        """Remove and return every state, the longest gone first."""
        entries, self._entries = self._entries, OrderedDict()
        return [state for _, state in entries.values()]
