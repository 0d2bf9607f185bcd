"""Using the later frames of a file: one best path over the boxes found forwards and backwards."""

from __future__ import annotations

import copy
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass

from fasttrack.core.arrays import Array, Floats
from fasttrack.core.boxes import box_iou
from fasttrack.core.probability import logit, sigmoid
from fasttrack.io.rereader import Frames
from fasttrack.trackers.annotate.best_path import SAME_TRACK_IOU, Option, best_path
from fasttrack.trackers.annotate.exemplars import Patch
from fasttrack.trackers.annotate.follower import IdentityFollower, track_row
from fasttrack.trackers.annotate.rows import Row, Support
from fasttrack.trackers.cpd import CPDTracker
from fasttrack.trackers.cpd.judge import CERTAIN
from fasttrack.trackers.cpd.shape import overlap, same_place
from fasttrack.trackers.exclusion import COINCIDING_IOU

# Rows wait until the tracker has been sure for this many frames.
SURE_FRAMES = 20
# How far back, at least, later frames can change the result. This bounds memory and delay.
HORIZON_FRAMES = 300
# Tracking back ends when the object has not been seen for this many frames.
PATIENCE_FRAMES = 6

# Gives the frames from this number back against the direction of tracking, this many of them.
Rewind = Callable[[int, int], Frames]


@dataclass
class OpenFrame:
    """A frame whose row may still change.

    Attributes:
        others: (N, 4), the other objects' boxes.
        track: The number of the unbroken track that the forward option is on.
    """

    index: int
    row: Row
    others: Floats
    track: int
    forward: Option | None
    backward: Option | None = None

    @property
    def options(self) -> list[Option]:
        """Two boxes of one object are merged, since their errors are partly independent."""
        forward, backward = self.forward, self.backward
        if not (forward and backward and same_place(forward.xyxy, backward.xyxy)):
            return [option for option in (forward, backward) if option]
        odds = max(forward.log_odds, backward.log_odds)
        return [Option((forward.xyxy + backward.xyxy) / 2, odds)]


class PathFollower(IdentityFollower):
    """Holds back the rows of a shot while the tracker is in doubt, and then takes the best path.

    `negatives` gives, for a frame's number, the other objects that a find there could be.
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
        self._open: list[OpenFrame] = []
        self._start: Floats | None = xyxy  # The object's box before the open frames, if seen.
        self._track = 0
        self._sure_frames = SURE_FRAMES  # A mark is certain, so rows wait only after a doubt.
        self._is_new_shot = False  # The tracker has not been sure since the last cut.

    @property
    def settled(self) -> int:
        return len(self.pending) - len(self._open)

    @property
    def continuity(self) -> float:
        """After a cut, the objects that claim one box are compared by appearance only."""
        return 0.0 if self._is_new_shot else super().continuity

    def update(self, index: int, frame: Array, others: Floats) -> None:
        row, before = track_row(self.cpd, frame, others), self.last
        if row.is_cut:
            self.finish()
            # On a cut, some of the other objects' boxes are still those of the shot before.
            self._start, self._is_new_shot, others = None, True, others[:0]
        option, latest = _option(self.cpd, row), self._open[-1].forward if self._open else None
        if not (option and latest and overlap(option.xyxy, latest.xyxy) >= SAME_TRACK_IOU):
            self._track += 1
        self._add(row)
        self._open.append(OpenFrame(index, row, others, self._track, option))
        is_find = row.visible and self._is_new_shot and (row.is_cut or not before.visible)
        if is_find and self._is_another_marked_object(index, frame):
            self.give_way(frame)
        is_sure = row.support is Support.SURE
        self._sure_frames = (self._sure_frames + 1) * is_sure
        self._is_new_shot &= not is_sure
        if self._sure_frames >= SURE_FRAMES:
            self.finish()
        elif len(self._open) > 2 * HORIZON_FRAMES:
            self._settle(HORIZON_FRAMES)

    def give_way(self, frame: Array) -> None:
        if self._open:
            self._open[-1].forward = None
        super().give_way(frame)

    def refuse(self, frame: Array) -> None:
        """A mark on a find's box rules out the whole track back to that find."""
        own = [each for each in self._open if each.track == self._track]
        if any(each.row.support is Support.FOUND for each in own):
            for each in own:
                each.forward = None
        super().refuse(frame)

    def finish(self) -> None:
        self._settle(len(self._open))

    def _is_another_marked_object(self, index: int, frame: Array) -> bool:
        if not (negatives := self._negatives(index)):
            return False
        informed = copy.deepcopy(self.cpd)
        for patch in negatives:
            informed.add_distractor(*patch)
        return bool(informed.identify(frame, self.last.xyxy)[0] <= sigmoid(-CERTAIN))

    def _settle(self, count: int) -> None:
        """Write the best path into the first `count` open rows."""
        if not self._open:
            return
        if any(each.row.support < Support.WEAK for each in self._open):
            self._track_back()
        path = best_path(self._start, [each.options for each in self._open])[:count]
        for each, option in zip(self._open, path, strict=False):
            _write(each.row, option)
        self._start = path[-1] and path[-1].xyxy
        del self._open[:count]

    def _track_back(self) -> None:
        """Add the backward options, from a late frame of the likeliest track."""
        tracks: dict[int, list[tuple[int, Option]]] = defaultdict(list)
        for position, each in enumerate(self._open):
            if each.forward:
                tracks[each.track].append((position, each.forward))
        best = max(tracks.values(), key=_total_log_odds, default=[])
        if not best or (mean := _total_log_odds(best) / len(best)) < 0:
            return
        # The box has had time to fit by the second half.
        position, start = max(best[len(best) // 2 :], key=lambda pair: pair[1].log_odds)
        for each, row in self._rows_before(position, start.xyxy):
            if row.visible:  # It is no likelier than the track that it started from.
                each.backward = Option(row.xyxy, min(logit(row.score), mean))

    def _rows_before(self, position: int, xyxy: Floats) -> Iterator[tuple[OpenFrame, Row]]:
        """Track back from a box on an open frame, for as long as the track is unbroken."""
        tracker, unseen = copy.deepcopy(self.cpd), 0
        with closing(self._rewind(self._open[position].index, position + 1)) as frames:
            tracker.correct(next(frames)[2], xyxy)
            for each, (_, _, frame) in zip(self._open[:position][::-1], frames, strict=True):
                row = track_row(tracker, frame, each.others)
                unseen = 0 if row.visible else unseen + 1
                if row.is_cut or row.support is Support.FOUND or unseen > PATIENCE_FRAMES:
                    return
                if (box_iou(row.xyxy, each.others) >= COINCIDING_IOU).any():
                    return
                yield each, row


def _total_log_odds(track: list[tuple[int, Option]]) -> float:
    return sum(option.log_odds for _, option in track)


def _option(tracker: CPDTracker, row: Row) -> Option | None:
    """The reported box, or else the likeliest, unless that is out of view."""
    if row.visible:
        return Option(row.xyxy, min(logit(row.score), CERTAIN))
    candidate = tracker.candidate
    if candidate is None or candidate.visible:
        return None
    return Option(candidate.xyxy, logit(candidate.score))


def _write(row: Row, option: Option | None) -> None:
    if option is None:
        row.hide()
    else:
        row.xyxy, row.score = option.xyxy, max(sigmoid(option.log_odds), 0.5)
        # A box that the tracker did not report gives way to any other object that was followed.
        row.support = max(row.support, Support.FOUND)
