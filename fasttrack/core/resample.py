"""Crops of a frame as network input."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from fasttrack.core import _native
from fasttrack.core.arrays import Array, Floats32, FrameLike
from fasttrack.core.frames import as_frame
from fasttrack.core.geometry import as_boxes
from fasttrack.core.limits import MAX_FRAME_PIXELS, MAX_FRAME_SIDE

PerChannel = float | Sequence[float] | Array


def crop(
    frame: FrameLike,
    xyxy: ArrayLike,
    size: int | tuple[int, int],
    *,
    fill: PerChannel | None = None,
    antialias: bool = False,
    rgb: bool = False,
    scale: PerChannel = 1.0,
    offset: PerChannel = 0.0,
    out: Floats32 | None = None,
) -> Floats32:
    """Resample boxes of a frame to planes of one size, reading only the pixels needed.

    Args:
        xyxy: One box (4,) or several (N, 4). They may reach outside the frame.
        size: The output's side, or its (width, height).
        fill: The BGR colour outside the frame, in 0..255. None replicates the border.
        antialias: When shrinking, average all pixels under a sample instead of blending four.
        rgb: Give the planes in RGB order instead of BGR.
        scale, offset: A value is ``pixel * scale + offset``, pixels being in 0..255 whatever the
            frame's dtype. One number, or one for each output plane.
        out: A contiguous float32 array of the result's shape to write into.

    Returns:
        (3, height, width) for one box, (N, 3, height, width) for several.
    """
    width, height = (size, size) if isinstance(size, int | np.integer) else size
    if not (0 < width <= MAX_FRAME_SIDE and 0 < height <= MAX_FRAME_SIDE):
        raise ValueError(f"a crop's sides must be within 1..{MAX_FRAME_SIDE}, got {size}")
    if width * height > MAX_FRAME_PIXELS:
        raise ValueError(f"a {width}x{height} crop is past the limit of {MAX_FRAME_PIXELS} pixels")
    given = np.asarray(xyxy, np.float64)
    boxes = as_boxes(given)
    shape = (3, height, width) if given.shape == (4,) else (len(boxes), 3, height, width)
    if out is None:
        out = np.empty(shape, np.float32)
    elif out.shape != shape or out.dtype != np.float32 or not out.flags.c_contiguous:
        raise ValueError(f"out must be contiguous float32 {shape}, got {out.dtype} {out.shape}")
    _native.crop(
        as_frame(frame),
        boxes,
        None if fill is None else _triple(fill),
        antialias,
        rgb,
        _triple(scale),
        _triple(offset),
        out.reshape(len(boxes), 3, height, width),
    )
    return out


def _triple(value: PerChannel) -> list[float]:
    if isinstance(value, float | int):
        return [value] * 3
    values = np.ravel(value).tolist()
    if len(values) not in (1, 3):
        raise ValueError(f"expected one number or one for each of 3 channels, got {value!r}")
    return values * (3 // len(values))
