"""The long-term tracker's decisions: when to verify, to learn, to look elsewhere and to switch."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import asdict
from enum import Enum
from typing import Any

import numpy as np

from fasttrack.core.arrays import Array, Floats, Floats32
from fasttrack.core.cuts import CutDetector
from fasttrack.core.geometry import clip_xyxy
from fasttrack.core.probability import sigmoid
from fasttrack.core.track import Track
from fasttrack.trackers.cpd.judge import Candidate, Judge, Motion, competition
from fasttrack.trackers.cpd.local_filter import LocalFilter
from fasttrack.trackers.cpd.parameters import CPDParameters
from fasttrack.trackers.cpd.rivals import Rival
from fasttrack.trackers.cpd.search import Search
from fasttrack.trackers.cpd.shape import boxes_apart, overlap, same_place
from fasttrack.trackers.cpd.stored import Stored
from fasttrack.trackers.cpd.verifier import LATER_DISTRACTORS, Verification, Verifier

# In log odds. A box is reported from 0 and learned from SURE. One that is too unlikely to report
# is followed down to HOPELESS, so that it is judged on all its frames and not on a lucky one.
SURE, HOPELESS = 1.7, -3.0
# A find is verified this many times before it is learned.
CONFIRMING_CHECKS = 3
# Frames between stored templates, stored descriptors, and surveys for distractors.
TEMPLATE_INTERVAL, DESCRIPTOR_INTERVAL, SURVEY_INTERVAL = 5, 20, 100
# A young track stores descriptors more often: after this share of its age.
DESCRIPTOR_SHARE = 0.15
# Frames between looks near a box in doubt, or near the place of a loss.
LOOK_INTERVAL = 4
# For about this many frames a lost target is expected where it vanished.
RECENT_FRAMES = 30
# A longer leap, in boxes, is no less likely.
LONGEST_LEAP = 4.0
# A target is gone with this share of its box out of view.
GONE_SHARE = 0.5
# How far the aspect ratio of the network's box is pulled to the usual one.
ASPECT_SHARE = 0.1
# On a rigid target, the network's box counts from not at all, at no evidence, to fully at this.
BELIEVED_EVIDENCE = 5.0


class State(Enum):
    """What `CPDTracker` believes about its target.

    Attributes:
        FOLLOWING: Its box very probably holds it. Only in this state is anything learned.
        UNSURE: The track is unbroken, but its box is only more likely right than wrong.
        LOST: No box is as likely as not to hold it, and it is looked for.
        UNCONFIRMED: It was found after a cut or a loss. It is reported, but the search goes on
            until the new track has been verified several times and is very probably right.

    Examples:
        >>> State("lost") is State.LOST
        True
    """

    FOLLOWING = "following"
    UNSURE = "unsure"
    LOST = "lost"
    UNCONFIRMED = "unconfirmed"


class StateMachine(Stored):
    """Follows the likeliest candidate for one target, from its first frame on.

    Attributes:
        candidate: None while no box is worth following.
        xyxy: The candidate's box on the last frame.
        is_cut: Whether the last frame began a new shot.
    """

    STORED = (
        *("verifier", "judge", "_filter", "_search", "_cuts"),
        *("xyxy", "_last_seen", "_shown", "_first_in_view"),
        *("is_cut", "_is_new_shot", "_age", "_lost_frames"),
        *("_next_verification", "_next_look", "_next_template", "_next_descriptor", "_next_survey"),
    )
    xyxy: Floats
    _last_seen: Floats  # The last box that probably held the target.
    _shown: Floats  # The last that was reported, clipped to the frame.

    def __init__(
        self,
        verifier: Verifier,
        judge: Judge,
        intervals: tuple[float, float, float],
        parameters: CPDParameters,
    ) -> None:
        self.verifier, self.judge, self._intervals = verifier, judge, intervals
        self._filter, self._search = LocalFilter(parameters.rotation), Search(parameters)
        self._cuts = CutDetector()
        self.candidate: Candidate | None = None
        self.is_cut = False
        self._age = self._next_look = self._next_template = self._next_descriptor = 0

    @property
    def log_odds(self) -> float:
        """That `xyxy` holds the target."""
        return self.candidate.log_odds if self.candidate else HOPELESS

    @property
    def current(self) -> State:
        """The state."""
        if self.candidate is None or self.candidate.log_odds < 0:
            return State.LOST
        if self.candidate.origin != "followed":
            return State.UNCONFIRMED
        return State.FOLLOWING if self.candidate.log_odds >= SURE else State.UNSURE

    def start(self, frame: Array, xyxy: Floats) -> None:
        """Learn the target on its first frame."""
        self.judge.add_distractors(frame, self.verifier.start(frame, xyxy))
        self.judge.size.start(xyxy)
        self.judge.identity.positives.add(self.judge.identity.describe(frame, xyxy), pin=True)
        self._filter.start(frame, xyxy)
        self._place(frame, xyxy)

    def correct(self, frame: Array, xyxy: Floats, rate: float | None) -> None:
        """Move to a box known to be right. The filter learns it at `rate`, or else afresh."""
        if rate != 0:
            self.add_example(frame, xyxy)
        if rate is None:
            self._filter.start(frame, xyxy)
        else:
            self._filter.move(frame, xyxy, rate)
        self.judge.rivals.clear()
        self._search.stop()
        self._place(frame, xyxy)

    def add_example(self, frame: Array, xyxy: Floats) -> None:
        """Learn a view that the user gave."""
        self.judge.identity.positives.add(self.judge.identity.describe(frame, xyxy), pin=True)
        self.verifier.add_positive(frame, xyxy)

    def update(self, frame: Array, others: Floats) -> Track:
        """Find the target on the next frame, on which other objects are in these (N, 4) boxes."""
        # First, because it refuses a bad frame.
        self.is_cut, self.judge.others = self._cuts.update(frame), others
        self._age += 1
        if self.is_cut:
            self._begin_shot()
        self.judge.rivals.advance(frame)
        if self.candidate:
            self._follow(frame, self.candidate)
        if self.log_odds >= 0:
            self._lost_frames = 0
        else:
            self._lost_frames = RECENT_FRAMES if self.is_cut else self._lost_frames + 1
        if self._age >= self._next_look and not self.is_cut and self.log_odds < SURE:
            self._look_nearby(frame)
        if self.current in (State.LOST, State.UNCONFIRMED):
            self._look_everywhere(frame)
        return self._report(frame)

    def give_up(self, frame: Array) -> None:
        """Lose the target on the present frame, and follow what the box holds as a rival."""
        if self.log_odds >= 0:
            vector = self.judge.identity.describe(frame, self.xyxy)
            self.judge.rivals.add(frame, Rival(self.xyxy, vector))
            self._search.stop()
        self._take(None)
        self._lost_frames = max(self._lost_frames, RECENT_FRAMES)

    def rescale(self, x_factor: float, y_factor: float) -> None:
        """Follow a change of frame size."""
        factors = np.array([x_factor, y_factor] * 2)
        self.xyxy, self._last_seen, self._shown = (
            box * factors for box in (self.xyxy, self._last_seen, self._shown)
        )
        self.judge.size.rescale(factors[:2])
        self.judge.rivals.rescale(factors)
        self._filter.rescale(factors)
        self._search.stop()

    def state(self) -> dict[str, Any]:
        return super().state() | {"candidate": self.candidate and asdict(self.candidate)}

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        self.candidate = state["candidate"] and Candidate(**state["candidate"])

    def _place(self, frame: Array, xyxy: Floats) -> None:
        self._take(Candidate.drawn(xyxy))
        self._cuts = CutDetector()
        self._cuts.update(frame)
        self.xyxy, self._last_seen, self._shown = xyxy, xyxy, clip_xyxy(xyxy, frame.shape)
        self._first_in_view = overlap(self._shown, xyxy)
        self._is_new_shot, self._lost_frames = False, 0
        self._next_verification = self._age + round(self._intervals[2])
        self._plan_survey()

    def _begin_shot(self) -> None:
        """A reported box is verified as a new find, since the cut may be only a flash or a jolt."""
        self._is_new_shot, self._next_verification = True, self._age
        self.candidate = self._new_track(self.xyxy) if self.log_odds >= 0 else None
        self.judge.rivals.clear()
        self._search.stop()

    def _new_track(self, xyxy: Floats) -> Candidate:
        leap = min(boxes_apart(xyxy, self._last_seen), LONGEST_LEAP)
        leap *= math.exp(-self._lost_frames / RECENT_FRAMES)
        return Candidate(xyxy, "after_cut" if self._is_new_shot else "found", leap=leap)

    def _out_of_view(self, frame: Array, xyxy: Floats) -> float:
        """How much less of a box is in the frame than of the user's, as a share of that."""
        if _is_inside(frame, xyxy):
            return 0.0
        return max(1 - overlap(clip_xyxy(xyxy, frame.shape), xyxy) / self._first_in_view, 0.0)

    def _take(self, candidate: Candidate | None) -> None:
        self.candidate = candidate if candidate and candidate.log_odds > HOPELESS else None
        self._filter.set_learning(self.log_odds >= 0)

    def _report(self, frame: Array) -> Track:
        probability = sigmoid(self.log_odds)
        if self.log_odds >= 0:
            self._last_seen = self.xyxy
            is_inside = _is_inside(frame, self.xyxy)
            if is_inside or self._out_of_view(frame, self.xyxy) < GONE_SHARE:
                self._shown = self.xyxy if is_inside else clip_xyxy(self.xyxy, frame.shape)
                return Track(self._shown.copy(), probability, True)
        return Track(self._shown.copy(), min(probability, 1 - probability), False)

    def _follow(self, frame: Array, track: Candidate) -> None:
        xyxy, falters, has_weakened = self._filter.advance(frame)
        if self._age >= self._next_verification or falters or has_weakened:
            track.xyxy = self.xyxy
            # A filter that has not learned this object is no guide to it.
            is_stale = falters and track.log_odds < 0
            self._verify(frame, track, self.xyxy if is_stale else xyxy, falters or self.is_cut)
        else:
            self.xyxy = xyxy

    def _verify(self, frame: Array, track: Candidate, expected: Floats, is_shaken: bool) -> None:
        found = self.verifier.verify(frame, expected)
        vector = self.judge.identity.describe(frame, found.xyxy)
        score = self._filter.score if track.checks else 0.0
        motion = Motion(self._out_of_view(frame, found.xyxy), score)
        self._take(self.judge.assess(track, found, vector, motion))
        if (candidate := self.candidate) is None:
            return
        if candidate.origin != "followed" and candidate.log_odds >= 0 > track.log_odds:
            self.xyxy = self._filter.move(frame, found.xyxy)
        else:
            self.xyxy = self._correct_filter(frame, expected, found)
        self._filter.mark_verified()
        self._next_verification = self._age + round(self._intervals[2])
        is_confirmed = candidate.origin == "followed" or candidate.checks >= CONFIRMING_CHECKS
        if candidate.log_odds < SURE or not is_confirmed or self.judge.is_touched(found.xyxy):
            return
        rigid, deformable, _ = self._intervals
        rest = rigid + self._filter.deformability * (deformable - rigid)
        self._next_verification = self._age + round(rest)
        is_clear = same_place(expected, found.xyxy) and not (is_shaken or self._cuts.is_disturbed)
        if is_clear and self._age >= self._next_template:
            candidate.origin, candidate.leap = "followed", 0.0
            self._learn(frame, found, vector)

    def _correct_filter(self, frame: Array, expected: Floats, found: Verification) -> Floats:
        """Move the filter towards the network's box, and return the result."""
        box = self.judge.size.reshape(found.xyxy, ASPECT_SHARE)
        if self.log_odds < 0 or not same_place(expected, found.xyxy):
            return self._filter.move(frame, box)
        belief = min(max(found.evidence / BELIEVED_EVIDENCE, 0), 1)
        belief += (1 - belief) * self._filter.deformability
        return self._filter.blend(frame, expected + belief * (box - expected))

    def _learn(self, frame: Array, found: Verification, vector: Floats32) -> None:
        self._is_new_shot = False
        self._search.stop()
        self.verifier.learn(found)
        self.judge.size.learn(self.xyxy)
        self._next_template = self._age + TEMPLATE_INTERVAL
        if self._age >= self._next_descriptor:
            self.judge.identity.positives.add(vector)
            wait = min(DESCRIPTOR_SHARE * self._age, DESCRIPTOR_INTERVAL)
            self._next_descriptor = self._age + round(wait)
        if self._age >= self._next_survey:
            self._survey(frame)

    def _survey(self, frame: Array) -> None:
        """Learn what else is near the target, which surely is in its box."""
        judge = self.judge
        judge.add_distractors(frame, self.verifier.survey(frame, self.xyxy))
        apart = [box for box in judge.others if overlap(box, self.xyxy) == 0]
        for box in sorted(apart, key=lambda box: boxes_apart(box, self.xyxy))[:LATER_DISTRACTORS]:
            self.verifier.add_distractor(frame, box)
            judge.identity.negatives.add(judge.identity.describe(frame, box))
        self._plan_survey()

    def _plan_survey(self) -> None:
        self.judge.rivals.keep_near(self.xyxy)
        self._next_survey = self._age + SURVEY_INTERVAL

    def _look_nearby(self, frame: Array) -> None:
        around = self.xyxy if self.log_odds >= 0 else self.judge.size.at(self._last_seen)
        self._next_look = self._age + LOOK_INTERVAL
        if found := self.verifier.look_nearby(frame, around, self._known_box()):
            self._consider(frame, [found])

    def _look_everywhere(self, frame: Array) -> None:
        size = self.judge.size
        if not self._search.is_running:
            self._search.start(frame, size.at(self._last_seen), size.first, self.is_cut)
        self._consider(frame, self._search.advance(frame, self.verifier, self._known_box()))

    def _known_box(self) -> Floats | None:
        return self.xyxy if self.candidate else None

    def _consider(self, frame: Array, finds: Sequence[Verification]) -> None:
        """Switch to the likeliest of some finds, if it is likelier than the followed box."""
        odds, known = self.log_odds, self._known_box()
        candidates = [
            self._assess_find(frame, found)
            for found in finds
            if known is None or not same_place(found.xyxy, known)
        ]
        best = max(candidates, key=lambda candidate: candidate.log_odds, default=None)
        if best and best.log_odds > odds:
            self._take(best)
            self.xyxy = self._filter.move(frame, best.xyxy)
            self._next_verification = self._age + round(self._intervals[2])

    def _assess_find(self, frame: Array, found: Verification) -> Candidate:
        vector = self.judge.identity.describe(frame, found.xyxy)
        out_of_view = self._out_of_view(frame, found.xyxy)
        motion = Motion(out_of_view, competition=competition(self.log_odds))
        return self.judge.assess(self._new_track(found.xyxy), found, vector, motion)


def _is_inside(frame: Array, xyxy: Floats) -> bool:
    x1, y1, x2, y2 = xyxy.tolist()
    return bool(x1 >= 0 and y1 >= 0 and x2 <= frame.shape[1] and y2 <= frame.shape[0])
