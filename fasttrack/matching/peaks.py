"""From score maps to the windows that stand out in them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from fasttrack.core import _native
from fasttrack.core.arrays import Floats, Floats32
from fasttrack.core.boxes import nms

# Peaks tried for each hit wanted, and the factor by which that grows if overlaps leave too few.
PEAKS_TRIED = 16


class Hits(NamedTuple):
    """(N, 4) windows and their scores."""

    xyxy: Floats
    scores: Floats


class Wanted(NamedTuple):
    """Which hits to return; see `TemplateMatcher.match`."""

    top_k: int
    min_score: float
    max_overlap: float
    subpixel: bool = False


def distinct(hits: Hits, wanted: Wanted) -> list[int]:
    """The rows of the best hits that do not overlap better ones."""
    return nms(hits.xyxy, hits.scores, wanted.max_overlap)[: wanted.top_k].tolist()


def find_hits(scores: Floats32, size: tuple[int, int], wanted: Wanted) -> Hits:
    """The best local maxima of a map of windows of this (width, height), best first."""
    values = scores.ravel()
    if wanted.top_k == 1:
        best = int(values.argmax())
        value = float(values[best])
        places = [best] if value >= wanted.min_score and value > -np.inf else []
    else:
        places = _best_peaks(scores, size, wanted)
    rows = []
    for place in places:
        y, x = divmod(place, scores.shape[1])
        across, down = _subpixel_shift(scores, x, y) if wanted.subpixel else (0.0, 0.0)
        rows.append((x + across, y + down, x + across + size[0], y + down + size[1], values[place]))
    table = np.array(rows, np.float64).reshape(-1, 5)
    return Hits(table[:, :4], table[:, 4])


def _best_peaks(scores: Floats32, size: tuple[int, int], wanted: Wanted) -> list[int]:
    peaks = np.flatnonzero(_native.mark_peaks(scores, wanted.min_score))
    heights = scores.ravel()[peaks].astype(np.float64)
    count = wanted.top_k
    while True:
        count *= PEAKS_TRIED
        lowest = np.partition(heights, -count)[-count] if count < len(peaks) else -np.inf
        places = peaks[heights >= lowest]
        y, x = np.divmod(places, scores.shape[1])
        xyxy = np.column_stack([x, y, x + size[0], y + size[1]]).astype(np.float64)
        kept = distinct(Hits(xyxy, heights[heights >= lowest]), wanted)
        if len(kept) == wanted.top_k or len(places) == len(peaks):
            return places[kept].tolist()


def _subpixel_shift(scores: Floats32, x: int, y: int) -> tuple[float, float]:
    """The top of the quadratic through a peak's neighbours, along the axes that have them."""
    padded = np.full((3, 3), np.nan)
    near = scores[max(y - 1, 0) : y + 2, max(x - 1, 0) : x + 2]
    padded[int(y == 0) :, int(x == 0) :][: near.shape[0], : near.shape[1]] = near
    (a, above, b), (left, peak, right), (c, below, d) = padded.tolist()
    slope_x, slope_y = (right - left) / 2, (below - above) / 2
    bend_x, bend_y, twist = left + right - 2 * peak, above + below - 2 * peak, (a + d - b - c) / 4
    determinant = bend_x * bend_y - twist * twist
    if 0 < determinant < np.inf:
        # shift = -inverse(Hessian) gradient
        across = (twist * slope_y - bend_y * slope_x) / determinant
        down = (twist * slope_x - bend_x * slope_y) / determinant
        if max(abs(across), abs(down)) < 1:
            return across, down
    return (
        -slope_x / bend_x if -np.inf < bend_x < 0 else 0.0,
        -slope_y / bend_y if -np.inf < bend_y < 0 else 0.0,
    )
