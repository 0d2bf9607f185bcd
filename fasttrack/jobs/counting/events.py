"""What lines and zones report."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fasttrack.core.arrays import Floats
from fasttrack.core.limits import MAX_COORDINATE
from fasttrack.jobs.counting.observations import Observation

Point = tuple[float, float]


class Event(NamedTuple):
    """One object crossing a line, or entering or leaving a zone.

    Attributes:
        frame: The frame on which it happened, which may be before the one that made it certain.
        time: That frame's time in seconds.
        name: The name of the line or zone.
        event: "in" or "out" for a line, "enter" or "exit" for a zone.
        direction: For a line, the nearest of "up", "down", "left" and "right" in the picture.
        tracker_id: The object's id.
        class_id: Its class.
        label: Its class name.
        dwell: For "exit", the seconds from the object's first frame inside to its last.

    Examples:
        >>> Event(7, 0.7, "gate", "in", "up", 9, 2, "car", None)._asdict()["direction"]
        'up'
    """

    frame: int
    time: float
    name: str
    event: str
    direction: str | None
    tracker_id: int
    class_id: int
    label: str
    dwell: float | None


def event_at(
    seen: Observation,
    name: str,
    kind: str,
    direction: str | None = None,
    dwell: float | None = None,
) -> Event:
    """An event at the time of `seen`."""
    who = seen.tracker_id, seen.class_id, seen.label
    return Event(seen.frame, seen.time, name, kind, direction, *who, dwell)


def as_points(points: ArrayLike, name: str) -> tuple[Point, ...]:
    """The corners of the line or zone `name`, checked."""
    array = np.asarray(points, np.float64)
    if array.ndim != 2 or array.shape[1] != 2 or not (np.abs(array) <= MAX_COORDINATE).all():
        raise ValueError(
            f"{name} needs x, y pairs within {MAX_COORDINATE} pixels, got {array.tolist()}"
        )
    if ((array >= 0) & (array <= 1)).all():
        raise ValueError(f"{name} lies within one pixel; give pixels, not shares of the frame")
    return tuple((x, y) for x, y in array.tolist())


def edge_distances(points: Sequence[Point], x: Floats, y: Floats) -> Floats:
    """How far each x, y is from the path through `points`."""
    squares = np.full(np.shape(x), np.inf)
    for (x1, y1), (x2, y2) in pairwise(points):
        u, v, dx, dy = x - x1, y - y1, x2 - x1, y2 - y1
        along = np.minimum(np.maximum((u * dx + v * dy) / (dx * dx + dy * dy or 1), 0), 1)
        squares = np.minimum(squares, (u - along * dx) ** 2 + (v - along * dy) ** 2)
    return np.sqrt(squares)
