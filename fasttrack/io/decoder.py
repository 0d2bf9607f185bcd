"""Decoding on PyAV: exact frame numbers, true timestamps, upright pictures, errors on damage."""

from __future__ import annotations

import math
import sys
from collections.abc import Generator, Iterator
from itertools import islice
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from av.video.frame import VideoFrame
from av.video.reformatter import VideoReformatter
from av.video.stream import VideoStream
from numpy.typing import NDArray

from fasttrack.core.settings import thread_count

# Every decoding thread holds frames of its own, and past three the conversion to BGR is the limit.
MAX_DECODE_THREADS = 3
# A camera or stream that is silent for this long has gone away.
NETWORK_TIMEOUT_S = 15.0
# Containers round their declared length, and audio codecs pad it by a few packets.
LENGTH_TOLERANCE_S = 0.25
# Twice H.264's deepest reordering. Packets must match decoded frames this far before we seek.
CHECKED_FRAMES = 32

# Filters for each display matrix, keyed by the signs of its 2x2 part (a, b, c, d).
_UPRIGHT_FILTERS: dict[tuple[int, ...], list[tuple[str, str | None]]] = {
    (0, 1, -1, 0): [("transpose", "clock")],
    (0, -1, 1, 0): [("transpose", "cclock")],
    (0, 1, 1, 0): [("transpose", "cclock_flip")],
    (0, -1, -1, 0): [("transpose", "clock_flip")],
    (-1, 0, 0, -1): [("hflip", None), ("vflip", None)],
    (-1, 0, 0, 1): [("hflip", None)],
    (1, 0, 0, -1): [("vflip", None)],
}


class Decoder:
    """The frames of a video file (`Path`), a camera (`int`) or a stream (a URL).

    Damage raises `EOFError`; the caller, who knows the frame reached, words the message.
    """

    def __init__(self, source: Path | int | str, name: str) -> None:
        self._source, self._name = source, name
        self._timestamps: NDArray[np.int64] | None = None
        self._converter = _Converter()
        container, stream = self._open()
        self._container: InputContainer | None = container
        rate = stream.average_rate or stream.guessed_rate
        self.fps = float(rate) if rate else None
        self.is_live = not isinstance(source, Path) and not container.duration
        self.is_seekable = isinstance(source, Path) and source.is_file()
        seconds = (container.duration or 0) / av.time_base
        self.frame_count = stream.frames or round(seconds * (self.fps or 0)) or None
        self._time_base = float(stream.time_base or 0)
        self._first_pts = stream.start_time
        # AVI stores no display times, so those that FFmpeg makes up for B-frames are out of order.
        self._is_timed = not (container.format.name == "avi" and stream.codec_context.has_b_frames)

    def frames(self, start: int) -> Generator[VideoFrame, None, None]:
        """Frames from number `start` on, the same that reading from the beginning gives."""
        may_seek = self.is_seekable and self._is_timed and start > CHECKED_FRAMES
        if may_seek and (yield from self._seek(start)):
            return
        container, self._container = self._container or self._open()[0], None
        with container:
            for index, frame in enumerate(self._decode(container)):
                if index == 0:
                    self._first_pts = frame.pts
                if index >= start:
                    yield frame

    def seconds(self, frame: VideoFrame) -> float | None:
        """The time of `frame` since the first one; None in a stream without timestamps."""
        if frame.pts is None or self._first_pts is None or not self._is_timed:
            return None
        return (frame.pts - self._first_pts) * self._time_base

    def to_bgr(self, frame: VideoFrame) -> NDArray[np.uint8]:
        """The picture as a player shows it."""
        return self._converter(frame)

    def close(self) -> None:
        """Release a source that was opened and never read."""
        if self._container is not None:
            self._container.close()
            self._container = None

    def _open(self) -> tuple[InputContainer, VideoStream]:
        source = self._source
        try:
            container = _open_container(source)
        except av.FFmpegError as error:
            if isinstance(source, Path) and not isinstance(error, OSError):
                raise ValueError(f"{source} is not a readable video: {error.strerror}") from None
            raise OSError(f"cannot open {self._name}: {error.strerror}") from None
        if container.format.name == "tty":  # FFmpeg would play it as a scrolling terminal.
            container.close()
            raise ValueError(f"{self._name} is not a readable video: it is a text file")
        stream = _video_stream(container)
        if stream is None:
            container.close()
            raise ValueError(f"{self._name} has no video stream that can be decoded")
        stream.thread_type = "AUTO" if isinstance(source, Path) else "SLICE"  # AUTO adds delay.
        stream.codec_context.thread_count = min(thread_count(), MAX_DECODE_THREADS)
        return container, stream

    def _decode(self, container: InputContainer) -> Iterator[VideoFrame]:
        """Decode to the end. A live stream rides out lost packets; a file does not."""
        stream = _video_stream(container)
        assert stream is not None
        reached_s, started = 0.0, False
        # A transport stream also flags the harmless seam between two joined recordings.
        trust_flags = not self.is_live and container.format.name != "mpegts"
        try:
            for packet in container.demux():
                if packet.pts is not None or packet.dts is not None:
                    end = max(packet.pts or 0, packet.dts or 0) + (packet.duration or 0)
                    reached_s = max(reached_s, float(end * packet.time_base))
                if packet.stream.index != stream.index:
                    continue
                if packet.is_corrupt and trust_flags:
                    raise EOFError("a packet is incomplete")
                try:
                    frames = stream.decode(packet)
                except av.InvalidDataError:
                    # A recording may begin between keyframes, where nothing decodes yet.
                    if self.is_live or not (started or packet.is_keyframe):
                        continue
                    raise
                for frame in frames:
                    if frame.is_corrupt and not self.is_live:
                        raise EOFError("the picture data is corrupt")
                    started = True
                    yield frame
        except av.FFmpegError as error:
            raise EOFError(error.strerror) from error
        declared_s = _declared_seconds(container, stream)
        if reached_s < declared_s - max(LENGTH_TOLERANCE_S, 2 / (self.fps or math.inf)):
            raise EOFError(f"the data ends at {reached_s:.2f} s of {declared_s:.2f} s")

    def _seek(self, start: int) -> Generator[VideoFrame, None, bool]:
        """Yield the frames from `start` on and return True, or yield none and return False."""
        if self._timestamps is None:
            self._timestamps = self._read_timestamps()
        if start >= len(self._timestamps):
            return False
        target = int(self._timestamps[start])
        # Some containers land after the time asked for, so step back further each time.
        for margin in (0, CHECKED_FRAMES, 10 * CHECKED_FRAMES):
            container, stream = self._open()
            with container:
                frames = self._decode(container)
                try:
                    container.seek(int(self._timestamps[max(start - margin, 0)]), stream=stream)
                    first = next((f for f in frames if f.pts is None or f.pts >= target), None)
                except (EOFError, av.FFmpegError):
                    continue
                if first is not None and first.pts == target:
                    yield first
                    yield from frames
                    return True
        return False

    def _read_timestamps(self) -> NDArray[np.int64]:
        """Every frame's timestamp, from the packets alone; empty if those cannot be trusted."""
        untrusted = np.empty(0, np.int64)
        try:
            container, stream = self._open()
            with container:
                packets = (p for p in container.demux(stream) if p.size and not p.is_discard)
                stamps = np.fromiter((math.nan if p.pts is None else p.pts for p in packets), float)
            decoded = [frame.pts for frame in islice(self.frames(0), CHECKED_FRAMES)]
        except (EOFError, av.FFmpegError):
            return untrusted
        order = np.argsort(stamps)
        stamps = stamps[order]
        # Joined recordings restart their clock, which shows as far more reordering than codecs do.
        in_order = np.all(np.abs(order - np.arange(len(order))) <= CHECKED_FRAMES)
        if in_order and np.all(np.diff(stamps) > 0) and stamps[: len(decoded)].tolist() == decoded:
            return stamps.astype(np.int64)
        return untrusted


class _Converter:
    """Turns decoded frames upright and into BGR, reusing FFmpeg's contexts between frames."""

    def __init__(self) -> None:
        self._reformatter = VideoReformatter()
        self._layout: tuple[int, int, str] | None = None
        self._graph: av.filter.Graph | None = None

    def __call__(self, frame: VideoFrame) -> NDArray[np.uint8]:
        layout = (frame.width, frame.height, frame.format.name)
        if layout != self._layout:
            self._layout, self._graph = layout, _upright_graph(frame)
        if self._graph is not None:
            self._graph.vpush(frame)
            frame = self._graph.vpull()
        bgr = self._reformatter.reformat(frame, format="bgr24", threads=1)
        return np.asarray(bgr.to_ndarray(), np.uint8)


def _upright_graph(frame: VideoFrame) -> av.filter.Graph | None:
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return None
    linear = np.frombuffer(bytes(matrix), np.int32)[[0, 1, 3, 4]].astype(float)
    filters = _UPRIGHT_FILTERS.get(tuple(np.rint(linear / (abs(linear).max() or 1)).astype(int)))
    if filters is None:
        return None
    graph = av.filter.Graph()
    size = f"{frame.width}x{frame.height}"
    source = graph.add("buffer", video_size=size, pix_fmt=frame.format.name, time_base="1/1000")
    nodes = [graph.add(name, arguments) for name, arguments in filters]
    graph.link_nodes(source, *nodes, graph.add("buffersink")).configure()
    return graph


def _open_container(source: Path | int | str) -> InputContainer:
    if isinstance(source, Path):
        # The prefix keeps a colon in the name from being read as a protocol.
        return av.open(f"file:{source}", metadata_errors="replace")
    if isinstance(source, str):
        return av.open(source, timeout=NETWORK_TIMEOUT_S, metadata_errors="replace")
    if sys.platform == "darwin":
        return av.open(f"{source}:none", format="avfoundation", options={"framerate": "30"})
    return av.open(f"/dev/video{source}", format="v4l2")


def _video_stream(container: InputContainer) -> VideoStream | None:
    """The first moving picture: the cover art of an audio file is a video stream too."""
    for stream in container.streams.video:
        if stream.codec_context and not stream.disposition & av.stream.Disposition.attached_pic:
            return stream
    return None


def _declared_seconds(container: InputContainer, stream: VideoStream) -> float:
    """The length that the header promises, or 0 in formats where FFmpeg only estimates it."""
    kind = container.format.name.split(",")[0]
    if kind == "avi":
        return float(stream.frames * (stream.time_base or 0))
    if kind == "mov":  # The whole file's length may be that of a chapter track.
        return float((stream.duration or 0) * (stream.time_base or 0))
    if kind in ("matroska", "flv"):
        return (container.duration or 0) / av.time_base
    return 0.0
