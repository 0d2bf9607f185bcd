"""Real-time mode: detect on a second thread, and carry the late boxes forward to the present."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

import numpy as np

from fasttrack.core.arrays import Array
from fasttrack.core.detections import Detections
from fasttrack.trackers.multi import MultiTracker

# Past this many waiting frames every second one is dropped, which bounds memory and catching up.
MAX_BACKLOG_FRAMES = 32
# Each round tracks through the frames that came during the last, so few are left after these.
CATCH_UP_ROUNDS = 3


class LateDetection:
    """One call of the detector in the background, and the frames that pass meanwhile.

    Attributes:
        seconds: How long the detector took, once `is_ready`.
    """

    def __init__(self, detect: Callable[[Array], Detections], tracker: Any, frame: Array) -> None:
        self.seconds = 0.0
        self._trackers = MultiTracker(tracker)
        self._backlog: list[Array] = []
        self._stride, self._passed = 1, 0
        self._lock = threading.Lock()
        self._found: Future[Detections] = Future()
        # Frames are copied because camera loops often reuse one buffer.
        threading.Thread(target=self._work, args=(detect, frame.copy()), name="detector").start()

    def is_ready(self) -> bool:
        """Whether `finish` would return without waiting."""
        return self._found.done()

    def pass_frame(self, frame: Array) -> None:
        """Note a frame that went by before the result was ready."""
        with self._lock:
            self._passed += 1
            if self._passed % self._stride == 0:
                self._backlog.append(frame.copy())
            if len(self._backlog) >= MAX_BACKLOG_FRAMES:
                self._backlog, self._stride = self._backlog[1::2], 2 * self._stride

    def finish(self, frame: Array) -> Detections:
        """The detections, moved to ``frame``. Raises what the detector raised."""
        found = self._found.result()
        for late in self._backlog[-1:]:
            self._trackers.update(late)
        tracks = self._trackers.update(frame)
        moved = Detections(tracks.xyxy, found.confidence, found.class_id)
        moved.class_names = found.class_names
        return moved[np.asarray(tracks.visible)]

    def _work(self, detect: Callable[[Array], Detections], frame: Array) -> None:
        try:
            started = time.perf_counter()
            found = detect(frame)
            self.seconds = time.perf_counter() - started
            for xyxy in found.xyxy:
                self._trackers.add(frame, xyxy)
            for _ in range(CATCH_UP_ROUNDS):
                with self._lock:
                    frames, self._backlog, self._stride = self._backlog, [], 1
                for late in frames:
                    self._trackers.update(late)
        except BaseException as error:
            self._found.set_exception(error)
        else:
            self._found.set_result(found)
