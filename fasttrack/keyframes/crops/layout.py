"""The scales at which a frame of one size is looked at, and the windows for given boxes."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fasttrack.core.arrays import Bools, Floats
from fasttrack.core.geometry import as_boxes, clip_xyxy
from fasttrack.keyframes.crops.merging import is_inside
from fasttrack.keyframes.crops.packing import Size, Window, areas, cover, tile

# An object's side is the root of its area. These are in input pixels.
SMALL_SIDE = 24.0  # Detectors miss many objects below it.
LARGE_SIDE = 48.0  # Above it they miss few, so a crop that disagrees is wrong.
CLEAR_SIDE = 48.0  # A crop is shrunk only as far as leaves its object this large.
MAX_MAGNIFICATION = 10.0  # Over the whole view. It bounds the tiles of a frame to about a hundred.
MIN_MAGNIFICATION = 1.4  # A crop with less shows nothing new.
CONTEXT_SIDES, CONTEXT_PIXELS = 0.4, 14.0  # Around a known object.
MOTION_CONTEXT_PIXELS = 56.0  # What moved may be only the object's foot.


@dataclass(frozen=True)
class Layout:
    """A frame's size and the detector's input size, both (width, height).

    Crops have at least `min_zoom_out` frame pixels for each input pixel.
    """

    frame_size: Size
    input_size: Size
    min_zoom_out: float = 1.0

    @cached_property
    def shrink(self) -> float:
        """Frame pixels for each input pixel of the whole view."""
        return max(np.divide(self.frame_size, self.input_size).tolist())

    @cached_property
    def zoom_outs(self) -> list[float]:
        """The scales of crops, sharpest first, in frame pixels for each input pixel."""
        sharpest = max(self.shrink / MAX_MAGNIFICATION, self.min_zoom_out)
        coarser = (sharpest * 2, sharpest * 4)
        return [sharpest, *(each for each in coarser if each * MIN_MAGNIFICATION <= self.shrink)]

    @cached_property
    def survey(self) -> list[Window]:
        """Tiles of the whole frame at half the full sharpness, which needs a quarter as many."""
        return self._tiles(self.zoom_outs[:2][-1])

    @cached_property
    def sweep(self) -> list[Window]:
        """Tiles of the whole frame at full sharpness, then those of the survey."""
        return self._tiles(self.zoom_outs[0]) + self.survey

    def coarser(self, factor: float) -> Layout:
        """One whose sharpest crops are shrunk so much more, as long as they show anything new."""
        zoom_out = min(self.zoom_outs[0] * factor, self.shrink / MIN_MAGNIFICATION)
        return replace(self, min_zoom_out=zoom_out)

    def is_small(self, xyxy: Floats) -> Bools:
        """Which boxes are too small for the whole view."""
        return areas(xyxy) < (SMALL_SIDE * self.shrink) ** 2

    def is_large(self, xyxy: Floats) -> Bools:
        """Which boxes the whole view can be trusted with."""
        return areas(xyxy) > (LARGE_SIDE * self.shrink) ** 2

    def zoom_out_for(self, xyxy: Floats) -> Floats:
        """The coarsest scale at which each object is clear."""
        index = np.searchsorted(np.square(self.zoom_outs[1:]) * CLEAR_SIDE**2, areas(xyxy))
        return np.array(self.zoom_outs)[index]

    def is_seen_better(self, xyxy: Floats, zoom_out: float, windows: list[Window]) -> Bools:
        """Which small boxes, found at this scale, lie well inside a sharper window.

        A coarse view takes two people for one, or a bush for a person, and is sure of it.
        """
        sharper = as_boxes([each.xyxy for each in windows if each.zoom_out < zoom_out])
        margin = CONTEXT_PIXELS / 2 * self.zoom_outs[0]
        padded = clip_xyxy(xyxy + margin * np.array([-1, -1, 1, 1]), self.frame_size[::-1])
        return self.is_small(xyxy) & is_inside(padded, sharper, 0.999)

    def around_objects(self, xyxy: Floats) -> list[Window]:
        """Windows that show these objects clearly."""
        zoom_out = self.zoom_out_for(xyxy)
        margin = CONTEXT_SIDES * np.sqrt(areas(xyxy)) + CONTEXT_PIXELS * zoom_out
        return self._cover(xyxy, margin, zoom_out)

    def around_motion(self, xyxy: Floats) -> list[Window]:
        """Windows on regions that may hold objects of any size, or crowds of small ones."""
        zoom_out = np.full(len(xyxy), self.zoom_outs[0])
        is_wide = (xyxy[:, 2:] - xyxy[:, :2]).min(axis=1) > min(self.input_size) * zoom_out / 2
        zoom_out[is_wide] = self.survey[0].zoom_out
        return self._cover(xyxy, MOTION_CONTEXT_PIXELS * zoom_out, zoom_out)

    def _cover(self, xyxy: Floats, margin: Floats, zoom_out: Floats) -> list[Window]:
        padded = clip_xyxy(xyxy + margin[:, None] * (-1, -1, 1, 1), self.frame_size[::-1])
        return [
            window
            for each in self.zoom_outs
            for window in cover(padded[zoom_out == each], each, self.input_size)
        ]

    def _tiles(self, zoom_out: float) -> list[Window]:
        return tile(np.array([0.0, 0.0, *self.frame_size]), zoom_out, self.input_size)
