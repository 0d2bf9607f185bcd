"""One object's tracker on one leg, with the rows that it has given."""

from __future__ import annotations

from collections import deque
from typing import TYPE_CHECKING, cast

from fasttrack.core.arrays import Array, Floats
from fasttrack.core.boxes import paired_iou
from fasttrack.core.protocols import Tracker
from fasttrack.trackers.annotate.rows import Row, Support

if TYPE_CHECKING:
    from fasttrack.trackers.cpd import CPDTracker


class Follower:
    """Follows with any tracker, and takes its word.

    Attributes:
        pending: The rows that have not been taken, up to that of the last frame.
        last: The row of the last frame.
    """

    def __init__(self, tracker: Tracker, xyxy: Floats) -> None:
        self.tracker, self.last = tracker, Row(xyxy, 1.0, Support.MARK)
        self.pending = deque([self.last])
        self._previous, self._is_astray = self.last, False

    @property
    def settled(self) -> int:
        """How many of the pending rows are final."""
        return len(self.pending)

    def update(self, index: int, frame: Array, others: Floats) -> None:
        """Add the row of the next frame, on which other objects are in these (N, 4) boxes."""
        xyxy, score, visible = self.tracker.update(frame)
        self._add(Row(xyxy, score, Support.SURE if visible else Support.NONE))
        if self._is_astray:
            self.last.hide()

    @property
    def continuity(self) -> float:
        """The IoU of the last box with the one before it, or 0 if the track was broken there."""
        if self.last.is_cut or not self._previous.visible:
            return 0.0
        return float(paired_iou(self._previous.xyxy, self.last.xyxy)[0])

    def similarity(self, frame: Array) -> float:
        """How well the last box fits the object, to compare with another that claims it."""
        return self.last.score

    def give_way(self, frame: Array) -> None:
        """The last box holds another marked object."""
        self.last.hide()

    def refuse(self, frame: Array) -> None:
        """The last box holds a distractor. A tracker that cannot search has nothing more to say."""
        self.last.hide()
        self._is_astray = True

    def finish(self) -> None:
        """Settle every row: the leg has ended."""

    def _add(self, row: Row) -> None:
        self._previous, self.last = self.last, row
        self.pending.append(row)


class IdentityFollower(Follower):
    """Follows with a `CPDTracker`, which avoids the other objects and can search again."""

    @property
    def cpd(self) -> CPDTracker:
        return cast("CPDTracker", self.tracker)

    def update(self, index: int, frame: Array, others: Floats) -> None:
        self._add(track_row(self.cpd, frame, others))

    def similarity(self, frame: Array) -> float:
        return self.last.score + float(self.cpd.identify(frame, self.last.xyxy)[0])

    def give_way(self, frame: Array) -> None:
        self.last.hide()
        self.cpd.mark_absent(frame)

    def refuse(self, frame: Array) -> None:
        self.cpd.add_distractor(frame, self.last.xyxy)
        self.give_way(frame)


# By the value of `State`, whose import would load the network runtime for every tracker.
_SUPPORT = {"following": Support.SURE, "unsure": Support.WEAK, "unconfirmed": Support.FOUND}


def track_row(tracker: CPDTracker, frame: Array, others: Floats) -> Row:
    """Update the tracker."""
    xyxy, score, visible = tracker.update(frame, others if len(others) else None)
    support = _SUPPORT[tracker.state.value] if visible else Support.NONE
    return Row(xyxy, score, support, tracker.is_cut, is_calibrated=True)
