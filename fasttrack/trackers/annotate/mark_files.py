"""Marks from a table, or from the annotations that CVAT exports."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from fasttrack.core.arrays import Bools, Floats
from fasttrack.io.box_files import Table, read_table
from fasttrack.io.cvat import SORTING_ADVICE, CvatTrack, is_sorted_otherwise, read_cvat
from fasttrack.trackers.annotate.marks import Kind, Mark
from fasttrack.trackers.annotate.naming import NamedMark, number_objects

if TYPE_CHECKING:
    from fasttrack.io.video import VideoReader

_CVAT_SUFFIXES = (".xml", ".zip")
_KINDS: dict[str, Kind] = {
    "": "box",
    "box": "box",
    "keyframe": "keyframe",
    "absent": "absent",
    "not": "distractor",
    "distractor": "distractor",
}
_IMAGE_COLUMN = re.compile(r"(image|img|picture|photo)(file)?(name|path|id)?|file(name|path)?|path")
# Other columns that may say where a row belongs. To ignore one would put every row on one frame.
_PLACE_COLUMN = re.compile(r".*(frame|time|image|img|file).*|[ft]|ms|sec.*|i(dx|ndex)")
_SIZE_COLUMN = re.compile(r".*(width|height|size)|(frame|image|img)[wh]")
_TRUE, _FALSE = ("1", "1.0", "true", "yes"), ("", "0", "0.0", "false", "no")


def read_marks(
    path: str | os.PathLike[str], source: VideoReader | None = None, *, frame: int = 0
) -> list[Mark]:
    """Read marks from a table with a header, or from CVAT's `.xml` or `.zip`.

    Args:
        path: The file. docs/annotating.md describes its columns.
        source: The footage. It is needed for marks that name their picture and not their frame,
            and for CVAT's boxes on a video whose pixels are not square.
        frame: The frame of a table's rows if it does not say.

    Returns:
        The marks, for an `Annotator`.

    Raises:
        ValueError: The file holds no mark, or a row is faulty or ambiguous.

    Examples:
        >>> import tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     rows = ["frame,id,x1,y1,x2,y2,mark", "0,7,40,40,90,90", "25,7,,,,,absent"]
        ...     _ = Path(folder, "marks.csv").write_text("\\n".join(rows))
        ...     marks = read_marks(Path(folder, "marks.csv"))
        >>> [(mark.frame, mark.tracker_id, mark.kind) for mark in marks]
        [(0, 7, 'box'), (25, 7, 'absent')]
    """
    return number_objects(read_named_marks(Path(path), source, frame))


def read_named_marks(path: Path, source: VideoReader | None, frame: int) -> list[NamedMark]:
    """`read_marks`, before the objects have their ids."""
    if path.suffix.lower() in _CVAT_SUFFIXES:
        marks = _from_cvat(read_cvat(path), source)
    else:
        marks = _from_table(read_table(path), source, frame)
    if not marks:
        raise ValueError(f"{path} holds no marks")
    return marks


def _from_cvat(tracks: list[CvatTrack], source: VideoReader | None) -> list[NamedMark]:
    tracks = [track for track in tracks if not all(key.outside for key in track.keyframes)]
    # CVAT counts from 0, and readers of MOT files drop an id of 0.
    offset = any(track.id == 0 for track in tracks)
    marks = []
    for track in tracks:
        name, scale = str(track.id + offset), _cvat_scale(track, source)
        is_numbered = track.image is None and track.is_exported
        if is_numbered and source and is_sorted_otherwise(source.file_names):
            raise ValueError(
                f"cannot tell which pictures of {source.name} the tracks are on: {SORTING_ADVICE},"
                " in the order of the task, or export it as CVAT for images"
            )
        for frame, xyxy, outside, _ in track.keyframes:
            if track.image and source and source.file_names:
                frame = source.index_of(track.image)
            if outside:
                marks.append(NamedMark(name, frame, None, "absent"))
            else:
                marks.append(NamedMark(name, frame, xyxy * scale, "keyframe", track.label))
            if track.image is not None:
                marks.append(NamedMark(name, frame + 1, None, "absent"))
    return marks


def _cvat_scale(track: CvatTrack, source: VideoReader | None) -> Floats:
    """From the picture that CVAT showed, which has a video's stored size, to the one we read."""
    if source is None or (storage := source.storage) is None:
        return np.ones(4)
    return np.tile(np.divide(storage.shown, track.size) if track.size else storage.stretch, 2)


def _from_table(table: Table, source: VideoReader | None, frame: int) -> list[NamedMark]:
    # In a result file, a row that is not visible is a guess, unless it was itself a mark.
    table = table.where((~table.hidden() | _flags(table, "detected")).tolist())
    kinds = _kinds(table)
    boxed = table.where([kind != "absent" for kind in kinds])
    xyxy = boxed.xyxy()
    boxed.require(np.isfinite(xyxy).all(axis=1), "a mark needs a box")
    boxed.require((xyxy[:, 2:] > xyxy[:, :2]).all(axis=1), "the box is empty or inverted")
    frames = _frames(table, source, frame)
    names, labels = _text(table, "id", "name"), _text(table, "label", "class", "classname")
    if len(set(frames)) > 1:
        table.require(list(map(bool, names)), "marks on several frames each need an id")
    # A # may begin an id or put a row aside. A picture's name has been checked above.
    is_plain = [not cells[0].startswith("#") for cells in table.rows]
    if any(is_plain) and not _IMAGE_COLUMN.fullmatch(table.names[0]):
        table.require(is_plain, "a comment or a mark? Delete the row or its #")
    boxes = iter(xyxy)
    return [
        NamedMark(name, index, None if kind == "absent" else next(boxes), kind, label)
        for name, index, kind, label in zip(names, frames, kinds, labels, strict=True)
    ]


def _kinds(table: Table) -> list[Kind]:
    words = [word.casefold() for word in _text(table, "mark")]
    table.require([word in _KINDS for word in words], "a mark is box, keyframe, absent or not")
    is_absent = table.hidden() | _flags(table, "absent") | _flags(table, "outside")
    return ["absent" if gone else _KINDS[word] for word, gone in zip(words, is_absent, strict=True)]


def _frames(table: Table, source: VideoReader | None, default: int) -> list[int]:
    image = next(filter(_IMAGE_COLUMN.fullmatch, table.names), None)
    if image and source and source.file_names:
        return [_index_of(table, row, name, source) for row, name in enumerate(table.text(image))]
    if table.has("frame"):
        frames = table.integers("frame")
        table.require(frames >= 0, "frame numbers start at 0")
        return list(frames.tolist())
    for name in table.names:
        if name == image or (_PLACE_COLUMN.fullmatch(name) and not _SIZE_COLUMN.fullmatch(name)):
            unless = ", unless they are for a folder of pictures" * (name == image)
            raise ValueError(
                f"{table.path} has a column {name!r}, but marks need one named 'frame'{unless}"
            )
    return [default] * len(table)


def _index_of(table: Table, row: int, name: str, source: VideoReader) -> int:
    try:
        return source.index_of(name)
    except ValueError as error:
        raise table.error(row, str(error)) from None


def _text(table: Table, *names: str) -> list[str]:
    """The first of these columns that the table has, or empty cells."""
    return next((table.text(name) for name in names if table.has(name)), [""] * len(table))


def _flags(table: Table, name: str) -> Bools:
    cells = [cell.casefold() for cell in _text(table, name)]
    table.require([cell in _TRUE + _FALSE for cell in cells], f"{name} must be 0 or 1")
    return np.array([cell in _TRUE for cell in cells], bool)
