"""Overlap as the VOT toolkit measures it: in whole pixels, inside the frame."""

from __future__ import annotations

import numpy as np

from fasttrack.core.arrays import Floats
from fasttrack.core.geometry import clip_xyxy, xywh_to_xyxy, xyxy_to_xywh
from fasttrack.evaluation.metrics.single import overlaps


def raster_overlaps(
    xyxy: Floats, true_xyxy: Floats, polygons: Floats | None, frame_shape: tuple[int, int]
) -> Floats:
    """IoU on each frame, with the true polygon where there is one. Two empty regions give 1."""
    pixels, true_pixels = (
        clip_xyxy(xywh_to_xyxy(np.round(xyxy_to_xywh(boxes).astype(np.float32))), frame_shape)
        for boxes in (xyxy, true_xyxy)
    )
    iou = overlaps(pixels, true_pixels)
    no_box = np.isnan(xyxy[:, 0])
    iou[no_box & np.isnan(true_xyxy[:, 0])] = 1.0
    if polygons is not None:
        for frame in np.flatnonzero(~np.isnan(polygons[:, 0, 0]) & ~no_box):
            iou[frame] = _polygon_overlap(pixels[frame], np.round(polygons[frame]), frame_shape)
    return iou


def _polygon_overlap(xyxy: Floats, corners: Floats, frame_shape: tuple[int, int]) -> float:
    """VOT's polygons are rotated rectangles, so each row of pixels crosses one in one span."""
    height, width = frame_shape
    (x, y), (next_x, next_y) = corners.T, np.roll(corners, -1, axis=0).T
    rows = np.arange(max(y.min(), 0), min(y.max() + 1, height))[:, None]
    crosses = (np.minimum(y, next_y) <= rows) & (rows <= np.maximum(y, next_y))
    crossing_x = np.floor(x + (rows - y) * (next_x - x) / np.where(y == next_y, 1, next_y - y))
    left = np.where(crosses, crossing_x, np.inf).min(axis=1).clip(0, width)
    right = (np.where(crosses, crossing_x, -np.inf).max(axis=1) + 1).clip(0, width)
    x1, y1, x2, y2 = xyxy
    shared = (np.minimum(right, x2) - np.maximum(left, x1)).clip(0)
    intersection = shared[(y1 <= rows[:, 0]) & (rows[:, 0] < y2)].sum()
    union = (right - left).sum() + max(x2 - x1, 0) * max(y2 - y1, 0) - intersection
    return float(intersection / union) if union > 0 else 0.0
