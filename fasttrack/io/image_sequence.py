"""A folder of images, or one image, read as the frames of a clip."""

from __future__ import annotations

from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, suppress
from functools import cached_property
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fasttrack.core.settings import thread_count
from fasttrack.io.bit_depth import apply_table, display_table, sample_positions
from fasttrack.io.images import list_images, page_count, read_pixels
from fasttrack.io.prefetch import read_ahead
from fasttrack.io.scan import ScannedFrame, Segment, Skipping
from fasttrack.io.stills import are_unrelated
from fasttrack.io.timed_frame import DamagedVideoError, TimedFrame


class ImageSequence:
    """The images at `path`, numbered in order and timed at `fps`."""

    def __init__(self, path: Path, name: str, fps: float) -> None:
        self.paths = _frame_files(path)
        self._name, self._fps = name, fps

    @cached_property
    def is_stills(self) -> bool:
        """Whether the images are unrelated photographs."""
        return are_unrelated(self.paths)

    def index_of(self, file_name: str) -> int:
        """The frame of a file, given with or without its folder and suffix."""
        index = self._indices.get(file_name, self._indices.get(PureWindowsPath(file_name).name))
        if index is None:
            raise ValueError(f"{self._name} holds no image named {file_name!r}")
        return index

    def forwards(self, start: int, stop: int | None) -> Generator[TimedFrame, None, None]:
        """Frames `start` to `stop` - 1."""
        if start >= len(self.paths):
            raise ValueError(f"{self._name} has no frame {start}")
        yield from map(self._read, range(len(self.paths))[start:stop])

    def backwards(self, start: int, stop: int) -> Generator[TimedFrame, None, None]:
        """Frames `stop` - 1 down to `start`."""
        yield from map(self._read, reversed(range(len(self.paths))[start:stop]))

    def scan(self, segment: Segment, skipping: Skipping) -> Generator[ScannedFrame, None, None]:
        """The frames of a segment, of which none is ever skipped."""
        frames = self.forwards(segment.start, segment.stop)
        with closing(read_ahead(frames) if thread_count() > 1 else frames) as frames:
            yield from map(ScannedFrame._make, frames)

    def segments(self, start: int, stop: int | None, seconds: float) -> list[Segment]:
        """The range in pieces of at least `seconds`, each ending on the next one's first frame."""
        length = max(round(min(seconds * self._fps, len(self.paths))), 1)
        starts = range(len(self.paths))[start:stop][length : -max(length - 1, 1) : length]
        return list(map(Segment, [start, *starts], [*(index + 1 for index in starts), stop]))

    def close(self) -> None:
        """Nothing is held open."""

    @cached_property
    def _indices(self) -> dict[str, int]:
        numbered = list(enumerate(self.paths))
        return {path.stem: n for n, path in numbered} | {path.name: n for n, path in numbered}

    @cached_property
    def _table(self) -> NDArray[np.uint8]:
        """One scale for every 16-bit frame, so that the clip does not flicker."""
        return display_table(
            _deep_pictures(self.paths[n] for n in sample_positions(len(self.paths)))
        )

    def _read(self, index: int) -> TimedFrame:
        try:
            pixels = read_pixels(self.paths[index])
        except ValueError as error:
            raise DamagedVideoError(f"{self._name} is damaged at frame {index}: {error}") from None
        if pixels.dtype == np.uint16:
            pixels = apply_table(pixels, display_table([pixels]) if self.is_stills else self._table)
        return TimedFrame(index, index / self._fps, pixels)


def _deep_pictures(paths: Iterable[Path]) -> Iterator[NDArray[Any]]:
    for path in paths:
        with suppress(ValueError):  # A broken file is reported when its turn comes.
            if (pixels := read_pixels(path)).dtype == np.uint16:
                yield pixels


def _frame_files(path: Path) -> list[Path]:
    if not path.is_dir():
        if (pages := page_count(path)) > 1:
            raise ValueError(f"{path} holds {pages} pictures; save them as a folder of images")
        return [path]
    images = list_images(path)
    if not images:
        raise ValueError(f"the folder {path} holds no images")
    by_stem: dict[str, Path] = {}
    for image in images:
        # Masks or converted copies would be read as frames.
        if (first := by_stem.setdefault(image.stem, image)) is not image:
            raise ValueError(f"{first} and {image.name} are both frame {image.stem}; keep one")
    return images
