"""Search a whole image for a template with the Siamese network, one tile at a time.

The deep matcher reads every tile at once. The long-term tracker spreads them over frames.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from fasttrack.core.arrays import Array, Floats, Floats32
from fasttrack.core.boxes import nms
from fasttrack.models.siamese import TARGET_SIDE, Candidate, SiameseNetwork, window_around

# The network's input comes in multiples of its coarsest stride.
SIDE_STEP = 16
# Larger tiles waste less on overlap, but their maps outgrow the cache.
MAX_TILE_SIDE = 320
# Tiles overlap by a box, so that every target is whole in one of them.
OVERLAP = TARGET_SIDE
# The window in which a candidate is looked at again, centred and at its own scale.
CLOSE_SIDE = 96
# Peaks whose boxes overlap this much are one candidate.
SAME_PEAK_IOU = 0.3
# Evidence is the logit plus a weight times (value - neutral value) for each of these. The
# weights are rounded from a logistic fit to candidates in clips that the network never saw.
QUALITY_WEIGHT, NEUTRAL_QUALITY = 35.0, 0.8
COLOUR_WEIGHT, NEUTRAL_COLOUR = 3.0, 0.8


class Tile(NamedTuple):
    """A window of the image, and the (width, height) at which the network reads it."""

    window: Floats
    size: tuple[int, int]


class Tiling:
    """Tiles that cover a region, scaled for a target of this (width, height).

    A tile is computed when asked for, so a tiny target in a large image costs no memory.
    """

    def __init__(
        self, region: Sequence[float] | Floats, box_size: Sequence[float] | Floats
    ) -> None:
        self._x = _Axis.covering(region[0], region[2], box_size[0])
        self._y = _Axis.covering(region[1], region[3], box_size[1])
        self.tile_count = self._x.tiles * self._y.tiles
        self.tile_pixels = self._x.side * self._y.side

    def __getitem__(self, index: int) -> Tile:
        if not 0 <= index < self.tile_count:
            raise IndexError(index)
        row, column = divmod(index, self._x.tiles)
        left, top = self._x.start + column * self._x.step, self._y.start + row * self._y.step
        window = np.array([left, top, left + self._x.extent, top + self._y.extent])
        return Tile(window, (self._x.side, self._y.side))


class _Axis(NamedTuple):
    """Tiles along one axis. `side` is in the network's pixels, and the floats in the image's."""

    tiles: int
    side: int
    start: float
    step: float
    extent: float

    @classmethod
    def covering(cls, start: float, stop: float, box_side: float) -> _Axis:
        unit = box_side / TARGET_SIDE
        length = max((stop - start) / unit, CLOSE_SIDE)
        tiles = math.ceil((length - OVERLAP) / (MAX_TILE_SIDE - OVERLAP))
        side = SIDE_STEP * math.ceil(((length - OVERLAP) / tiles + OVERLAP) / SIDE_STEP)
        step = (length - side) / (tiles - 1) if tiles > 1 else 0.0
        first = (start + stop - (side + step * (tiles - 1)) * unit) / 2
        return cls(tiles, side, first, step * unit, side * unit)


def scan(
    network: SiameseNetwork, kernel: Floats32, image: Array, tile: Tile, count: int, floor: float
) -> list[Candidate]:
    """The best `count` candidates in one tile, of those whose logit tops `floor`."""
    embedded = network.embed(image, tile.window[None], tile.size)
    return network.respond(kernel, embedded, tile.window[None])[0].peaks(count, floor)


def strongest(candidates: Iterable[Candidate], count: int) -> list[Candidate]:
    """The best `count` candidates that are different objects, best first."""
    found = list(candidates)
    xyxy = np.array([candidate.xyxy for candidate in found]).reshape(-1, 4)
    kept = nms(xyxy, np.array([candidate.logit for candidate in found]), SAME_PEAK_IOU)
    return [found[index] for index in kept[:count]]


def evidence(candidate: Candidate, colour_match: float) -> float:
    """How likely a candidate is to be the target, given how well its colours agree (0..1)."""
    quality_term = QUALITY_WEIGHT * (candidate.quality - NEUTRAL_QUALITY)
    return candidate.logit + quality_term + COLOUR_WEIGHT * (colour_match - NEUTRAL_COLOUR)


def look_closer(network: SiameseNetwork, kernel: Floats32, image: Array, xyxy: Floats) -> Candidate:
    """The best answer in a window centred on a box, at its scale."""
    window = window_around(xyxy[None], CLOSE_SIDE, CLOSE_SIDE)
    embedded = network.embed(image, window, (CLOSE_SIDE, CLOSE_SIDE), antialias=True)
    return network.respond(kernel, embedded, window)[0].best()
