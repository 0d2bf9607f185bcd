"""OpenCV's trackers behind our protocol, with their default parameters."""

from __future__ import annotations

import os
from typing import Any

from numpy.typing import ArrayLike

from fasttrack.core.arrays import FrameLike
from fasttrack.core.extras import require
from fasttrack.core.geometry import as_box, xywh_to_xyxy, xyxy_to_xywh
from fasttrack.core.settings import thread_count
from fasttrack.core.track import Track
from fasttrack.models.store import find_model

# The class behind each name. All but MIL, Nano and Vit are in OpenCV's contrib wheels only.
OPENCV_TRACKERS = {
    "opencv-boosting": "legacy.TrackerBoosting",
    "opencv-csrt": "TrackerCSRT",
    "opencv-kcf": "TrackerKCF",
    "opencv-medianflow": "legacy.TrackerMedianFlow",
    "opencv-mil": "TrackerMIL",
    "opencv-mosse": "legacy.TrackerMOSSE",
    "opencv-nano": "TrackerNano",
    "opencv-tld": "legacy.TrackerTLD",
    "opencv-vit": "TrackerVit",
}
_MODEL_FILES = {
    "opencv-nano": {"backbone": "nanotrack_v2_backbone.onnx", "neckhead": "nanotrack_v2_head.onnx"},
    "opencv-vit": {"net": "vittrack.onnx"},
}


class OpenCVTracker:
    """The tracker `name` of `OPENCV_TRACKERS`. When it fails, its last box stays."""

    def __init__(self, name: str) -> None:
        # OpenCV 5 warns about its own default target each time that it loads a network.
        os.environ.setdefault("OPENCV_LOG_LEVEL", "ERROR")
        cv2 = require("cv2", "opencv")
        cv2.setNumThreads(thread_count())
        namespace, _, class_name = OPENCV_TRACKERS[name].rpartition(".")
        home = getattr(cv2, namespace, None) if namespace else cv2
        if not hasattr(home, f"{class_name}_create"):
            raise ImportError(
                f"OpenCV {cv2.__version__} has no {class_name}; replace it with the wheel"
                " opencv-contrib-python or opencv-contrib-python-headless"
            )
        self._create = getattr(home, f"{class_name}_create")
        self._arguments = []
        if name in _MODEL_FILES:
            self._arguments.append(getattr(cv2, f"{class_name}_Params")())
            for parameter, filename in _MODEL_FILES[name].items():
                setattr(self._arguments[0], parameter, str(find_model(filename)))
        self._error = cv2.error
        self._tracker: Any = None

    def init(self, frame: FrameLike, xyxy: ArrayLike) -> None:
        self._xyxy = as_box(xyxy, frame.shape)
        self._tracker = self._create(*self._arguments)
        self._tracker.init(frame, tuple(round(side) for side in xyxy_to_xywh(self._xyxy).tolist()))

    def update(self, frame: FrameLike) -> Track:
        if self._tracker is None:
            raise RuntimeError("call init() before update()")
        try:
            found, xywh = self._tracker.update(frame)
        except self._error:  # Several of them raise once their box has left the frame.
            found = False
        if not found:
            return Track(self._xyxy, 0.0, False)
        self._xyxy = xywh_to_xyxy(xywh)
        read_score = getattr(self._tracker, "getTrackingScore", None)
        score = read_score() if read_score else 1.0
        # Since OpenCV 5 every tracker has that method, and gives -1 if it has no score.
        return Track(self._xyxy, min(score, 1.0) if score >= 0 else 1.0, True)
