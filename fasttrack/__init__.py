"""Fast visual tracking, keyframe video detection and template matching on CPUs.

Frames are BGR arrays. Boxes are zero-based float ``xyxy``.
"""

import importlib
import os
from typing import TYPE_CHECKING, Any

from fasttrack.core.boxes import box_iou, nms
from fasttrack.core.detections import Detections
from fasttrack.core.track import Track

if TYPE_CHECKING:
    from fasttrack.core.protocols import Detector, Tracker
    from fasttrack.detectors import load_detector
    from fasttrack.io.images import read_image
    from fasttrack.io.video import read_frames
    from fasttrack.keyframes.video_detector import VideoDetector
    from fasttrack.matching import TemplateMatcher, match_template, similarity_map
    from fasttrack.trackers.cpd import CPDTracker
    from fasttrack.trackers.kcf import KCFTracker
    from fasttrack.trackers.multi import MultiTracker
    from fasttrack.trackers.nano import NanoTracker
    from fasttrack.trackers.registry import create_tracker
    from fasttrack.trackers.siamfc import SiamFCTracker
    from fasttrack.trackers.views import central_view, peripheral_view

__version__ = "0.1.0"

__all__ = [
    "CPDTracker",
    "Detections",
    "Detector",
    "KCFTracker",
    "MultiTracker",
    "NanoTracker",
    "SiamFCTracker",
    "TemplateMatcher",
    "Track",
    "Tracker",
    "VideoDetector",
    "box_iou",
    "central_view",
    "create_tracker",
    "get_include",
    "load_detector",
    "match_template",
    "nms",
    "peripheral_view",
    "read_frames",
    "read_image",
    "similarity_map",
]

# These load on first use, so that importing the package costs little more than NumPy.
_MODULES = {
    "CPDTracker": "trackers.cpd",
    "Detector": "core.protocols",
    "KCFTracker": "trackers.kcf",
    "MultiTracker": "trackers.multi",
    "NanoTracker": "trackers.nano",
    "SiamFCTracker": "trackers.siamfc",
    "TemplateMatcher": "matching",
    "Tracker": "core.protocols",
    "VideoDetector": "keyframes.video_detector",
    "central_view": "trackers.views",
    "create_tracker": "trackers.registry",
    "load_detector": "detectors",
    "match_template": "matching",
    "peripheral_view": "trackers.views",
    "read_frames": "io.video",
    "read_image": "io.images",
    "similarity_map": "matching",
}


def get_include() -> str:
    """The folder to put on Cython's include path to ``cimport fasttrack.core.boxes``."""
    return os.path.dirname(__path__[0])  # noqa: PTH120 - pathlib is slow to import


def __dir__() -> list[str]:
    return __all__


if not TYPE_CHECKING:  # Hidden from type checkers, which would accept any misspelt name.

    def __getattr__(name: str) -> Any:
        if name not in _MODULES:
            raise AttributeError(f"module 'fasttrack' has no attribute {name!r}")
        value = getattr(importlib.import_module(f"fasttrack.{_MODULES[name]}"), name)
        globals()[name] = value
        return value
