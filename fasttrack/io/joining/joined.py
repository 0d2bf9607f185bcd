"""The frames of several files, numbered and timed as those of one."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from fasttrack.io.damage import Damage
from fasttrack.io.decoding.decoder import Decoder
from fasttrack.io.decoding.recorded import LENGTH_TOLERANCE, RecordedVideo
from fasttrack.io.joining.survey import Recording
from fasttrack.io.joining.timeline import Part
from fasttrack.io.scan import ScannedFrame, Segment, Skipping
from fasttrack.io.timed_frame import DEFAULT_FPS, DamagedVideoError, TimedFrame

_Frame = TypeVar("_Frame", TimedFrame, ScannedFrame)
# A file's position in the recording, and a range of its own frames.
_Piece = tuple[int, Segment]


@dataclass(frozen=True)
class _JoinedSegment(Segment):
    pieces: tuple[_Piece, ...] = field(default=(), repr=False, compare=False)


class JoinedVideo:
    """What `RecordedVideo` gives of one file, for a recording. Files are opened as they are due.

    Args:
        decoders: Those that have already listed their files.
    """

    def __init__(
        self, recording: Recording, decoders: dict[Path, Decoder], is_retimed: bool, damage: Damage
    ) -> None:
        self.recording, self._parts = recording, recording.parts
        self.frame_count = self._parts[-1].first + self._parts[-1].file.frames
        self._decoders, self._is_retimed, self._damage = decoders, is_retimed, damage
        self._videos: dict[int, RecordedVideo] = {}

    def part_at(self, value: float, key: Callable[[Part], float]) -> Part:
        """The last file that begins at or before a frame or a time."""
        return self._parts[max(bisect_right(self._parts, value, key=key) - 1, 0)]

    def forwards(self, start: int, stop: int | None) -> Generator[TimedFrame, None, None]:
        """Frames `start` to `stop` - 1."""
        for number, own in self._pieces(start, stop):
            read = partial(self._video(number).forwards, own.start, own.stop)
            yield from self._placed(number, own, read, TimedFrame)

    def backwards(self, start: int, stop: int) -> Generator[TimedFrame, None, None]:
        """Frames `stop` - 1 down to `start`."""
        for number, own in reversed(self._pieces(start, stop)):
            part, video = self._parts[number], self._video(number)
            with closing(video), closing(video.backwards(own.start, own.stop or 0)) as frames:
                for index, time, frame in frames:
                    yield TimedFrame(part.first + index, part.time + time, frame)

    def scan(self, segment: Segment, skipping: Skipping) -> Generator[ScannedFrame, None, None]:
        """The frames of a segment."""
        pieces = segment.pieces if isinstance(segment, _JoinedSegment) else None
        for number, own in pieces or self._pieces(segment.start, segment.stop):
            skipping.origin = self._parts[number].first
            read = partial(self._video(number).scan, own, skipping)
            yield from self._placed(number, own, read, ScannedFrame)

    def segments(self, start: int, stop: int | None, seconds: float) -> list[Segment]:
        """Long files in their own segments, and short ones together."""
        groups: list[list[_Piece]] = [[]]
        least = seconds * self.recording.fps * (1 - LENGTH_TOLERANCE)
        for number, whole in self._pieces(start, stop):
            if sum((own.stop or 0) - own.start for _, own in groups[-1]) >= least:
                groups[-1].append((number, Segment(0, 1)))
                groups.append([])
            with closing(self._video(number)) as video:
                head, *others = video.segments(whole.start, whole.stop, seconds)
            groups[-1].append((number, head))
            groups += [[(number, own)] for own in others]
        starts = [
            self._parts[number].first + own.start for (number, own), *_ in filter(None, groups)
        ]
        stops = [*(index + 1 for index in starts[1:]), stop]
        return [
            _JoinedSegment(first, end, pieces=tuple(group))
            for first, end, group in zip(starts or [start], stops, groups, strict=True)
        ]

    def close(self) -> None:
        """Release the files. A later pass opens them again."""
        for video in list(self._videos.values()):
            video.close()

    def _pieces(self, start: int, stop: int | None) -> list[_Piece]:
        if start >= self.frame_count and start != stop:
            raise ValueError(f"{self.recording.name} has no frame {start}")
        stop = self.frame_count if stop is None else stop
        ranges = (
            (max(start - part.first, 0), min(stop - part.first, part.file.frames))
            for part in self._parts
        )
        return [(number, Segment(a, b)) for number, (a, b) in enumerate(ranges) if a < b]

    def _video(self, number: int) -> RecordedVideo:
        if number not in self._videos:
            part, recording = self._parts[number], self.recording
            path, name = part.file.path, str(part.file.path)
            decoder = self._decoders.get(path) or Decoder(path, name, recording.size)
            fps = recording.fps if self._is_retimed else decoder.fps or DEFAULT_FPS

            def note(index: int, count: int) -> None:
                self._damage.note(part.first + index, count)

            self._videos[number] = RecordedVideo(decoder, name, fps, self._is_retimed, note)
        return self._videos[number]

    def _placed(
        self,
        number: int,
        own: Segment,
        read: Callable[[], Generator[_Frame, None, None]],
        kind: type[_Frame],
    ) -> Iterator[_Frame]:
        """A piece's frames. Any that were counted and do not come are damaged."""
        part, due, stop = self._parts[number], own.start, own.stop or 0
        step = part.file.seconds / part.file.frames
        time, shown = (own.start - 1) * step, None
        with suppress(DamagedVideoError), closing(read()) as frames:
            for index, time, picture in frames:
                due, shown = index + 1, shown if picture is None else picture
                yield kind(part.first + index, part.time + time, picture)  # type: ignore[arg-type]
        if stop == part.file.frames:
            self._videos[number].close()
        for index in range(due, stop):
            self._damage.note(part.first + index, 1)
            time += min(step, (part.file.seconds - time) / (part.file.frames - index + 1))
            blank: Any = np.zeros((*self.recording.size[::-1], 3), np.uint8)
            yield kind(
                part.first + index, part.time + time, blank if shown is None else np.array(shown)
            )
