"""What writers know of the source that the steps come from."""

from __future__ import annotations

from contextlib import closing
from datetime import datetime, timezone
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from fasttrack.core.frames import as_frame
from fasttrack.io.sources import source_stem
from fasttrack.io.step import Step
from fasttrack.io.video import DEFAULT_FPS, VideoReader


class Timeline(NamedTuple):
    """Where a file's frames lie on its container's clock, which its sound follows too."""

    path: Path
    video_stream: int
    first_frame_seconds: float
    speed: float  # Not 1 if the frames were given another rate than the file's own.


class SourceInfo:
    """The rate, names, sizes and clocks of a source's frames; defaults if it is not known."""

    def __init__(self, reader: VideoReader | None = None, fps: float | None = None) -> None:
        self._reader = reader
        self.fps = fps or (reader.fps if reader else DEFAULT_FPS)
        self.name = source_stem(reader.path or reader.name) if reader else "frame"
        self.is_live = reader is not None and reader.is_live
        self.is_repeatable = reader is None or reader.can_reread
        self.file_names = reader.file_names if reader else None
        self._size: tuple[int, int] | None = None

    @property
    def is_stills(self) -> bool:
        """Whether the frames are unrelated photographs."""
        return self._reader is not None and self._reader.is_stills

    @cached_property
    def timeline(self) -> Timeline | None:
        """None unless the source is a video file, which can be opened again for its sound."""
        reader = self._reader
        if reader is None or reader.path is None or reader.file_names or not reader.can_reread:
            return None
        with closing(VideoReader(reader.path)) as own:
            list(own.between(0, 1))  # A recording may begin with packets that give no frame.
            return Timeline(reader.path, own.stream_index, own.start_time, reader.fps / own.fps)

    def size(self, step: Step) -> tuple[int, int]:
        """The frame's width and height. A video's frame is not loaded again just for that."""
        if self._size is None or step.is_loaded or self.is_stills:
            height, width = as_frame(step.frame).shape[:2]
            self._size = width, height
        return self._size

    def wall_clock(self, time: float) -> str | None:
        """When a live source's clock read `time`, in ISO 8601 and UTC."""
        start = self._reader.wall_clock_start if self._reader else None
        if start is None:
            return None
        moment = datetime.fromtimestamp(start + time, timezone.utc)
        return moment.isoformat(timespec="milliseconds")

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
