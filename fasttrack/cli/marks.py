"""The boxes that `fasttrack track` starts from, as typed or from a file."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence
from itertools import compress, count
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fasttrack.core.arrays import Floats
from fasttrack.core.geometry import xywh_to_xyxy
from fasttrack.io.box_files import read_table
from fasttrack.io.video import VideoReader
from fasttrack.trackers.annotate import Mark

# Ids stay within what other tools' 32-bit columns hold.
_ID = re.compile(r"[0-9]{1,9}")
_BOX = re.compile(r"(?:(?P<name>[^=]+)=)?(?P<box>[^=@]+)(?:@\s*(?P<frame>[0-9]{1,15}))?")


class NamedBox(NamedTuple):
    """A box on a frame. Boxes with the same name are one object; without one, each is its own."""

    name: str
    frame: int
    xyxy: Floats
    label: str = ""


def parse_box(text: str, default_frame: int, *, xywh: bool = False) -> NamedBox:
    """Read ``[NAME=]A,B,C,D[@FRAME]``."""
    match = _BOX.fullmatch(text.strip())
    try:
        values = (
            [float(word) for word in re.split(r"\s*,\s*|\s+", match["box"].strip("()[] "))]
            if match
            else []
        )
    except ValueError:
        values = []
    if match is None or len(values) != 4 or not all(map(math.isfinite, values)):
        option, form = ("--xywh", "X,Y,W,H") if xywh else ("--xyxy", "X1,Y1,X2,Y2")
        raise ValueError(f"{option} takes {form} or NAME={form}@FRAME, got {text!r}")
    xyxy = xywh_to_xyxy(values) if xywh else np.array(values)
    return NamedBox((match["name"] or "").strip(), int(match["frame"] or default_frame), xyxy)


def read_marks(path: Path, default_frame: int) -> list[NamedBox]:
    """Read a table with a header: the box's columns, and optionally `frame`, `id`, `label`."""
    table = read_table(path)
    xyxy = table.xyxy()
    table.require(np.isfinite(xyxy).all(axis=1), "a mark needs a box")
    table.require((xyxy[:, 2:] > xyxy[:, :2]).all(axis=1), "the box is empty or inverted")
    if not table.has("frame") and (odd := [n for n in table.names if re.search("frame|time", n)]):
        raise ValueError(f"{path} has a column {odd[0]!r}, but marks need one named 'frame'")
    frames = table.integers("frame") if table.has("frame") else np.full(len(table), default_frame)
    table.require(frames >= 0, "frame numbers start at 0")
    column = next((name for name in ("id", "name") if table.has(name)), None)
    names = table.text(column) if column else [""] * len(table)
    if len(set(frames.tolist())) > 1:
        table.require(list(map(bool, names)), "marks on several frames each need an id")
    labels = table.text("label") if table.has("label") else [""] * len(table)
    rows = zip(names, frames.tolist(), xyxy, labels, strict=True)
    return [NamedBox(*row) for row in compress(rows, ~table.hidden())]


def number_objects(boxes: Sequence[NamedBox]) -> tuple[list[Mark], dict[int, str]]:
    """Marks, and the labels by id. A name that is a number is the id; others count from 1."""
    ids = {box.name: int(box.name) for box in boxes if _ID.fullmatch(box.name)}
    free = _unused(set(ids.values()))
    marks, names = [], {}
    for name, frame, xyxy, label in boxes:
        if not name or name not in ids:
            ids[name] = next(free)
            names[ids[name]] = name
        if label:
            names[ids[name]] = label
        marks.append(Mark(frame, ids[name], xyxy))
    return marks, {number: name for number, name in names.items() if name}


def check_marks(marks: Sequence[Mark], reader: VideoReader) -> None:
    """Refuse a mark past the end or outside its frame now, not when the run gets there."""

    def shape(index: int) -> tuple[int, ...]:
        [timed] = reader.between(index, index + 1)
        return timed.frame.shape

    usual = shape(max(mark.frame for mark in marks))
    for mark in marks:
        try:
            mark.box(usual)
        except ValueError:
            mark.box(shape(mark.frame))  # Its own frame may be larger.


def _unused(taken: set[int]) -> Iterator[int]:
    return (number for number in count(1) if number not in taken)
