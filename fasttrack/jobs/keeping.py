"""Which objects stay visible while the rest are hidden."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from fasttrack.core.arrays import Bools, Floats, Floats32
from fasttrack.core.boxes import box_iou
from fasttrack.core.detections import Detections
from fasttrack.core.geometry import as_boxes
from fasttrack.io.step import Step
from fasttrack.models.descriptor import Descriptor

# An id, or a frame's number and a box on it.
Keep = int | tuple[int, ArrayLike]

# Two objects meet from this overlap on, and their ids may change places.
MEETING_IOU = 0.15
# After that, their looks are compared on so many frames, and its own must win by this much.
# Any lead will do for one that has stayed where it was, by this overlap.
CHECKED_FRAMES, CLEAR_LEAD, STAYED_IOU = 3, 0.3, 0.6
# An id that has had no box for longer, in seconds, may have passed to a newcomer.
MAX_ABSENCE = 0.3
# A mark with several objects in it means the one that it overlaps by this much.
MARKED_IOU = 0.4


@dataclass
class _Meeting:
    """Where the kept object was as it met others, and how it and then each of them looked."""

    xyxy: Floats
    looks: list[Floats32]
    others: set[int] = field(default_factory=set)
    likeness: list[Floats32] = field(default_factory=list)


class Keeper:
    """Follows the objects to keep by their ids. In any doubt, one is not kept.

    While it meets another it is hidden, and afterwards it is kept only if its looks and its place
    show that it is not the other. Nor is one kept whose id comes back after an absence that no
    meeting explains.

    Attributes:
        spans: For each id, the first and last frame of each run on which it was kept.
    """

    def __init__(self, keep: Iterable[Keep]) -> None:
        self._kept: dict[int, _Meeting | None] = {}
        self._marks: list[tuple[int, Floats]] = []
        for each in keep:
            if isinstance(each, int | np.integer):
                self._kept[int(each)] = None
            else:
                self._marks.append((int(each[0]), as_boxes(each[1]).reshape(4)))
        self.spans: dict[int, list[list[int]]] = {number: [] for number in self._kept}
        self._descriptor = Descriptor() if self._kept or self._marks else None
        self._alone: dict[int, Floats32] = {}  # Its looks when no box last touched it.
        self._last_seen: dict[int, float] = {}
        self._before = Step(-1, -np.inf, None, Detections.empty())

    @property
    def unreached_frames(self) -> list[int]:
        """Those of the marks that no step has come to."""
        return [frame for frame, _ in self._marks]

    def is_followed(self, found: Detections) -> Bools:
        """Which boxes are of objects that are kept, or will be if a meeting ends well."""
        ids = np.full(len(found), -1) if found.tracker_id is None else found.tracker_id
        return np.isin(ids, [*self._kept])

    def update(self, step: Step) -> Bools:
        """Which of the step's boxes stay visible."""
        found, is_kept = step.detections, np.zeros(len(step.detections), bool)
        ids = [] if found.tracker_id is None else found.tracker_id.tolist()
        for frame, box in self._marks:
            if frame <= step.index:
                self._kept[number := _marked_id(found, box, step.index)] = None
                self._last_seen.pop(number, None)
                self._alone.pop(number, None)
        self._marks = [mark for mark in self._marks if mark[0] > step.index]
        for row, number in enumerate(ids):
            if number in self._kept and self._is_itself(step, ids, row):
                is_kept[row], spans = True, self.spans.setdefault(number, [])
                if not spans or spans[-1][1] != self._before.index:
                    spans.append([step.index, step.index])
                spans[-1][1] = step.index
        self._before = Step(step.index, step.time, None, found[:0])
        return is_kept

    def _is_itself(self, step: Step, ids: list[int], row: int) -> bool:
        number, xyxy = ids[row], step.detections.xyxy
        overlaps = box_iou(xyxy[[row]], xyxy)[0].tolist()
        near = [n for n, iou in enumerate(overlaps) if iou > MEETING_IOU and n != row]
        meeting = self._kept[number]
        absence = self._before.time - self._last_seen.get(number, step.time)
        if absence > MAX_ABSENCE and meeting is None:
            del self._kept[number]
            return False
        self._last_seen[number] = step.time
        if number not in self._alone or (np.count_nonzero(overlaps) == 1 and meeting is None):
            self._alone[number] = self._looks(step, row)
        if near:
            meeting = self._kept[number] = meeting or _Meeting(xyxy[[row]], [self._alone[number]])
            meeting.looks += [self._looks(step, n) for n in near if ids[n] not in meeting.others]
            meeting.others |= {ids[n] for n in near}
            meeting.likeness.clear()
        elif meeting:
            meeting.likeness.append(np.array(meeting.looks) @ self._looks(step, row))
            if len(meeting.likeness) == CHECKED_FRAMES:
                self._kept[number] = None
                own, *others = np.mean(meeting.likeness, axis=0)
                has_stayed = box_iou(meeting.xyxy, xyxy[[row]])[0, 0] >= STAYED_IOU
                if own <= max(others) + (0 if has_stayed else CLEAR_LEAD):
                    del self._kept[number]
        return meeting is None

    def _looks(self, step: Step, row: int) -> Floats32:
        assert self._descriptor is not None
        looks = self._descriptor.with_texture(step.frame, step.detections.xyxy[[row]])
        return np.hstack(looks)[0] / np.sqrt(2)


def _marked_id(found: Detections, box: Floats, frame: int) -> int:
    """That of the one object in a mark, which may be drawn round a face or round its owner."""
    centres = (found.xyxy[:, :2] + found.xyxy[:, 2:]) / 2
    rows = np.flatnonzero(((box[:2] <= centres) & (centres <= box[2:])).all(axis=1))
    close = rows[box_iou(box[None], found.xyxy[rows])[0] >= MARKED_IOU]
    rows = close if len(close) == 1 else rows
    if len(rows) != 1 or found.tracker_id is None:
        corners = ",".join(f"{value:g}" for value in box)
        raise ValueError(
            f"the box to keep, {corners}, holds {len(rows)} tracked objects on frame {frame};"
            " draw it round one, on a frame where it is seen well"
        )
    return int(found.tracker_id[rows[0]])
