"""Whether two small pictures show one scene. These run only on frames that changed much."""

from __future__ import annotations

import numpy as np

from fasttrack.core.arrays import Array, Image
from fasttrack.core.histogram import root_histogram
from fasttrack.core.motion.flow import search_shift

WEAK_GRADIENT = 9.0  # Squared gray levels. The direction of a weaker one is mostly noise.
BLACK_BAR = 24  # Gray levels that no pixel of a letterbox's bars exceeds.
MIN_PEAK = 32  # Gray levels. Brightening a darker picture in full would only show its noise.
RELIT_MEAN = 100.0  # Gray levels. It leaves room for the highlights of most pictures.
MIN_SIDE = 8  # Pixels. If less is left between the bars, the picture is only dark.
# Gray levels: a sample is kept within the first, replaced past the second, and on an edge if its
# neighbours differ from it by the third.
KEPT, REPLACED, EDGE = 4, 14, 12
# A cover replaces this share of the samples, and leaves more of the edges than a caption does.
COVER_SHARE, KEPT_EDGES = 0.4, 0.15
MIN_KEPT_EDGES = 20  # Samples. Fewer may agree by chance.


def colour_distance(a: Image, b: Image) -> float:
    """One less the Bhattacharyya coefficient of (3, H, W) planes, which motion hardly changes."""
    return 1 - float(root_histogram(a) @ root_histogram(b))


def relit_colour_distance(a: Image, b: Image) -> float:
    """The colour distance at equal brightness, which a fade or a new exposure leaves small."""
    a, b = (np.minimum(each * (RELIT_MEAN / (each.mean() + 1)), 255) for each in (a, b))
    return colour_distance(a, b)


def edge_correlation(a: Image, b: Image) -> float:
    """How well the edges of (3, H, W) planes agree in place and direction, up to 1.

    Their strength and sign do not count, so light, exposure and infrared leave it high.
    """
    first, second = _orientations(_comparable(np.stack([a, b]).mean(axis=1, dtype=np.float32)))
    norms = np.vdot(first, first).real * np.vdot(second, second).real
    return float(np.vdot(first, second).real / np.sqrt(norms + 1))


def shifted_agreement(a: Image, b: Image) -> float:
    """How well gray pictures agree at their best shift, in standard deviations of chance."""
    first, second = _comparable(np.array([a, b], np.float32))
    return search_shift(first, second)[2]


def is_partly_covered(before: Image, after: Image) -> bool:
    """Whether much of a gray picture was replaced, while a part with edges stayed as it was."""
    old = before.astype(np.int16)
    change = np.abs(after - old)
    if np.count_nonzero(change > REPLACED) < COVER_SHARE * change.size:
        return False
    is_edge = np.abs(old[:-1, 1:] - old[:-1, :-1]) + np.abs(old[1:, :-1] - old[:-1, :-1]) > EDGE
    is_kept = change <= KEPT
    kept = np.count_nonzero(is_edge & is_kept[:-1, :-1] & is_kept[:-1, 1:] & is_kept[1:, :-1])
    return bool(kept >= max(KEPT_EDGES * np.count_nonzero(is_edge), MIN_KEPT_EDGES))


def _orientations(grays: Array) -> Array:
    """Gradients as complex numbers of about unit length, squared so that opposites are equal."""
    along_x, along_y = grays[:, 1:-1, 2:] - grays[:, 1:-1, :-2], grays[:, 2:] - grays[:, :-2]
    doubled = (along_x + 1j * along_y[:, :, 1:-1]) ** 2
    doubled /= np.abs(doubled) + WEAK_GRADIENT
    return doubled - doubled.mean(axis=(1, 2), keepdims=True)


def _comparable(grays: Array) -> Array:
    """Two float32 pictures without their bars, and brightened if they are dark."""
    peaks = grays.max(axis=(1, 2), keepdims=True)
    return np.ascontiguousarray(_without_bars(grays * (255 / np.maximum(peaks, MIN_PEAK))))


def _without_bars(grays: Array) -> Array:
    """Two pictures without the black bars that they share, whose edges survive any cut."""
    lit = grays.max(axis=0) > BLACK_BAR
    rows, columns = np.flatnonzero(lit.any(axis=1)), np.flatnonzero(lit.any(axis=0))
    if min(len(rows), len(columns)) < MIN_SIDE:
        return grays
    # One more pixel goes on each side, as it may be part bar.
    return grays[:, rows[0] + 1 : rows[-1], columns[0] + 1 : columns[-1]]
