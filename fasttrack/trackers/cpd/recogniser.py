"""Decides whether a box holds the target itself, or another object of its kind."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from fasttrack.core.arrays import Array, Floats, Floats32
from fasttrack.core.boxes import box_iou
from fasttrack.trackers.cpd.appearance import Peak
from fasttrack.trackers.cpd.identity import Identity
from fasttrack.trackers.cpd.parameters import CPDParameters
from fasttrack.trackers.cpd.rivals import Rival, Rivals
from fasttrack.trackers.cpd.shape import overlap
from fasttrack.trackers.cpd.stored import Stored
from fasttrack.trackers.cpd.verifier import Verification

NO_BOXES = np.empty((0, 4))
# A new view of a target is typically this like the nearest stored one.
FIRST_SIMILARITY = 0.85


class Recogniser(Stored):
    """Weighs a box's descriptor together with what is known to be there already.

    Attributes:
        others: (N, 4), where the caller says that other objects are on this frame.
    """

    STORED = ("identity", "rivals", "_refusals", "_usual_similarity")

    def __init__(self, identity: Identity, parameters: CPDParameters) -> None:
        self.identity, self.rivals, self._parameters = identity, Rivals(parameters), parameters
        self.others, self._refusals = NO_BOXES, 0
        self._usual_similarity = FIRST_SIMILARITY

    def advance(self, frame: Array, others: Floats, is_cut: bool) -> None:
        """Move on by one frame."""
        self.others = others
        if is_cut:
            self.rivals.clear()
            self._refusals = 0
        self.rivals.advance(frame)

    def is_touched(self, xyxy: Floats) -> bool:
        """Whether another object reaches into a box, so that nothing may be learned from it."""
        iou = self._parameters.touching_iou
        return self.rivals.at(xyxy, iou) is not None or self._is_claimed(xyxy, iou)

    def is_hidden(self, xyxy: Floats, before: Floats, vector: Floats32) -> bool:
        """Whether the followed box, with this descriptor, now shows another object.

        A rival may have come in front, or the box may have leapt to one from where it was `before`.
        A rival that has gone behind the target is dropped, before its filter takes the target up.
        """
        rival = self.rivals.at(xyxy, self._parameters.touching_iou)
        if rival is None:
            return self.identity.is_ruled_out(vector)
        lead, margin = self._lead_over(rival, vector), self._parameters.front_margin
        if overlap(rival.xyxy, xyxy) < self._parameters.coinciding_iou:
            return lead < -margin
        if lead > margin:
            self.rivals.remove(rival)
        has_leapt = overlap(rival.xyxy, before) < self._parameters.distractor_iou
        return lead < (margin if has_leapt else -margin)

    def learn(self, vector: Floats32) -> None:
        """Store a view of the target, and note how like the earlier ones it is."""
        positives, rate = self.identity.positives, self._parameters.usual_similarity_rate
        if positives:
            self._usual_similarity += rate * (positives.nearest(vector) - self._usual_similarity)
        positives.add(vector)

    def has_changed(self, vector: Floats32, deformability: float) -> bool:
        """Whether a view is far less like the stored ones than the target's new views have been."""
        p, positives = self._parameters, self.identity.positives
        fall = p.hidden_similarity_fall + deformability * p.deformable_similarity_fall
        return len(positives) > 0 and positives.nearest(vector) < self._usual_similarity - fall

    def assess(self, frame: Array, found: Verification, prior: float) -> float:
        """The log odds that a find is the target. One that falls short becomes a rival.

        A search meets the same stranger again and again, and one lucky answer must not be enough.
        """
        p = self._parameters
        if self._is_claimed(found.xyxy, p.coinciding_iou):
            return -math.inf
        vector = self.identity.describe(frame, found.xyxy)
        odds = prior + self.identity.log_odds(vector, found.evidence)
        if not prior:
            odds -= min(p.refusal_penalty * self._refusals, p.most_refusal_penalty)
            self._refusals += odds < 0
        rival = self.rivals.at(found.xyxy, p.coinciding_iou)
        if rival and rival.identity is None:
            # Its filter may have slipped onto the target.
            return odds if self._lead_over(rival, vector) > p.front_margin else -math.inf
        if rival and rival.identity is not None:
            odds = rival.identity = rival.identity + p.rival_identity_rate * (odds - rival.identity)
        elif odds < 0:
            self.rivals.add(frame, Rival(found.xyxy, vector, odds))
        return odds

    def take(self, xyxy: Floats) -> None:
        """Note that a box holds the target, and so no rival."""
        while rival := self.rivals.at(xyxy, self._parameters.coinciding_iou):
            self.rivals.remove(rival)

    def add_distractors(self, frame: Array, peaks: Sequence[Peak]) -> None:
        """Learn what was seen beside the target, and follow the likeliest as rivals."""
        peaks = sorted(peaks, key=lambda peak: peak.logit)
        vectors = self.identity.describe(
            frame, np.array([peak.xyxy for peak in peaks]).reshape(-1, 4)
        )
        for peak, vector in zip(peaks, vectors, strict=True):
            self.identity.negatives.add(vector)
            if peak.logit >= self._parameters.rival_logit and not self._is_claimed(
                peak.xyxy, self._parameters.coinciding_iou
            ):
                self.rivals.add(frame, Rival(peak.xyxy, vector, None))

    def _is_claimed(self, xyxy: Floats, least_iou: float) -> bool:
        return len(self.others) > 0 and bool(box_iou(xyxy, self.others).max() >= least_iou)

    def _lead_over(self, rival: Rival, vector: Floats32) -> float:
        """How much more a descriptor resembles the target than a rival."""
        return self.identity.positives.nearest(vector) - float(rival.vector @ vector)
