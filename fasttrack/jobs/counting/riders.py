"""Which of the tracked people ride a cycle, and so are no pedestrians."""

from __future__ import annotations

import math
from collections import defaultdict
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from fasttrack.core.arrays import Bools, Ints
from fasttrack.detectors.riders import RIDER, is_astride, roles
from fasttrack.jobs.counting.observations import CLEARANCE, Observation, RecentObjects, Sightings

# A detector often misses the cycle, and a pedestrian may pass one. So a rider is a person who was
# on a cycle for this share of the last few seconds.
MIN_RIDING_SHARE, RIDING_SECONDS = 0.4, 5.0


@dataclass(slots=True)
class _Journey:
    """The course of a person or a cycle so far."""

    first: Observation
    time: float
    frames: int = 0
    riding_share: float = 0.0
    has_moved: bool = False

    def vote(self, is_riding: bool, time: float) -> bool:
        """Whether the person now counts as a rider."""
        self.frames += 1
        rate = min(max(1 / self.frames, (time - self.time) / RIDING_SECONDS), 1.0)
        self.riding_share += rate * (is_riding - self.riding_share)
        self.time = time
        return self.riding_share >= MIN_RIDING_SHARE


class Riders:
    """Follows people and cycles from frame to frame."""

    def __init__(self) -> None:
        self._journeys: RecentObjects[_Journey] = RecentObjects(RIDING_SECONDS)

    def update(self, seen: Sightings) -> Bools:
        """Which rows of the next frames are of riders."""
        is_person, is_cycle = roles(seen.found)
        is_rider, rows = np.zeros(len(is_person), bool), np.flatnonzero(is_person | is_cycle)
        if not len(rows):
            return is_rider
        people, marked = is_person.tolist(), _marked(seen).tolist()
        cycles: dict[int, list[int]] = defaultdict(list)
        for person, cycle in _astride(seen).tolist():
            cycles[person].append(cycle)
        numbered = zip(rows.tolist(), seen.take(rows).observations(), strict=True)
        for (_, time), frame in groupby(numbered, lambda pair: pair[1][:2]):
            self._journeys.expire(time)
            journeys = {row: self._moved(each) for row, each in frame}
            for row, own in journeys.items():
                if people[row]:
                    # Someone who walks past a parked cycle is not on it.
                    goes_along = (
                        journeys[cycle].has_moved or not own.has_moved
                        for cycle in cycles.get(row, ())
                    )
                    is_rider[row] = own.vote(marked[row] or any(goes_along), time)
        return is_rider

    def _moved(self, seen: Observation) -> _Journey:
        journey = self._journeys.get(seen) or _Journey(seen, seen.time)
        self._journeys.keep(seen, journey)
        if not journey.has_moved:
            distance = math.hypot(seen.x - journey.first.x, seen.y - journey.first.y)
            journey.has_moved = distance > CLEARANCE * seen.size
        return journey


def riders_of_video(seen: Sightings) -> Bools:
    """`Riders` on a whole video, where it need follow only those who are ever on a cycle."""
    ids, is_rider = seen.ids, np.zeros(len(seen.ids), bool)
    rows = np.flatnonzero(np.isin(ids, [*np.unique(ids[_astride(seen)]), *set(ids[_marked(seen)])]))
    is_rider[rows] = Riders().update(seen.take(rows))
    return is_rider


def _marked(seen: Sightings) -> Bools:
    return np.asarray(seen.found.data.get(RIDER, np.zeros(len(seen.found))), bool)


def _astride(seen: Sightings) -> Ints:
    """(N, 2): the rows of each person and each cycle that they are astride of."""
    (people, cycles), xyxy = map(np.flatnonzero, roles(seen.found)), seen.found.xyxy
    pairs = [np.empty((0, 2), np.int64)]
    if len(people) and len(cycles):
        frames = seen.frame[cycles], seen.frame[people]
        place, end = np.searchsorted(*frames), np.searchsorted(*frames, side="right")
        while (has_more := place < end).any():  # Each frame's first cycle, its second, and so on.
            people, place, end = people[has_more], place[has_more], end[has_more]
            is_on = is_astride(xyxy[people], xyxy[cycles[place]])
            pairs.append(np.column_stack([people, cycles[place]])[is_on])
            place = place + 1
    return np.concatenate(pairs)
