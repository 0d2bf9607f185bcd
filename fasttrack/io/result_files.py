"""Reading a result CSV back, as columns."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path

import numpy as np

from fasttrack.core.arrays import Array, Bools
from fasttrack.core.limits import MAX_COORDINATE
from fasttrack.io.box_files import Table, column_name, read_table
from fasttrack.io.csv_cells import plain_text
from fasttrack.io.writers.table import CAMERA_COLUMNS, CSV_COLUMNS

_WHOLE = ("frame", "tracker_id", "class_id")
_CORNERS = ("x1", "y1", "x2", "y2")
_FILLED = (*_WHOLE, "time", *_CORNERS, "confidence")
_FLAGS = ("detected", "visible")
_SPARSE = ("tracking_score", *_FLAGS, "is_rider", *CAMERA_COLUMNS)
ORIGINS: tuple[str, ...] = ("wall_clock", "file", "file_frame")
_TEXT = ("label", *ORIGINS)
_WORDS = {"": "nan", "true": "1", "false": "0"}


def read_result_columns(path: str | os.PathLike[str]) -> dict[str, Array]:
    """The known columns of a result CSV, checked, in order of frame. An empty cell is NaN.

    `class_id` and `label` are always among them. A score or a flag is left out unless every row
    has it.
    """
    with suppress(ValueError):
        # A file as we write it is read in one call. The general reader is thirty times slower, but
        # takes what spreadsheets save, and names a faulty line.
        columns = _as_written(Path(path))
        if all(holds.all() for holds, _ in _checks(columns)):
            return _in_order(columns)
    table = read_table(path)
    columns = _as_saved(table)
    for holds, fault in _checks(columns):
        table.require(holds, fault)
    return _in_order(columns)


def _as_written(path: Path) -> dict[str, Array]:
    if not path.is_file():
        raise ValueError("a pipe can be read only once")
    with path.open(encoding="utf-8-sig") as file:
        header, has_rows = file.readline().rstrip("\n"), file.readline().strip()
    if not (header.startswith(CSV_COLUMNS) and has_rows):
        raise ValueError("not as we write it")
    kinds = [(name, float if name in _FILLED else object) for name in header.split(",")]
    rows = np.loadtxt(path, kinds, None, ",", skiprows=1, ndmin=1, encoding="utf-8", quotechar='"')
    columns = {name: rows[name].copy() for name, _ in kinds if name in _FILLED + _SPARSE + _TEXT}
    for name in columns.keys() & _SPARSE:
        cells, columns[name] = columns[name], np.full(len(rows), np.nan)
        columns[name][cells != ""] = cells[cells != ""]
    for name in columns.keys() & ("label", "file"):
        texts = {cell: plain_text(cell.strip()) for cell in set(columns[name])}
        columns[name] = np.fromiter(map(texts.get, columns[name]), object, len(rows))
    return columns


def _as_saved(table: Table) -> dict[str, Array]:
    if missing := [n for n in ("frame", "time", "tracker_id") if not table.has(column_name(n))]:
        raise ValueError(
            f"{table.path} has no column {missing[0]}; give a CSV from detect, track or link"
        )
    if table.rows and not any(table.text("id")):
        raise ValueError(f"{table.path} has no ids; give them with fasttrack link")
    columns: dict[str, Array] = dict(zip(_CORNERS, table.xyxy().T, strict=True))
    for name in {*_FILLED, *_SPARSE, *_TEXT} - {*_CORNERS}:
        if not table.has(known := column_name(name)):
            continue
        if name in _TEXT:
            columns[name] = np.array(table.text(known), object)
        else:
            columns[name] = table.numbers([known], _WORDS if name in _SPARSE else None)[:, 0]
    if "class_id" not in columns:
        columns["class_id"] = np.unique(columns.get("label", np.zeros(len(table))), False, True)[1]
    columns.setdefault("label", np.array([f"{n:.0f}" for n in columns["class_id"]], object))
    return columns


def _checks(columns: dict[str, Array]) -> list[tuple[Bools, str]]:
    """Which rows meet each rule."""
    frame, time, ids = columns["frame"], columns["time"], columns["tracker_id"]
    x1, y1, x2, y2 = corners = np.array([columns[name] for name in _CORNERS])
    whole = np.array([columns[name] for name in _WHOLE])
    order = np.lexsort((ids, frame))
    is_next, is_rising, is_single = np.diff(frame[order]) > 0, *np.ones((2, len(frame)), bool)
    is_rising[order[1:]] = np.where(is_next, np.diff(time[order]) >= 0, np.diff(time[order]) == 0)
    is_single[order[1:]] = is_next | (np.diff(ids[order]) != 0) | (ids[order[1:]] < 0)
    _, firsts, kinds = np.unique(columns["class_id"], True, True)
    is_hidden = columns.get("visible", np.ones(len(frame))) == 0
    is_box = (np.abs(corners) <= MAX_COORDINATE).all(axis=0) & (x1 <= x2) & (y1 <= y2)
    return [
        (((whole == whole.round()) & (abs(whole) < 2**53)).all(axis=0), "frame and ids are whole"),
        (is_box | is_hidden, f"expected x1 <= x2 and y1 <= y2, within {MAX_COORDINATE} pixels"),
        (np.isfinite(time) & is_rising, "each frame has one time, which grows with the frame"),
        (is_single, "an id is twice on one frame, as if two runs were in the file"),
        (
            columns["label"] == columns["label"][firsts][kinds],
            "this class_id had another label; change both or neither",
        ),
    ]


def _in_order(columns: dict[str, Array]) -> dict[str, Array]:
    order = np.argsort(columns["frame"], kind="stable")
    return {
        name: values[order].astype(np.int64) if name in _WHOLE else values[order]
        for name, values in columns.items()
        if name not in ("tracking_score", *_FLAGS) or not np.isnan(values).any()
    }
