"""From a decoded frame to the picture that a player shows."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from av.filter import Graph
from av.video.format import VideoFormat
from av.video.frame import PictureType, VideoFrame
from numpy.typing import NDArray

from fasttrack.core._native import YuvPlanes
from fasttrack.core.yuv import Pixels, YuvPicture, yuv_matrix
from fasttrack.io.bit_depth import apply_table, display_table
from fasttrack.io.timed_frame import Storage

# Rescaling to an even width leaves ratios such as 1280:1281, which are meant to be square.
SQUARE_PIXEL_TOLERANCE = 0.01
# Anamorphic lenses and half-width recorders reach 2:1. Far beyond that, the tag is wrong.
MAX_PIXEL_ASPECT = 4

# The shares of red and blue in the luma, by FFmpeg's number of the colour space: BT.709, BT.2020,
# and BT.601, which also stands for an unspecified one.
_LUMA_SHARES = {1: (0.2126, 0.0722), 9: (0.2627, 0.0593)} | dict.fromkeys((2, 5, 6), (0.299, 0.114))
_FULL_RANGE = 2

Size = tuple[int, int]
_Filters = list[tuple[str, str | None]]

# Filters for each display matrix, keyed by the signs of its 2x2 part (a, b, c, d).
_UPRIGHT_FILTERS: dict[tuple[int, ...], _Filters] = {
    (0, 1, -1, 0): [("transpose", "clock")],
    (0, -1, 1, 0): [("transpose", "cclock")],
    (0, 1, 1, 0): [("transpose", "cclock_flip")],
    (0, -1, -1, 0): [("transpose", "clock_flip")],
    (-1, 0, 0, -1): [("hflip", None), ("vflip", None)],
    (-1, 0, 0, 1): [("hflip", None)],
    (1, 0, 0, -1): [("vflip", None)],
}
_BGR_FILTERS: _Filters = [
    # Some encoders write reserved values in these tags, which the scaler refuses.
    ("setparams", "color_primaries=unknown:color_trc=unknown"),
    ("scale", "flags=bilinear:interl=-1:eval=frame:threads=1"),
    ("format", "bgr24"),
]


class Converter:
    """Makes pixels square, turns frames upright and gives BGR. For one thread at a time.

    `aspect` is a pixel's width over its height. `table` is the scale of 16-bit data; by default
    the first frame that is not blank sets it. `size_for` gives the size to scale a frame to.
    """

    def __init__(
        self,
        aspect: float,
        table: NDArray[np.uint8] | None,
        size_for: Callable[[VideoFrame], Size] | None = None,
    ) -> None:
        self._aspect, self._size_for = aspect, size_for
        self._table, self._is_deep = table, False
        self._layout: tuple[object, ...] = ()
        self._upright: Graph | None = None
        self._to_bgr: _PooledBgr | None = None
        self._matrix: tuple[int, ...] | None = None

    def __call__(self, frame: VideoFrame) -> NDArray[np.uint8]:
        self._adapt(frame)
        if self._upright is not None:
            frame = _through(self._upright, frame)
        if self._is_deep:
            return self._scaled(deep_pixels(frame))
        self._to_bgr = self._to_bgr or _PooledBgr(frame)
        return self._to_bgr(frame)

    def lazily(self, frame: VideoFrame) -> Pixels:
        """Plain 8-bit 4:2:0 as it is, to be converted later on any thread, and the rest as BGR."""
        self._adapt(frame)
        # FFmpeg converts the two fields of an interlaced frame apart.
        if self._matrix is None or frame.interlaced_frame:
            return self(frame)
        y, u, v = planes = frame.planes
        strides, width, height = (y.line_size, u.line_size, v.line_size), frame.width, frame.height
        self._to_bgr = self._to_bgr or _PooledBgr(frame)
        return YuvPicture(
            YuvPlanes(planes, strides, width, height, self._matrix),
            (height, width, 3),
            partial(self._to_bgr, frame),
            frame.pict_type == PictureType.I,
        )

    def _adapt(self, frame: VideoFrame) -> None:
        layout = (frame.width, frame.height, frame.format.name, frame.colorspace, frame.color_range)
        if layout != self._layout:
            filters = _display_filters(frame, self._aspect)
            if self._size_for and (size := self._size_for(frame)) != shown_size(
                frame, self._aspect
            ):
                filters.append(("scale", f"{size[0]}:{size[1]}"))
            self._upright = _graph(frame, filters) if filters else None
            self._matrix = None if filters else _plain_matrix(frame)
            self._layout, self._to_bgr, self._is_deep = layout, None, is_deep(frame.format)

    def _scaled(self, pixels: NDArray[Any]) -> NDArray[np.uint8]:
        table = display_table([pixels]) if self._table is None else self._table
        if self._table is None and pixels.min() < pixels.max():
            self._table = table
        return apply_table(pixels, table)


class _PooledBgr:
    """Converts frames of one layout with FFmpeg's filters, which reuse pictures that were let go.

    `VideoFrame.reformat` allocates each anew, and for a caller who holds a few at a time the page
    faults then cost almost as much as decoding.
    """

    def __init__(self, frame: VideoFrame) -> None:
        self._graph, self._lock = _graph(frame, _BGR_FILTERS), threading.Lock()
        # A graph is a reference cycle, so its pool would stay until a full garbage collection.
        # A frame of another size makes the scaler give the pool up.
        weakref.finalize(self, _through, self._graph, VideoFrame(2, 2, "gray")).atexit = False

    def __call__(self, frame: VideoFrame) -> NDArray[np.uint8]:
        with self._lock:
            return np.asarray(_through(self._graph, frame).to_ndarray(), np.uint8)


def is_deep(pixel_format: VideoFormat | None) -> bool:
    """Whether a format holds sensor counts. Deep YUV and 10-bit RGB have a defined white."""
    if pixel_format is None or not pixel_format.components:
        return False
    bits = pixel_format.components[0].bits
    return (
        8 < bits <= 16
        if pixel_format.name.startswith("gray")
        else bits == 16 and pixel_format.is_rgb
    )


def deep_pixels(frame: VideoFrame) -> NDArray[Any]:
    """A frame as uint16: (H, W) if it is gray, else (H, W, 3) BGR."""
    if frame.format.name.startswith("gray"):
        return frame.reformat(format="gray16le", threads=1).to_ndarray()
    return frame.reformat(format="rgb48le", threads=1).to_ndarray()[:, :, ::-1]


def _plain_matrix(frame: VideoFrame) -> tuple[int, ...] | None:
    """The matrix of an 8-bit 4:2:0 frame of even size in a usual colour space, else None."""
    name, shares = frame.format.name, _LUMA_SHARES.get(frame.colorspace)
    if name not in ("yuv420p", "yuvj420p") or not shares or frame.width % 2 or frame.height % 2:
        return None
    return yuv_matrix(*shares, name == "yuvj420p" or frame.color_range == _FULL_RANGE)


def shown_size(frame: VideoFrame, aspect: float) -> Size:
    """The width and height of a frame once its pixels are square and it is upright."""
    size = _square_width(frame, aspect), frame.height
    return size[::-1] if _is_turned(frame) else size


def storage_of(frame: VideoFrame, aspect: float) -> Storage:
    """How a decoded frame differs from its picture. RGB and JPEG leave no doubt of a matrix."""
    is_yuv = frame.format.name.startswith(("yuv", "nv"))
    matrix = frame.colorspace if is_yuv and not frame.format.name.startswith("yuvj") else 0
    stretch = _square_width(frame, aspect) / frame.width, 1.0
    tags = matrix, frame.color_primaries, frame.color_trc
    stretch = stretch[::-1] if _is_turned(frame) else stretch
    return Storage(*tags, frame.width, frame.height, shown_size(frame, aspect), stretch)


def _is_turned(frame: VideoFrame) -> bool:
    return any(name == "transpose" for name, _ in _upright_filters(frame))


def _square_width(frame: VideoFrame, aspect: float) -> int:
    is_sane = 1 / MAX_PIXEL_ASPECT <= aspect <= MAX_PIXEL_ASPECT
    is_stretched = is_sane and abs(aspect - 1) > SQUARE_PIXEL_TOLERANCE
    return max(round(frame.width * aspect), 1) if is_stretched else frame.width


def _display_filters(frame: VideoFrame, aspect: float) -> _Filters:
    width = _square_width(frame, aspect)
    stretch: _Filters = [("scale", f"{width}:{frame.height}")] if width != frame.width else []
    return stretch + _upright_filters(frame)


def _upright_filters(frame: VideoFrame) -> _Filters:
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is None:
        return []
    linear = np.frombuffer(bytes(matrix), np.int32)[[0, 1, 3, 4]].astype(float)
    signs = np.rint(linear / (abs(linear).max() or 1)).astype(int)
    return _UPRIGHT_FILTERS.get(tuple(signs), [])


def _graph(frame: VideoFrame, filters: _Filters) -> Graph:
    graph = Graph()
    if hasattr(graph, "threads"):  # Before PyAV 18, a graph keeps an idle thread for each core.
        graph.threads = 1
    source = graph.add(
        "buffer",
        video_size=f"{frame.width}x{frame.height}",
        pix_fmt=frame.format.name,
        colorspace=str(int(frame.colorspace)),
        range=str(int(frame.color_range)),
        time_base="1/1000",
    )
    nodes = [graph.add(name, arguments) for name, arguments in filters]
    graph.link_nodes(source, *nodes, graph.add("buffersink")).configure()
    return graph


def _through(graph: Graph, frame: VideoFrame) -> VideoFrame:
    graph.vpush(frame)
    return graph.vpull()
