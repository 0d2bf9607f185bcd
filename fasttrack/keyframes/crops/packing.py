"""Covers boxes with windows, and packs the windows into as few inputs as hold them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from fasttrack.core.arrays import Array, Floats, Image
from fasttrack.core.resample import crop

TILE_OVERLAP = 0.2  # Of a tile's side, so that a small object lies whole in one of them.
JOIN_WASTE = 1.3  # A box joins a window that grows by at most this many times the box's area.
GUTTER = 8  # Input pixels between windows, so that no box spans two.
GUTTER_GRAY = 114  # The padding that the YOLO family is trained with.

Size = tuple[int, int]


class Window(NamedTuple):
    """A part of the frame, and the frame pixels that go to one input pixel."""

    xyxy: Floats
    zoom_out: float

    @property
    def input_size(self) -> Size:
        """The (width, height) that it takes up in an input."""
        width, height = np.ceil((self.xyxy[2:] - self.xyxy[:2]) / self.zoom_out - 1e-6)
        return int(width), int(height)


class Slot(NamedTuple):
    """A window, and the top left corner of its place in an input."""

    window: Window
    left: int
    top: int


class Mosaic(NamedTuple):
    """The windows of one input, and its (width, height)."""

    slots: list[Slot]
    size: Size


def tile(xyxy: Floats, zoom_out: float, size: Size) -> list[Window]:
    """The fewest overlapping windows that cover a box and each fit an input."""
    extent = xyxy[2:] - xyxy[:2]
    sides = np.minimum(np.multiply(size, zoom_out), extent)
    counts = np.ceil((extent - sides) / (sides * (1 - TILE_OVERLAP)) - 1e-6).astype(int) + 1
    xs, ys = (np.linspace(xyxy[k], xyxy[k + 2] - sides[k], counts[k]) for k in range(2))
    return [Window(np.array([x, y, x + sides[0], y + sides[1]]), zoom_out) for y in ys for x in xs]


def cover(xyxy: Floats, zoom_out: float, size: Size) -> list[Window]:
    """Windows that each fit an input, and between them hold every box whole."""
    largest = np.multiply(size, zoom_out) + 1e-6
    fits = (xyxy[:, 2:] - xyxy[:, :2] <= largest).all(axis=1)
    tiles = [each.xyxy for box in xyxy[~fits] for each in tile(box, zoom_out, size)]
    boxes = np.vstack([*tiles, xyxy[fits][np.argsort(xyxy[fits, 0], kind="stable")]])
    windows, count = np.empty_like(boxes), 0
    for box in boxes:
        unions = np.hstack(
            [np.minimum(windows[:count, :2], box[:2]), np.maximum(windows[:count, 2:], box[2:])]
        )
        growth = areas(unions) - areas(windows[:count])
        growth[(unions[:, 2:] - unions[:, :2] > largest).any(axis=1)] = np.inf
        if count and growth.min() <= JOIN_WASTE * areas(box):
            windows[growth.argmin()] = unions[growth.argmin()]
        else:
            windows[count], count = box, count + 1
    return [Window(box, zoom_out) for box in windows[:count]]


def areas(xyxy: Floats) -> Floats:
    """The areas of (..., 4) boxes."""
    return (xyxy[..., 2] - xyxy[..., 0]) * (xyxy[..., 3] - xyxy[..., 1])


@dataclass
class _Shelf:
    """A row of windows. Its sides include a gutter after each."""

    height: int
    width: int = 0
    windows: list[Window] = field(default_factory=list)


def pack(
    groups: Sequence[Sequence[Window]],
    size: Size,
    frame_size: Size,
    fit: Callable[[float, float], Size] | None = None,
) -> list[Mosaic]:
    """Shelf packing, tallest first. Earlier groups go into earlier inputs.

    Windows then grow into the room that is left, as a detector does better with more context.

    Args:
        groups: The windows.
        size: That of an input.
        frame_size: That of the frame.
        fit: Gives the smallest input for a width and a height, if inputs may be smaller.
    """
    inputs: list[list[_Shelf]] = []
    for group in groups:
        for window in sorted(group, key=lambda each: -each.input_size[1]):
            width, height = (side + GUTTER for side in window.input_size)
            shelf = _find_shelf(inputs, width, height, size)
            shelf.windows.append(window)
            shelf.width += width
    return [
        _spread(shelves, _needed(shelves, fit) if fit else size, frame_size) for shelves in inputs
    ]


def _needed(shelves: list[_Shelf], fit: Callable[[float, float], Size]) -> Size:
    width, height = max(shelf.width for shelf in shelves), sum(shelf.height for shelf in shelves)
    return fit(width - GUTTER, height - GUTTER)


def _find_shelf(inputs: list[list[_Shelf]], width: int, height: int, size: Size) -> _Shelf:
    for shelves in inputs:
        spare = size[1] + GUTTER - sum(shelf.height for shelf in shelves)
        for shelf in shelves:
            if shelf.width + width <= size[0] + GUTTER and height <= shelf.height + spare:
                shelf.height = max(shelf.height, height)
                return shelf
        if height <= spare:
            shelves.append(_Shelf(height))
            return shelves[-1]
    inputs.append([_Shelf(height)])
    return inputs[-1][0]


def _spread(shelves: list[_Shelf], size: Size, frame_size: Size) -> Mosaic:
    slots, top = [], 0
    taller = (size[1] + GUTTER - sum(shelf.height for shelf in shelves)) // len(shelves)
    for shelf in shelves:
        left, wider = 0, (size[0] + GUTTER - shelf.width) // len(shelf.windows)
        for window in shelf.windows:
            room = (window.input_size[0] + wider, shelf.height + taller - GUTTER)
            slots.append(Slot(_grown(window, room, frame_size), left, top))
            left += room[0] + GUTTER
        top += shelf.height + taller
    return Mosaic(slots, size)


def _grown(window: Window, room: Size, frame_size: Size) -> Window:
    """The window with that size in the input, about its centre but inside the frame."""
    sides = np.minimum(np.multiply(room, window.zoom_out), frame_size)
    corner = np.round((window.xyxy[:2] + window.xyxy[2:] - sides) / 2)
    corner = np.clip(corner, 0, frame_size - sides)
    return Window(np.concatenate([corner, corner + sides]), window.zoom_out)


def render(frame: Array, mosaic: Mosaic) -> Image:
    """The BGR picture of one input."""
    picture = np.full((*mosaic.size[::-1], 3), GUTTER_GRAY, np.uint8)
    for window, left, top in mosaic.slots:
        width, height = window.input_size
        corner = window.xyxy[:2]
        shown = np.concatenate([corner, corner + np.multiply((width, height), window.zoom_out)])
        planes = crop(frame, shown, (width, height), antialias=True, offset=0.5)
        for channel, plane in enumerate(planes):
            picture[top : top + height, left : left + width, channel] = plane
    return picture
