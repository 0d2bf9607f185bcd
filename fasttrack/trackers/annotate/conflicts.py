"""One object is never two marked ones."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import numpy as np

from fasttrack.core.boxes import box_iou
from fasttrack.trackers.annotate.rows import Row, Support
from fasttrack.trackers.exclusion import COINCIDING_IOU

Pair = tuple[int, int]


def coinciding(rows: Mapping[int, Row]) -> list[Pair]:
    """The ids, the lower first, of each two visible rows that hold the same thing."""
    ids = sorted(number for number, row in rows.items() if row.visible)
    if len(ids) < 2:
        return []
    boxes = np.array([rows[number].xyxy for number in ids])
    first, second = np.nonzero(box_iou(boxes, boxes) >= COINCIDING_IOU)
    return [(ids[a], ids[b]) for a, b in zip(first.tolist(), second.tolist(), strict=True) if a < b]


class Conflicts:
    """Finds the objects that claim one place.

    Two that the user marked on top of each other, such as a rider and a bicycle, may stay so.
    """

    def __init__(self) -> None:
        self._allowed: set[Pair] = set()

    def allows(self, a: int, b: int) -> bool:
        """Whether two objects were marked in one place."""
        return (min(a, b), max(a, b)) in self._allowed

    def among(self, rows: Mapping[int, Row]) -> Iterator[Pair]:
        """The pairs of which one must give way. The caller hides it before asking for the next."""
        for a, b in coinciding(rows):
            if rows[a].support is rows[b].support is Support.MARK:
                self._allowed.add((a, b))
            elif rows[a].visible and rows[b].visible and not self.allows(a, b):
                yield a, b

    def enforce(self, rows: Mapping[int, Row]) -> None:
        """Hide the weaker of each two final rows, unless marks on both sides vouch for it."""
        for pair in self.among(rows):
            weaker = min((rows[number] for number in pair), key=lambda r: (r.support, r.score))
            if weaker.support < Support.BOTH_WAYS:
                weaker.hide()
