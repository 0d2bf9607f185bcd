"""Detections that were saved to a file: a MOT sequence folder, a MOT file, or our CSV."""

from __future__ import annotations

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from fasttrack.core.arrays import Array, Floats, Ints
from fasttrack.core.geometry import xywh_to_xyxy
from fasttrack.core.limits import MAX_DETECTIONS
from fasttrack.io.box_files import Table, read_mot, read_rows, read_table
from fasttrack.io.text_files import read_settings, whole_number
from fasttrack.io.timed_frame import DEFAULT_FPS
from fasttrack.linking.checks import are_cameras
from fasttrack.linking.table import DETECTION, FRAME, PATH, STILL_CAMERA, ObservationTable

# Four days at 30 frames a second. Each frame takes time, with or without boxes.
MAX_FRAMES = 10_000_000
# Class names are a list, indexed by id.
MAX_NAMED_CLASSES = 1_000_000


@dataclass(frozen=True)
class SavedDetections:
    """A video's `FRAME` table, and its `DETECTION` table in order of position.

    Attributes:
        path: The file that holds the boxes.
    """

    path: Path
    frames: Array
    detections: Array
    class_names: Sequence[str] | None = None

    def table(self, interval: int | None = None) -> ObservationTable:
        """The observations of a detector that ran on every so many frames, and wherever it left a
        box. By default the interval is the greatest that fits all the boxes."""
        frames, positions = self.frames.copy(), np.unique(self.detections["position"])
        interval = interval or max(int(np.gcd.reduce(np.diff(positions))), 1)
        phases, counts = np.unique(positions % interval, return_counts=True)
        frames["is_keyframe"][phases[counts.argmax()] if len(phases) else 0 :: interval] = True
        frames["is_keyframe"][positions] = True
        unknown = np.empty((len(self.detections), 0), np.float32)
        return ObservationTable(frames, self.detections, unknown, np.empty(0, PATH))


def read_detections(source: str | os.PathLike[str], fps: float | None = None) -> SavedDetections:
    """Read saved detections. `fps` replaces the rate that they state, or else 30 is assumed."""
    if fps is not None and not 0 < fps < math.inf:
        raise ValueError(f"fps must be positive, got {fps}")
    path = Path(source)
    if path.is_dir():
        return _read_sequence(path, fps)
    if path.suffix.lower() == ".csv" and (table := read_table(path)).has("frame", "x2"):
        return _read_csv(table, fps)
    return _read_mot(path, fps or DEFAULT_FPS)


def _read_sequence(folder: Path, fps: float | None) -> SavedDetections:
    path = next(filter(Path.is_file, (folder / "det" / "det.txt", folder / "det.txt")), None)
    if path is None:
        raise FileNotFoundError(
            f"{folder} is no MOT sequence with detections: it has no det/det.txt"
        )
    settings = read_settings(info := folder / "seqinfo.ini")
    count = whole_number(settings["seqlength"], info) if "seqlength" in settings else None
    saved = _read_mot(path, fps or _rate(settings.get("framerate"), info), 0, count)
    if "imwidth" in settings and "imheight" in settings:
        saved.frames["size"] = [
            whole_number(settings[key], info) for key in ("imwidth", "imheight")
        ]
    if (folder / "camera.txt").is_file():
        saved.frames["camera"] = _read_cameras(folder / "camera.txt", len(saved.frames))
    return saved


def _rate(text: str | None, path: Path) -> float:
    if text is None:
        return DEFAULT_FPS
    if not text.replace(".", "", 1).isdecimal() or not float(text):
        raise ValueError(f"{path}: frameRate must be a positive number, got {text!r}")
    return float(text)


def _read_cameras(path: Path, count: int) -> Floats:
    """Row n maps frame n - 1 to frame n, so the first row has no use."""
    rows = read_rows(path)
    if len(rows) < count or rows.shape[1:] != (6,):
        raise ValueError(
            f"{path} needs a row of six numbers for each of {count} frames, has {rows.shape}"
        )
    is_sound = are_cameras(rows)
    if not is_sound[1:].all():
        read_table(path).require([True, *is_sound[1:]], "this is no camera's motion")
    # The files count pixels from 1, which moves a box by far less than a pixel.
    return np.vstack([STILL_CAMERA, rows[1:]])[:count]


def _read_mot(
    path: Path, fps: float, first: int | None = None, count: int | None = None
) -> SavedDetections:
    rows = read_mot(path)
    confidence = rows[:, 6] if rows.shape[1] > 6 else np.ones(len(rows))
    last = MAX_FRAMES if count is None else count
    for holds, fault in (
        (rows[:, 0] <= last, f"the frame is past the last, {last}"),
        ((rows[:, 4:6] >= 0).all(axis=1), "a width or height is negative"),
        (np.isfinite(confidence), "the confidence is no number"),
    ):
        if not holds.all():
            read_table(path).require(holds, fault)
    classes = class_numbers(rows)
    class_id = np.full(len(rows), -1) if classes is None else np.maximum(classes - 1, -1)
    # MOT's own files put -1 there when they have no confidence.
    confidence = np.ones(len(rows)) if (confidence == -1).all() else confidence
    frame, xyxy = rows[:, 0].astype(np.int64) - 1, xywh_to_xyxy(rows[:, 2:6]) - 1
    return _gather(path, frame, xyxy, confidence, class_id, fps, first, count)


def class_numbers(rows: Floats) -> Ints | None:
    """A MOT file's eighth column, unless it is missing, -1 throughout, or MOT15's positions."""
    if rows.shape[1] < 8:
        return None
    column = rows[:, 7]
    is_class = (column == np.rint(column)) & (column >= -1) & (column < 2**31)
    return column.astype(np.int64) if is_class.all() and (column >= 0).any() else None


def _read_csv(table: Table, fps: float | None) -> SavedDetections:
    table = table.where((~table.hidden()).tolist())
    frame, xyxy = table.integers("frame"), table.xyxy()
    table.require((frame >= 0) & (frame < MAX_FRAMES), f"the frame must be in 0..{MAX_FRAMES}")
    table.require((xyxy[:, 2:] >= xyxy[:, :2]).all(axis=1), "expected x1 <= x2 and y1 <= y2")
    confidence = table.numbers(["conf"])[:, 0] if table.has("conf") else np.ones(len(table))
    table.require(np.isfinite(confidence), "the confidence is no number")
    class_id, names = _classes(table)
    saved = _gather(table.path, frame, xyxy, confidence, class_id, fps or DEFAULT_FPS)
    if fps is None and table.has("time") and frame.size and np.ptp(frame):
        times, (known, rows) = table.numbers(["time"])[:, 0], np.unique(frame, return_index=True)
        is_later = np.ones(len(table), np.bool_)
        is_later[rows[1:]] = np.diff(times[rows]) > 0
        table.require(is_later & np.isfinite(times), "the time must grow with the frame")
        saved.frames["time"] = np.interp(saved.frames["index"], known, times[rows])
        saved.frames["seconds"][1:] = np.diff(saved.frames["time"])
    return replace(saved, class_names=names)


def _classes(table: Table) -> tuple[Ints, Sequence[str] | None]:
    class_id = table.integers("classid") if table.has("classid") else np.zeros(len(table), np.int64)
    if not table.has("label"):
        return class_id, None
    labels = table.text("label")
    if not table.has("classid"):
        names, class_id = np.unique(labels, return_inverse=True)
        return class_id, names.tolist()
    table.require(class_id < MAX_NAMED_CLASSES, f"class_id must be below {MAX_NAMED_CLASSES}")
    named = dict(zip(class_id.tolist(), labels, strict=True))
    return class_id, [named.get(i, str(i)) for i in range(class_id.max(initial=-1) + 1)]


def _gather(
    path: Path,
    frame: Ints,
    xyxy: Floats,
    confidence: Floats,
    class_id: Ints,
    fps: float,
    first: int | None = None,
    count: int | None = None,
) -> SavedDetections:
    """The frames run from the first box to the last, unless `first` and `count` say otherwise."""
    first = int(frame.min(initial=MAX_FRAMES)) if first is None else first
    count = int(frame.max(initial=first - 1)) + 1 - first if count is None else count
    if count > MAX_FRAMES:
        raise ValueError(f"{path} has {count} frames; the limit is {MAX_FRAMES}")
    if (crowd := np.bincount(frame - first)).max(initial=0) > MAX_DETECTIONS:
        raise ValueError(
            f"{path} has {crowd.max()} boxes on a frame; the limit is {MAX_DETECTIONS}"
        )
    frames = np.zeros(count, FRAME)
    frames["index"] = first + np.arange(count)
    frames["time"], frames["seconds"], frames["camera"] = (
        frames["index"] / fps,
        1 / fps,
        STILL_CAMERA,
    )
    found = np.empty(len(frame), DETECTION)
    found["position"], found["xyxy"], found["class_id"] = frame - first, xyxy, class_id
    found["confidence"] = found["fused"] = confidence
    found = found[(xyxy[:, 2:] > xyxy[:, :2]).all(axis=1)]  # An empty box is no object.
    return SavedDetections(path, frames, found[found["position"].argsort(kind="stable")])
