"""One box for a long vehicle, whose front and rear a detector often boxes as well."""

from __future__ import annotations

import numpy as np

from fasttrack.core.arrays import Floats
from fasttrack.core.boxes import box_iou
from fasttrack.core.detections import Detections
from fasttrack.detectors.classes import is_long_vehicle
from fasttrack.keyframes.crops.merging import coverage

# A section lies this much inside the whole, and fills this much of it. One that fills less is
# another vehicle further away.
INSIDE_SHARE, FILLED_SHARE = 0.85, 0.25
# The whole has this share of the section's confidence, or this overlap with an object that is
# followed. Otherwise it spans two vehicles.
CONFIDENCE_SHARE, FOLLOWED_IOU = 0.4, 0.6


def without_sections(found: Detections, followed_xyxy: Floats) -> Detections:
    """The detections without those sections. Each whole is as sure as its surest section."""
    rows = np.flatnonzero([is_long_vehicle(label) for label in found.labels])
    if len(rows) < 2:
        return found
    inside, confidence = coverage(found.xyxy[rows], found.xyxy[rows]), found.confidence[rows]
    is_section = (inside >= INSIDE_SHARE) & (inside.T >= FILLED_SHARE) & (inside > inside.T)
    is_followed = box_iou(found.xyxy[rows], followed_xyxy).max(axis=1, initial=0) >= FOLLOWED_IOU
    is_section &= is_followed | (confidence >= CONFIDENCE_SHARE * confidence[:, None])
    kept = np.ones(len(found), np.bool_)
    kept[rows] = ~is_section.any(axis=1)
    raised = found.confidence.copy()
    raised[rows] = np.maximum(confidence, (is_section * confidence[:, None]).max(axis=0))
    wholes = found[kept]
    wholes.confidence = raised[kept]
    return wholes
