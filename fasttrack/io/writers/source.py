"""What writers know of the source that the steps come from."""

from __future__ import annotations

from contextlib import closing
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from fasttrack.core.frames import as_frame
from fasttrack.io.clock import iso_time
from fasttrack.io.csv_cells import csv_text
from fasttrack.io.step import Step
from fasttrack.io.timed_frame import Storage
from fasttrack.io.video import DEFAULT_FPS, VideoReader


class Timeline(NamedTuple):
    """Where a file's frames lie on its container's clock, which its sound follows too."""

    path: Path
    video_stream: int
    first_frame_seconds: float
    speed: float  # Not 1 if the frames were given another rate than the file's own.
    time: float = 0.0  # The source's time of the file's first frame.


class SourceInfo:
    """The rate, names, sizes and clocks of a source's frames; defaults if it is not known."""

    def __init__(self, reader: VideoReader | None = None, fps: float | None = None) -> None:
        self._reader = reader
        self.fps = fps or (reader.fps if reader else DEFAULT_FPS)
        self.name = reader.stem if reader else "frame"
        self.is_live = reader is not None and reader.is_live
        self.is_repeatable = reader is None or reader.can_reread
        self.file_names = reader.file_names if reader else None
        self._is_joined = reader is not None and reader.is_joined
        self._has_clock = self.is_live or self._is_joined or self.unix_time(0.0) is not None
        self._size: tuple[int, int] | None = None

    @property
    def is_stills(self) -> bool:
        """Whether the frames are unrelated photographs."""
        return self._reader is not None and self._reader.is_stills

    @property
    def storage(self) -> Storage | None:
        """How a video's frames are stored."""
        return self._reader.storage if self._reader else None

    @cached_property
    def timelines(self) -> list[Timeline]:
        """One for each video file of the source, which can be opened again for its sound."""
        reader = self._reader
        if reader is None or reader.path is None or reader.file_names or not reader.can_reread:
            return []
        if reader.is_joined:
            return [
                Timeline(file.path, file.stream_index, file.start_time, file.speed, time)
                for file, _, _, time, _ in reader.parts
            ]
        with closing(VideoReader(reader.path)) as own:
            list(own.between(0, 1))  # A recording may begin with packets that give no frame.
            return [Timeline(reader.path, own.stream_index, own.start_time, reader.fps / own.fps)]

    def size(self, step: Step) -> tuple[int, int]:
        """The frame's width and height. A video's frame is not loaded again just for that."""
        if self._size is None or step.is_loaded or self.is_stills:
            height, width = as_frame(step.frame).shape[:2]
            self._size = width, height
        return self._size

    def unix_time(self, time: float) -> float | None:
        """When the frame at `time` was taken, if the source has a clock."""
        return self._reader.wall_clock(time) if self._reader else None

    def wall_clock(self, time: float) -> str | None:
        """The same in ISO 8601 and UTC."""
        unix = self.unix_time(time)
        return None if unix is None else iso_time(unix)

    def joined_file(self, index: int) -> tuple[str, int] | None:
        """The file of a recording that a frame came from, and its number there."""
        return self._reader.file_of(index) if self._reader and self._is_joined else None

    @property
    def origin_columns(self) -> list[str]:
        """The last columns of every table, which say when and from which file a row came."""
        return ["wall_clock"] * self._has_clock + ["file", "file_frame"] * self._is_joined

    def origin_cells(self, index: int, time: float) -> list[str]:
        """A frame's CSV cells under `origin_columns`."""
        cells = [self.wall_clock(time) or ""] if self._has_clock else []
        file = self.joined_file(index)
        return [*cells, csv_text(file[0]), str(file[1])] if file else cells

    def has_frame(self, index: int) -> bool:
        """Whether the source is known to go on to frame `index`."""
        reader = self._reader
        if reader is None or not reader.can_reread:
            return False
        if reader.stop is None and index >= reader.start + (reader.frame_count or 0):
            return False  # Proving it could take another pass over the file.
        try:
            return bool(list(reader.between(index, index + 1)))
        except (OSError, ValueError):
            return False
