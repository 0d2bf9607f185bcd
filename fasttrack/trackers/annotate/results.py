"""The rows of all objects by frame, which leave as steps once nothing can change them."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import partial

import numpy as np

from fasttrack.core.arrays import Array, Floats
from fasttrack.core.detections import Detections
from fasttrack.io.rereader import Clip, Rereader
from fasttrack.io.step import Step
from fasttrack.io.video import VideoReader
from fasttrack.trackers.annotate.conflicts import Conflicts
from fasttrack.trackers.annotate.fusion import as_table, fuse_rows
from fasttrack.trackers.annotate.marks import Leg, MarkedObject
from fasttrack.trackers.annotate.rows import Row, Support
from fasttrack.trackers.annotate.sweep import Running

# Waiting pictures are held up to this size: three at 1080p. The others are read again if needed.
MAX_HELD_BYTES = 20_000_000


class PendingResults:
    """Joins the legs of both directions. It holds boxes, and only a few pictures."""

    def __init__(self, objects: Mapping[int, MarkedObject], clip: Clip) -> None:
        labels = {number: own.label or "object" for number, own in objects.items()}
        self._class_names = list(dict.fromkeys(labels.values()))
        class_ids = {label: position for position, label in enumerate(self._class_names)}
        self._class_ids = {number: class_ids[label] for number, label in labels.items()}
        self._reader, self._source = Rereader(clip), clip if isinstance(clip, VideoReader) else None
        self._conflicts = Conflicts()
        self._backward: dict[tuple[int, int], Floats] = {}  # By id and first frame.
        self._rows: dict[int, dict[int, Row]] = defaultdict(dict)  # By frame and id.
        self._frames: deque[tuple[int, float, Array | None]] = deque()
        self._held_bytes = 0

    def add_backward(self, leg: Leg, rows: Collection[Row]) -> None:
        """Take a leg that ran backwards."""
        assert leg.end is not None
        ordered = list(rows)[::-1]
        if leg.goal:
            self._backward[leg.mark.tracker_id, leg.end] = as_table(ordered)
            return
        cuts = [False, *(row.is_cut for row in ordered)]  # Seen from the other side, one earlier.
        for row, is_cut in zip(ordered, cuts, strict=False):
            row.is_cut = is_cut
        self._store(leg, leg.end, ordered[:-1])

    def add_frame(self, index: int, time: float, frame: Array, ended: Iterable[Running]) -> None:
        """Take the next frame, and the forward legs that ended on it."""
        if self._frames and self._source is None:  # Another clip may reuse its buffer.
            self._frames[-1], self._held_bytes = (*self._frames[-1][:2], None), 0
        size = np.asarray(frame).nbytes
        is_held = not self._frames or self._held_bytes + size <= MAX_HELD_BYTES
        self._frames.append((index, time, frame if is_held else None))
        self._held_bytes += size * is_held
        for leg, follower in ended:
            rows = list(follower.pending)
            backward = self._backward.pop((leg.mark.tracker_id, leg.mark.frame), None)
            if backward is not None:
                fuse_rows(rows, backward)
            gone = [] if leg.goal else [Row(follower.last.xyxy, 0.0, Support.ABSENT)]
            self._store(leg, index + 1 - len(rows), rows[:-1] if leg.goal else rows + gone)

    def take(self, running: Iterable[Running]) -> Iterator[Step]:
        """The steps that are final, given the legs that go on."""
        latest = stop = self._frames[-1][0] + 1
        for leg, follower in running:
            # A leg to another mark is fused with the one that came back from there.
            count = 0 if leg.goal else follower.settled
            first = latest - len(follower.pending)
            self._store(leg, first, [follower.pending.popleft() for _ in range(count)])
            stop = min(stop, first + count)
        while self._frames and self._frames[0][0] < stop:
            yield self._next_step()

    def take_all(self, running: Iterable[Running]) -> Iterator[Step]:
        """The steps that are left when there is no further frame."""
        for leg, follower in running if self._frames else ():
            follower.finish()
            self._store(leg, self._frames[-1][0] + 1 - len(follower.pending), follower.pending)
        while self._frames:
            yield self._next_step()

    def _store(self, leg: Leg, first: int, rows: Iterable[Row]) -> None:
        for index, row in enumerate(rows, first):
            if leg.mark.kind == "keyframe" and leg.mark.frame < index <= (leg.end or 0):
                row.support = Support.BOTH_WAYS
            self._rows[index][leg.mark.tracker_id] = row

    def _next_step(self) -> Step:
        index, time, held = self._frames.popleft()
        frame: Array | Callable[[], Array] = partial(self._reader.read, index)
        if held is not None:
            frame = held
            self._held_bytes -= np.asarray(held).nbytes
        rows = self._rows.pop(index, {})
        self._conflicts.enforce(rows)
        return Step(index, time, frame, self._detections(rows), source=self._source)

    def _detections(self, by_id: Mapping[int, Row]) -> Detections:
        ids = sorted(by_id)
        rows = [by_id[number] for number in ids]
        return Detections(
            np.array([row.xyxy for row in rows]).reshape(-1, 4),
            class_id=[self._class_ids[number] for number in ids],
            tracker_id=ids,
            tracking_score=[row.score for row in rows],
            detected=[row.support in (Support.MARK, Support.ABSENT) for row in rows],
            visible=[row.visible for row in rows],
            class_names=self._class_names,
            data={
                "is_cut": np.array([row.is_cut for row in rows], bool),
                "is_unsure": np.array([row.is_unsure for row in rows], bool),
            },
        )
