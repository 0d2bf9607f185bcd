"""Each object's boxes over the frames whose results are still waiting, and their release."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

import numpy as np

from fasttrack.core.arrays import Bools, Floats
from fasttrack.core.detections import Detections
from fasttrack.core.geometry import xyxy_to_cxcywh
from fasttrack.keyframes.analysis import FIXED, Camera
from fasttrack.keyframes.loop import Totals
from fasttrack.keyframes.offline.bridging import bridge
from fasttrack.keyframes.offline.gaps import POSITION
from fasttrack.keyframes.tracks.kernels import is_at_edge
from fasttrack.keyframes.tracks.lifetimes import INSIDE_SHARE
from fasttrack.keyframes.tracks.table import CLASS_ID, CONFIDENCE, XYXY

# Before its first detection and after its last, an object's confidence falls to this share on the
# keyframe that did not see it.
UNSEEN_FACTOR = 0.6
# Between two detections with a miss in between, it has this share.
HOLE_FACTOR = 0.7
# An object that only one keyframe saw keeps this share, unless frames are this far apart.
GHOST_FACTOR, GHOST_SECONDS = 0.3, 0.3
# The loss falls with this power of the number of keyframes that saw it.
GHOST_POWER = 1.5
# A frame's confidence is pulled this far towards the object's mean.
MEAN_WEIGHT = 0.6
# An object that leaves by an edge and is back there after this many frames was out of view.
ABSENT_FRAMES = 30
# Sizes are smoothed over this many frames, and changed by at most this share.
SMOOTHING_FRAMES, MAX_SMOOTHING = 6.0, 0.08
_REACH = round(2 * SMOOTHING_FRAMES)
_KERNEL = np.exp(-0.5 * np.square(np.arange(-_REACH, _REACH + 1) / SMOOTHING_FRAMES))


class Trajectory:
    """One object: a row for each frame from its first detection to its last, and paths beyond.

    Attributes:
        tail: The paths of its online track since the last detection.
        missed_at: The position of the first keyframe since then, which missed it.
        has_ended: No further detection will be linked to it.
        tracker_id: Its public id; 0 until it is first reported.
    """

    def __init__(self, timeline: Timeline, row: Floats, head: Floats | None) -> None:
        self._timeline, self._parts, self._last = timeline, [row[None]], row
        if head is not None:
            self._parts.insert(0, _faded(head, np.linspace(UNSEEN_FACTOR, 1, len(head) + 1)[:-1]))
        self.tail: list[Floats] = []
        self.missed_at: int | None = None
        self.has_ended, self.tracker_id = False, 0
        self._hits, self._class_id, self._has_been_shown = 1, 0.0, False
        self._votes = Counter({row[CLASS_ID]: row[CONFIDENCE]})

    def extend(self, row: Floats, head: Floats | None, frame_shape: Sequence[int]) -> None:
        """Add the row of a later detection, and fill the frames before it."""
        first, last = int(self._last[POSITION]), int(row[POSITION])
        if self.missed_at is not None and self._was_away(row, frame_shape):
            self._parts += [tail[tail[:, POSITION] < last] for tail in self._faded_tail()]
            self._has_been_shown = False
        elif last > first + 1:
            tail = np.concatenate(self.tail) if self.tail else None
            rows = bridge(self._last, row, tail, head, self._timeline.cameras_between(first, last))
            self._parts.append(rows if self.missed_at is None else _faded(rows, HOLE_FACTOR))
        self._parts.append(row[None])
        self._last, self.tail, self.missed_at = row, [], None
        self._hits += 1
        self._votes[row[CLASS_ID]] += row[CONFIDENCE]

    def is_over_before(self, position: int) -> bool:
        last = self.tail[-1][-1] if self.tail else self._last
        return self.has_ended and last[POSITION] < position

    def release(self, start: int, stop: int, threshold: float, is_sparse: bool) -> Floats | None:
        """The rows to report from position `start` up to `stop`, if there are any."""
        if self._parts[0][0, POSITION] >= stop:
            return None
        settled = np.concatenate(self._parts)
        self._parts = [
            settled[min(settled[:, POSITION].searchsorted(stop - _REACH), len(settled) - 1) :]
        ]
        rows = np.concatenate([settled, *self._faded_tail()])
        confidence = rows[:, CONFIDENCE]
        confidence *= (self._votes.total() / self._hits / np.maximum(confidence, 1e-6)) ** (
            MEAN_WEIGHT * (rows[:, POSITION] <= self._last[POSITION])
        )
        if self.missed_at is not None and not is_sparse:
            confidence *= 1 - (1 - GHOST_FACTOR) / self._hits**GHOST_POWER
        is_shown = self._whole(rows, start, stop, threshold)
        if not is_shown.any():
            return None
        _smooth_sizes(rows)
        if not self.tracker_id:
            self._class_id = self._votes.most_common(1)[0][0]
        rows[:, CLASS_ID] = self._class_id
        return rows[is_shown]

    def _whole(self, rows: Floats, start: int, stop: int, threshold: float) -> Bools:
        """Which rows to show: all from the first confident one to the last, so there is no hole."""
        is_confident, position = rows[:, CONFIDENCE] >= threshold, rows[:, POSITION]
        is_begun = np.logical_or.accumulate(is_confident) | self._has_been_shown
        is_shown = is_begun & np.logical_or.accumulate(is_confident[::-1])[::-1]
        is_shown &= (position >= start) & (position < stop)
        self._has_been_shown = bool(is_shown[position == stop - 1].any())
        rows[is_shown, CONFIDENCE] = np.maximum(rows[is_shown, CONFIDENCE], threshold)
        return is_shown

    def _faded_tail(self) -> list[Floats]:
        if not self.tail:
            return []
        tail = np.concatenate(self.tail)
        self.tail = [tail]
        if self.missed_at is None:
            return [tail]
        span = (self._last[POSITION], self.missed_at)
        return [_faded(tail, np.interp(tail[:, POSITION], span, (1.0, UNSEEN_FACTOR)))]

    def _was_away(self, row: Floats, frame_shape: Sequence[int]) -> bool:
        """Whether the hole is not to be filled: it began too long ago, or out of view."""
        if self._last[POSITION] + 1 < self._timeline.start:
            return True
        if row[POSITION] - self._last[POSITION] <= ABSENT_FRAMES:
            return False
        box = xyxy_to_cxcywh([self._last[XYXY], row[XYXY]])
        return bool(is_at_edge(box, frame_shape)[:, 0].all())


class Timeline:
    """All trajectories and camera motions from position `start` on; earlier frames are released."""

    def __init__(self, totals: Totals, min_confidence: float) -> None:
        self._totals, self._min_confidence = totals, min_confidence
        self._trajectories: list[Trajectory] = []
        self.cameras: list[Camera] = []
        self.start = 0

    def open(self, row: Floats, head: Floats | None) -> Trajectory:
        self._trajectories.append(Trajectory(self, row, head))
        return self._trajectories[-1]

    def cameras_between(self, first: int, last: int) -> list[Camera]:
        """The motion into each frame after `first`, up to `last`."""
        known = self.cameras[max(first + 1 - self.start, 0) : last + 1 - self.start]
        return [FIXED] * (last - first - len(known)) + known

    def release(self, shapes: Sequence[tuple[int, ...]], frame_seconds: float) -> list[Detections]:
        """The results of the next frames, which have these shapes."""
        start, stop = self.start, self.start + len(shapes)
        limits = np.array([shape[1::-1] * 2 for shape in shapes], np.float64)
        shown = []
        for each in self._trajectories:
            rows = each.release(start, stop, self._min_confidence, frame_seconds > GHOST_SECONDS)
            if rows is not None and len(rows := _in_view(rows, limits, start)):
                shown.append((each, rows))
        for each, _ in sorted(shown, key=lambda pair: pair[1][0, POSITION]):
            each.tracker_id = each.tracker_id or int(self._totals.new_ids(1)[0])
        table = np.concatenate([np.empty((0, POSITION + 1)), *[rows for _, rows in shown]])
        ids = np.repeat([each.tracker_id for each, _ in shown], [len(rows) for _, rows in shown])
        order = np.lexsort([ids, table[:, POSITION]])
        edges = table[order, POSITION].searchsorted(np.arange(start + 1, stop))
        self._trajectories = [each for each in self._trajectories if not each.is_over_before(stop)]
        self.start, self.cameras = stop, self.cameras[len(shapes) :]
        return [self._totals.detections(table[rows], ids[rows]) for rows in np.split(order, edges)]


def _faded(rows: Floats, factor: Floats | float) -> Floats:
    rows = rows.copy()
    rows[:, CONFIDENCE] *= factor
    return rows


def _smooth_sizes(rows: Floats) -> None:
    """A detector's boxes breathe from one keyframe to the next, and objects do not."""
    size = np.maximum(rows[:, 2:4] - rows[:, :2], 1e-3)
    # Mirrored through each end, so that a steady growth is left as it is.
    padded = np.pad(np.log(size), ((_REACH, _REACH), (0, 0)), "reflect", reflect_type="odd")
    smooth = np.array([np.convolve(each, _KERNEL / _KERNEL.sum(), "valid") for each in padded.T]).T
    change = size * np.clip(smooth - np.log(size), -MAX_SMOOTHING, MAX_SMOOTHING) / 2
    rows[:, :2] -= change
    rows[:, 2:4] += change


def _in_view(rows: Floats, limits: Floats, start: int) -> Floats:
    """The rows cut to their frames, without those that are mostly outside."""
    xyxy = rows[:, XYXY]
    area = (xyxy[:, 2:] - xyxy[:, :2]).prod(axis=1)
    xyxy[:] = np.clip(xyxy, 0.0, limits[rows[:, POSITION].astype(np.intp) - start])
    size = xyxy[:, 2:] - xyxy[:, :2]
    return rows[(size > 0).all(axis=1) & (size.prod(axis=1) >= INSIDE_SHARE * area)]
