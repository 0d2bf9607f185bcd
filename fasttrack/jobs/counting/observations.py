"""What every counter reads from a step, and how long it remembers an object."""

from __future__ import annotations

import math
from collections import OrderedDict
from typing import Generic, NamedTuple, TypeVar

from fasttrack.core.detections import visible_only
from fasttrack.io.step import Step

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


def observe(step: Step, shares: tuple[float, float] = ANCHORS["center"]) -> list[Observation]:
    """The visible objects of `step`."""
    found = visible_only(step.detections)
    if not len(found):
        return []
    if found.tracker_id is None:
        raise ValueError("counting needs detections with a tracker_id, as a tracker gives them")
    columns = found.tracker_id, found.class_id, found.confidence, found.xyxy
    rows = zip(found.labels, *(column.tolist() for column in columns), strict=True)
    (across, down), frame, time = shares, step.index, step.time
    observations = []
    for label, number, class_id, confidence, (x1, y1, x2, y2) in rows:
        x, y, size = x1 + across * (x2 - x1), y1 + down * (y2 - y1), (x2 - x1 + y2 - y1) / 2
        if number >= 0 and size >= 0:  # Other trackers give -1 until a track is confirmed.
            observations.append(
                Observation(frame, time, number, class_id, label, confidence, x, y, size)
            )
    return observations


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
