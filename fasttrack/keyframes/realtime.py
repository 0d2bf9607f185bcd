"""Real-time mode: detect on a second thread, and carry the late boxes forward to the present."""

from __future__ import annotations

import threading
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial

from fasttrack.core.arrays import Array
from fasttrack.core.detections import Detections
from fasttrack.keyframes.analysis import Frame
from fasttrack.keyframes.follower import create_group
from fasttrack.keyframes.online import OnlineDriver
from fasttrack.linking.appearance import in_frame

# Past this many waiting frames every second one is dropped, which bounds memory and catching up.
MAX_BACKLOG_FRAMES = 32
# Each round tracks through the frames that came during the last, so few are left after these.
CATCH_UP_ROUNDS = 3


class RealtimeDriver(OnlineDriver):
    """Runs the loop one frame at a time. No frame waits for the detector."""

    _late: LateDetection | None = None
    _is_stale = False
    _loss: float | None = None

    @property
    def is_waiting(self) -> bool:
        return self._late is not None

    def _take_keyframe(self, frame: Frame, is_due: bool) -> None:
        """Collect the background detector's result if it is ready, and start it if it is due."""
        loop = self.loop
        self._is_stale |= frame.is_cut
        if self._late is not None and self._late.is_ready():
            late, self._late = self._late, None
            found = late.finish(frame.image)
            if not self._is_stale:
                had_tracks = len(loop.linker.tracks) > 0
                loss = self._merge(frame, found)
                self._loss = loss if had_tracks else None
        if self._late is not None:
            self._late.pass_frame(frame.image)
        elif is_due:
            detect = partial(loop.detect, hints=loop.hints())
            self._late = LateDetection(detect, loop.follower.tracker, frame.image)
            self._is_stale = False
            loop.reschedule(frame, self._loss)


class LateDetection:
    """One call of the detector in the background, and the frames that pass meanwhile."""

    def __init__(self, detect: Callable[[Array], Detections], tracker: str, frame: Array) -> None:
        self._trackers = create_group(tracker)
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
        table = self._trackers.update(frame)
        moved = Detections(table[:, :4], found.confidence, found.class_id, data=found.data)
        return in_frame(moved[table[:, 5] > 0], frame.shape)

    def _work(self, detect: Callable[[Array], Detections], frame: Array) -> None:
        try:
            found = detect(frame)
            self._trackers.add(frame, found.xyxy)
            for _ in range(CATCH_UP_ROUNDS):
                with self._lock:
                    frames, self._backlog, self._stride = self._backlog, [], 1
                for late in frames:
                    self._trackers.update(late)
        except BaseException as error:
            self._found.set_exception(error)
        else:
            self._found.set_result(found)
