"""The long-term tracker's decisions: when to verify, to learn, to give up and to resume."""

from __future__ import annotations

import math
from enum import Enum

import numpy as np

from fasttrack.core.arrays import Array, Floats, Floats32
from fasttrack.core.cuts import CutDetector
from fasttrack.core.geometry import clip_xyxy
from fasttrack.core.probability import sigmoid
from fasttrack.core.track import Track
from fasttrack.trackers.cpd.local_filter import LocalFilter, Prediction
from fasttrack.trackers.cpd.parameters import CPDParameters, VerifyIntervals
from fasttrack.trackers.cpd.recogniser import Recogniser
from fasttrack.trackers.cpd.rivals import Rival
from fasttrack.trackers.cpd.search import Search
from fasttrack.trackers.cpd.shape import UsualSize, boxes_apart, overlap, same_place
from fasttrack.trackers.cpd.stored import Stored
from fasttrack.trackers.cpd.verifier import Verification, Verifier


class State(Enum):
    """What `CPDTracker` believes about its target.

    Attributes:
        FOLLOWING: The last verification was sure of it. Only in this state is anything learned.
        UNSURE: The track is unbroken, but the last verification was weak.
        LOST: It is not seen, and is looked for.
        UNCONFIRMED: It was found after a cut or a search. It is reported, but the search goes on
            until its evidence and its identity have been high for a while.

    Examples:
        >>> State("lost") is State.LOST
        True
    """

    FOLLOWING = "following"
    UNSURE = "unsure"
    LOST = "lost"
    UNCONFIRMED = "unconfirmed"


class StateMachine(Stored):
    """One target, from its first frame on.

    Attributes:
        current: The state.
        is_cut: Whether the last frame began a new shot.
    """

    STORED = (
        *("verifier", "recogniser", "_filter", "_search", "_cuts", "_size"),
        *("current", "_before_loss", "is_cut", "_is_new_shot", "_age", "_lost_frames"),
        *("_xyxy", "_shown", "_least_in_view", "_evidence", "_mean_evidence", "_identity"),
        *("_next_verification", "_next_template", "_next_description", "_next_survey"),
        *("_identity_checks", "_long_shot_from"),
    )

    def __init__(
        self,
        verifier: Verifier,
        recogniser: Recogniser,
        intervals: VerifyIntervals,
        parameters: CPDParameters,
    ) -> None:
        self.verifier, self.recogniser = verifier, recogniser
        self._intervals, self._parameters = intervals, parameters
        self._filter, self._search = LocalFilter(parameters), Search(parameters)
        self._cuts, self._size = CutDetector(), UsualSize()
        self.current = self._before_loss = State.FOLLOWING
        self.is_cut = self._is_new_shot = False
        self._identity_checks, self._long_shot_from = 1, 0
        self._age = self._lost_frames = self._next_template = self._next_description = 0

    def start(self, frame: Array, xyxy: Floats) -> None:
        """Learn the target on its first frame."""
        self.recogniser.add_distractors(frame, self.verifier.start(frame, xyxy))
        self._size.start(xyxy)
        self._place(frame, xyxy)

    def correct(self, frame: Array, xyxy: Floats) -> None:
        """Move to a box known to be right, and add it to what has been learned."""
        self.verifier.add_positive(frame, xyxy)
        self.recogniser.rivals.clear()
        self._search.stop()
        self._place(frame, xyxy)

    def _place(self, frame: Array, xyxy: Floats) -> None:
        p, identity = self._parameters, self.recogniser.identity
        identity.positives.add(identity.describe(frame, xyxy), pin=True)
        self._filter.start(frame, xyxy)
        self._filter.set_learning(True)
        self._cuts = CutDetector()
        self._cuts.update(frame)
        self._xyxy, self._shown = xyxy, clip_xyxy(xyxy, frame.shape)
        self._least_in_view = p.in_view_share * overlap(self._shown, xyxy)
        self._evidence = self._mean_evidence = p.to_be_sure + p.evidence_spread
        self.current, self._is_new_shot, self._identity = State.FOLLOWING, False, p.sure_identity
        self._next_verification = self._age + self._intervals.unsure
        self._plan_survey()

    def update(self, frame: Array, others: Floats) -> Track:
        """Find the target on the next frame, on which other objects are in these (N, 4) boxes."""
        p = self._parameters
        self.is_cut = self._cuts.update(frame)
        self._age += 1
        self._is_new_shot |= self.is_cut
        self.recogniser.advance(frame, others, self.is_cut)
        if self.current is not State.LOST:
            self._follow(frame)
        elif not self.is_cut:
            self._lost_frames += 1
            if not self._coast(frame):
                self._look_nearby(frame)
        if self.is_cut:
            self._lost_frames = p.nearby_frames
            self._long_shot_from = self._age + p.long_shot_frames
            self._search.stop()
        is_overdue = self.current is State.LOST and self._lost_frames >= p.search_delay
        if is_overdue or self.current is State.UNCONFIRMED:
            self._look_everywhere(frame)
        return self._report(frame)

    def give_up(self, frame: Array) -> None:
        """Lose the target on the present frame, and follow what the box holds as a rival."""
        if self.current is not State.LOST:
            vector = self.recogniser.identity.describe(frame, self._xyxy)
            self.recogniser.rivals.add(frame, Rival(self._xyxy, vector, None))
            self._lose()
        # The filter may have learned the wrong object, so it must not bring the track back.
        self._lost_frames = max(self._lost_frames, self._parameters.nearby_frames)

    def rescale(self, x_factor: float, y_factor: float) -> None:
        """Follow a change of frame size."""
        factors = np.array([x_factor, y_factor] * 2)
        self._xyxy, self._shown = self._xyxy * factors, self._shown * factors
        self._size.rescale(factors[:2])
        self._filter.rescale(factors)
        self.recogniser.rivals.rescale(factors)
        self._search.stop()

    def _report(self, frame: Array) -> Track:
        p, (x1, y1, x2, y2) = self._parameters, self._xyxy.tolist()
        sureness = sigmoid((self._evidence - p.to_be_sure) / p.evidence_spread)
        is_visible, in_view = self.current is not State.LOST, self._xyxy
        if is_visible and (x1 < 0 or y1 < 0 or x2 > frame.shape[1] or y2 > frame.shape[0]):
            in_view = clip_xyxy(self._xyxy, frame.shape)
            is_visible = overlap(in_view, self._xyxy) > self._least_in_view
        if not is_visible:
            return Track(self._shown.copy(), min(sureness, sigmoid(self._identity)) / 2, False)
        self._shown = in_view
        # An even chance is the least that is reported, so it maps to the lowest visible score.
        belief = max(2 * sigmoid(self._identity) - 1, 0) * self._filter.steadiness
        return Track(in_view.copy(), (1 + belief * math.sqrt(sureness)) / 2, True)

    def _follow(self, frame: Array) -> None:
        predicted = self._filter.advance(frame)
        is_due = self._age >= self._next_verification or self.is_cut
        is_touched = self.recogniser.is_touched
        has_met = is_touched(predicted.xyxy) and not is_touched(self._xyxy)
        if is_due or has_met or predicted.falters or predicted.has_weakened:
            self._verify(frame, predicted)
        else:
            self._xyxy = predicted.xyxy

    def _verify(self, frame: Array, predicted: Prediction) -> None:
        p, (xyxy, falters, has_weakened) = self._parameters, predicted
        found = self.verifier.verify(frame, xyxy)
        continuity = 0.0 if falters else self._continuity(xyxy, found)
        weak = p.faltering_look_nearby_below if falters else p.look_nearby_below
        supported = found.evidence + continuity
        if supported < weak and (better := self._better_nearby(frame, xyxy, found.xyxy, supported)):
            found, falters, continuity, supported = better, True, 0.0, better.evidence
        self._evidence = found.evidence
        needed = self._to_keep(in_doubt=falters or self.current is State.UNCONFIRMED)
        if self.is_cut:  # It may be only a flash or a jolt.
            needed = p.to_resume_nearby if same_place(found.xyxy, xyxy) else p.to_resume_anywhere
            self.current = State.UNCONFIRMED
        if supported < needed:
            self._lose()
            return
        is_touched = self.recogniser.is_touched(found.xyxy)
        is_due = self._age >= max(self._next_description, self._next_template)
        is_in_doubt = falters or has_weakened or is_touched or self.current is State.UNCONFIRMED
        vector = None
        if is_in_doubt or (is_due and found.evidence >= p.to_be_sure):
            vector = self.recogniser.identity.describe(frame, found.xyxy)
            if not self._is_still_the_target(frame, found, vector, is_in_doubt):
                self._lose()
                return
        self._mean_evidence += p.evidence_rate * (found.evidence - self._mean_evidence)
        is_clear = self._correct_filter(frame, xyxy, found, falters or self.is_cut)
        found = found._replace(evidence=found.evidence + p.learned_continuity * continuity)
        if (
            self._settle(found, overlap(xyxy, found.xyxy), is_touched)
            and is_clear
            and not self._cuts.is_disturbed
        ):
            self._learn(frame, found, vector)

    def _continuity(self, predicted: Floats, found: Verification) -> float:
        """The log odds that an unbroken track adds to the evidence."""
        p = self._parameters
        if self.is_cut or self.current is State.UNCONFIRMED:
            return 0.0
        steady = np.interp(self._filter.score, p.steady_scores, (0, p.steady_odds))
        iou = overlap(predicted, found.xyxy)
        return float(steady + np.interp(iou, p.agreement_ious, (0, p.agreement_odds)))

    def _better_nearby(
        self, frame: Array, xyxy: Floats, known: Floats, evidence: float
    ) -> Verification | None:
        other = self.verifier.look_nearby(frame, xyxy, known)
        if other is None:
            return None
        merit = other.evidence - self._parameters.distance_penalty * boxes_apart(other.xyxy, xyxy)
        if merit <= max(evidence, self._to_keep(in_doubt=True)):
            return None
        return other if self.recogniser.assess(frame, other, self._prior(1.0)) >= 0 else None

    def _to_keep(self, in_doubt: bool) -> float:
        p = self._parameters
        return (
            max(p.to_keep_in_doubt, self._mean_evidence - p.sharp_fall) if in_doubt else p.to_keep
        )

    def _prior(self, nearness: float) -> float:
        """What the log odds of identity gain from continuity. `nearness` is in 0..1."""
        p = self._parameters
        if self._is_new_shot:
            return 0.0
        has_company = self.recogniser.rivals.has_stranger or len(self.recogniser.others) > 0
        is_alone = self._age >= self._long_shot_from and not has_company
        return p.same_shot_odds + nearness * p.nearby_odds + is_alone * p.lone_odds

    def _is_still_the_target(
        self, frame: Array, found: Verification, vector: Floats32, is_in_doubt: bool
    ) -> bool:
        """Update the identity of the followed object, and say whether it suffices."""
        p, is_unconfirmed = self._parameters, self.current is State.UNCONFIRMED
        odds = self.recogniser.identity.log_odds(vector, found.evidence)
        odds += self._prior(not is_unconfirmed)
        self._identity_checks = 1 if self.is_cut else self._identity_checks + 1
        self._identity += max(1 / self._identity_checks, p.identity_rate) * (odds - self._identity)
        if is_unconfirmed and self._identity < (0 if self.is_cut else p.identity_to_keep):
            self.recogniser.rivals.add(frame, Rival(found.xyxy, vector, self._identity))
            return False
        has_fallen = found.evidence < self._mean_evidence - p.hidden_evidence_fall
        may_be_covered = is_in_doubt and has_fallen and not is_unconfirmed
        if may_be_covered and self.recogniser.has_changed(vector, self._filter.deformability):
            self.recogniser.rivals.add(frame, Rival(found.xyxy, vector, None))
            return False
        return not self.recogniser.is_hidden(found.xyxy, self._xyxy, vector)

    def _correct_filter(
        self, frame: Array, xyxy: Floats, found: Verification, is_shaken: bool
    ) -> bool:
        """Move the box towards the networks'. True if the filter was steady and agreed."""
        p, agrees = self._parameters, same_place(found.xyxy, xyxy)
        box = self._size.reshape(found.xyxy, p.nearby_aspect_share)
        if agrees:
            belief = float(np.interp(found.evidence, p.believed_evidence, (0, 1)))
            belief += (1 - belief) * self._filter.deformability
            xyxy = self._filter.blend(frame, xyxy + belief * (box - xyxy))
        elif is_shaken or found.evidence >= p.to_be_sure:
            xyxy = self._filter.move(frame, box, p.nearby_learning_rate, p.nearby_size_rate)
        self._xyxy = xyxy
        self._filter.mark_verified()
        return agrees and not is_shaken

    def _settle(self, found: Verification, filter_iou: float, is_touched: bool) -> bool:
        """Choose the state and plan the next verification. True if this one may be learned."""
        p, (rigid, deformable, unsure) = self._parameters, self._intervals
        is_sure = found.evidence >= p.to_be_sure
        interval = rigid + self._filter.deformability * (deformable - rigid)
        is_familiar = self.current is State.FOLLOWING and self._identity_checks >= p.relax_after
        if is_familiar and found.evidence >= p.to_relax and filter_iou >= p.relax_iou:
            interval *= p.relax_factor
        if self._age < p.early_frames:
            interval = min(interval, p.early_interval)
        if not is_sure or is_touched or self.current is State.UNCONFIRMED:
            interval = unsure
        self._next_verification = self._age + round(interval)
        if self.current is State.UNCONFIRMED:
            is_sure = (
                self._mean_evidence >= p.to_confirm and self._identity >= p.identity_to_confirm
            )
        else:
            self.current = State.FOLLOWING if is_sure else State.UNSURE
        return is_sure and not is_touched and self._age >= self._next_template

    def _learn(self, frame: Array, found: Verification, vector: Floats32 | None) -> None:
        p = self._parameters
        self.verifier.learn(found)
        self._size.learn(self._xyxy, p.usual_size_rate)
        self._next_template = self._age + p.template_interval
        self.current, self._is_new_shot = State.FOLLOWING, False
        self._search.stop()
        if vector is not None:
            self.recogniser.learn(vector)
            wait = min(p.describe_share * self._age, p.describe_interval)
            self._next_description = self._age + round(wait)
        if self._age >= self._next_survey:
            self._survey(frame)

    def _survey(self, frame: Array) -> None:
        """Learn what else is near the target, which surely is in its box."""
        recogniser = self.recogniser
        is_crowded = len(recogniser.rivals) > 0
        recogniser.add_distractors(frame, self.verifier.survey(frame, self._xyxy, is_crowded))
        apart = [box for box in recogniser.others if overlap(box, self._xyxy) == 0]
        for box in sorted(apart, key=lambda box: boxes_apart(box, self._xyxy))[
            : self._parameters.later_distractors
        ]:
            self.verifier.add_distractor(frame, box)
            recogniser.identity.negatives.add(recogniser.identity.describe(frame, box))
        self._plan_survey()

    def _plan_survey(self) -> None:
        p, rivals = self._parameters, self.recogniser.rivals
        rivals.keep_near(self._xyxy)
        self._next_survey = self._age + (p.crowd_survey_interval if rivals else p.survey_interval)

    def _lose(self) -> None:
        self._before_loss, self.current, self._lost_frames = self.current, State.LOST, 0
        self._search.stop()
        self._filter.set_learning(False)

    def _coast(self, frame: Array) -> bool:
        """Let the frozen filter run on for a while. True if it has the target again."""
        if self._lost_frames >= self._parameters.nearby_frames:
            return False
        xyxy, falters, _ = self._filter.advance(frame)
        if falters:
            return False
        found = self.verifier.verify(frame, xyxy)
        if found.evidence < self._to_keep(in_doubt=True) or not same_place(found.xyxy, xyxy):
            return False
        identity = self.recogniser.assess(frame, found, self._prior(1.0))
        if identity < 0:
            return False
        self._resume(found, identity, self._before_loss)
        self._xyxy = xyxy
        return True

    def _look_nearby(self, frame: Array) -> None:
        p = self._parameters
        lateness = min(self._lost_frames / p.nearby_frames, 1.0)
        if self._lost_frames % (p.nearby_interval if lateness < 1 else p.late_nearby_interval):
            return
        needed = p.to_resume_nearby + lateness * (p.to_resume_anywhere - p.to_resume_nearby)
        expected = self._xyxy if lateness < 1 else self._size.at(self._xyxy)
        found = self.verifier.look_nearby(frame, expected, None)
        if found and found.evidence >= needed:
            identity = self.recogniser.assess(frame, found, self._prior(1 - lateness))
            if identity >= 0:
                self._resume_at(frame, found, identity, is_far=lateness == 1)

    def _look_everywhere(self, frame: Array) -> None:
        p, is_lost = self._parameters, self.current is State.LOST
        if not self._search.is_running:
            self._search.start(frame, self._size.at(self._xyxy), self._size.first, self.is_cut)
        candidates = self._search.advance(frame, self.verifier, None if is_lost else self._xyxy)
        finds = [
            (self.recogniser.assess(frame, found, self._prior(0.0)), found)
            for found in candidates
            if self._plausibility(found) >= p.to_resume_anywhere
        ]
        if finds:
            identity, best = max(finds, key=lambda pair: pair[0])
            if identity >= (0 if is_lost else max(self._identity, 0) + p.identity_to_switch):
                self._resume_at(frame, best, identity, is_far=True)
        if self.current is State.LOST or self._identity < p.identity_to_confirm:
            return
        for other in candidates:
            is_beaten = self._evidence >= max(other.evidence, p.to_be_sure) + p.to_outrank
            if is_beaten and overlap(self._xyxy, other.xyxy) < p.distractor_iou:
                self.verifier.add_distractor(frame, other.xyxy)

    def _plausibility(self, found: Verification) -> float:
        if self._is_new_shot:
            return found.evidence
        p = self._parameters
        leap = min(boxes_apart(found.xyxy, self._xyxy) / p.leap_boxes, 1.0)
        leap *= math.exp(-self._lost_frames / p.leap_frames)
        return found.evidence - p.leap_penalty * leap - p.size_penalty * self._size.gap(found.xyxy)

    def _resume_at(self, frame: Array, found: Verification, identity: float, is_far: bool) -> None:
        p = self._parameters
        is_brief = not is_far and self._lost_frames < p.search_delay
        self._resume(found, identity, self._before_loss if is_brief else State.UNCONFIRMED)
        if is_far:
            box = self._size.reshape(found.xyxy, p.far_aspect_share)
            self._xyxy = self._filter.move(frame, box, p.far_learning_rate, p.far_size_rate)
        else:
            rates = p.nearby_learning_rate, p.nearby_size_rate
            self._xyxy = self._filter.move(frame, found.xyxy, *rates)

    def _resume(self, found: Verification, identity: float, state: State) -> None:
        self.current, self._identity, self._identity_checks = state, identity, 1
        self._evidence = self._mean_evidence = found.evidence
        self._next_verification = self._age + self._intervals.unsure
        self._next_template = self._age + self._parameters.template_interval
        self._filter.set_learning(True)
        self.recogniser.take(found.xyxy)
