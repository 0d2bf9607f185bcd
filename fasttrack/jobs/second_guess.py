"""A second place to hide, for a tracker that has no detector to put it right."""

from __future__ import annotations

from dataclasses import dataclass, field
from itertools import product

import numpy as np

from fasttrack.core.arrays import Floats, Floats32
from fasttrack.core.geometry import cxcywh_to_xyxy, xyxy_to_cxcywh
from fasttrack.io.step import Step
from fasttrack.models.descriptor import Descriptor

# The course is a straight line fitted to about this many frames, and to no fewer than the second.
COURSE_FRAMES, MIN_FRAMES = 30, 4
# A box has left the course when its centre is this share of the object's sides away.
APART = 0.3
# The places that are then tried, in those shares, and the likeness to the mark that is a match.
TRIED = np.array([*product((0, -0.15, 0.15, -0.3, 0.3), (0, -0.08, 0.08))])
MATCH = 0.8
# A course without a match for so many frames is given up.
PATIENCE_FRAMES = 30


@dataclass
class _Course:
    """An alpha-beta filter on a box's centre, whose gains fall as those of a fitted line do."""

    looks: Floats32  # At the object's latest mark.
    cxcywh: Floats
    velocity: Floats = field(default_factory=lambda: np.zeros(2))
    frames: int = 1
    missed: int = 0

    def correct(self, cxcywh: Floats) -> None:
        self.frames, self.missed = min(self.frames + 1, COURSE_FRAMES), 0
        error, n = cxcywh - self.cxcywh, self.frames
        self.cxcywh = self.cxcywh + 2 * (2 * n - 1) / (n * (n + 1)) * error
        self.velocity = self.velocity + 6 / (n * (n + 1)) * error[:2]


class SecondGuess:
    """Follows each object's steady course, for as long as something like it is found there.

    In a crossing a tracker may leave with the passer-by, and be sure of it. Two people in like
    clothes are told apart by their courses, and not by their looks.
    """

    def __init__(self) -> None:
        self._descriptor = Descriptor()
        self._courses: dict[int, _Course] = {}

    def update(self, step: Step) -> list[Floats]:
        """The places of the courses that the step's boxes have left."""
        found, guesses = step.detections, []
        assert found.tracker_id is not None and found.visible is not None
        is_marked = np.zeros(len(found), bool) if found.detected is None else found.detected
        is_new = is_marked | found.data.get("is_cut", False)
        before, self._courses = self._courses, {}
        for row, number in enumerate(found.tracker_id.tolist()):
            box, course = xyxy_to_cxcywh(found.xyxy[row]), before.get(number)
            is_seen = bool(found.visible[row] and np.isfinite(box).all() and box[2:].min() > 0)
            if course is None or is_new[row] or course.missed > PATIENCE_FRAMES:
                if is_seen:
                    looks = (
                        course.looks if course and not is_marked[row] else self._looks(step, box)[0]
                    )
                    self._courses[number] = _Course(looks, box)
                continue
            self._courses[number] = course
            course.cxcywh[:2] += course.velocity
            is_near = (abs(box - course.cxcywh)[:2] <= APART * course.cxcywh[2:]).all()
            if is_seen and (is_near or course.frames < MIN_FRAMES):
                course.correct(box)
            else:
                self._search(course, step)
                if is_seen or not course.missed:  # `Blur` itself carries a lost box on.
                    guesses.append(cxcywh_to_xyxy(course.cxcywh))
        return guesses

    def _search(self, course: _Course, step: Step) -> None:
        places = course.cxcywh + np.pad(TRIED * course.cxcywh[2:], [(0, 0), (0, 2)])
        likeness = self._looks(step, places) @ course.looks
        course.missed += 1
        if likeness.max() >= MATCH:
            course.correct(places[likeness.argmax()])

    def _looks(self, step: Step, cxcywh: Floats) -> Floats32:
        return self._descriptor(step.frame, cxcywh_to_xyxy(cxcywh))
