"""The one place where a user's picture becomes an array that the kernels read."""

import numpy as np

from fasttrack.core import _native
from fasttrack.core.arrays import Array, FrameLike, Image
from fasttrack.core.limits import MAX_FRAME_PIXELS, MAX_FRAME_SIDE

_KERNEL_DTYPES = frozenset(map(np.dtype, (np.uint8, np.uint16, np.float32, np.float64)))


def as_frame(frame: FrameLike) -> Array:
    """A picture as an (H, W, C) array in BGR order, with 1, 3 or 4 channels.

    An array of uint8, uint16, float32 or float64 is viewed, not copied, whatever its strides.
    """
    array = frame if type(frame) is np.ndarray else _to_array(frame)
    if array.ndim == 2:
        array = array[:, :, None]
    shape = array.shape
    if len(shape) != 3 or shape[2] not in (1, 3, 4) or not array.size:
        raise ValueError(f"a frame has shape (H, W), (H, W, 3) or (H, W, 4), got {np.shape(frame)}")
    height, width = shape[:2]
    if height > MAX_FRAME_SIDE or width > MAX_FRAME_SIDE or height * width > MAX_FRAME_PIXELS:
        raise ValueError(
            f"a {width}x{height} frame is past the limit of {MAX_FRAME_SIDE} pixels a side"
            f" and {MAX_FRAME_PIXELS} in all"
        )
    return array if array.dtype in _KERNEL_DTYPES else _to_kernel_dtype(array)


def to_bgr8(frame: FrameLike) -> Image:
    """A picture as contiguous (H, W, 3) BGR uint8; the same array if it is that already."""
    array = as_frame(frame)
    if array.dtype == np.uint8 and array.shape[2] == 3:
        return np.ascontiguousarray(array)
    return _native.to_bgr8(array)


def _to_array(frame: FrameLike) -> Array:
    if hasattr(frame, "getbands"):  # A PIL image, which is RGB.
        if frame.mode.startswith(("I", "F")):
            return np.asarray(frame)
        if frame.has_transparency_data:
            return np.asarray(frame.convert("RGBA"))[:, :, [2, 1, 0, 3]]
        if frame.mode in ("1", "L"):
            return np.asarray(frame.convert("L"))
        return np.asarray(frame.convert("RGB"))[:, :, ::-1]
    if not hasattr(frame, "__array__") and not hasattr(frame, "__array_interface__"):
        raise TypeError(f"a frame is an array or a PIL image, got {type(frame).__name__}")
    return np.asarray(frame)


def _to_kernel_dtype(array: Array) -> Array:
    if array.dtype.kind == "f":
        return array.astype(np.float32)
    if array.dtype.type is np.uint16:  # The other byte order.
        return array.astype(np.uint16)
    raise TypeError(f"a frame is uint8, uint16 or float in 0..1, got {array.dtype}")
