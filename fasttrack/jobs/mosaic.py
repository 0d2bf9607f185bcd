"""Hiding boxes of one picture."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from functools import lru_cache

import numpy as np

from fasttrack.core.arrays import Image, Ints
from fasttrack.core.resample import crop

Box = Sequence[float]

# Chosen with `blurring.EXTEND_FRAMES`, for the fewest uncovered heads at a given hidden area
# (benchmarks/blur_cover.py), with a margin for half-hidden people.
PADDING = 0.25
# The mosaic has at most this many cells across and along a box, so a face gets about 3 by 4 and
# a walker's head about one. No cell is smaller than the last figure, in pixels.
CELLS_ACROSS, CELLS_ALONG, MIN_CELL_PIXELS = 3, 6, 12
# Cells are rounded to 16 levels, or their small changes over many frames would give detail away.
LEVEL_STEP = 16


def hide(canvas: Image, boxes: Iterable[Box]) -> Image:
    """Replace each box of a BGR array by a mosaic of its mean colours, and return the array."""
    height, width = canvas.shape[:2]
    for x1, y1, x2, y2 in boxes:
        left, top = max(math.floor(x1), 0), max(math.floor(y1), 0)
        right, bottom = min(math.ceil(x2), width), min(math.ceil(y2), height)
        if right <= left or bottom <= top:
            continue
        patch = canvas[top:bottom, left:right]
        across, along = sorted(patch.shape[:2])
        cell = max(across / CELLS_ACROSS, along / CELLS_ALONG, MIN_CELL_PIXELS)
        rows, columns = (max(int(side / cell + 0.01), 1) for side in patch.shape[:2])
        whole = (0, 0, right - left, bottom - top)
        levels = crop(patch, whole, (columns, rows), antialias=True, scale=1 / LEVEL_STEP)
        cells = levels.astype(np.uint8).transpose(1, 2, 0) * LEVEL_STEP + LEVEL_STEP // 2
        strips = cells.repeat(_cell_sizes(right - left, columns), axis=1)
        for row, strip in enumerate(strips):
            patch[len(patch) * row // rows : len(patch) * (row + 1) // rows] = strip
    return canvas


@lru_cache(maxsize=4096)
def _cell_sizes(length: int, count: int) -> Ints:
    return np.diff(np.arange(count + 1) * length // count)


def padded(box: Box, padding: float) -> Box:
    """The box with each side moved out by a share of its mean side."""
    x1, y1, x2, y2 = box
    margin = padding * (x2 - x1 + y2 - y1) / 2
    return x1 - margin, y1 - margin, x2 + margin, y2 + margin
