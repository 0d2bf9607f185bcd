"""Runs the loop over pictures, and writes down what it sees."""

from __future__ import annotations

from collections.abc import Generator
from contextlib import closing
from time import perf_counter

import numpy as np

from fasttrack.core.arrays import Array
from fasttrack.core.yuv import Pixels
from fasttrack.io.scan import Scan
from fasttrack.keyframes import following
from fasttrack.keyframes.analysis import FIXED, Frame
from fasttrack.keyframes.loop import KeyframeLoop
from fasttrack.keyframes.results import ExtraColumns
from fasttrack.linking.table import (
    DETECTION,
    FRAME,
    PATH,
    PATH_COLUMNS,
    STILL_CAMERA,
    ObservationTable,
)
from fasttrack.linking.tracklets import PATH_POINT
from fasttrack.models.descriptor import DIMENSIONS

# Observations are handed on in tables of about this many frames.
TABLE_FRAMES = 60
# Frames that lie further apart are on two sides of a gap in the recording.
GAP_SECONDS = 0.5


class Observer:
    """Takes the frames of one run in order. Positions and serials count from its start.

    Attributes:
        extras: The further columns of the detections.
    """

    def __init__(self, loop: KeyframeLoop) -> None:
        self.loop, self.extras = loop, ExtraColumns()
        self._position = 0
        self._skipped: list[tuple[int, float]] = []
        self._last: tuple[int, tuple[int, int]] = (0, (0, 0))  # The last frame's shot and size.
        self._frames: list[tuple[object, ...]] = []
        self._detections, self._appearances = [np.empty(0, DETECTION)], [_NO_APPEARANCES]
        self._points: list[Array] = []

    def __len__(self) -> int:
        """The frames that `take` would give."""
        return len(self._frames)

    def push(self, index: int, time: float, picture: Pixels | None, is_seam: bool = False) -> None:
        """Take the next frame. A seam is no keyframe, as the next segment begins with it."""
        if picture is None:
            self._skipped.append((index, time))
            return
        loop, frames = self.loop, len(self._skipped) + 1
        frame = loop.predict(picture, time, frames)
        is_keyframe = loop.needs_keyframe and not is_seam
        loop.track(frame, is_keyframe or is_seam)
        points = following.points(loop.follower.paths)
        if is_keyframe:
            self._detect(frame, self._position + frames - 1)
        self._note(index, time, frame, is_keyframe)
        self._points += [points[:0]] * (frames - 1) + [points]

    def take(self) -> ObservationTable:
        """What was observed since the last call."""
        counts = [len(points) for points in self._points]
        points = np.frombuffer(b"".join(each.tobytes() for each in self._points), PATH_POINT)
        paths = np.empty(len(points), PATH)
        paths["position"] = np.arange(self._position - len(counts), self._position).repeat(counts)
        for name in PATH_COLUMNS:
            paths[name] = points[name]
        table = ObservationTable(
            np.array(self._frames, FRAME),
            np.concatenate(self._detections),
            np.concatenate(self._appearances),
            paths,
        )
        self._frames, self._points = [], []
        del self._detections[1:], self._appearances[1:]
        return table

    def scan(self, frames: Scan, seam: int | None) -> Generator[ObservationTable, None, None]:
        """Observe a part of a file that ends on the frame `seam`, or else is its last.

        If that fails, what came before the fault is given first.
        """
        spared, held = 0, None
        try:
            with closing(frames):
                asked = perf_counter()
                for index, time, picture in frames:
                    self.loop.totals.spend("read", asked)
                    # A shot or a recording may begin here, so both sides of that are looked at.
                    is_break = picture is not None and getattr(picture, "is_intra", True)
                    if is_break or (self._skipped and time - self._skipped[-1][1] > GAP_SECONDS):
                        self._take_back(held)
                        spared = 0
                    is_spared = len(self._skipped) < spared and index != seam
                    self.push(index, time, None if is_spared else picture, index == seam)
                    held = picture if is_spared else None
                    spared = getattr(self.loop.scheduler, "spared_frames", 0)
                    frames.skips = spared > 0
                    if len(self) >= TABLE_FRAMES:
                        yield self.take()
                    asked = perf_counter()
                self._take_back(held)
        except Exception:
            self._take_back(held)
            yield self.take()
            raise
        yield self.take()

    def _take_back(self, picture: Pixels | None) -> None:
        """Look after all at the last frame, if its picture was passed over."""
        if picture is not None and self._skipped:
            self.push(*self._skipped.pop(), picture)

    def _detect(self, frame: Frame, position: int) -> None:
        found = self.loop.detect(frame.image)
        self.extras.add(self.loop.linker.scene.serial, found)
        rows = np.empty(len(found), DETECTION)
        rows["position"], rows["xyxy"] = position, found.xyxy
        rows["confidence"], rows["class_id"] = found.confidence, found.class_id
        rows["fused"], appearances, loss = self.loop.merge(frame, found)
        self.loop.reschedule(frame, loss)
        self._detections.append(rows)
        self._appearances.append(appearances)

    def _note(self, index: int, time: float, frame: Frame, is_keyframe: bool) -> None:
        """Write down a frame and the skipped ones before it, which share its time and motion."""
        count, size = len(self._skipped) + 1, frame.shape[::-1]
        seconds, camera = frame.seconds / count, STILL_CAMERA
        skipped_camera = camera
        if frame.camera != FIXED:
            parts = count if (frame.shot, size) == self._last else 1
            x, y, dx, dy = frame.camera
            x, y = x ** (1 / parts), y ** (1 / parts)
            dx, dy = dx / sum(x**n for n in range(parts)), dy / sum(y**n for n in range(parts))
            camera = (x, 0.0, dx, 0.0, y, dy)
            skipped_camera = camera if parts > 1 else STILL_CAMERA
        for skipped in self._skipped:
            self._frames.append((*skipped, seconds, *self._last, skipped_camera, False))
        self._frames.append((index, time, seconds, frame.shot, size, camera, is_keyframe))
        self._position, self._last, self._skipped = self._position + count, (frame.shot, size), []


_NO_APPEARANCES = np.empty((0, DIMENSIONS), np.float32)
