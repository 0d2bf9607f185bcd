"""What the long-term tracker knows about its target's box: how it is drawn, and its usual size."""

from __future__ import annotations

import numpy as np

from fasttrack.core.arrays import Floats

# Slow, because a box shrinks or swells over the last checks before a loss.
USUAL_SIZE_RATE = 0.15
# One answer about a new look is no better a guide to the aspect ratio than the usual one is.
USUAL_ASPECT_SHARE = 0.5


def sides(xyxy: Floats) -> Floats:
    """The length that goes with each coordinate: width, height, width, height."""
    x1, y1, x2, y2 = xyxy.tolist()
    return np.array([x2 - x1, y2 - y1] * 2)


class Margins:
    """How a network's box for this target differs from the box that the user drew.

    A network has its own idea of where an object ends. Each check starts from the last box, so
    even a small difference would add up.
    """

    def __init__(self, found: Floats, drawn: Floats) -> None:
        self._shares = (drawn - found) / sides(found)

    def apply(self, found: Floats) -> Floats:
        """A later box of that network, as the user would have drawn it."""
        return found + self._shares * sides(found)


class UsualSize:
    """A running geometric mean of the (width, height) in boxes that surely held the target."""

    def __init__(self, xyxy: Floats) -> None:
        self.first = self._usual = xyxy[2:] - xyxy[:2]

    def learn(self, xyxy: Floats) -> None:
        """Take in a box that surely holds the target."""
        self._usual = self._usual * ((xyxy[2:] - xyxy[:2]) / self._usual) ** USUAL_SIZE_RATE

    def at(self, xyxy: Floats) -> Floats:
        """A box of the usual size, with the centre of this one."""
        return _resized(xyxy, self._usual)

    def reshape(self, xyxy: Floats) -> Floats:
        """A box of the same centre and area, with an aspect ratio nearer to the usual one."""
        size = xyxy[2:] - xyxy[:2]
        ratios = self._usual / size
        return _resized(xyxy, size * (ratios / np.sqrt(ratios.prod())) ** USUAL_ASPECT_SHARE)

    def rescale(self, factors: Floats) -> None:
        """Follow a change of frame size by these (x, y) factors."""
        self.first, self._usual = self.first * factors, self._usual * factors


def _resized(xyxy: Floats, size: Floats) -> Floats:
    centre = (xyxy[:2] + xyxy[2:]) / 2
    return np.concatenate([centre - size / 2, centre + size / 2])
