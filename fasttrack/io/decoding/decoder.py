"""One opened source: its frames by exact number, with true timestamps, through any damage."""

from __future__ import annotations

import math
import threading
from bisect import bisect_right
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, suppress
from functools import cached_property
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import Any, NamedTuple

import av
import numpy as np
from av.container import InputContainer
from av.video.frame import VideoFrame
from av.video.stream import VideoStream
from numpy.typing import NDArray

from fasttrack.io.bit_depth import SAMPLED_FRAMES, display_table
from fasttrack.io.decoding.container import (
    decoding_threads,
    has_no_end,
    live_packets,
    open_video,
    reason,
)
from fasttrack.io.decoding.mending import Decoded, Mender
from fasttrack.io.decoding.packets import Before, Holes, recorded_packets
from fasttrack.io.decoding.pictures import (
    Converter,
    Size,
    deep_pixels,
    is_deep,
    shown_size,
    storage_of,
)
from fasttrack.io.decoding.references import disposable_test
from fasttrack.io.scan import Timestamps
from fasttrack.io.timed_frame import Storage

# Twice H.264's deepest reordering. Packets must match decoded frames this far before we seek.
CHECKED_FRAMES = 32
# Where a stream states no rate, FFmpeg may offer its timestamps' unit, such as 90,000, for one.
MAX_LIVE_FPS = 500
# Frames. Some containers land after the time asked for, so each attempt steps back further.
SEEK_MARGINS = (0, CHECKED_FRAMES, 10 * CHECKED_FRAMES)

_PacketTest = Callable[["av.Packet[Any]"], bool]
_UNTRUSTED = np.empty(0, np.int64)

_INDEX_LAST = (
    "cannot seek, and is an MP4 or MOV that gives no frame without that, as when its index is at"
    " the end; give the file itself, or rewrite it with ffmpeg -c copy -movflags faststart"
)


class _Keyframe(NamedTuple):
    """A keyframe met while reading in order. The default stands for the beginning."""

    number: int = 0
    place: int = 0
    pts: int = 0
    shift: int = 0  # What joined recordings before it add to its pts.


class Decoder:
    """The frames of a video file (`Path`), a camera (`int`) or a stream (a URL).

    A source that breaks off raises `EOFError`; the caller, who knows the frame, words the message.
    Several passes over a file may run at once, each on a container of its own.

    Attributes:
        size: The width and height of every picture. Unless given, the first frame sets it.
        cut_short: Why the file ends early, once `measure` has found that it does.
    """

    def __init__(self, source: Path | int | str, name: str, size: Size | None = None) -> None:
        self._source, self._name, self.size = source, name, size
        self._timestamps: NDArray[np.int64] | None = None
        self._keyframes = [_Keyframe()]
        self._seek_points = [0]
        self.cut_short: str | None = None
        self._storage: Storage | None = None
        self._lock = threading.Lock()
        container, stream = open_video(source, name)
        self._unread = [(container, stream)]
        self.stream_index = stream.index
        self.format_name = container.format.name
        self._pixel_aspect = float(stream.sample_aspect_ratio or 1)
        self.tags = container.metadata
        self.is_live = not isinstance(source, Path) and has_no_end(container, stream)
        self.is_seekable = isinstance(source, Path) and source.is_file()
        codec = stream.codec_context
        self.is_disposable = disposable_test(codec.name, codec.extradata)
        self._read_timing(stream)
        self._read_length(container, stream)
        is_sampled = self.is_seekable and is_deep(codec.format)
        self._table = display_table(self._sample(container.duration)) if is_sampled else None

    def _read_timing(self, stream: VideoStream) -> None:
        # FFmpeg gives every raw stream an average of 25, whatever its own headers say.
        is_raw = self.format_name in ("h264", "hevc")
        rate = (stream.codec_context.framerate if is_raw else None) or stream.average_rate
        rate = rate or stream.guessed_rate
        self.fps = float(rate) if rate and not (self.is_live and rate > MAX_LIVE_FPS) else None
        self.time_base = float(stream.time_base or 0)
        self._first_pts = stream.start_time
        # AVI stores no display times, so those that FFmpeg makes up for B-frames are out of order.
        self._is_avi = self.format_name == "avi"
        self._is_timed = not (is_raw or (self._is_avi and stream.codec_context.has_b_frames))
        # A camera that sends bare JPEGs has no rate, and FFmpeg counts them as 25 a second.
        if self.is_live and (self.format_name.endswith(("jpeg", "_pipe")) or self._is_avi):
            self._is_timed, self.fps = False, None
        # Where timestamps may be missing or repeat, keyframes are found again by their place.
        self._is_transport = self.format_name == "mpegts"
        self._keeps_places = self.is_seekable and (self._is_transport or not self._is_timed)

    def _read_length(self, container: InputContainer, stream: VideoStream) -> None:
        is_mp4 = self.format_name.startswith("mov")
        # Read front to back, an MP4 whose index comes last has lost its frames by then.
        self.pipe_fault = _INDEX_LAST if is_mp4 and stream.frames and not self.is_seekable else None
        is_indexed = is_mp4 and self.is_seekable and stream.frames > 0
        self.is_count_exact = is_indexed and not all(e.is_discard for e in stream.index_entries)
        seconds = (container.duration or 0) / av.time_base
        self.stated_count = stream.frames or round(seconds * (self.fps or 0)) or None

    @cached_property
    def frame_count(self) -> int | None:
        """The header's number of frames. An exact one takes time in proportion to the file."""
        if not self.is_count_exact:
            return self.stated_count
        is_unread = bool(self._unread)
        container, stream = self._open()
        # An MP4's index lists every frame, and flags those that an edit list hides.
        shown = sum(not entry.is_discard for entry in stream.index_entries)
        if is_unread:
            self._unread.append((container, stream))
        else:
            container.close()
        return shown

    @property
    def start_time(self) -> float:
        """The container's timestamp of frame 0, in seconds."""
        return (self._first_pts or 0) * self.time_base if self._is_timed else 0.0

    def frames(self, start: int) -> Generator[Decoded, None, None]:
        """Frames from number `start` on, the same that reading from the beginning gives."""
        may_seek = self.is_seekable and self._is_timed and start > CHECKED_FRAMES
        listed = self.timestamps(start, start + 1) if may_seek else None
        if listed and (yield from self.seek(listed)):
            return
        if not (yield from self._in_order(start, self._passed_keyframe(start))):
            yield from self._in_order(start, _Keyframe())

    def timestamps(self, start: int, stop: int | None) -> Timestamps | None:
        """Those of a range of a file; None if it is empty or they cannot be trusted.

        From frame 0, only the range is listed, and the caller must check its frames against it.
        """
        if not self._is_timed:
            return None
        if start or self._timestamps is not None:
            stamps = self._all_timestamps()
        else:
            stamps, _ = self._list_packets(None if stop is None else stop + CHECKED_FRAMES)
        if not len(frames := stamps[start:stop]):
            return None
        seeks = (int(stamps[start - margin]) if start > margin else None for margin in SEEK_MARGINS)
        return Timestamps(int(stamps[0]), tuple(dict.fromkeys(seeks)), frames, self.size)

    def seek_points(self) -> tuple[list[int], NDArray[np.float64]]:
        """The keyframes that a seek finds exactly, and the seconds of every frame."""
        stamps = self._all_timestamps() if self._is_timed else _UNTRUSTED
        return self._seek_points[1:], (stamps - stamps[:1]) * self.time_base

    def storage(self) -> Storage | None:
        """How frame 0 is stored. A source that cannot be read again tells once that is read."""
        if self._storage is None and self.is_seekable:
            with suppress(EOFError), closing(self.frames(0)) as frames:
                next(frames, None)
        return self._storage

    def measure(self) -> tuple[int, float | None]:
        """The true number of frames of a file, and the seconds of the last if it has timestamps."""
        _, times = self.seek_points()
        if len(times) and not self.cut_short:
            return len(times), float(times[-1])
        count, seconds = 0, None
        try:
            for frame in self.frames(0):
                count, seconds = count + 1, self.seconds(frame)
        except EOFError as error:
            self.cut_short = str(error)
        return count, seconds

    def keyframe_before(self, index: int) -> int:
        """The frame from which `frames(index)` has to decode, as far as is known."""
        if self._is_timed and index > CHECKED_FRAMES and len(self._all_timestamps()):
            numbers = self._seek_points
            return numbers[bisect_right(numbers, index) - 1]
        return self._passed_keyframe(index).number

    def seconds(self, frame: Decoded) -> float | None:
        """The time of `frame` since the first one; None in a stream without timestamps."""
        if frame.pts is None or self._first_pts is None or not self._is_timed:
            return None
        return (frame.pts - self._first_pts) * self.time_base

    def timestamp(self, frame: Decoded) -> float | None:
        """The container's time of `frame` in seconds; None in a stream without timestamps."""
        return frame.pts * self.time_base if frame.pts is not None and self._is_timed else None

    def converter(self) -> Converter:
        """A new converter of this source's frames to BGR."""
        return Converter(self._pixel_aspect, self._table, self._size_for)

    def close(self) -> None:
        """Release a source that was opened and never read."""
        with suppress(IndexError):
            self._unread.pop()[0].close()

    def _size_for(self, first: VideoFrame) -> Size:
        self._storage = self._storage or storage_of(first, self._pixel_aspect)
        self.size = self.size or shown_size(first, self._pixel_aspect)
        return self.size

    def _open(self) -> tuple[InputContainer, VideoStream]:
        try:
            return self._unread.pop()
        except IndexError:
            return open_video(self._source, self._name, self.stream_index)

    def _passed_keyframe(self, index: int) -> _Keyframe:
        passed = bisect_right(self._keyframes, index, key=lambda keyframe: keyframe.number)
        return self._keyframes[passed - 1]

    def _sample(self, duration: int | None) -> Iterator[NDArray[Any]]:
        """The 16-bit pixels of frames spread over the file, or of its first if it cannot seek."""
        container, stream = open_video(self._source, self._name, self.stream_index)
        with container, suppress(av.FFmpegError):  # Damage is reported when it is reached.
            seen = set()
            for share in np.linspace(0, 1, SAMPLED_FRAMES):
                if duration and share:
                    container.seek((container.start_time or 0) + int(share * duration))
                # Where seeking lands on a keyframe again, go on to a frame that is new.
                unseen = (f for f in container.decode(stream) if f.pts is None or f.pts not in seen)
                for frame in islice(unseen, 1):
                    seen.add(frame.pts)
                    yield deep_pixels(frame)

    def _decode(
        self,
        container: InputContainer,
        places: dict[int | None, int] | None = None,
        is_needed: _PacketTest | None = None,
    ) -> Iterator[Decoded]:
        """Decode to the end. A live stream leaves lost frames out; a file keeps their places.

        `places` is given where to seek to for each keyframe, under its frame's pts. Packets that
        fail `is_needed` are left out.
        """
        stream = container.streams[self.stream_index]
        assert isinstance(stream, VideoStream)
        if is_needed:  # A scan has no thread of its own, so FFmpeg's work beside the caller.
            stream.codec_context.thread_count = decoding_threads()
        holes = Holes(stream, self.fps) if self._is_timed else None
        mender = Mender(stream, holes, self.is_disposable, fills=not self.is_live)
        try:
            for packet, before in self._packets(container, stream):
                if not packet.size and packet.dts is not None:
                    continue  # Theora's word for a repeated frame, and the decoder's for the end.
                if is_needed and before is Before.NOTHING and not is_needed(packet):
                    mender.skip(packet)
                    continue
                if packet.is_keyframe and self._keeps_places:
                    self._note_place(packet, {} if places is None else places)
                yield from mender.decode(packet, before)
        except av.FFmpegError as error:
            raise EOFError(reason(error)) from None  # FFmpeg's own text holds the whole URL.

    def _packets(
        self, container: InputContainer, stream: VideoStream
    ) -> Iterator[tuple[av.Packet[Any], Before]]:
        if self.is_live:
            return ((packet, Before.NOTHING) for packet in live_packets(container, stream))
        path = self._source if self.is_seekable and isinstance(self._source, Path) else None
        return recorded_packets(container, stream, path)

    def _note_place(self, packet: av.Packet[Any], places: dict[int | None, int]) -> None:
        if not self._is_timed:
            packet.pts = packet.pos  # The decoder hands it on, which tells us the packet's frame.
        place = packet.dts if self._is_avi else packet.pos
        if place is not None:
            places[packet.pts] = place

    def _in_order(self, start: int, keyframe: _Keyframe) -> Generator[Decoded, None, bool]:
        """As `seek`, by counting frames from `keyframe`."""
        container, stream = self._open()
        places: dict[int | None, int] = {}
        with container:
            frames = self._decode(container, places)
            if keyframe.number:
                in_bytes = not self._is_avi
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
        self, frames: Iterator[Decoded], places: dict[int | None, int], first: _Keyframe
    ) -> Iterator[Decoded]:
        """Note the keyframes passed, and run the clock on where a joined recording restarts it."""
        shift, previous = first.shift, None
        joins = self._is_transport and not self.is_live
        for index, frame in enumerate(frames, first.number):
            if index == 0:
                self._first_pts = frame.pts
                self._size_for(frame.picture)
            if (pts := frame.pts) is not None:
                if joins and previous is not None and pts < previous:
                    shift += previous - pts + (frame.picture.duration or 1)
                place, previous, frame.pts = places.pop(pts, None), pts, pts + shift
                if place is not None:
                    self._note_keyframe(_Keyframe(index, place, pts, shift))
            yield frame

    def _note_keyframe(self, keyframe: _Keyframe) -> None:
        with self._lock:
            if keyframe.number > self._keyframes[-1].number:
                self._keyframes.append(keyframe)

    def seek(
        self, listed: Timestamps, is_needed: _PacketTest | None = None
    ) -> Generator[Decoded, None, bool]:
        """Yield the frames from the first listed on and return True, or none and False."""
        target, self.size = int(listed.frames[0]), self.size or listed.size
        for place in listed.seeks:
            container, stream = self._open()
            with container:
                frames = self._decode(container, is_needed=is_needed)
                try:
                    if place is not None:
                        container.seek(place, stream=stream)
                    first = next((f for f in frames if f.pts is None or f.pts >= target), None)
                except (EOFError, av.FFmpegError):
                    continue
                if first is not None and first.pts == target:
                    yield first
                    yield from frames
                    return True
        return False

    def _all_timestamps(self) -> NDArray[np.int64]:
        if self._timestamps is None:  # Two passes that both get here find the same.
            self._timestamps = self._read_timestamps()
        return self._timestamps

    def _read_timestamps(self) -> NDArray[np.int64]:
        """Every frame's timestamp; empty unless the first frames decode as they are listed."""
        stamps, keyframes = self._list_packets(None)
        with suppress(EOFError, av.FFmpegError), closing(self.frames(0)) as frames:
            decoded = [frame.pts for frame in islice(frames, min(len(stamps), CHECKED_FRAMES))]
            if stamps[: len(decoded)].tolist() == decoded:
                self._seek_points = [0, *keyframes]
                return stamps
        return _UNTRUSTED

    def _list_packets(self, count: int | None) -> tuple[NDArray[np.int64], list[int]]:
        """The first packets' timestamps in order, and the keyframes' numbers; none if unsound."""
        try:
            container, stream = self._open()
            with container:
                holes = Holes(stream, self.fps)
                rows = islice(self._packet_rows(container, stream, holes), count)
                stamps, is_keyframe = np.fromiter(rows, np.dtype((float, 2))).T
        except av.FFmpegError:
            return _UNTRUSTED, []
        order = np.argsort(stamps)
        stamps = stamps[order]
        # Joined recordings restart their clock, which shows as far more reordering than codecs do.
        in_order = np.all(np.abs(order - np.arange(len(order))) <= CHECKED_FRAMES)
        if not (in_order and np.all(np.diff(stamps) > 0) and np.isfinite(stamps).all()):
            return _UNTRUSTED, []
        listed = present = stamps.astype(np.int64)
        if holes.breaks:
            pairs = pairwise([*present.tolist(), holes.end or 0])
            lost = [pts for pair in pairs for pts in holes.between(*pair)]
            listed = np.union1d(present, np.array(lost, np.int64))
        return listed, listed.searchsorted(present[is_keyframe[order] > 0]).tolist()

    def _packet_rows(
        self, container: InputContainer, stream: VideoStream, holes: Holes
    ) -> Iterator[tuple[float, bool]]:
        try:
            for packet, before in self._packets(container, stream):
                holes.note(packet, before)
                if packet.size and not packet.is_discard:
                    yield math.nan if packet.pts is None else packet.pts, packet.is_keyframe
        except EOFError as error:  # A pass reports it when its frames get there.
            self.cut_short = str(error)
