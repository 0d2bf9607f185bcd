"""From the linker's rows to the `Detections` that the user sees."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from fasttrack.core.arrays import Array
from fasttrack.core.detections import Detections
from fasttrack.linking.table import as_detections

# The quality of a good box. A poorer one caps its object's confidence in proportion.
GOOD_QUALITY = 0.8


class ExtraColumns:
    """The masks and other `data` of detections, by serial. Most detectors give none.

    Attributes:
        rows: Each detection's values, by column.
    """

    def __init__(self) -> None:
        self.rows: dict[int, dict[str, Any]] = {}

    def add(self, first_serial: int, found: Detections) -> None:
        """Note a keyframe's. They are copied, so that one row does not keep all the others."""
        for row in range(len(found) if found.data else 0):
            self.rows[first_serial + row] = {
                name: column[row : row + 1].copy() for name, column in found.data.items()
            }

    def keep(self, serials: Array, from_serial: int) -> None:
        """Forget all but these, and those from a serial on."""
        if self.rows:
            kept = set(serials.tolist())
            self.rows = {s: row for s, row in self.rows.items() if s >= from_serial or s in kept}

    def take(self, serials: Array) -> dict[str, Array]:
        """The columns that all these detections have."""
        rows = [self.rows.get(serial, {}) for serial in serials.tolist()]
        columns = {}
        for name in rows[0] if rows else ():
            cells = [row[name] for row in rows if name in row]
            if len(cells) < len(rows):
                continue
            if all(cell.shape == cells[0].shape for cell in cells):
                columns[name] = np.concatenate(cells)
            else:  # Masks from before and after a change of the frame's size.
                columns[name] = np.fromiter((cell[0] for cell in cells), object, len(cells))
        return columns


def as_objects(
    rows: Array,
    frames: Iterable[slice],
    min_confidence: float,
    class_names: Sequence[str] | None,
    extras: ExtraColumns,
) -> list[Detections]:
    """The objects on each of some frames, each with the `data` of its nearest detection.

    No object is surer than the track model is of its box, nor less sure than what is reported.
    """
    capped = np.minimum(rows["confidence"], rows["quality"] / GOOD_QUALITY)
    rows["confidence"] = np.maximum(capped, min_confidence)
    frames = list(frames)
    objects = as_detections(rows, frames, class_names)
    for found, part in zip(objects, frames, strict=True) if extras.rows else ():
        found.data = extras.take(rows["source"][part])
    return objects
