"""A decoded picture that becomes BGR only where, and if, someone looks at it."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from fasttrack.core._native import YuvPlanes
from fasttrack.core.arrays import Array, Image
from fasttrack.core.geometry import as_boxes

# The gains of `YuvPlanes` have 13 fractional bits.
_ONE = 8192


class YuvPicture:
    """An 8-bit 4:2:0 picture. `numpy.asarray` gives it as BGR, converted once.

    Attributes:
        planes: Gives thumbnails, and converts parts.
        shape: (H, W, 3), as of the BGR array.
        is_intra: It was coded without reference to others, as the first of a shot usually is.
    """

    __slots__ = ("_bgr", "_convert", "is_intra", "planes", "shape")

    def __init__(
        self,
        planes: YuvPlanes,
        shape: tuple[int, int, int],
        convert: Callable[[], Image],
        is_intra: bool = False,
    ) -> None:
        self.planes, self.shape, self._convert = planes, shape, convert
        self.is_intra = is_intra
        self._bgr: Image | None = None

    def __array__(self, dtype: None = None, copy: bool | None = None) -> Image:
        if self._bgr is None:
            self._bgr = self._convert()
        return self._bgr.copy() if copy else self._bgr


Pixels = YuvPicture | Array
"""A frame's pixels, as decoded or as an array."""


class Canvas:
    """A BGR array on which parts of pictures are converted. The rest keeps its earlier pixels."""

    def __init__(self) -> None:
        self._bgr = np.zeros((0, 0, 3), np.uint8)

    def draw(self, picture: YuvPicture, xyxy: ArrayLike) -> Image:
        """The array, with the picture in (N, 4) boxes and a little way around them."""
        if self._bgr.shape != picture.shape:
            self._bgr = np.zeros(picture.shape, np.uint8)
        picture.planes.convert(as_boxes(xyxy), self._bgr)
        return self._bgr


def yuv_matrix(red: float, blue: float, is_full_range: bool) -> tuple[int, ...]:
    """The matrix for `YuvPlanes`, from the shares of red and blue in a standard's luma."""
    luma, chroma = (1.0, 1.0) if is_full_range else (255 / 219, 255 / 224)
    u_blue, v_red, green = 2 * (1 - blue) * chroma, 2 * (1 - red) * chroma, 1 - red - blue
    gains = (luma, u_blue, -u_blue * blue / green, -v_red * red / green, v_red)
    return (0 if is_full_range else 16, *(round(_ONE * gain) for gain in gains))
