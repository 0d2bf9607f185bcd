"""Where each file of a recording lies among its frames, its seconds and the time of day."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from fasttrack.io.clock import named_time

# Files state whole seconds, so one that begins this near the end of the last follows it directly.
SEAM_TOLERANCE_S = 1.0


class Surveyed(NamedTuple):
    """What one file says of itself.

    Attributes:
        frames, seconds: Its length.
        stream_index: Which of its streams is read.
        start_time: The container's timestamp of its first frame, in seconds.
        speed: Not 1 if its frames are given another rate than their own.
        tagged: The Unix time in its tags.
    """

    path: Path
    frames: int
    seconds: float
    stream_index: int
    start_time: float
    speed: float
    tagged: float | None


class Part(NamedTuple):
    """A file in its place: the number, the time and the Unix time of its first frame."""

    file: Surveyed
    name: str
    first: int
    time: float
    wall_clock: float | None


def lay_out(files: Sequence[Surveyed], names: Sequence[str], clock: float | None) -> list[Part]:
    """The files in a row, with the gaps that they state. `clock` is that of the first frame."""
    stated, is_wall_clock = _stated_starts(files)
    # Files before the first that states a time lead up to it.
    lead = next((n for n, start in enumerate(stated) if start is not None), 0)
    reading = (stated[lead] or 0.0) - sum(file.seconds for file in files[:lead])
    shift = clock - reading if clock is not None else 0.0 if is_wall_clock else None
    parts, first, time, early = [], 0, 0.0, []
    for file, name, start in zip(files, names, stated, strict=True):
        if start is not None and abs(start - reading) > SEAM_TOLERANCE_S:
            early += [name] * (start < reading)
            time, reading = time + max(start - reading, 0), start
        parts.append(Part(file, name, first, time, None if shift is None else reading + shift))
        first, time, reading = first + file.frames, time + file.seconds, reading + file.seconds
    if early:
        more = f" (as do {len(early) - 1} more)" if early[1:] else ""
        logging.getLogger("fasttrack").warning(
            "%s says that it begins before the file before it ends%s; it is read after that one,"
            " so what both show counts twice",
            early[0],
            more,
        )
    return parts


def _stated_starts(files: Sequence[Surveyed]) -> tuple[list[float | None], bool]:
    """When each file begins, by the kind of evidence that most have, and whether in Unix time."""
    by_tags = _without_repeats([file.tagged for file in files])
    by_names = _without_repeats([named_time(file.path) for file in files])
    stated = min(by_tags, by_names, key=lambda starts: starts.count(None))
    known = [(n, start) for n, start in enumerate(stated) if start is not None]
    is_running = all(a.start_time + a.seconds / 2 < b.start_time for a, b in pairwise(files))
    if len(known) > 1 or not is_running:
        return stated, bool(known)
    # The pieces of one stream keep its timestamps, which show the gaps but not the time of day.
    shift = next((start - files[n].start_time for n, start in known), 0.0)
    return [file.start_time + shift for file in files], bool(known)


def _without_repeats(starts: list[float | None]) -> list[float | None]:
    """A program that cuts a file into pieces gives each of them the time of the whole."""
    return [None if start == before else start for before, start in pairwise([None, *starts])]
