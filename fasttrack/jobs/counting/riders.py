"""Which of the tracked people ride a cycle, and so are no pedestrians."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from fasttrack.core.detections import visible_only
from fasttrack.detectors.riders import RIDER, is_astride, roles
from fasttrack.io.step import Step
from fasttrack.jobs.counting.observations import CLEARANCE, Observation, RecentObjects, observe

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

    def move(self, seen: Observation) -> None:
        distance = math.hypot(seen.x - self.first.x, seen.y - self.first.y)
        self.has_moved |= distance > CLEARANCE * seen.size

    def vote(self, is_riding: bool, time: float) -> None:
        self.frames += 1
        rate = min(max(1 / self.frames, (time - self.time) / RIDING_SECONDS), 1.0)
        self.riding_share += rate * (is_riding - self.riding_share)
        self.time = time


class Riders:
    """Follows people and cycles from step to step."""

    def __init__(self) -> None:
        self._journeys: RecentObjects[_Journey] = RecentObjects(RIDING_SECONDS)

    def update(self, step: Step) -> set[int]:
        """The ids of the riders on the next step."""
        self._journeys.expire(step.time)
        found = visible_only(step.detections)
        is_person, is_cycle = roles(found)
        if found.tracker_id is None or not (is_relevant := is_person | is_cycle).any():
            return set()
        journeys = {}
        for seen in observe(step._replace(detections=found[is_relevant])):
            journey = journeys[seen.tracker_id] = self._journeys.get(seen) or _Journey(
                seen, seen.time
            )
            journey.move(seen)
            self._journeys.keep(seen, journey)
        is_riding = np.array(found.data.get(RIDER, np.zeros(len(found))), bool)
        if is_cycle.any():
            ids = found.tracker_id.tolist()
            has_moved = np.array([n in journeys and journeys[n].has_moved for n in ids])
            # Someone who walks past a parked cycle is not on it.
            goes_along = has_moved[is_cycle] | ~has_moved[:, None]
            is_riding |= (is_astride(found.xyxy, found.xyxy[is_cycle]) & goes_along).any(axis=1)
        riders = set()
        for number, vote in zip(
            found.tracker_id[is_person].tolist(), is_riding[is_person].tolist(), strict=True
        ):
            if number in journeys:
                journeys[number].vote(vote, step.time)
                if journeys[number].riding_share >= MIN_RIDING_SHARE:
                    riders.add(number)
        return riders
