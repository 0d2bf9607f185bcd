"""Moves what was found on a part of a frame into the frame's pixels, with its masks."""

from __future__ import annotations

import copy

import numpy as np

from fasttrack.core.arrays import Array
from fasttrack.core.detections import MASK, Detections
from fasttrack.keyframes.crops.packing import Size, Window

# The column in which supervision keeps the (N, 4, 2) corners of oriented boxes.
CORNERS = "xyxyxyxy"


def into_frame(found: Detections, window: Window, corner: Size, frame_size: Size) -> Detections:
    """`found` came from a picture that showed `window` with its top left corner at `corner`."""
    shift = window.xyxy[:2] - np.multiply(corner, window.zoom_out)
    placed = copy.copy(found)
    placed.xyxy, placed.data = found.xyxy * window.zoom_out + np.tile(shift, 2), dict(found.data)
    if CORNERS in found.data:
        placed.data[CORNERS] = found.data[CORNERS] * window.zoom_out + shift
    if MASK in found.data and found.data[MASK].ndim == 3:
        placed.data[MASK] = _masks_in_frame(found.data[MASK], window, shift, frame_size)
    return placed


def _masks_in_frame(masks: Array, window: Window, shift: Array, frame_size: Size) -> Array:
    """Each pixel of the window takes the nearest of the mask's."""
    x1, y1, x2, y2 = np.minimum(window.xyxy.round(), frame_size * 2).astype(int)
    columns, rows = (
        ((np.arange(first, last) + 0.5 - offset) / window.zoom_out).astype(int).clip(0, side - 1)
        for first, last, offset, side in zip(
            (x1, y1), (x2, y2), shift, masks.shape[:0:-1], strict=True
        )
    )
    placed = np.zeros((len(masks), *frame_size[::-1]), masks.dtype)
    placed[:, y1:y2, x1:x2] = masks[:, rows][:, :, columns]
    return placed
