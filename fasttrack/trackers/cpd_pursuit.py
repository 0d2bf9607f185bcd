"""The long-term tracker's decisions: when to check, to learn, to give up and to resume."""

from __future__ import annotations

import numpy as np

from fasttrack.core.arrays import Array, Floats
from fasttrack.core.cuts import CutDetector
from fasttrack.core.track import Track
from fasttrack.matching.siamese import sigmoid
from fasttrack.trackers.cpd_follower import Follower
from fasttrack.trackers.cpd_judge import Judge, Verdict, same_place
from fasttrack.trackers.cpd_search import Search
from fasttrack.trackers.cpd_shape import UsualSize

# The evidence needed for each step: the less ties a box to the track, the more it needs.
# All constants here were tuned on training clips, with cuts, exits and occlusions spliced in.
TO_KEEP = -6.0
TO_LEARN_FILTER = -5.0
TO_KEEP_IN_DOUBT = -2.5
TO_BE_SURE = -1.0
TO_RESUME_NEARBY = -1.0
TO_RESUME_ANYWHERE = 1.0
# On probation, another place must beat the followed one by this much.
TO_SWITCH = 3.0
# Evidence this far from `TO_BE_SURE` is a clear answer.
EVIDENCE_SPREAD = 3.0

# Frames between checks of a rigid, a supple and a doubtful target. These set the speed.
RIGID_INTERVAL, SUPPLE_INTERVAL, UNSURE_INTERVAL = 8, 4, 3
TEMPLATE_INTERVAL = 5
# For this many frames a lost target is expected where it vanished, and looked for there often.
NEARBY_FRAMES = 30
NEARBY_INTERVAL, LATE_NEARBY_INTERVAL = 2, 5
# Most losses without a cut end within this many frames, before a search is worth starting.
SEARCH_DELAY = 4
# After resuming far away, the search goes on and no template is learned for this many frames.
PROBATION_FRAMES = 10

# The side of a check's window in the network's pixels, of which the box takes 48.
CHECK_SIDE, WIDE_SIDE = 96, 176
# How much the filter learns, and how much of the network's size it adopts, when it is moved.
NEARBY_LEARNING_RATE, NEARBY_SIZE_RATE = 0.1, 0.3
FAR_LEARNING_RATE, FAR_SIZE_RATE = 0.3, 1.0


class Pursuit:
    """One target, from its first frame on."""

    def __init__(self, judge: Judge, frame: Array, xyxy: Floats) -> None:
        self._judge, self._follower, self._cuts = judge, Follower(frame, xyxy), CutDetector()
        self._cuts.update(frame)
        self._xyxy, self._size = xyxy, UsualSize(xyxy)
        self._evidence = TO_BE_SURE + EVIDENCE_SPREAD
        self._search: Search | None = None
        self._until_check, self._until_template, self._probation = UNSURE_INTERVAL, 0, 0
        self._is_lost, self._lost_frames = False, 0
        # False from a cut or a far jump until the box has earned a template.
        self._is_confirmed = True

    def update(self, frame: Array) -> Track:
        """Find the target on the next frame. The score is 0.5 or more while it is visible."""
        is_cut = self._cuts.update(frame)
        if not self._is_lost:
            self._follow(frame, is_cut)
        elif not is_cut:
            self._lost_frames += 1
            if not self._coast(frame):
                self._look_nearby(frame)
        if is_cut:
            self._lost_frames, self._search = NEARBY_FRAMES, None
            self._judge.expect_a_new_look()
        if self._probation or (self._is_lost and self._lost_frames >= SEARCH_DELAY):
            self._probation = max(self._probation - 1, 0)
            self._look_everywhere(frame, is_cut)
        sureness = sigmoid((self._evidence - TO_BE_SURE) / EVIDENCE_SPREAD)
        score = sureness / 2 if self._is_lost else (1 + sureness * self._follower.score) / 2
        return Track(self._xyxy.copy(), score, not self._is_lost)

    def rescale(self, x_factor: float, y_factor: float) -> None:
        """The frames are now that much larger."""
        factors = np.array([x_factor, y_factor] * 2)
        self._xyxy = self._xyxy * factors
        self._size.rescale(factors[:2])
        self._follower.rescale(factors)
        self._search = None

    def _follow(self, frame: Array, is_cut: bool) -> None:
        xyxy, falters = self._follower.advance(frame)
        self._until_check -= 1
        self._until_template -= 1
        if self._until_check > 0 and not falters and not is_cut:
            self._xyxy = xyxy
            return
        verdict = self._judge.check(frame, xyxy, WIDE_SIDE if falters or is_cut else CHECK_SIDE)
        self._evidence = verdict.evidence
        needed = TO_KEEP if self._is_confirmed and not falters else TO_KEEP_IN_DOUBT
        if is_cut:  # It may be only a flash or a jolt.
            needed = TO_RESUME_NEARBY if same_place(verdict.xyxy, xyxy) else TO_RESUME_ANYWHERE
        self._follower.set_learning(verdict.evidence >= max(needed, TO_LEARN_FILTER))
        if verdict.evidence < needed:
            self._is_lost, self._lost_frames, self._probation, self._search = True, 0, 0, None
            return
        if is_cut and falters:
            self._probation, self._is_confirmed = PROBATION_FRAMES, False
        self._accept(frame, xyxy, verdict, is_shaken=falters or is_cut)

    def _accept(self, frame: Array, xyxy: Floats, verdict: Verdict, is_shaken: bool) -> None:
        """Correct the filter's box by a verdict, learn if all agree, and plan the next check."""
        is_sure, agrees = verdict.evidence >= TO_BE_SURE, same_place(verdict.xyxy, xyxy)
        if agrees:
            xyxy = self._follower.blend(frame, verdict.xyxy)
        elif is_shaken or is_sure:
            xyxy = self._follower.move(frame, verdict.xyxy, NEARBY_LEARNING_RATE, NEARBY_SIZE_RATE)
        self._xyxy = xyxy
        is_trusted = is_sure and agrees and verdict.is_familiar and not is_shaken
        if is_trusted and not self._probation and self._until_template <= 0:
            self._judge.learn(frame, xyxy, verdict)
            self._size.learn(xyxy)
            self._until_template, self._is_confirmed = TEMPLATE_INTERVAL, True
        saved = self._follower.suppleness * (RIGID_INTERVAL - SUPPLE_INTERVAL)
        self._until_check = round(RIGID_INTERVAL - saved) if is_sure else UNSURE_INTERVAL

    def _coast(self, frame: Array) -> bool:
        """Let the frozen filter run on for a while. True if it has the target again."""
        if self._lost_frames >= NEARBY_FRAMES:
            return False
        xyxy, falters = self._follower.advance(frame)
        if falters:
            return False
        verdict = self._judge.check(frame, xyxy, CHECK_SIDE)
        if verdict.evidence < TO_KEEP_IN_DOUBT or not same_place(verdict.xyxy, xyxy):
            return False
        self._resume(verdict)
        self._xyxy = xyxy
        return True

    def _look_nearby(self, frame: Array) -> None:
        lateness = min(self._lost_frames / NEARBY_FRAMES, 1.0)
        if self._lost_frames % (NEARBY_INTERVAL if lateness < 1 else LATE_NEARBY_INTERVAL):
            return
        needed = TO_RESUME_NEARBY + lateness * (TO_RESUME_ANYWHERE - TO_RESUME_NEARBY)
        expected = self._xyxy if lateness < 1 else self._size.at(self._xyxy)
        verdict = self._judge.check(frame, expected, WIDE_SIDE)
        if verdict.evidence >= needed - EVIDENCE_SPREAD:
            verdict = self._judge.verify(frame, verdict.xyxy)
        self._evidence = verdict.evidence
        if verdict.evidence >= needed:
            self._resume_at(frame, verdict, is_far=lateness == 1)

    def _look_everywhere(self, frame: Array, is_cut: bool) -> None:
        if self._search is None:
            self._search = Search(frame, self._size.at(self._xyxy), self._size.first, is_cut)
        verdicts = self._search.advance(frame, self._judge, None if self._is_lost else self._xyxy)
        if not verdicts:
            return
        best = max(verdicts, key=lambda verdict: verdict.evidence)
        is_better = self._is_lost or best.evidence >= self._evidence + TO_SWITCH
        if is_better and best.evidence >= TO_RESUME_ANYWHERE:
            self._resume_at(frame, best, is_far=True)
        elif not self._is_lost and self._evidence >= max(best.evidence, TO_BE_SURE) + TO_SWITCH:
            self._judge.learn_look_alike(frame, self._xyxy, best.xyxy)

    def _resume_at(self, frame: Array, verdict: Verdict, is_far: bool) -> None:
        self._resume(verdict)
        self._probation = PROBATION_FRAMES if is_far else 0
        self._is_confirmed &= not is_far
        learning_rate = FAR_LEARNING_RATE if is_far else NEARBY_LEARNING_RATE
        size_rate = FAR_SIZE_RATE if is_far else NEARBY_SIZE_RATE
        found = self._size.reshape(verdict.xyxy) if is_far else verdict.xyxy
        self._xyxy = self._follower.move(frame, found, learning_rate, size_rate)

    def _resume(self, verdict: Verdict) -> None:
        self._is_lost, self._evidence = False, verdict.evidence
        self._until_check, self._until_template = UNSURE_INTERVAL, TEMPLATE_INTERVAL
        self._follower.set_learning(True)
