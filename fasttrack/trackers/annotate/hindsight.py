"""Using later frames: a find is judged on many of them, and then tracked back through the loss."""

from __future__ import annotations

import copy
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import pairwise
from statistics import median

import numpy as np

from fasttrack.core.arrays import Array, Floats
from fasttrack.core.boxes import box_iou
from fasttrack.core.probability import sigmoid
from fasttrack.io.rereader import Frames
from fasttrack.linking import filling
from fasttrack.trackers.annotate.exclusion import COINCIDING_IOU
from fasttrack.trackers.annotate.exemplars import Patch
from fasttrack.trackers.annotate.follower import IdentityFollower, track_row
from fasttrack.trackers.annotate.rows import Row, Support
from fasttrack.trackers.annotate.shots import LEAST_IDENTITY, ShotVerifier
from fasttrack.trackers.cpd import CPDParameters, CPDTracker
from fasttrack.trackers.cpd.shape import overlap, same_place

# The tracker takes up a find after a cut at this much lower log odds, since it is judged later.
LENIENCE = 2.0
# The median log odds of identity that a find needs without a cut, where a stranger is less likely.
TO_ACCEPT_IN_SHOT = -2.0
# A find is judged when it ends, or after this many frames, on every second one.
JUDGED_FRAMES, IDENTIFY_INTERVAL = 40, 2
# A find, and tracking back from it, ends when the object has not been seen for this many frames.
PATIENCE_FRAMES = 6
# Objects are seldom gone so briefly, so such a hole in a track is filled.
HOLE_FRAMES = 3
# How far back, at least, a find can change the result. This bounds the memory and the delay.
HORIZON_FRAMES = 300
# A box that overlaps the last one less than this has leapt to another object.
LEAP_IOU = 0.1
_LEAST_PROBABILITY = 1e-3

# Gives the frames from this number back against the direction of tracking, this many of them.
Rewind = Callable[[int, int], Frames]


def lenient_parameters() -> CPDParameters:
    """The defaults, but for the first step after a cut. Learning needs as much as ever."""
    usual = CPDParameters()
    return replace(
        usual,
        identity_bias=usual.identity_bias + LENIENCE,
        identity_to_confirm=usual.identity_to_confirm + LENIENCE,
        same_shot_odds=usual.same_shot_odds - LENIENCE,
    )


@dataclass
class Find:
    """An object that was taken up after a loss or a cut.

    Attributes:
        before: The tracker as it was then, so that it has learned nothing from this object.
        verifier: The same, which after a cut also knows the other marked objects as negatives.
        rows: The frames on which it was seen.
        unseen: How many frames have passed since the last of them.
    """

    before: CPDTracker
    verifier: CPDTracker
    is_after_cut: bool
    rows: list[Row]
    unseen: int = 0

    @property
    def identity(self) -> float:
        return median(row.identity for row in self.rows if row.identity is not None)

    @property
    def is_accepted(self) -> bool:
        return self.identity >= (LEAST_IDENTITY if self.is_after_cut else TO_ACCEPT_IN_SHOT)

    def add(self, row: Row, frame: Array) -> None:
        if len(self.rows) % IDENTIFY_INTERVAL == 0:
            [p] = self.verifier.identify(frame, row.xyxy)
            p = min(max(p, _LEAST_PROBABILITY), 1 - _LEAST_PROBABILITY)
            row.identity = float(np.log(p / (1 - p))) - LENIENCE
        self.rows.append(row)
        self.unseen = 0

    def ends_at(self, row: Row) -> bool:
        if row.visible and overlap(row.xyxy, self.rows[-1].xyxy) < LEAP_IOU:
            return True
        return row.is_cut or self.unseen >= PATIENCE_FRAMES


class HindsightFollower(IdentityFollower):
    """Holds back the rows since the tracker was last sure, and revises them.

    Its tracker has `lenient_parameters`. `negatives` gives, for a frame's number, the other
    objects that a find there could be.
    """

    def __init__(
        self,
        tracker: CPDTracker,
        xyxy: Floats,
        rewind: Rewind,
        negatives: Callable[[int], list[Patch]],
    ) -> None:
        super().__init__(tracker, xyxy)
        self._rewind, self._negatives = rewind, negatives
        self._open: list[tuple[int, Row, Floats]] = []  # With the frame and the other objects.
        self._before = self.last  # The last row that is final.
        self._find: Find | None = None
        self._shots = ShotVerifier(HORIZON_FRAMES)
        self._is_new_shot = False  # The object has not been seen since the last cut.
        self._is_accepted = False  # The tracker is not yet sure of a find that was accepted.

    @property
    def settled(self) -> int:
        return len(self.pending) - len(self._open) - len(self._shots)

    def update(self, index: int, frame: Array, others: Floats) -> None:
        row = track_row(self.cpd, frame, others)
        if self._find and self._find.ends_at(row) and self._judge():
            row = replace(track_row(self.cpd, frame, others), is_cut=row.is_cut)
        if row.is_cut:
            self._settle(len(self._open))
            self._shots.begin_shot()
            self._is_new_shot = True
        elif not (row.visible or self._find or self._is_accepted):
            self._drop_weak_end()
        goes_on = self.last.visible and overlap(row.xyxy, self.last.xyxy) >= LEAP_IOU
        self._is_accepted &= goes_on and not row.is_cut
        self._add(row)
        # On a cut, some of the other objects' boxes are still those of the shot before.
        self._open.append((index, row, others[:0] if row.is_cut else others))
        if row.visible:
            self._take_in(row, frame, others)
        elif self._find:
            self._find.unseen += 1
        if len(self._open) > 2 * HORIZON_FRAMES:
            self._settle(HORIZON_FRAMES)

    @property
    def continuity(self) -> float:
        """To have been the first on an object after a cut is no claim to it."""
        return 0.0 if self._is_new_shot else super().continuity

    def similarity(self, frame: Array) -> float:
        verifier = self._find.verifier if self._find else self.cpd
        return self.last.score + float(verifier.identify(frame, self.last.xyxy)[0])

    def refuse(self, frame: Array) -> None:
        if self._find:
            self._reject(self._find)
        self._find = None
        super().refuse(frame)

    def finish(self) -> None:
        if self._find:
            self._judge()
        self._settle(len(self._open))
        self._shots.finish()

    def _drop_weak_end(self) -> None:
        """Weak rows that end in a loss were mostly on whatever hid the object."""
        for _, row, _ in reversed(self._open):
            if row.support is not Support.WEAK:
                break
            row.hide()

    def _take_in(self, row: Row, frame: Array, others: Floats) -> None:
        if row.support is Support.FOUND and self._is_accepted:
            row.support = Support.WEAK
        if self._find is None and (row.support is Support.FOUND or self._is_new_shot):
            self._find = self._new_find()
        if (find := self._find) is None:
            if row.support is Support.SURE:
                self._recover(row)
                self._settle(len(self._open))
            return
        find.add(row, frame)
        if len(find.rows) == JUDGED_FRAMES:
            if self._judge():
                self.cpd.update(frame, others if len(others) else None)
            self._is_accepted = row.visible
            if not row.visible:
                self.cpd.mark_absent(frame)

    def _new_find(self) -> Find:
        before = verifier = copy.deepcopy(self.cpd)
        # Within a shot, the tracker has learned the others where they were, which is no veto.
        if self._is_new_shot and (negatives := self._negatives(self._open[-1][0])):
            verifier = copy.deepcopy(before)
            for patch in negatives:
                verifier.add_distractor(*patch)
        return Find(before, verifier, self._is_new_shot, [])

    def _judge(self) -> bool:
        """Accept or reject the find. True if the tracker was put back to before it."""
        find, self._find = self._find, None
        assert find is not None
        seen = [row for row in find.rows if row.visible]  # Other objects may have claimed some.
        if seen:
            self._shots.add_find(find.identity)
        if not (seen and find.is_accepted):
            return self._reject(find)
        self._is_new_shot = False
        for row in seen:
            row.support = max(row.support, Support.WEAK)
        # The box has had time to fit by the second half.
        self._recover(max(seen[len(seen) // 2 :], key=lambda row: row.score), seen[0])
        chance = max(float(sigmoid(find.identity)), 0.5)  # The lenient tracker's score flatters it.
        for row in seen:
            row.score = min(row.score, chance)
        self._settle(self._position(seen[-1]) + 1)
        return False

    def _reject(self, find: Find) -> bool:
        has_learned = any(row.support is Support.SURE for row in find.rows)
        for row in find.rows:
            row.hide()
        if has_learned:
            self.tracker = find.before
        return has_learned

    def _recover(self, start: Row, first_seen: Row | None = None) -> None:
        """Track back from a row that is trusted, if the object was missed before it."""
        position = self._position(start)
        missed = sum(not row.visible for _, row, _ in self._open[:position])
        if position and (first_seen or missed > HOLE_FRAMES):
            rows = [row for _, row, _ in self._open[:position]]
            for row, back in zip(reversed(rows), self._track_back(position), strict=False):
                merge(row, back)

    def _track_back(self, position: int) -> list[Row]:
        """The rows before an open one, latest first, for as long as the track is unbroken."""
        index, start, _ = self._open[position]
        tracker, rows, unseen = copy.deepcopy(self.cpd), [], 0
        with closing(self._rewind(index, position + 1)) as frames:
            tracker.correct(next(frames)[2], start.xyxy)
            earlier = reversed(self._open[:position])
            for (_, _, others), (_, _, frame) in zip(earlier, frames, strict=True):
                row = track_row(tracker, frame, others)
                unseen = 0 if row.visible else unseen + 1
                if row.is_cut or row.support is Support.FOUND or unseen > PATIENCE_FRAMES:
                    break
                if (box_iou(row.xyxy, others) >= COINCIDING_IOU).any():
                    break
                rows.append(row)
        return rows

    def _position(self, row: Row) -> int:
        return next(n for n in reversed(range(len(self._open))) if self._open[n][1] is row)

    def _settle(self, count: int) -> None:
        rows = [self._before, *(row for _, row, _ in self._open[:count])]
        fill_holes(rows)
        self._shots.add(rows[1:])
        self._before = rows[-1]
        del self._open[:count]


def merge(row: Row, back: Row) -> None:
    """Revise a row with the one that tracking back gave on its frame."""
    if not back.visible:
        return
    if row.visible and same_place(row.xyxy, back.xyxy):
        row.xyxy = (row.xyxy + back.xyxy) / 2
    elif not row.visible or back.support > row.support:
        # It gives way to any other object that was followed there.
        row.xyxy, row.score, row.support = back.xyxy, back.score, Support.FOUND


def fill_holes(rows: list[Row]) -> None:
    """Give the object the smoother's boxes if it was missed for a moment and had hardly moved."""
    seen = [position for position, row in enumerate(rows) if row.visible]
    for first, last in pairwise(seen):
        before, hole, after = rows[first], rows[first + 1 : last], rows[last]
        if not 0 < len(hole) <= HOLE_FRAMES or any(row.is_cut for row in [*hole, after]):
            continue
        if overlap(before.xyxy, after.xyxy) >= LEAP_IOU:
            ends = [before.xyxy, after.xyxy]
            path = filling.fill_holes([first, last], ends, np.arange(first + 1, last))
            for row, xyxy in zip(hole, path, strict=True):
                row.xyxy, row.score, row.support = xyxy, 0.5, Support.WEAK
