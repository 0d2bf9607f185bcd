"""Boxes for the frames between detections, for a tracker that expects them on every frame."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np

from fasttrack.compat.arrays import from_array, to_array
from fasttrack.core.arrays import Floats, FrameLike, Ints
from fasttrack.core.frames import as_frame
from fasttrack.core.geometry import clip_xyxy
from fasttrack.core.state import Versioned
from fasttrack.trackers.multi import MultiTracker


class FrameFiller(Versioned):
    """Moves the latest detections along with the picture until the next ones come.

    It assigns no ids and merges nothing; that is left to the tracker that it feeds. Detections
    may be ours, supervision's or an Nx6 array, and come back as the same type with every other
    column unchanged. Masks, which do not move, are dropped.
    """

    def __init__(self, tracker: str = "kcf") -> None:
        super().__init__()
        self._tracker = tracker
        self._many = MultiTracker(tracker)
        self._latest: Any = None

    def update(self, frame: FrameLike, detections: Any = None) -> Any:
        """The boxes on `frame`: `detections` if the detector ran on it, else the moved ones.

        None means that it did not run; empty detections mean that it found nothing. A box whose
        target is not visible is left out of that frame.
        """
        with self._lock:
            if detections is not None:
                self._restart(frame, detections)
                return detections
            if self._latest is None:
                raise RuntimeError("pass detections with the first frame")
            moved = self._many.update(frame)
            assert moved.tracker_id is not None and moved.visible is not None
            return _with_boxes(
                self._latest, moved.tracker_id[moved.visible], moved.xyxy[moved.visible]
            )

    def _restart(self, frame: FrameLike, detections: Any) -> None:
        image = as_frame(frame)
        if hasattr(detections, "xyxy"):
            latest = copy.copy(detections)  # Outside trackers write their ids into it.
            xyxy = latest.xyxy
            if getattr(latest, "mask", None) is not None:
                latest.mask = None
        else:
            found = from_array(detections)
            latest, xyxy = to_array(found), found.xyxy
        if not np.isfinite(xyxy).all():
            raise ValueError(f"boxes must be finite, got {xyxy[~np.isfinite(xyxy).all(axis=1)][0]}")
        inside = clip_xyxy(xyxy, image.shape)
        many = MultiTracker(self._tracker)
        for row in np.flatnonzero((inside[:, 2:] > inside[:, :2]).all(axis=1)).tolist():
            many.add(image, xyxy[row], tracker_id=row)
        self._many, self._latest = many, latest[np.arange(len(xyxy))]


def _with_boxes(detections: Any, rows: Ints, xyxy: Floats) -> Any:
    picked = detections[rows]
    if isinstance(picked, np.ndarray):
        picked[:, :4] = xyxy
    else:
        picked = copy.copy(picked)  # Indexing an empty supervision object returns that object.
        picked.xyxy = xyxy
        if getattr(picked, "detected", None) is not None:
            picked.detected = np.zeros(len(rows), bool)
    return picked
