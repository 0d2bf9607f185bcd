"""Every marked object's tracker, moved together through a video in one direction."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from typing import TYPE_CHECKING, NamedTuple, cast

import numpy as np

from fasttrack.core.arrays import Array, Floats
from fasttrack.core.boxes import paired_iou
from fasttrack.io.rereader import Clip, Frames
from fasttrack.trackers.annotate.conflicts import Conflicts
from fasttrack.trackers.annotate.exemplars import Exemplars, Patch
from fasttrack.trackers.annotate.follower import Follower, IdentityFollower
from fasttrack.trackers.annotate.marks import Leg, Mark, MarkedObject
from fasttrack.trackers.annotate.rows import Support
from fasttrack.trackers.exclusion import COINCIDING_IOU
from fasttrack.trackers.registry import create_tracker

if TYPE_CHECKING:
    from fasttrack.trackers.cpd import CPDTracker

IDENTITY_TRACKERS = ("cpd", "cpd-nano")
# Between marks this close, the filter from both sides does as well, and it starts far faster.
BRIEF_FRAMES, BRIEF_TRACKER = 20, "kcf"
# Among identical objects only continuity tells, so it outweighs the noise in similarity.
CONTINUITY_WEIGHT = 2.0
_NO_BOXES = np.empty((0, 4))


class Running(NamedTuple):
    """A leg that has begun."""

    leg: Leg
    follower: Follower


class Sweep:
    """Runs the legs of one direction, which is 1 or -1. `exemplars` is None for a live source.

    Attributes:
        running: By id, the legs that go on after the last frame.
    """

    def __init__(
        self,
        legs: Iterable[Leg],
        direction: int,
        tracker: str,
        objects: Mapping[int, MarkedObject],
        clip: Clip,
        exemplars: Exemplars | None,
    ) -> None:
        self._direction, self._tracker, self._clip, self._exemplars = (
            direction,
            tracker,
            clip,
            exemplars,
        )
        self._starts: dict[int, list[Leg]] = defaultdict(list)
        for leg in legs:
            self._starts[leg.mark.frame].append(leg)
        self._distractors: dict[int, list[Mark]] = defaultdict(list)
        for mark in (mark for own in objects.values() for mark in own.distractors):
            self._distractors[mark.frame].append(mark)
        self._conflicts = Conflicts()
        self.running: dict[int, Running] = {}

    def advance(self, index: int, frame: Array) -> list[Running]:
        """Track on the next frame, and return the legs that end on it."""
        for number, (_, follower) in self.running.items():
            follower.update(index, frame, self._others(number))
        ended = list(self._ending(index))
        for leg in self._starts.get(index, ()):
            self.running[leg.mark.tracker_id] = Running(leg, self._start(leg, frame))
        self._heed_distractors(index, frame)
        self._exclude(frame)
        return [*ended, *self._ending(index)]

    def _ending(self, index: int) -> Iterator[Running]:
        for number in [number for number, run in self.running.items() if run.leg.end == index]:
            run = self.running.pop(number)
            run.follower.finish()
            yield run

    def _others(self, number: int) -> Floats:
        """Where the other objects are. One whose find is unconfirmed is left out."""
        boxes = [
            follower.last.xyxy
            for other, (_, follower) in self.running.items()
            if other != number
            and follower.last.support > Support.FOUND
            and not self._conflicts.allows(number, other)
        ]
        return np.array(boxes) if boxes else _NO_BOXES

    def _start(self, leg: Leg, frame: Array) -> Follower:
        mark, box = leg.mark, leg.mark.box(frame.shape)
        name = self._tracker
        if name in IDENTITY_TRACKERS and _is_brief(leg):
            name = BRIEF_TRACKER
        if name not in IDENTITY_TRACKERS:
            tracker = create_tracker(name)
            tracker.init(frame, box)
            return Follower(tracker, box)
        # Only now, since it loads the network runtime.
        from fasttrack.trackers.annotate.path_follower import PathFollower

        cpd = cast("CPDTracker", create_tracker(name))
        cpd.init(frame, box)
        if self._exemplars is None:
            return IdentityFollower(cpd, box)
        for patch in self._exemplars.examples(mark):
            cpd.add_example(*patch)
        for patch in self._exemplars.distractors(mark.tracker_id):
            cpd.add_distractor(*patch)
        return PathFollower(cpd, box, self._rewind, partial(self._negatives, mark.tracker_id))

    def _negatives(self, number: int, index: int) -> list[Patch]:
        """The marked objects that a find could be instead.

        One that is seen elsewhere cannot, and as an identical twin it would veto a true find.
        """
        assert self._exemplars is not None
        seen = {n for n, run in self.running.items() if run.follower.last.support > Support.FOUND}
        return self._exemplars.other_objects(index, but={number, *seen})

    def _rewind(self, index: int, count: int) -> Frames:
        if self._direction > 0:
            return self._clip.backwards(index + 1 - count, index + 1)
        return self._clip.between(index, index + count)

    def _heed_distractors(self, index: int, frame: Array) -> None:
        for mark in self._distractors.get(index, ()):
            box = mark.box(frame.shape)
            if (run := self.running.get(mark.tracker_id)) is None:
                continue
            row = run.follower.last
            if Support.NONE < row.support < Support.MARK and _coincide(row.xyxy, box):
                run.follower.refuse(frame)
            elif isinstance(run.follower, IdentityFollower):
                run.follower.cpd.add_distractor(frame, box)

    def _exclude(self, frame: Array) -> None:
        if len(self.running) < 2:
            return
        followers = {number: run.follower for number, run in self.running.items()}
        for pair in self._conflicts.among({n: each.last for n, each in followers.items()}):
            rivals = [followers[number] for number in pair]
            min(rivals, key=lambda each: _claim(each, frame)).give_way(frame)


def _claim(follower: Follower, frame: Array) -> tuple[bool, float]:
    """A mark comes first. A box that has leapt onto the object is the likelier intruder."""
    strength = CONTINUITY_WEIGHT * follower.continuity + follower.similarity(frame)
    return follower.last.support is Support.MARK, strength


def _coincide(a: Floats, b: Floats) -> bool:
    return bool(paired_iou(a, b)[0] >= COINCIDING_IOU)


def _is_brief(leg: Leg) -> bool:
    """Whether the marks leave no room to lose the object and search for it."""
    if leg.end is None:
        return False
    length = abs(leg.end - leg.mark.frame)
    is_held = leg.goal is not None or leg.mark.kind == "keyframe"
    return length == 0 or (is_held and length <= BRIEF_FRAMES)
