"""All that a detector sees on a frame, for a job to which a miss costs more than a call."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fasttrack.core.arrays import FrameLike
from fasttrack.core.detections import Detections
from fasttrack.core.frames import as_frame
from fasttrack.core.geometry import clip_xyxy
from fasttrack.core.protocols import Detector
from fasttrack.detectors.results import checked_detections


@dataclass(frozen=True)
class Look:
    """A detector that gives only boxes, of at least `confidence`, in the xyxy `region`."""

    detector: Detector
    region: Sequence[float] | None = None
    confidence: float = 0.0

    def __call__(self, frame: FrameLike, /) -> Detections:
        frame = as_frame(frame)
        region = np.array([self.region or (0, 0, math.inf, math.inf)], float)
        x1, y1, x2, y2 = clip_xyxy(region, frame.shape)[0].round().astype(int)
        if x2 <= x1 or y2 <= y1:
            return Detections.empty()
        found = checked_detections(self.detector(frame[y1:y2, x1:x2]))
        is_seen = (found.confidence >= self.confidence) & np.isfinite(found.xyxy).all(axis=1)
        return Detections(found.xyxy[is_seen] + (x1, y1, x1, y1), found.confidence[is_seen])
