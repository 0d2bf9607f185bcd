"""When a count may be wrong: tracks that break on a line, and motion that no object explains."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np

from fasttrack.core.arrays import Floats
from fasttrack.io.step import Step
from fasttrack.jobs.counting.events import edge_distances
from fasttrack.jobs.counting.lines import LineCounter
from fasttrack.jobs.counting.observations import CLEARANCE, Observation, RecentObjects, Sightings
from fasttrack.jobs.review import ReviewSpan

if TYPE_CHECKING:
    from fasttrack.jobs.track_table import TrackTable

DoubtReason = Literal["unexplained motion", "begins on a line", "ends on a line"]


class Doubt(NamedTuple):
    """Frames on which a line may have missed a crossing. `last_frame` is among them.

    Attributes:
        first_frame, last_frame: The frames' numbers.
        first_time, last_time: Their times in seconds.
        name: The line's. It is empty for large motion in a run that has no line.
        tracker_id, label: The object; -1 and nothing for motion.
        reason: "unexplained motion": something moved across the line outside every box.
            "begins on a line" and "ends on a line": a moving object's track does.

    Examples:
        >>> Doubt(30, 30, 1.0, 1.0, "gate", 7, "car", "ends on a line").name
        'gate'
    """

    first_frame: int
    last_frame: int
    first_time: float
    last_time: float
    name: str
    tracker_id: int
    label: str
    reason: DoubtReason


def as_span(doubt: Doubt) -> ReviewSpan:
    """A doubt as a row of a review. Motion has its line's name in place of a class."""
    return ReviewSpan(*doubt[:4], doubt.tracker_id, doubt.label or doubt.name, doubt.reason)


class TrackEnds:
    """Finds the tracks that begin or end on a line. Each is known once its object is forgotten."""

    def __init__(self, line: LineCounter) -> None:
        self._line = line
        self._ends: RecentObjects[tuple[Observation, Observation]] = RecentObjects(line.memory)

    def update(self, step: Step) -> list[Doubt]:
        """Take in one frame's objects."""
        gone = self._ends.advance(step.time)
        for seen in Sightings.of(step).observations(self._line.anchor):
            self._ends.keep(seen, ((self._ends.get(seen) or [seen])[0], seen))
        return _on_line(self._line, gone + self._ends.expire(step.time))

    def finish(self) -> list[Doubt]:
        """End the video."""
        return _on_line(self._line, self._ends.clear())


def track_ends(line: LineCounter, table: TrackTable) -> list[Doubt]:
    """What `TrackEnds` gives on a whole table."""
    rows, is_first = table.by_object(line.memory)
    firsts, lasts = (
        table.sightings.take(rows[is_end]).observations(line.anchor)
        for is_end in (is_first, np.roll(is_first, -1))
    )
    return _on_line(line, list(zip(firsts, lasts, strict=True)))


def _on_line(line: LineCounter, ends: Sequence[tuple[Observation, Observation]]) -> list[Doubt]:
    if not ends:
        return []
    places: Floats = np.array([[(each.x, each.y, each.size) for each in pair] for pair in ends])
    x, y, reach = places[..., 0], places[..., 1], CLEARANCE * places[..., 2]
    # A parked car that is found and lost on the line has crossed nothing.
    has_moved = np.hypot(np.diff(x), np.diff(y)) > reach
    reasons: list[DoubtReason] = ["begins on a line", "ends on a line"]
    doubts = []
    for row, end in np.argwhere(has_moved & (edge_distances(line.points, x, y) <= reach)):
        frame, time, tracker_id, _, label = ends[row][end][:5]
        doubts.append(Doubt(frame, frame, time, time, line.name, tracker_id, label, reasons[end]))
    return doubts


class DoubtTally:
    """Counts doubts for a closing line, and keeps the first few frames of each reason."""

    FRAMES_SHOWN = 5

    def __init__(self) -> None:
        self._counts: Counter[tuple[str, DoubtReason]] = Counter()
        self._first: dict[tuple[str, DoubtReason], list[Doubt]] = {}

    def add(self, doubts: Sequence[Doubt]) -> None:
        """Note some more."""
        for doubt in doubts:
            self._counts[key := (doubt.name, doubt.reason)] += 1
            self._first[key] = sorted([*self._first.get(key, []), doubt])[: self.FRAMES_SHOWN]

    def describe(self, name: str) -> str:
        """Those of one line, or nothing."""
        parts = []
        for (line, reason), count in sorted(self._counts.items()):
            if line == name:
                spans = [
                    f"{first}-{last}" if last > first else str(first)
                    for first, last, *_ in self._first[line, reason]
                ]
                frames = ", ".join([*dict.fromkeys(spans), *["..."] * (count > len(spans))])
                parts.append(f"{_phrase(reason, count, name)} (frame {frames})")
        return "; ".join(parts)


def _phrase(reason: DoubtReason, count: int, name: str) -> str:
    if reason == "unexplained motion":
        what = "something moved across it" if name else "something large moved"
        return f"{what} that no object explains, {'once' if count == 1 else f'{count} times'}"
    verb = reason.split()[0]
    return f"1 track {verb} on it" if count == 1 else f"{count} tracks {verb[:-1]} on it"
