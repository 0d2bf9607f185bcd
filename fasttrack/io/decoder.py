"""Decoding on PyAV: exact frame numbers, true timestamps, upright pictures, errors on damage."""

from __future__ import annotations

import math
import sys
from bisect import bisect_right
from collections.abc import Generator, Iterator
from fractions import Fraction
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

import av
import numpy as np
from av.container import InputContainer
from av.video.frame import VideoFrame
from av.video.reformatter import VideoReformatter
from av.video.stream import VideoStream
from numpy.typing import NDArray

from fasttrack.core.settings import thread_count
from fasttrack.io.truncation import check_duration, check_size

# Every decoding thread holds frames of its own, and past three the conversion to BGR is the limit.
MAX_DECODE_THREADS = 3
# A camera or stream that is silent for this long has gone away.
NETWORK_TIMEOUT_S = 15.0
# Rescaling to an even width leaves ratios such as 1280:1281, which are meant to be square.
SQUARE_PIXEL_TOLERANCE = 0.01
# Anamorphic lenses and half-width recorders reach 2:1. Far beyond that, the tag is wrong.
MAX_PIXEL_ASPECT = 4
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


class _Keyframe(NamedTuple):
    """A keyframe met while reading in order. The default stands for the beginning."""

    number: int = 0
    place: int = 0
    pts: int = 0
    shift: int = 0  # What joined recordings before it add to its pts.


class Decoder:
    """The frames of a video file (`Path`), a camera (`int`) or a stream (a URL).

    Damage raises `EOFError`; the caller, who knows the frame reached, words the message.
    """

    def __init__(self, source: Path | int | str, name: str) -> None:
        self._source, self._name = source, name
        self._timestamps: NDArray[np.int64] | None = None
        self._keyframes = [_Keyframe()]
        container, stream = self._open()
        self._converter = _Converter(stream.sample_aspect_ratio)
        self._container: InputContainer | None = container
        # FFmpeg gives every raw stream an average of 25, whatever its own headers say.
        is_raw = container.format.name in ("h264", "hevc")
        rate = (stream.codec_context.framerate if is_raw else None) or stream.average_rate
        rate = rate or stream.guessed_rate
        self.fps = float(rate) if rate else None
        self.is_live = not isinstance(source, Path) and not container.duration
        self.is_seekable = isinstance(source, Path) and source.is_file()
        # An MP4's index lists every frame, and flags those that an edit list hides.
        is_indexed = self.is_seekable and container.format.name.startswith("mov")
        shown = sum(not entry.is_discard for entry in stream.index_entries) if is_indexed else 0
        self.is_count_exact = bool(shown and stream.frames)
        seconds = (container.duration or 0) / av.time_base
        stated = stream.frames or round(seconds * (self.fps or 0)) or None
        self.frame_count = shown if self.is_count_exact else stated
        self._time_base = float(stream.time_base or 0)
        self._first_pts = stream.start_time
        # AVI stores no display times, so those that FFmpeg makes up for B-frames are out of order.
        self._is_avi = container.format.name == "avi"
        self._is_timed = not (is_raw or (self._is_avi and stream.codec_context.has_b_frames))
        # Where timestamps may be missing or repeat, keyframes are found again by their place.
        self._is_transport = container.format.name == "mpegts"
        self._keeps_places = self.is_seekable and (self._is_transport or not self._is_timed)

    def frames(self, start: int) -> Generator[VideoFrame, None, None]:
        """Frames from number `start` on, the same that reading from the beginning gives."""
        may_seek = self.is_seekable and self._is_timed and start > CHECKED_FRAMES
        if may_seek and (yield from self._seek(start)):
            return
        passed = bisect_right(self._keyframes, start, key=lambda keyframe: keyframe.number)
        if not (yield from self._in_order(start, self._keyframes[passed - 1])):
            yield from self._in_order(start, _Keyframe())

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

    def _decode(
        self, container: InputContainer, places: dict[int | None, int] | None = None
    ) -> Iterator[VideoFrame]:
        """Decode to the end. A live stream rides out lost packets; a file does not.

        `places` is given where to seek to for each keyframe, under its frame's pts.
        """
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
                if not packet.size and packet.dts is None:
                    # Before the flush: frames that wait for lost ones would take their numbers.
                    self._check_end(container, stream, reached_s)
                if packet.is_keyframe and self._keeps_places:
                    self._note_place(packet, {} if places is None else places)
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

    def _check_end(self, container: InputContainer, stream: VideoStream, reached_s: float) -> None:
        check_duration(container, stream, reached_s)
        if self.is_seekable and isinstance(self._source, Path):
            check_size(self._source, container, stream)

    def _note_place(self, packet: av.Packet[Any], places: dict[int | None, int]) -> None:
        if not self._is_timed:
            packet.pts = packet.pos  # The decoder hands it on, which tells us the packet's frame.
        place = packet.dts if self._is_avi else packet.pos
        if place is not None:
            places[packet.pts] = place

    def _in_order(self, start: int, keyframe: _Keyframe) -> Generator[VideoFrame, None, bool]:
        """As `_seek`, by counting frames from `keyframe`."""
        container, self._container = self._container or self._open()[0], None
        places: dict[int | None, int] = {}
        with container:
            frames = self._decode(container, places)
            if keyframe.number:
                stream, in_bytes = _video_stream(container), not self._is_avi
                try:
                    container.seek(keyframe.place, stream=stream, unsupported_byte_offset=in_bytes)
                    first = next(f for f in islice(frames, CHECKED_FRAMES) if f.pts == keyframe.pts)
                except (EOFError, StopIteration, av.FFmpegError):
                    return False
                frames = chain([first], frames)
            yield from islice(
                self._counted(frames, places, keyframe), start - keyframe.number, None
            )
        return True

    def _counted(
        self, frames: Iterator[VideoFrame], places: dict[int | None, int], first: _Keyframe
    ) -> Iterator[VideoFrame]:
        """Note the keyframes passed, and run the clock on where a joined recording restarts it."""
        shift, previous = first.shift, None
        for index, frame in enumerate(frames, first.number):
            if index == 0:
                self._first_pts = frame.pts
            if (pts := frame.pts) is not None:
                if self._is_transport and previous is not None and pts < previous:
                    shift += previous - pts + (frame.duration or 1)
                place, previous, frame.pts = places.pop(pts, None), pts, pts + shift
                if place is not None and index > self._keyframes[-1].number:
                    self._keyframes.append(_Keyframe(index, place, pts, shift))
            yield frame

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
    """Makes pixels square, turns frames upright and gives BGR, reusing FFmpeg's contexts."""

    def __init__(self, pixel_aspect: Fraction | None) -> None:
        aspect = float(pixel_aspect or 1)
        is_sane = 1 / MAX_PIXEL_ASPECT <= aspect <= MAX_PIXEL_ASPECT
        self._stretch = aspect if is_sane and abs(aspect - 1) > SQUARE_PIXEL_TOLERANCE else 1.0
        self._reformatter = VideoReformatter()
        self._layout: tuple[int, int, str] | None = None
        self._graph: av.filter.Graph | None = None

    def __call__(self, frame: VideoFrame) -> NDArray[np.uint8]:
        layout = (frame.width, frame.height, frame.format.name)
        if layout != self._layout:
            self._layout, self._graph = layout, _display_graph(frame, self._stretch)
        if self._graph is not None:
            self._graph.vpush(frame)
            frame = self._graph.vpull()
        bgr = self._reformatter.reformat(frame, format="bgr24", threads=1)
        return np.asarray(bgr.to_ndarray(), np.uint8)


def _display_graph(frame: VideoFrame, stretch: float) -> av.filter.Graph | None:
    filters: list[tuple[str, str | None]] = []
    if stretch != 1:
        filters.append(("scale", f"{max(round(frame.width * stretch), 1)}:{frame.height}"))
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is not None:
        linear = np.frombuffer(bytes(matrix), np.int32)[[0, 1, 3, 4]].astype(float)
        signs = np.rint(linear / (abs(linear).max() or 1)).astype(int)
        filters += _UPRIGHT_FILTERS.get(tuple(signs), [])
    if not filters:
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
