"""Linking a whole table of observations, and `link`, which does so for a file."""

from __future__ import annotations

import numbers
import os
from collections.abc import Generator, Iterator
from typing import NoReturn

from fasttrack.io.run import Run
from fasttrack.io.step import Step
from fasttrack.linking.model import MEMORY_SECONDS, Ids, TrackModel, check_memory
from fasttrack.linking.offline import Block, OfflineLinker
from fasttrack.linking.online import OnlineLinker
from fasttrack.linking.saved import SavedDetections, read_detections
from fasttrack.linking.table import ObservationTable, as_detections

# A long table is taken in pieces of this many frames.
PIECE_FRAMES = 256


def link(
    source: str | os.PathLike[str],
    interval: int | None = None,
    *,
    online: bool = False,
    fps: float | None = None,
    memory: float = MEMORY_SECONDS,
    model: str | os.PathLike[str] | None = None,
) -> Run:
    """Give ids to saved detections, drop the false ones, and smooth and fill the rest.

    Args:
        source: A MOT sequence folder, with an optional ``camera.txt``; a MOT file; or our CSV.
        interval: The detector ran on every so many frames. By default the boxes show that.
        online: Use only each frame and those before it, as a `BoxTracker` does.
        fps: The frame rate, in place of the one that the source states, or else of 30.
        memory: The seconds for which a hidden object keeps its id.
        model: A file from ``fasttrack train linker``.

    Returns:
        A generator with a `Step` for each frame. The steps have no pictures.

    Raises:
        FileNotFoundError: There is no such file.
        ValueError: An argument is out of range, or a row is malformed. The message has its line.

    Examples:
        >>> import pathlib, tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     path = pathlib.Path(folder, "det.txt")
        ...     rows = [f"{frame},-1,{10 + frame},20,30,60,0.9" for frame in (1, 3, 5, 7)]
        ...     _ = path.write_text("\\n".join(rows))
        ...     [step.detections.tracker_id.tolist() for step in link(path)]
        [[1], [1], [1], [1], [1], [1], [1]]
    """
    if interval is not None and not (isinstance(interval, numbers.Integral) and interval >= 1):
        raise ValueError(f"interval must be a whole number of frames, at least 1, got {interval!r}")
    check_memory(memory)
    saved, linking = read_detections(source, fps), link_online if online else link_offline
    return Run(_steps(saved, linking(saved.table(interval), TrackModel(model), memory)))


def link_offline(
    table: ObservationTable,
    model: TrackModel,
    memory: float = MEMORY_SECONDS,
    min_confidence: float | None = None,
) -> Iterator[Block]:
    """The tracks of a whole video, with hindsight."""
    linker = OfflineLinker(model, memory, min_confidence, Ids())
    for start in range(0, len(table.frames), PIECE_FRAMES):
        yield from linker.add(table.between(start, start + PIECE_FRAMES))
    yield from linker.flush()


def link_online(
    table: ObservationTable, model: TrackModel, memory: float = MEMORY_SECONDS
) -> Iterator[Block]:
    """The tracks of a whole video from its boxes, each frame's from those up to it."""
    linker, ids, time = OnlineLinker(model, memory), Ids(), 0.0
    columns = [table.detections[name].copy() for name in ("xyxy", "confidence", "class_id")]
    for position, (seconds, shot, size, camera, rows) in enumerate(table.by_frame()):
        linker.advance(time := time + seconds, shot, size, camera)
        if rows is not None:
            linker.link(*(column[rows] for column in columns))
        results = linker.report(*linker.estimate(), ids)
        yield Block(position, table.frames[position : position + 1], results)


def _steps(saved: SavedDetections, blocks: Iterator[Block]) -> Generator[Step, None, None]:
    for block in blocks:
        frames = block.frames[["index", "time", "is_keyframe"]].tolist()
        objects = as_detections(block.rows, block.by_frame(), saved.class_names)
        for (index, time, is_keyframe), found in zip(frames, objects, strict=True):
            found.tracking_score = None
            yield Step(index, time, _no_picture, found, is_keyframe)


def _no_picture() -> NoReturn:
    raise ValueError("steps from saved detections have no pictures")
