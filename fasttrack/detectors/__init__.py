"""Single-image detectors. Each is a callable from a frame to `Detections`."""

from fasttrack.detectors.loading import DETECTOR_NAMES, load_detector

__all__ = ["DETECTOR_NAMES", "load_detector"]
