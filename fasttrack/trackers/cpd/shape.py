"""What the long-term tracker knows about its target's box: how it is drawn, and its usual size."""

from __future__ import annotations

import math

import numpy as np

from fasttrack.core.arrays import Floats
from fasttrack.core.boxes import paired_iou
from fasttrack.core.geometry import box_around, centre_and_size
from fasttrack.trackers.cpd.stored import Stored

# Two boxes that overlap this much are answers about the same object.
SAME_PLACE_IOU = 0.4
# A search is for a box this much larger than expected, because a larger one is cheaper to find.
SEARCHED_SCALE = 1.1
# Below this side, in the frame's pixels, a search finds noise and takes very long.
SMALLEST_SEARCHED_SIDE = 8.0
# Slow, because a box shrinks or swells over the last verifications before a loss.
USUAL_SIZE_RATE = 0.15


def overlap(a: Floats, b: Floats) -> float:
    """The IoU of two boxes."""
    return float(paired_iou(a, b)[0])


def same_place(a: Floats, b: Floats) -> bool:
    """Whether two boxes are answers about the same object."""
    return overlap(a, b) >= SAME_PLACE_IOU


def boxes_apart(xyxy: Floats, origin: Floats) -> float:
    """The distance between two boxes' centres, in sides of `origin`."""
    x1, y1, x2, y2 = ((xyxy - origin) / sides(origin)).tolist()
    return math.hypot(x1 + x2, y1 + y2) / 2


def searched_size(size: Floats) -> Floats:
    """The (width, height) to scan for, to find a target of this one."""
    return SEARCHED_SCALE * np.maximum(size, SMALLEST_SEARCHED_SIDE)


def sides(xyxy: Floats) -> Floats:
    """The length that goes with each coordinate: width, height, width, height."""
    x1, y1, x2, y2 = xyxy.tolist()
    return np.array([x2 - x1, y2 - y1] * 2)


class Margins(Stored):
    """How a network's box for this target differs from the box that the user drew.

    A network has its own idea of where an object ends. Each verification starts from the last box,
    so even a small difference would add up.
    """

    STORED = ("_shares",)

    def start(self, found: Floats, drawn: Floats) -> None:
        """Measure the difference on the first frame. A box that misses the target gives none."""
        self._shares = (drawn - found) / sides(found) * same_place(found, drawn)

    def apply(self, found: Floats) -> Floats:
        """A later box of that network, as the user would have drawn it."""
        return found + self._shares * sides(found)


class UsualSize(Stored):
    """A running geometric mean of the (width, height) in boxes that surely held the target."""

    STORED = ("first", "_usual")

    def start(self, xyxy: Floats) -> None:
        """Begin with the first box."""
        self.first = self._usual = xyxy[2:] - xyxy[:2]

    def learn(self, xyxy: Floats) -> None:
        """Move towards a box that surely holds the target."""
        self._usual = self._usual * ((xyxy[2:] - xyxy[:2]) / self._usual) ** USUAL_SIZE_RATE

    def at(self, xyxy: Floats) -> Floats:
        """A box of the usual size, with the centre of this one."""
        return _resized(xyxy, self._usual)

    def gap(self, xyxy: Floats) -> float:
        """How far a box's scale is from the usual one, in logs."""
        return abs(math.log(((xyxy[2:] - xyxy[:2]) / self._usual).prod())) / 2

    def reshape(self, xyxy: Floats, share: float) -> Floats:
        """A box of the same centre and area, its aspect ratio a `share` nearer the usual one."""
        size = xyxy[2:] - xyxy[:2]
        ratios = self._usual / size
        return _resized(xyxy, size * (ratios / np.sqrt(ratios.prod())) ** share)

    def rescale(self, factors: Floats) -> None:
        """Follow a change of frame size by these (x, y) factors."""
        self.first, self._usual = self.first * factors, self._usual * factors


def _resized(xyxy: Floats, size: Floats) -> Floats:
    return box_around(centre_and_size(xyxy)[0], size)
