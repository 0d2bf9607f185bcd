"""Brings the boxes of several inputs back to the frame, with one for each object."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fasttrack.core.arrays import Bools, Floats
from fasttrack.core.boxes import box_iou
from fasttrack.core.detections import Detections, concatenate
from fasttrack.keyframes.crops.packing import Mosaic, Size, Window, areas
from fasttrack.keyframes.crops.placing import into_frame

SEAM_PIXELS = 3.0  # In the input. A box this near to a window's edge may be cut by it.
MAX_OVERHANG = 0.25  # A box with more of it outside its window took in the next one.
SAME_IOU = 0.5
# Crops give the detector many more chances to be wrong, so a box's odds are divided by this.
CROP_DOUBT = 1.5
SAME_COVERAGE = 0.8  # With this share inside another view's box, a box is part of that object.
SURE_CONFIDENCE = 0.5
LEAD_CONFIDENCE = 0.25  # A weaker box is not worth a second look.
FOUND_CONFIDENCE = 0.35  # A look that finds only weaker boxes was in vain.
MAX_BOXES = 2000  # The weakest beyond this are dropped, which bounds the pairs to compare.


class Part(NamedTuple):
    """The boxes on one window, and which of them touch an edge past which the frame goes on."""

    found: Detections
    is_cut: Bools


def unpack(found: Detections, mosaic: Mosaic, frame_size: Size) -> list[Part]:
    """The boxes on each window of one input, in the frame's pixels."""
    parts = []
    for window, left, top in mosaic.slots:
        place = np.add((0, 0, *window.input_size), (left, top) * 2, dtype=float)
        is_here = coverage(found.xyxy, place[None])[:, 0] > 1 - MAX_OVERHANG
        part = into_frame(found[is_here], window, (left, top), frame_size)
        part.xyxy = np.clip(part.xyxy, np.tile(window.xyxy[:2], 2), np.tile(window.xyxy[2:], 2))
        part.confidence = doubted(part.confidence)
        parts.append(Part(part, is_cut(part.xyxy, window, frame_size)))
    return parts


def doubted(confidence: Floats) -> Floats:
    """The confidence of boxes that only a crop has shown."""
    return confidence / (confidence + (1 - confidence) * CROP_DOUBT)


def is_cut(xyxy: Floats, window: Window, frame_size: Size) -> Bools:
    """Which boxes touch an edge of the window past which the frame goes on."""
    is_seam = np.abs(window.xyxy - (0, 0, *frame_size)) > 1
    touches = np.abs(xyxy - window.xyxy) < SEAM_PIXELS * window.zoom_out
    return (touches & is_seam).sum(axis=1) > 0


def coverage(xyxy: Floats, others: Floats) -> Floats:
    """(N, M): the share of each box that lies inside each of the others."""
    iou, own = box_iou(xyxy, others), areas(xyxy)[:, None]
    return iou / (1 + iou) * (own + areas(others)) / np.maximum(own, 1e-9)


def is_inside(xyxy: Floats, others: Floats, share: float = SAME_COVERAGE) -> Bools:
    """Which boxes have that share inside one of the others."""
    return coverage(xyxy, others).max(axis=1, initial=0) >= share


def merge(views: Sequence[Detections], class_names: Sequence[str] | None) -> Detections:
    """One box for each object, most confident first. A view never displaces its own boxes."""
    view = np.repeat(np.arange(len(views)), [len(each) for each in views])
    found = concatenate(views, class_names)
    order = np.argsort(-found.confidence, kind="stable")[:MAX_BOXES]
    view, xyxy = view[order], found.xyxy[order]
    confidence, class_id = found.confidence[order], found.class_id[order]

    iou, inside = box_iou(xyxy, xyxy), coverage(xyxy, xyxy)
    strong, weak = np.nonzero(np.triu(iou > 0, 1))
    overlap = iou[strong, weak]
    # Two sure boxes, one inside the other, are a near object and a far one behind it.
    is_part = np.maximum(inside[strong, weak], inside[weak, strong]) > SAME_COVERAGE
    is_double = (overlap > SAME_IOU) | (is_part & (confidence[weak] < SURE_CONFIDENCE))
    is_double &= (view[strong] != view[weak]) & (class_id[strong] == class_id[weak])
    kept = np.ones(len(xyxy), bool)
    for first, second in zip(strong[is_double].tolist(), weak[is_double].tolist(), strict=True):
        kept[second] &= not kept[first]
    return found[order[kept]]
