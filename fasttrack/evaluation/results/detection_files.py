"""Result files with many boxes a frame, in the formats of MOTChallenge and ImageNet VID."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np

from fasttrack.core.arrays import Ints
from fasttrack.evaluation.datasets import mot
from fasttrack.evaluation.datasets.clips import MultiClip
from fasttrack.evaluation.datasets.labels import first_file
from fasttrack.evaluation.datasets.vid import VID_CORNER_SHIFT
from fasttrack.evaluation.detection.classes import translated_ids
from fasttrack.evaluation.detection.tables import NO_CLASS, BoxTable
from fasttrack.evaluation.results.trajectory_files import ResultFiles, write_lines
from fasttrack.io.box_files import read_rows
from fasttrack.io.writers.mot import mot_lines
from fasttrack.linking.saved import class_numbers

# The last two of ten columns in the files of `fasttrack detect`. Their class numbers are the
# detector's, and their pixels count from 1.
_DETECT_ENDING = (1, -1)


def write_detections(folder: Path, clip: MultiClip, found: BoxTable) -> Path:
    """Store a clip's boxes as ``data/<clip>.txt``, which is where TrackEval looks."""
    path = folder / "data" / f"{clip.name}.txt"
    if clip.has_own_classes:
        write_lines(_names_path(path), clip.class_names)
    else:
        _names_path(path).unlink(missing_ok=True)
    write_lines(path, _vid_lines(clip, found) if clip.layout == "vid" else _mot_lines(clip, found))
    return path


def join_vid_files(folder: Path, clips: Sequence[MultiClip]) -> None:
    """Write ``vid.txt``, the one file for all clips that ImageNet VID's toolkit takes."""
    texts = ((folder / "data" / f"{clip.name}.txt").read_text() for clip in clips)
    write_lines(folder / "vid.txt", (line for text in texts for line in text.splitlines()))


def read_detections(
    files: ResultFiles, clips: Sequence[MultiClip], notes: list[str] | None = None
) -> list[BoxTable]:
    """The stored boxes of each clip. `notes` gets how classes without names were taken."""
    read_vid = lru_cache(maxsize=1)(_read_vid)  # All clips may share one large file.
    tables = []
    for clip in clips:
        path = files.find(clip)[0]
        if clip.layout == "vid":
            table = read_vid(path, clip.frames_in_dataset, len(clip.class_names))
            start, stop = np.searchsorted(table.frame, np.add([0, len(clip)], clip.frames_before))
            part = table[start:stop]
            frame = part.frame - clip.frames_before
            tables.append(BoxTable.of(frame, part.xyxy, part.confidence, part.class_id))
        else:
            table, note = _read_mot(path, clip)
            tables.append(table)
            if note and notes is not None and note not in notes:
                notes.append(note)
    return tables


def _names_path(path: Path) -> Path:
    return path.with_name(f"{path.stem}.{mot.NAMES_FILE}")


def _mot_lines(clip: MultiClip, found: BoxTable) -> list[str]:
    """In the form of the clip's own labels: with their pixel origin, and classes if they have."""
    ending = ["{0:.4f},{1},1"] if clip.has_own_classes else []
    frames = replace(found, xyxy=found.xyxy + clip.origin - 1).to_frames(len(clip))
    return "".join(mot_lines(*frame, *ending) for frame in enumerate(frames)).splitlines()


def _read_mot(path: Path, clip: MultiClip) -> tuple[BoxTable, str]:
    """The boxes with the clip's class ids or `NO_CLASS`, and a note if the classes had no names."""
    table, rows = mot.read_mot_rows(path, clip.origin)
    if clip.has_known_length and (last := int(table.frame.max(initial=0)) + 1) > len(clip):
        raise ValueError(f"{path} has frame {last}, but {clip.name} has {len(clip)} frames")
    from_detect = rows.shape[1] == 10 and bool((rows[:, 8:] == _DETECT_ENDING).all())
    if from_detect or path.parent.parent.suffix == mot.EXPORT_SUFFIX:
        table = replace(table, xyxy=table.xyxy + clip.origin - 1)
    classless = replace(table, class_id=np.full(len(table), NO_CLASS))
    if (numbers := class_numbers(rows)) is None:
        return classless, ""
    note = ""
    if names_path := first_file(_names_path(path), path.with_name(mot.NAMES_FILE)):
        names: Sequence[str] = mot.read_class_names(names_path)
        mot.require_named(numbers, path, names_path, len(names))
    elif clip.has_own_classes and not from_detect and _are_lines(numbers, len(clip.class_names)):
        names = clip.class_names
        note = f"its classes are taken as numbered in the dataset's {mot.NAMES_FILE}"
    else:
        advice = f"every box counts, since no {mot.NAMES_FILE} beside its files names their classes"
        return classless, advice if numbers.min() < numbers.max() else ""
    class_id = translated_ids(names, clip.class_names)[numbers - 1]
    return replace(table, class_id=class_id)[class_id != NO_CLASS], note


def _are_lines(numbers: Ints, line_count: int) -> bool:
    return bool(numbers.min() >= 1 and numbers.max() <= line_count)


def _vid_lines(clip: MultiClip, found: BoxTable) -> list[str]:
    """Frame in the dataset and class, both from 1; confidence; first and last pixel."""
    columns = [found.frame + clip.frames_before + 1, found.class_id + 1, found.confidence]
    rows = np.column_stack([*columns, found.xyxy - VID_CORNER_SHIFT]).tolist()
    pattern = "%d %d %.4f %.2f %.2f %.2f %.2f"
    return [pattern % tuple(row) for row in rows]


def _read_vid(path: Path, frame_count: int, class_count: int) -> BoxTable:
    rows = read_rows(path)
    if len(rows) == 0:
        return BoxTable.of([], [])
    if rows.shape[1] == 8:  # The challenge's tracking task puts an id after the class.
        rows = np.delete(rows, 2, axis=1)
    if rows.shape[1] != 7:
        raise ValueError(
            f"{path} has {rows.shape[1]} numbers a row; expected frame, class, confidence,"
            " xmin, ymin, xmax, ymax"
        )
    numbers = rows[:, :2]
    sound = (
        (numbers == np.round(numbers)) & (numbers >= 1) & (numbers <= (frame_count, class_count))
    )
    if len(odd := np.flatnonzero(~(sound.all(axis=1) & np.isfinite(rows).all(axis=1)))):
        raise ValueError(
            f"{path}: row {odd[0] + 1} is {rows[odd[0]].tolist()}; the dataset has frames 1 to"
            f" {frame_count} and classes 1 to {class_count}"
        )
    rows = rows[np.argsort(rows[:, 0], kind="stable")]
    return BoxTable.of(rows[:, 0] - 1, rows[:, 3:] + VID_CORNER_SHIFT, rows[:, 2], rows[:, 1] - 1)
