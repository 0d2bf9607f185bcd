"""Peers that `fasttrack evaluate` does not know by name."""

import time
from collections.abc import Callable

from fasttrack.core.arrays import Floats, Image
from fasttrack.core.detections import Detections
from fasttrack.core.extras import require
from fasttrack.core.geometry import as_boxes
from fasttrack.core.protocols import Detector, Tracker
from fasttrack.core.track import Track


class DlibTracker:
    """dlib's correlation tracker."""

    # Its confidence is a peak-to-sidelobe ratio; MOSSE's authors take less than 7 as failure.
    MIN_CONFIDENCE = 7.0

    def __init__(self) -> None:
        self._dlib = require("dlib", "bench")

    def init(self, frame: Image, xyxy: Floats) -> None:
        self._tracker = self._dlib.correlation_tracker()
        self._tracker.start_track(frame, self._dlib.drectangle(*xyxy))

    def update(self, frame: Image) -> Track:
        found = self._tracker.update(frame) > self.MIN_CONFIDENCE
        box = self._tracker.get_position()
        xyxy = as_boxes([box.left(), box.top(), box.right(), box.bottom()])[0]
        return Track(xyxy, float(found), found)


class KeyframePeer:
    """The plain recipe: detect on every `interval`th frame and start a tracker on each box.

    Without `make_tracker` the last boxes are repeated. `seconds` is the time spent on trackers.
    """

    def __init__(
        self, detector: Detector, make_tracker: Callable[[], Tracker] | None, interval: int
    ) -> None:
        self._detector, self._make_tracker, self._interval = detector, make_tracker, interval
        self._frame_count = 0
        self.seconds = 0.0

    def update(self, frame: Image) -> Detections:
        is_keyframe = self._frame_count % self._interval == 0
        self._frame_count += 1
        if is_keyframe:
            self._found = self._detector(frame)
        if self._make_tracker is None:
            return self._found
        started, xyxy = time.perf_counter(), self._found.xyxy
        if is_keyframe:
            self._trackers = [self._make_tracker() for _ in xyxy]
            for tracker, box in zip(self._trackers, xyxy, strict=True):
                tracker.init(frame, box)
        else:
            xyxy = as_boxes([tracker.update(frame).xyxy for tracker in self._trackers])
        self.seconds += time.perf_counter() - started
        return Detections(xyxy, self._found.confidence, self._found.class_id)
