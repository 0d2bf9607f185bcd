"""Peers that `fasttrack evaluate` does not know by name."""

from fasttrack.core.arrays import Floats, Image
from fasttrack.core.extras import require
from fasttrack.core.geometry import as_boxes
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
