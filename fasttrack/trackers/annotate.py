"""Boxes on every frame from boxes on a few: forwards, backwards and between two marks."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from contextlib import closing
from itertools import pairwise
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike

from fasttrack.core.arrays import Array, Floats
from fasttrack.core.boxes import paired_iou
from fasttrack.core.detections import Detections
from fasttrack.core.geometry import as_box
from fasttrack.core.protocols import Tracker
from fasttrack.trackers.registry import create_tracker

# Two boxes that overlap less than this follow different things, so their mean follows neither.
SAME_TARGET_IOU = 0.3
# Even a frame with a perfect score adds a little drift.
MIN_DOUBT = 0.05

_Frames = Generator[tuple[int, float, Array], None, None]
_Step = tuple[int, float, Array, Detections]


class Mark(NamedTuple):
    """A box known to be right: object `tracker_id` is at `xyxy` on frame number `frame`."""

    frame: int
    tracker_id: int
    xyxy: ArrayLike

    def box(self, frame_shape: Sequence[int]) -> Floats:
        """`xyxy`, checked against the shape of its frame."""
        try:
            return as_box(self.xyxy, frame_shape)
        except ValueError as error:
            raise ValueError(f"on frame {self.frame}, {error}") from None


class Clip(Protocol):
    """Frames as `(index, time, frame)` in either order; a `VideoReader` is one."""

    def between(self, start: int, stop: int | None) -> _Frames: ...

    def backwards(self, start: int, stop: int) -> _Frames: ...


class _Leg(NamedTuple):
    """One tracker's run from a mark to frame `end`, inclusive, which may be an earlier one."""

    mark: Mark
    end: int


class Annotator:
    """Follows each marked object from its last mark on, and between its marks from both sides.

    Args:
        marks: The known boxes; those with the same id are one object.
        tracker: A tracker's name.
        back_to: Also track backwards from each object's first mark, as far as this frame.

    No frames are kept. Tracking backwards stores 48 bytes an object a frame.
    """

    def __init__(
        self, marks: Iterable[Mark], tracker: str = "cpd", *, back_to: int | None = None
    ) -> None:
        self._tracker = tracker
        self._marks = _by_object(marks)
        self._last_marked = max(own[-1].frame for own in self._marks.values())
        self.start = min(own[0].frame for own in self._marks.values())
        if back_to is not None and not 0 <= back_to <= self.start:
            raise ValueError(f"cannot track back to frame {back_to} from frame {self.start}")
        self._lead_ins = [
            _Leg(own[0], back_to)
            for own in self._marks.values()
            if back_to is not None and back_to < own[0].frame
        ]
        self.start = self.start if back_to is None else back_to
        self._gaps = [pair for own in self._marks.values() for pair in pairwise(own)]
        self._forward_legs = [_Leg(first, second.frame) for first, second in self._gaps]
        self._backward_legs = [_Leg(second, first.frame) for first, second in self._gaps]
        self._backward_legs += self._lead_ins

    @property
    def frames_to_prepare(self) -> int:
        """How many frames `process` reads before its first result."""
        return len(_extent(self._forward_legs)) + len(_extent(self._backward_legs))

    def process(
        self, clip: Clip, stop: int | None = None, on_prepare: Callable[[], None] = lambda: None
    ) -> Generator[_Step, None, None]:
        """Yield `(index, time, frame, detections)` in order, from `start` to `stop` - 1.

        `detections.detected` is true for the marks themselves. `on_prepare` is called for each
        of the `frames_to_prepare`.
        """
        if stop is not None and stop <= self._last_marked:
            raise ValueError(f"frame {self._last_marked} is marked, but the run stops at {stop}")
        stored = self._prepare(clip, on_prepare)
        last_marks = _by_frame([own[-1] for own in self._marks.values()])
        marked = {(mark.frame, mark.tracker_id) for own in self._marks.values() for mark in own}
        running: dict[int, Tracker] = {}
        index = -1
        with closing(clip.between(self.start, stop)) as frames:
            for index, time, frame in frames:
                rows = self._advance(running, frame, last_marks.get(index, {}))
                for number, (first, track) in stored.items():
                    if first <= index < first + len(track):
                        rows[number] = track[index - first]
                ids = sorted(rows)
                table = np.array([rows[number] for number in ids]).reshape(-1, 6)
                found = Detections(
                    table[:, :4],
                    tracker_id=ids,
                    tracking_score=table[:, 4],
                    detected=[(index, number) in marked for number in ids],
                    visible=table[:, 5],
                )
                yield index, time, frame, found
        if index < self._last_marked:
            raise ValueError(f"frame {self._last_marked} is marked, but the last frame is {index}")

    def _prepare(self, clip: Clip, on_frame: Callable[[], None]) -> dict[int, tuple[int, Floats]]:
        """For each object, its first frame and its rows from there until its last mark."""
        # Backwards first: it begins at the last mark, so a mark past the end fails at once.
        backward = self._sweep(clip.backwards, self._backward_legs, on_frame)
        forward = self._sweep(clip.between, self._forward_legs, on_frame)
        pieces: dict[int, list[Floats]] = defaultdict(list)
        for leg, rows in zip(self._lead_ins, backward[len(forward) :], strict=True):
            pieces[leg.mark.tracker_id].append(rows[::-1][:-1])
        for leg, ahead, behind in zip(self._forward_legs, forward, backward, strict=False):
            pieces[leg.mark.tracker_id].append(fuse(ahead, behind[::-1])[:-1])
        tracks = {number: np.concatenate(own) for number, own in pieces.items()}
        return {n: (self._marks[n][-1].frame - len(track), track) for n, track in tracks.items()}

    def _sweep(
        self, read: Callable[[int, int], _Frames], legs: list[_Leg], on_frame: Callable[[], None]
    ) -> list[Floats]:
        """Run legs of one direction in one pass. Each gets its rows in the order tracked."""
        if not legs:
            return []
        starts: dict[int, dict[int, Mark]] = defaultdict(dict)
        for key, leg in enumerate(legs):
            starts[leg.mark.frame][key] = leg.mark
        tracks: dict[int, Floats] = {}
        running: dict[int, Tracker] = {}
        extent = _extent(legs)
        with closing(read(extent.start, extent.stop)) as frames:
            for index, _, frame in frames:
                for key, row in self._advance(running, frame, starts.get(index, {})).items():
                    mark, end = legs[key]
                    if index == mark.frame:
                        tracks[key] = np.empty((abs(end - index) + 1, 6))
                    tracks[key][abs(index - mark.frame)] = row
                    if index == end:
                        del running[key]
                on_frame()
        if len(tracks) < len(legs):
            raise ValueError(f"frame {extent[-1]} is marked, but the video ends before it")
        return [tracks[key] for key in range(len(legs))]

    def _advance(
        self, running: dict[int, Tracker], frame: Array, new: Mapping[int, Mark]
    ) -> dict[int, ArrayLike]:
        """Move the running trackers and start the `new` ones: xyxy, score and visible by key."""
        rows: dict[int, ArrayLike] = {}
        for key, tracker in running.items():
            xyxy, score, visible = tracker.update(frame)
            rows[key] = [*xyxy.tolist(), score, visible]
        for key, mark in new.items():
            box = mark.box(frame.shape)
            running[key] = create_tracker(self._tracker)
            running[key].init(frame, box)
            rows[key] = [*box.tolist(), 1.0, True]
        return rows


def fuse(forward: Floats, backward: Floats) -> Floats:
    """One track from two that run between the same marks in opposite directions.

    Both are (N, 6) rows of xyxy, score and visible in frame order: `forward` begins on the
    first mark and `backward` ends on the second.
    """
    # Each track's doubt grows with every frame since its mark, the faster the lower its score.
    doubt_forward = np.cumsum(1 + MIN_DOUBT - forward[:, 4])
    doubt_backward = np.cumsum(1 + MIN_DOUBT - backward[::-1, 4])[::-1]
    share = doubt_forward / (doubt_forward + doubt_backward)  # The weight of `backward`.

    # A track that arrives on the other mark was right all along; one that misses it was not.
    overlap = paired_iou(forward[:, :4], backward[:, :4])
    agree = overlap > SAME_TARGET_IOU
    pick = np.rint(share) if agree[0] == agree[-1] else np.full(len(share), float(agree[0]))
    seen_forward, seen_backward = forward[:, 5] > 0, backward[:, 5] > 0
    if agree[0] == agree[-1]:
        pick = np.where(seen_forward == seen_backward, pick, seen_backward)
    weight = np.where(agree, share, pick)
    weight[0], weight[-1] = 0, 1
    fused = forward + weight[:, None] * (backward - forward)
    fused[:, 5] = np.where(agree, seen_forward | seen_backward, fused[:, 5])

    # Where neither sees the target, a straight line is a better guess than a stale box.
    frames, seen = np.arange(len(fused)), fused[:, 5] > 0
    for column in range(4):
        fused[:, column] = np.interp(frames, frames[seen], fused[seen, column])
    return fused


def _by_object(marks: Iterable[Mark]) -> dict[int, list[Mark]]:
    objects: dict[int, list[Mark]] = defaultdict(list)
    for mark in sorted(marks, key=lambda mark: mark.frame):
        own = objects[mark.tracker_id]
        if mark.frame < 0:
            raise ValueError(f"frame numbers start at 0, got a mark on frame {mark.frame}")
        if own and own[-1].frame == mark.frame:
            raise ValueError(f"object {mark.tracker_id} is marked twice on frame {mark.frame}")
        own.append(mark)
    if not objects:
        raise ValueError("there is no box to track")
    return dict(objects)


def _by_frame(marks: Sequence[Mark]) -> dict[int, dict[int, Mark]]:
    frames: dict[int, dict[int, Mark]] = defaultdict(dict)
    for mark in marks:
        frames[mark.frame][mark.tracker_id] = mark
    return frames


def _extent(legs: Sequence[_Leg]) -> range:
    ends = [frame for leg in legs for frame in (leg.mark.frame, leg.end)]
    return range(min(ends), max(ends) + 1) if ends else range(0)
