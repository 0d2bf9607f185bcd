"""The long-term tracker's decisions: when to check, to learn, to give up and to resume."""

from __future__ import annotations

import numpy as np

from fasttrack.core.arrays import Array, Floats
from fasttrack.core.boxes import paired_iou
from fasttrack.core.cuts import CutDetector
from fasttrack.core.track import Track
from fasttrack.matching.siamese import sigmoid
from fasttrack.trackers.cpd_follower import Follower
from fasttrack.trackers.cpd_judge import Judge, Verdict
from fasttrack.trackers.cpd_search import Search

# Evidence, in log odds, needed for each step. The less ties a box to the track, the more it needs.
TO_KEEP = -5.0
TO_KEEP_FALTERING = -3.0
TO_RESUME_NEARBY = -1.0
TO_RESUME_ANYWHERE = 0.5
TO_LEARN_FILTER = -2.0
TO_BE_SURE = 1.0
TO_LEARN_TEMPLATE = 0.0
TO_JUMP = 2.0
TO_JUMP_FALTERING = -2.0
COAST = 1
# On probation, another place must beat the followed one by this much.
TO_SWITCH = 2.5
EVIDENCE_SPREAD = 3.0

# Frames between checks, and between new templates. These set the tracker's speed.
SURE_INTERVAL, UNSURE_INTERVAL = 6, 3
TEMPLATE_INTERVAL = 5
# For this many frames a lost target is expected where it vanished, and looked for there often.
NEARBY_FRAMES = 30
NEARBY_INTERVAL, LATE_NEARBY_INTERVAL = 2, 5
# Most losses without a cut end within this many frames, before a search is worth starting.
SEARCH_DELAY = 3
# After resuming far away, the search goes on and no template is learned for this many frames.
PROBATION_FRAMES = 15

# The side of a check's window in the network's pixels, of which the box takes 48.
CHECK_SIDE, WIDE_SIDE = 112, 160
AGREEING_IOU = 0.4
# How much the filter learns, and how much of the network's size it adopts, when it is moved.
JUMP_LEARNING_RATE, JUMP_SIZE_RATE = 0.1, 0.4
RESUME_LEARNING_RATE = 0.5


class Pursuit:
    """One target, from its first frame on."""

    def __init__(self, judge: Judge, frame: Array, xyxy: Floats) -> None:
        self._judge, self._follower, self._cuts = judge, Follower(frame, xyxy), CutDetector()
        self._cuts.update(frame)
        self._xyxy, self._first_size = xyxy, xyxy[2:] - xyxy[:2]
        self._evidence = TO_BE_SURE + EVIDENCE_SPREAD
        self._search: Search | None = None
        self._until_check, self._until_template = SURE_INTERVAL, TEMPLATE_INTERVAL
        self._probation = 0
        self._lost_frames: int | None = None

    def update(self, frame: Array) -> Track:
        """Find the target on the next frame. The score is above 0.5 just when it is visible."""
        is_cut = self._cuts.update(frame)
        if self._lost_frames is None:
            self._follow(frame, is_cut)
        elif not is_cut:
            self._lost_frames += 1
            self._look_nearby(frame, self._lost_frames)
        if self._lost_frames is not None:
            if is_cut:
                self._lost_frames = NEARBY_FRAMES
            if self._lost_frames >= SEARCH_DELAY:
                self._look_everywhere(frame, is_cut)
        elif self._probation:
            self._probation -= 1
            self._look_everywhere(frame, is_cut)
        visible = self._lost_frames is None
        score = (visible + sigmoid((self._evidence - TO_BE_SURE) / EVIDENCE_SPREAD)) / 2
        return Track(self._xyxy.copy(), score, visible)

    def rescale(self, x_factor: float, y_factor: float) -> None:
        """The frames are now that much larger."""
        factors = np.array([x_factor, y_factor] * 2)
        self._xyxy, self._first_size = self._xyxy * factors, self._first_size * factors[:2]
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
        agrees = paired_iou(verdict.xyxy, xyxy)[0] >= AGREEING_IOU
        needed = TO_KEEP_FALTERING if falters else TO_KEEP
        if is_cut:  # It may be only a flash or a jolt.
            needed = TO_RESUME_NEARBY if agrees else TO_RESUME_ANYWHERE
        if verdict.evidence < needed:
            self._lost_frames, self._probation = 0, 0
            self._search = None
            self._follower.set_learning(False)
            return
        is_sure = verdict.evidence >= TO_BE_SURE
        self._until_check = SURE_INTERVAL if is_sure else UNSURE_INTERVAL
        self._follower.set_learning(verdict.evidence >= TO_LEARN_FILTER)
        if agrees:
            xyxy = self._follower.blend(frame, verdict.xyxy)
        elif is_cut or verdict.evidence >= (TO_JUMP_FALTERING if falters else TO_JUMP):
            xyxy = self._follower.move(frame, verdict.xyxy, JUMP_LEARNING_RATE, JUMP_SIZE_RATE)
        self._xyxy = xyxy
        if is_cut and falters:
            self._probation, self._search = PROBATION_FRAMES, None
        if (
            verdict.evidence >= TO_LEARN_TEMPLATE
            and agrees
            and not falters
            and not self._probation
            and self._until_template <= 0
        ):
            self._judge.learn(frame, xyxy, verdict)
            self._until_template = TEMPLATE_INTERVAL

    def _look_nearby(self, frame: Array, lost_frames: int) -> None:
        is_recent = lost_frames < NEARBY_FRAMES
        expected = self._xyxy
        if is_recent and COAST:
            guess = self._follower.advance(frame)
            expected = expected if guess.falters else guess.xyxy
        if lost_frames % (NEARBY_INTERVAL if is_recent else LATE_NEARBY_INTERVAL):
            return
        lateness = min(lost_frames / NEARBY_FRAMES, 1.0)
        needed = TO_RESUME_NEARBY + lateness * (TO_RESUME_ANYWHERE - TO_RESUME_NEARBY)
        verdict = self._judge.check(frame, expected, WIDE_SIDE)
        if verdict.evidence >= needed - EVIDENCE_SPREAD:
            verdict = self._judge.verify(frame, verdict.xyxy)
        self._evidence = verdict.evidence
        if verdict.evidence >= needed:
            self._resume(frame, verdict, is_nearby=is_recent)

    def _look_everywhere(self, frame: Array, is_cut: bool) -> None:
        if is_cut or self._search is None:
            self._search = Search(frame, self._xyxy, self._first_size, is_cut)
        is_lost = self._lost_frames is not None
        verdicts = self._search.advance(frame, self._judge, None if is_lost else self._xyxy)
        best = max(verdicts, key=lambda verdict: verdict.evidence, default=None)
        if best is None:
            return
        if best.evidence >= max(
            TO_RESUME_ANYWHERE, -np.inf if is_lost else self._evidence + TO_SWITCH
        ):
            self._resume(frame, best, is_nearby=False)
        elif not is_lost and self._evidence >= max(best.evidence, TO_BE_SURE) + TO_SWITCH:
            self._judge.learn_look_alike(frame, self._xyxy, best.xyxy)

    def _resume(self, frame: Array, verdict: Verdict, is_nearby: bool) -> None:
        self._lost_frames, self._evidence = None, verdict.evidence
        self._probation = 0 if is_nearby else PROBATION_FRAMES
        self._until_check, self._until_template = UNSURE_INTERVAL, TEMPLATE_INTERVAL
        self._follower.set_learning(True)
        if not is_nearby:
            self._follower.distrust()
        size_rate = JUMP_SIZE_RATE if is_nearby else 1.0
        self._xyxy = self._follower.move(frame, verdict.xyxy, RESUME_LEARNING_RATE, size_rate)
