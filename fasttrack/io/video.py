"""Frames from a video file, a folder of images, a camera or a stream."""

from __future__ import annotations

import math
import weakref
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from functools import cached_property, partial
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from fasttrack.core.fingerprint import fingerprint, size_and_time
from fasttrack.core.settings import thread_count
from fasttrack.io.clock import Moment, unix_time
from fasttrack.io.damage import Damage
from fasttrack.io.folders import VIDEO_SUFFIXES
from fasttrack.io.image_sequence import ImageSequence
from fasttrack.io.images import is_animation, is_image
from fasttrack.io.prefetch import call_interruptibly, read_ahead
from fasttrack.io.scan import Scan, Segment
from fasttrack.io.sources import Source, locate, source_name, source_stem
from fasttrack.io.timed_frame import DEFAULT_FPS, DamagedVideoError, Storage, TimedFrame

if TYPE_CHECKING:
    from fasttrack.io.decoding.decoder import Decoder
    from fasttrack.io.decoding.recorded import RecordedVideo
    from fasttrack.io.joining.joined import JoinedVideo
    from fasttrack.io.joining.timeline import Part
    from fasttrack.io.live.stream import LiveStream

__all__ = [
    "DEFAULT_FPS",
    "VIDEO_SUFFIXES",
    "DamagedVideoError",
    "Source",
    "TimedFrame",
    "VideoReader",
    "locate",
    "read_frames",
    "source_name",
]

# With a second core, small frames are decoded further ahead, so that decoding can go on through a
# keyframe and be done for the frames after it.
READ_AHEAD_BYTES, MAX_FRAMES_AHEAD = 24_000_000, 16


class VideoReader:
    """Iterates over the frames of a source as `(index, time, frame)`.

    The source is opened at once, so a bad one raises here. A second thread decodes ahead.

    Args:
        source: A video file, an image, a folder of images, a camera number or a URL. With
            `join`, a folder of videos or a list of files and folders.
        start: The first frame.
        stop: The frame to stop before.
        join: Read the files as one recording, in natural order, with the gaps that they state.
        wall_clock_start: When frame 0 of a recording was taken: a `datetime`, ISO 8601 text or
            Unix time. Without a zone it is local time. Joined files may state it themselves.
        fps: Replaces the source's own rate and timestamps.
        reconnect: Whether to connect again when a live source is lost, or for how many seconds
            to try. Without it, a hang-up is the end.
        max_lag: A live frame that has waited this many seconds is dropped. A caller that is
            steadily too slow is kept 0.2 s behind. With `math.inf`, none is dropped.

    Attributes:
        name: The source as messages show it, without any password or token.
        path: The local file, folder or pipe, or None. Joined files have the folder above them all.
        stem: What stands for the source in the names of files.
        damage: The damaged frames that have been read so far: `index in damage`, `damage.spans()`.
        is_joined: Whether `join` was given.
        parts: For each joined file, its `name`, and the number (`first`), `time` and `wall_clock`
            of its first frame.
        faults: The joined files that cannot be read, or not to their end, each with a message.
        fps: The mean frame rate.
        is_count_exact: True for images and MP4, which list their frames; others may estimate.
        is_live: True for cameras and for streams with no declared end.
        is_retimed: Whether `fps` was given.
        can_reread: True for files and folders. Any number of passes may then run at once.
        file_names: The file of each frame if the source is images, else None.
        stream_index: Which of the container's streams is read.

    Raises:
        OSError: The source is missing or cannot be reached. While iterating, `DamagedVideoError`.
        ValueError: It is not a video, or an argument is out of range.

    Examples:
        >>> import tempfile
        >>> from fasttrack.io.images import write_image
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     for number in range(3):
        ...         write_image(f"{folder}/{number}.png", np.zeros((48, 64), np.uint8))
        ...     [(index, time) for index, time, frame in VideoReader(folder, start=1, fps=10)]
        [(1, 0.1), (2, 0.2)]
    """

    def __init__(
        self,
        source: Source | Sequence[Source],
        start: int = 0,
        stop: int | None = None,
        *,
        join: bool = False,
        wall_clock_start: Moment | None = None,
        fps: float | None = None,
        reconnect: bool | float = True,
        max_lag: float = 1.0,
    ) -> None:
        check_reading(start, stop, fps, reconnect, max_lag)
        self.start, self.stop, self.is_retimed = start, stop, fps is not None
        self._patience_s, self._max_lag = patience_seconds(reconnect), max_lag
        self._clock = None if wall_clock_start is None else unix_time(wall_clock_start)
        self.file_names: tuple[str, ...] | None = None
        self.damage, self.is_joined, self.faults = Damage(), join, dict[Path, str]()
        self._decoder: Decoder | None = None
        self._live: LiveStream | None = None
        self._joined: JoinedVideo | None = None
        self.parts: list[Part] = []
        self._frames: ImageSequence | RecordedVideo | JoinedVideo
        self.path: Path | None
        is_one = isinstance(source, str) or not isinstance(source, Sequence)
        sources: Any = [source] if is_one else source
        if join:
            self._open_recording(source, sources, fps)
        elif is_one:
            self._open_one(sources[0], fps)
        else:
            raise TypeError("several files are read as one recording with join=True")

    @cached_property
    def frame_count(self) -> int | None:
        """How many frames the header leads us to expect in the range, or None."""
        total = self._decoder.frame_count if self._decoder else len(self.file_names or ())
        total = self._joined.frame_count if self._joined else total
        return None if self.is_live or total is None else len(range(total)[self.start : self.stop])

    @property
    def is_stills(self) -> bool:
        """Whether the source is unrelated photographs, judged from a few pairs of neighbours."""
        return isinstance(self._frames, ImageSequence) and self._frames.is_stills

    @property
    def start_time(self) -> float:
        """The container's own timestamp of frame 0 in seconds, which its sound shares."""
        return self._decoder.start_time if self._decoder else 0.0

    @property
    def wall_clock_start(self) -> float | None:
        """The Unix time of time 0, if it is known. A live source has it once a frame is read.

        There it moves a little, as a camera's clock drifts, so add the latest frame's time to it.
        """
        return self.wall_clock(0.0)

    @property
    def storage(self) -> Storage | None:
        """A video's colour tags, its stored size, and the stretch that makes its pixels square."""
        if self._joined:
            return self._joined.recording.storage
        return self._decoder.storage() if self._decoder else None

    @property
    def paths(self) -> list[Path]:
        """The joined files that are read, in order, or else `path` if there is one."""
        return [part.file.path for part in self.parts] or ([self.path] if self.path else [])

    @property
    def lag(self) -> float:
        """How many seconds the latest live frame waited between arriving and being read."""
        return self._live.backlog.lag if self._live else 0.0

    @property
    def dropped_frames(self) -> int:
        """How many live frames were dropped because the caller was behind."""
        return self._live.backlog.dropped if self._live else 0

    @property
    def reconnections(self) -> int:
        """How often a live source was lost and came back."""
        return self._live.reconnections if self._live else 0

    def wall_clock(self, time: float) -> float | None:
        """When a frame was taken.

        Args:
            time: The frame's seconds since frame 0.

        Returns:
            Unix time, or None if the source has no clock.
        """
        start = self._live.wall_clock_start if self._live else self._clock
        if self._joined:
            part = self._joined.part_at(time, attrgetter("time"))
            start, time = part.wall_clock, time - part.time
        return None if start is None else start + time

    def file_of(self, index: int) -> tuple[str, int]:
        """Where a frame came from.

        Args:
            index: The frame's number.

        Returns:
            The file's name, with its folders below `path` if it is joined, and the frame's number
            in that file.
        """
        if self._joined is None:
            return (self.file_names[index], 0) if self.file_names else (self.name, index)
        part = self._joined.part_at(index, attrgetter("first"))
        return part.name, index - part.first

    def __iter__(self) -> Generator[TimedFrame, None, None]:
        return self._released_after(self.between(self.start, self.stop))

    def between(self, start: int, stop: int | None) -> Generator[TimedFrame, None, None]:
        """Frames `start` to `stop` - 1 of the source, whatever the reader's own range.

        A range that begins at or soon after the end of the last one needs no seek.

        Args:
            start: The lowest frame number.
            stop: One past the highest, or None for the end.

        Returns:
            An iterator of `TimedFrame`.
        """
        if self._live is None:
            frames = self._frames.forwards(start, stop)
            return read_ahead(frames, may_block=not self.can_reread, depth_for=_frames_ahead)
        return self._live_frames(self._live, start, stop)

    def backwards(self, start: int, stop: int) -> Generator[TimedFrame, None, None]:
        """Frames `stop` - 1 down to `start`, in memory that does not grow with their number.

        Args:
            start: The lowest frame number.
            stop: One past the highest.

        Returns:
            An iterator of `TimedFrame`.

        Raises:
            ValueError: The source cannot be read again.
        """
        if not self.can_reread:
            raise ValueError(f"only files can be read backwards, and {self.name} is not one")
        return read_ahead(self._frames.backwards(start, stop))

    def scan(self, start: int | Segment, stop: int | None = None) -> Scan:
        """Frames `start` to `stop` - 1, with no conversion to BGR until it is asked for.

        Args:
            start: The lowest frame number, or one of `segments` from any reader of this file.
            stop: One past the highest, or None for the end. A segment has its own.

        Returns:
            An iterator of `(index, time, picture)`, which can leave frames undecoded.

        Raises:
            ValueError: The source cannot be read again.
        """
        if not self.can_reread:
            raise ValueError(f"only files can be scanned, and {self.name} is not one")
        segment = start if isinstance(start, Segment) else Segment(start, stop)
        _check_range(segment.start, segment.stop)
        return Scan(segment.start, partial(self._frames.scan, segment))

    def segments(
        self, seconds: float, start: int | None = None, stop: int | None = None
    ) -> list[Segment]:
        """The reader's range, cut on the file's keyframes into pieces that are scanned apart.

        Args:
            seconds: The least length of a piece.
            start: With `stop`, another range than the reader's own.
            stop: One past that range's last frame, or None for the end.

        Returns:
            Segments in order. The last frame of each is the first of the next. There is only one
            if the source is short or cannot be sought reliably.

        Raises:
            ValueError: `seconds` is not positive.
        """
        if not seconds > 0:
            raise ValueError(f"a segment lasts a positive number of seconds, got {seconds}")
        start, stop = (self.start, self.stop) if start is None else (start, stop)
        if not self.can_reread or seconds == math.inf:
            return [Segment(start, stop)]
        return self._frames.segments(start, stop, seconds)

    def opener(self) -> Callable[[], VideoReader]:
        """A function that opens this file again. It can be pickled for another process."""
        assert self.path is not None
        source: Any = self._joined.recording if self._joined else self.path.absolute()
        fps = self.fps if self.is_retimed else None
        return partial(VideoReader, source, join=self.is_joined, fps=fps)

    def fingerprint(self) -> str:
        """A digest that changes with the file, or with how its frames are timed."""
        assert self.path is not None
        files = [self.path / name for name in self.file_names or ()] or self.paths
        places = [(part.first, part.time) for part in self.parts]
        return fingerprint(list(map(size_and_time, files)), self.fps, self.is_retimed, places)

    def index_of(self, file_name: str) -> int:
        """Find an image among the frames.

        Args:
            file_name: Its name, with or without its folder and suffix.

        Returns:
            Its frame number.

        Raises:
            ValueError: There is no such image, or the source is not images.
        """
        if not isinstance(self._frames, ImageSequence):
            raise ValueError(f"{self.name} is a video, so it holds no image named {file_name!r}")
        return self._frames.index_of(file_name)

    def count_frames(self) -> int:
        """The true number of frames in the range, decoding them if the header only estimates.

        Raises:
            ValueError: The source is live and no `stop` was given.
        """
        with closing(self):
            if self.is_live and self.stop is None:
                raise ValueError(f"{self.name} is live, so its frames cannot be counted")
            return (self.is_count_exact and self.frame_count) or sum(1 for _ in self)

    def close(self) -> None:
        """Release the source; iterating to the end does so too. Ends a pass over a live one."""
        (self._live or self._frames).close()

    def _open_one(self, source: Source, fps: float | None) -> None:
        self._where = where = locate(source)
        self.name, self.stem = source_name(where), source_stem(where)
        self.path = where if isinstance(where, Path) else None
        if self.path and (self.path.is_dir() or _is_one_image(self.path)):
            self._open_images(self.path, fps)
        else:
            self._open_video(fps)
        if self.is_live and self._clock is not None:
            self.close()
            raise ValueError(f"{self.name} is live, so it has this machine's clock and no other")

    def _open_recording(self, given: object, sources: Sequence[Source], fps: float | None) -> None:
        from fasttrack.io.joining.joined import JoinedVideo
        from fasttrack.io.joining.survey import Recording, survey

        # Another process is handed what the first one found.
        is_known = isinstance(given, Recording)
        recording, decoders = (given, {}) if is_known else survey(sources, fps, self._clock)
        assert isinstance(recording, Recording)
        self._frames = self._joined = JoinedVideo(recording, decoders, self.is_retimed, self.damage)
        self.name, self.path, self.stem = recording.name, recording.folder, recording.folder.name
        self.fps, self.parts, self.faults = recording.fps, recording.parts, recording.faults
        self.is_live, self.can_reread, self.is_count_exact = False, True, True
        self.stream_index = recording.parts[0].file.stream_index

    def _open_images(self, path: Path, fps: float | None) -> None:
        self.fps = fps or DEFAULT_FPS
        self._frames = ImageSequence(path, self.name, self.fps)
        self.file_names = tuple(image.name for image in self._frames.paths)
        self.is_live, self.can_reread, self.is_count_exact = False, True, True
        self.stream_index = 0

    def _open_video(self, fps: float | None) -> None:
        from fasttrack.io.decoding.recorded import RecordedVideo

        self._decoder = decoder = self._connect()
        self.fps = fps or decoder.fps or DEFAULT_FPS
        self._frames = RecordedVideo(
            decoder, self.name, self.fps, self.is_retimed, self.damage.note
        )
        self.is_live, self.can_reread = decoder.is_live, decoder.is_seekable
        self.is_count_exact, self.stream_index = decoder.is_count_exact, decoder.stream_index
        if self.is_live:
            self._receive(decoder)

    def _connect(self) -> Decoder:
        from fasttrack.io.decoding.decoder import Decoder

        where, name = self._where, self.name
        if self.path and self.path.is_file():
            return Decoder(where, name)
        return call_interruptibly(lambda: Decoder(where, name))

    def _receive(self, decoder: Decoder) -> LiveStream:
        from fasttrack.io.live.stream import LiveStream

        assert not isinstance(self._where, Path)
        fps = self.fps if self.is_retimed else None
        self._live = LiveStream(
            decoder, self._where, self.name, self._patience_s, self._max_lag, fps, self.damage
        )
        weakref.finalize(self, self._live.close)
        return self._live

    def _live_frames(
        self, live: LiveStream, start: int, stop: int | None
    ) -> Generator[TimedFrame, None, None]:
        """A generator, so that the reader, whose end hangs up, lives as long as the pass."""
        live = self._receive(self._connect()) if live.closed.is_set() else live
        yield from live.forwards(start, stop)

    def _released_after(
        self, frames: Generator[TimedFrame, None, None]
    ) -> Generator[TimedFrame, None, None]:
        with closing(self):
            yield from frames


def read_frames(
    source: Source, start: int = 0, stop: int | None = None
) -> Generator[NDArray[np.uint8], None, None]:
    """The pictures alone of a `VideoReader`.

    Args:
        source: A video file, an image, a folder of images, a camera number or a URL.
        start: The first frame.
        stop: The frame to stop before.

    Returns:
        An iterator of (H, W, 3) BGR uint8 arrays.

    Raises:
        OSError: The source is missing or cannot be reached. While iterating, `DamagedVideoError`.
        ValueError: It is not a video, or the range is not one.

    Examples:
        >>> import tempfile
        >>> from fasttrack.io.images import write_image
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     write_image(f"{folder}/0.png", np.zeros((48, 64), np.uint8))
        ...     [frame.shape for frame in read_frames(folder)]
        [(48, 64, 3)]
    """
    return (timed.frame for timed in VideoReader(source, start, stop))


def check_reading(
    start: int, stop: int | None, fps: float | None, reconnect: bool | float, max_lag: float
) -> None:
    """Raise `ValueError` for arguments of `VideoReader` that no source could meet."""
    _check_range(start, stop)
    if fps is not None and not 0 < fps < math.inf:
        raise ValueError(f"fps must be positive, got {fps}")
    if not reconnect >= 0:
        raise ValueError(f"reconnect is True, False or a number of seconds, got {reconnect}")
    if not max_lag >= 0:
        raise ValueError(f"max_lag is a number of seconds, got {max_lag}")


def patience_seconds(reconnect: bool | float) -> float:
    """For how long `reconnect` asks to try."""
    return math.inf if reconnect is True else float(reconnect)


def _check_range(start: int, stop: int | None) -> None:
    if start < 0 or (stop is not None and stop < start):
        raise ValueError(f"need 0 <= start <= stop, got start={start} and stop={stop}")


def _frames_ahead(first: TimedFrame) -> int:
    return min(READ_AHEAD_BYTES // first.frame.nbytes, MAX_FRAMES_AHEAD) * (thread_count() > 1)


def _is_one_image(path: Path) -> bool:
    return is_image(path) and not is_animation(path)
