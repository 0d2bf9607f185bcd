"""Finds where a picture differs from an earlier one by enough to matter to a detector."""

from __future__ import annotations

import numpy as np

from fasttrack.core.arrays import Array, Floats, Floats32, Ints
from fasttrack.core.resample import crop

# Pictures are compared in cells of this side in the detector's input.
CELL_PIXELS = 4
MIN_CHANGE = 14.0  # Of 255, in any colour. Compression artefacts stay below.
EDGE_MARGIN = 0.3  # This share of the local contrast is no change, as even a fixed camera trembles.
MAX_GAIN = 1.3  # A larger change of exposure may show what was too dark or too bright to see.
EXPOSURE_STEP = 5  # The exposure is measured on one row and one column in so many.


def cell_colours(image: Array, zoom_out: Floats) -> Floats32:
    """(3, rows, columns) colours, each the mean of four samples."""
    columns, rows = np.ceil(image.shape[1::-1] / (CELL_PIXELS * zoom_out)).astype(int).tolist()
    samples = crop(image, (0, 0, *image.shape[1::-1]), (2 * columns, 2 * rows), scale=0.25)
    pairs = samples[:, ::2] + samples[:, 1::2]
    return pairs[:, :, ::2] + pairs[:, :, 1::2]


def exposed_like(cells: Floats32, reference: Floats32) -> Floats32:
    """The cells without the change of exposure and white balance that most of them share."""
    sample = np.s_[:, ::EXPOSURE_STEP, ::EXPOSURE_STEP]
    ratios = np.sort(((reference[sample] + 1) / (cells[sample] + 1)).reshape(3, -1))
    gain = ratios[:, ratios.shape[1] // 2].clip(1 / MAX_GAIN, MAX_GAIN)
    exposed: Floats32 = cells * gain[:, None, None]
    return exposed


def changed_box(before: Floats32, after: Floats32) -> Ints | None:
    """The box, in cells, around those that differ and their neighbours; None if none does."""
    excess = np.abs(after - before).max(axis=0) - MIN_CHANGE
    if excess.max() <= 0:
        return None
    across, down = np.abs(np.diff(before[1], axis=1)), np.abs(np.diff(before[1], axis=0))
    sideways, upright = np.zeros((2, *excess.shape), np.float32)
    sideways[:, 1:], upright[1:] = across, down
    np.maximum(sideways[:, :-1], across, out=sideways[:, :-1])
    np.maximum(upright[:-1], down, out=upright[:-1])
    differs = excess > EDGE_MARGIN * (sideways + upright)
    # Noise comes one cell at a time, so a cell counts only with the next below or to its right.
    has_partner = np.zeros_like(differs)
    has_partner[:-1] = differs[1:]
    has_partner[:, :-1] |= differs[:, 1:]
    differs &= has_partner
    rows, columns = np.flatnonzero(differs.any(axis=1)), np.flatnonzero(differs.any(axis=0))
    if not len(rows):
        return None
    return np.array([columns[0] - 1, rows[0] - 1, columns[-1] + 3, rows[-1] + 3]).clip(0)
