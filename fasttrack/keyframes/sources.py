"""What `VideoDetector.process` reads."""

from __future__ import annotations

import os
import time
from collections.abc import Generator, Iterable
from itertools import islice
from typing import Any

from fasttrack.core.arrays import FrameLike
from fasttrack.keyframes.analysis import ASSUMED_FPS

Source = str | int | os.PathLike[str] | Iterable[Any]
TimedFrames = Generator[tuple[int, float, FrameLike], None, None]

# When a file is played at its own pace, a frame that is this late is dropped, as a camera's is.
LATE_SECONDS = 0.25


def open_source(source: Source, start: int, stop: int | None) -> Iterable[Any]:
    """A reader for a path, camera number or URL; any other iterable as it is."""
    if start < 0 or (stop is not None and stop < start):
        raise ValueError(f"need 0 <= start <= stop, got start={start} and stop={stop}")
    if isinstance(source, str | int | os.PathLike):
        from fasttrack.io.video import VideoReader

        return VideoReader(source, start, stop)
    shape = getattr(source, "shape", (0,) * 4)
    if not isinstance(source, Iterable) or len(shape) < 3 or shape[2:] in ((1,), (3,), (4,)):
        raise TypeError(
            "process() takes a path, a camera number or an iterable of frames, got "
            f"{type(source).__name__}; for one frame, call update()"
        )
    return source


def timed_frames(items: Iterable[Any], start: int, stop: int | None, play: bool) -> TimedFrames:
    """``(index, time, frame)`` from a reader, from bare frames or from such triples.

    With `play`, a frame that has a time is held back until then, and dropped if it is late.
    """
    origin = None
    for position, item in enumerate(_in_range(items, start, stop), start):
        if not (isinstance(item, tuple) and len(item) == 3):
            yield position, position / ASSUMED_FPS, item
            continue
        if play:
            origin = time.monotonic() - item[1] if origin is None else origin
            wait = origin + item[1] - time.monotonic()
            if wait < -LATE_SECONDS:
                continue
            time.sleep(max(wait, 0.0))
        yield item


def _in_range(items: Any, start: int, stop: int | None) -> Iterable[Any]:
    """A reader counts the source's frames and may seek; any other iterable counts its items."""
    if not hasattr(items, "between"):
        return islice(items, start, stop)
    if not start and stop is None:
        return items
    return items.between(*range_within(items, start, stop))


def range_within(reader: Any, start: int, stop: int | None) -> tuple[int, int | None]:
    """The part of a range of frames that is also in a reader's own."""
    first, stops = max(start, reader.start), [s for s in (stop, reader.stop) if s is not None]
    return first, max(min(stops), first) if stops else None
