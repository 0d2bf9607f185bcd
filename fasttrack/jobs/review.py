"""The spans of a run that a person should check, and why."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from fasttrack.core.arrays import Bools, Floats
from fasttrack.core.boxes import box_iou
from fasttrack.core.cuts import CutDetector
from fasttrack.core.detections import Detections
from fasttrack.io.step import Step
from fasttrack.jobs.counting.observations import MEMORY_SECONDS

Reason = Literal[
    "before a loss",
    "lost",
    "hole",
    "found after a loss",
    "found after a cut",
    "crossing",
    "weak",
    "resized",
    "damaged",
    "unexplained motion",
    "begins on a line",
    "ends on a line",
]

# A find is in question for this many frames, or until a mark.
FOUND_FRAMES = 30
# A tracker often follows what hides the object for this many frames before it gives up.
FADING_FRAMES = 10
# Ids can change places from this overlap on.
CROSSING_IOU = 0.3
# A score is weak below this share of the object's usual one, which rises quickly and falls slowly.
WEAK_SHARE, RISE_RATE, FALL_RATE = 0.85, 0.2, 0.01
# A box has often slipped when a side is this far, in logs, from a mean that moves at this rate.
RESIZED_LOG, SIZE_RATE = 0.3, 0.03
# Spans with one reason that are this close are one span.
JOINED_FRAMES = 10


class ReviewSpan(NamedTuple):
    """Frames on which one object may be wrong. `last_frame` is among them.

    Attributes:
        first_frame, last_frame: The frames' numbers.
        first_time, last_time: Their times in seconds.
        tracker_id, label: The object.
        reason: "lost": its tracker does not see it. "before a loss": the box may be on what hid it.
            "hole": it has no box, and then returns.
            "found after a loss" and "found after a cut": it may be another object. "crossing":
            it overlaps another. "weak": its tracking score is well below its usual one, or its
            tracker says so in `data["is_unsure"]`.
            "resized": its box has grown or shrunk quickly since it was last detected.
            "damaged": the video is, so this is no one object's span, and its id is -1.
            The command line adds the reasons of `Doubt`.

    Examples:
        >>> span = ReviewSpan(30, 44, 1.0, 1.47, 7, "dog", "lost")
        >>> span.last_frame - span.first_frame + 1
        15
    """

    first_frame: int
    last_frame: int
    first_time: float
    last_time: float
    tracker_id: int
    label: str
    reason: Reason


class _Moment(NamedTuple):
    frame: int
    time: float


@dataclass
class _Object:
    number: int
    label: str
    shot: int  # In which it was last visible.
    has_row_at: _Moment
    missing_since: _Moment | None = None
    was_visible: bool = True
    is_marked_absent: bool = False
    usual_score: float | None = None
    usual_size: Floats | None = None  # The logs of width and height.
    lately_seen: deque[_Moment] = field(default_factory=lambda: deque(maxlen=FADING_FRAMES))
    find: tuple[Reason, int] | None = None  # With the frame before which it is in question.
    spans: dict[Reason, tuple[_Moment, _Moment]] = field(default_factory=dict)

    def note(self, reason: Reason, first: _Moment, last: _Moment) -> None:
        self.spans[reason] = self.spans.get(reason, (first,))[0], last

    def see(self, now: _Moment, shot: int, score: float | None, is_mark: bool) -> Iterator[Reason]:
        """The reasons to doubt a visible box, from the object's own past."""
        if shot != self.shot or not self.was_visible:
            reason: Reason = "found after a loss" if shot == self.shot else "found after a cut"
            self.find = reason, now.frame + FOUND_FRAMES
        self.shot = shot
        if is_mark:
            self.find = None
            self.lately_seen.clear()
            return
        self.lately_seen.append(now)
        if self.find and now.frame < self.find[1]:
            yield self.find[0]
        if score is not None:
            usual = score if self.usual_score is None else self.usual_score
            self.usual_score = usual + (RISE_RATE if score > usual else FALL_RATE) * (score - usual)
            if score < WEAK_SHARE * usual:
                yield "weak"

    def miss(self, shot: int) -> None:
        """Note the frames before a loss, unless a cut explains it."""
        if self.lately_seen and shot == self.shot:
            self.note("before a loss", self.lately_seen[0], self.lately_seen[-1])
        self.lately_seen.clear()

    def is_resized(self, log_size: Floats, is_detected: bool) -> bool:
        usual = log_size if is_detected or self.usual_size is None else self.usual_size
        self.usual_size = usual + SIZE_RATE * (log_size - usual)
        return bool(np.abs(log_size - usual).max() > RESIZED_LOG)

    def close(self, before: float) -> Iterator[ReviewSpan]:
        """Give up the spans that ended before a frame."""
        for reason, (first, last) in list(self.spans.items()):
            if last.frame < before:
                del self.spans[reason]
                when = first.frame, last.frame, first.time, last.time
                yield ReviewSpan(*when, self.number, self.label, reason)


class Reviewer:
    """`review` a step at a time, for a run that is also written or shown.

    Args:
        memory: The seconds after which an id that is gone cannot return.

    Examples:
        >>> reviewer, frame = Reviewer(), np.zeros((48, 64, 3), np.uint8)
        >>> found = Detections([[8, 8, 24, 24], [9, 9, 25, 25]], tracker_id=[1, 2])
        >>> spans = reviewer.update(Step(0, 0.0, frame, found)) + reviewer.finish()
        >>> [(span.tracker_id, span.reason) for span in spans]
        [(1, 'crossing'), (2, 'crossing')]
    """

    def __init__(self, memory: float = MEMORY_SECONDS) -> None:
        self._memory, self._cuts, self._shot = memory, CutDetector(), 0
        self._present: dict[int, _Object] = {}
        self._missing: dict[int, _Object] = {}  # The longest gone first.
        self._before = _Moment(0, 0.0)
        self._video = _Object(-1, "", 0, self._before)  # For what concerns every object.

    def update(self, step: Step) -> list[ReviewSpan]:
        """Take in the next step.

        Args:
            step: From any tracker. Cuts are read from `data["is_cut"]` if its detections have
                that column, and else from its picture if that is in memory.

        Returns:
            The spans that have ended, in no order.

        Raises:
            ValueError: The detections have no ids.
        """
        found, now = step.detections, _Moment(step.index, step.time)
        if len(found) and found.tracker_id is None:
            raise ValueError("a review needs detections with a tracker_id, as a tracker gives them")
        if "is_cut" in found.data:
            self._shot += bool(found.data["is_cut"].any())
        elif step.is_loaded and step.frame is not None:
            self._shot += self._cuts.update(step.frame)
        gone, self._present = self._present, {}
        if found.tracker_id is not None:
            self._take_in(found[found.tracker_id >= 0], now, gone, step.is_keyframe)
        ended = [s for own in self._present.values() for s in own.close(now.frame - JOINED_FRAMES)]
        if step.is_damaged:
            self._video.note("damaged", now, now)
        ended += self._video.close(now.frame)
        for own in gone.values():
            ended += own.close(np.inf)
            own.missing_since, own.was_visible = now, False
            if not own.is_marked_absent:
                self._missing[own.number] = own
        while self._missing:
            oldest = next(iter(self._missing.values()))
            if now.time - oldest.has_row_at.time <= self._memory:
                break
            del self._missing[oldest.number]
        self._before = now
        return ended

    def finish(self) -> list[ReviewSpan]:
        """End the run.

        Returns:
            The spans that were still open.
        """
        return [s for own in [*self._present.values(), self._video] for s in own.close(np.inf)]

    def _take_in(
        self, found: Detections, now: _Moment, gone: dict[int, _Object], is_keyframe: bool
    ) -> None:
        assert found.tracker_id is not None
        visible = np.ones(len(found), bool) if found.visible is None else found.visible
        detected = np.zeros(len(found), bool) if found.detected is None else found.detected
        told = detected & (not is_keyframe)  # Detected without a detector, and so a mark.
        log_sizes = np.log(np.maximum(found.xyxy[:, 2:] - found.xyxy[:, :2], 1))
        scores = [None] * len(found) if found.tracking_score is None else found.tracking_score
        crossing = _crossing(found, visible)
        is_unsure = found.data.get("is_unsure", np.zeros(len(found), bool))
        for row, (number, label) in enumerate(
            zip(found.tracker_id.tolist(), found.labels, strict=True)
        ):
            if told[row] and not visible[row]:  # Marked absent, so there is nothing to check.
                if number in gone:
                    gone[number].is_marked_absent = True
                continue
            own = gone.pop(number, None) or self._missing.pop(number, None)
            own = self._present[number] = own or _Object(number, label, self._shot, now)
            own.label, own.has_row_at = label, now
            if own.missing_since:
                own.note("hole", own.missing_since, self._before)
                own.missing_since = None
            reasons: list[Reason] = ["lost"]
            if visible[row]:
                reasons = list(own.see(now, self._shot, scores[row], told[row]))
                if own.is_resized(log_sizes[row], detected[row] or not own.was_visible):
                    reasons.append("resized")
                if is_unsure[row]:
                    reasons.append("weak")
            else:
                own.miss(self._shot)
            for reason in [*reasons, "crossing"] if crossing[row] else reasons:
                own.note(reason, now, now)
            own.was_visible = visible[row]


def review(steps: Iterable[Step]) -> list[ReviewSpan]:
    """Find the spans of a run that are the likeliest to be wrong.

    Args:
        steps: From any tracker that gives ids. No frame is kept.

    Returns:
        The spans, by their first frame. Those with different reasons may overlap.

    Raises:
        ValueError: The detections have no ids.

    Examples:
        >>> frame = np.zeros((48, 64, 3), np.uint8)
        >>> steps = [
        ...     Step(n, n / 10, frame, Detections([[8, 8, 24, 24]], tracker_id=[1], visible=[seen]))
        ...     for n, seen in enumerate([True, False, False, True])
        ... ]
        >>> [(span.first_frame, span.last_frame, span.reason) for span in review(steps)]
        [(0, 0, 'before a loss'), (1, 2, 'lost'), (3, 3, 'found after a loss')]
    """
    reviewer = Reviewer()
    return sorted([span for step in steps for span in reviewer.update(step)] + reviewer.finish())


def _crossing(found: Detections, visible: Bools) -> Bools:
    crossing = np.zeros(len(found), bool)
    if visible.sum() > 1:
        ious = box_iou(found.xyxy[visible], found.xyxy[visible])
        np.fill_diagonal(ious, 0)
        crossing[visible] = (ious >= CROSSING_IOU).any(axis=1)
    return crossing
