"""Keeps two targets of a group from reporting one object."""

import numpy as np

from fasttrack.core.arrays import Array, Bools, Floats, Ints
from fasttrack.core.boxes import nms, paired_iou
from fasttrack.core.protocols import TrackerBackend

# Boxes that overlap more are on one object, or one object hides most of the other.
COINCIDING_IOU = 0.5


class Exclusion:
    """Updates a backend so that each object goes to the target with the best claim to it.

    Targets that are added together on overlapping boxes, such as a rider and a bicycle, are meant
    to overlap, so the later one takes no part.

    Attributes:
        takes_part: For each target that has been updated. Newer ones come after them.
    """

    def __init__(self, takes_part: Bools | None = None) -> None:
        self.takes_part = np.zeros(0, bool) if takes_part is None else takes_part

    def keep(self, mask: Bools) -> None:
        """Drop the targets where the mask is false."""
        self.takes_part = self.takes_part[mask[: len(self.takes_part)]]

    def update(self, backend: TrackerBackend, frame: Array, skip: Bools | None) -> Floats:
        """Do what ``backend.update`` does. A target that must yield is lost, on its last box."""
        before, takes_part = backend.table(), self.takes_part
        if len(new := before[len(takes_part) :]):
            takes_part = np.concatenate([takes_part, _is_first(new[:, :4], np.zeros(len(new)))])
        table = backend.update(frame, skip, takes_part)
        self.takes_part = takes_part
        if len(table) < 2 or len(nms(table[:, :4], table[:, 4], COINCIDING_IOU)) == len(table):
            return table
        losers = _losers(before, table, np.flatnonzero(takes_part & (table[:, 5] > 0)), skip)
        backend.lose(before[losers, :4], losers)
        return backend.table()


def _losers(before: Floats, after: Floats, rows: Ints, skip: Bools | None) -> Ints:
    """The best claim is of a target that was visible, has not leapt, and matches well."""
    claims = before[:, 5] + paired_iou(before[:, :4], after[:, :4]) + after[:, 4]
    if skip is not None:
        claims[skip] = np.inf
    return rows[~_is_first(after[rows, :4], claims[rows])]


def _is_first(xyxy: Floats, claims: Floats) -> Bools:
    is_first = np.zeros(len(xyxy), bool)
    is_first[nms(xyxy, claims, COINCIDING_IOU)] = True
    return is_first
