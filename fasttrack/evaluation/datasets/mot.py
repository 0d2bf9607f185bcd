"""MOTChallenge's layout, and exports in its style with classes of their own, such as CVAT's."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import numpy as np

from fasttrack.core.arrays import Floats, Ints
from fasttrack.core.geometry import xywh_to_xyxy
from fasttrack.evaluation.datasets import labels
from fasttrack.evaluation.datasets.clips import MultiClip
from fasttrack.evaluation.detection.classes import class_key
from fasttrack.evaluation.detection.tables import NO_CLASS, BoxTable
from fasttrack.io.box_files import read_mot
from fasttrack.io.images import list_images
from fasttrack.io.text_files import read_lines, read_settings, whole_number
from fasttrack.io.video import VideoReader
from fasttrack.linking.saved import MAX_FRAMES, class_numbers

NAMES_FILE = "labels.txt"
# The folders that `fasttrack detect` writes in this layout.
EXPORT_SUFFIX = ".mot"
# Class numbers from MOT16 on. A box on a person on a vehicle, a static person, a distractor or
# a reflection is not an error, nor in MOT20 is one on a vehicle without a motor.
MOT_CLASSES = range(1, 14)
MOT_PEDESTRIAN = 1
MOT_DISTRACTORS = (2, 7, 8, 12)
MOT20_DISTRACTORS = (*MOT_DISTRACTORS, 6)


def load_mot(folder: Path) -> list[MultiClip]:
    """A clip with ``gt/gt.txt`` or ``gt.txt``. A ``labels.txt`` names its classes."""
    info = folder / "seqinfo.ini"
    settings = read_settings(info)
    source = folder / settings["imdir"] if "imdir" in settings else labels.find_footage(folder)
    path = labels.first_file(folder / "gt" / "gt.txt", folder / "gt.txt")
    names_path = labels.first_file(folder / "gt" / NAMES_FILE, folder / NAMES_FILE)
    # CVAT counts pixels from 0, unlike MOTChallenge. Its exports never have a seqinfo.ini.
    is_cvat = names_path == folder / "gt" / NAMES_FILE and not settings
    origin = 0 if is_cvat and folder.suffix != EXPORT_SUFFIX else 1
    table, rows = read_mot_rows(path, origin) if path else (BoxTable.of([], []), np.empty((0, 7)))
    if path and len(table) == 0:
        raise ValueError(f"{path} holds no boxes")
    last_labelled = int(table.frame.max(initial=-1)) + 1
    frame_count = _frame_count(settings, info, source)
    if frame_count is not None and not last_labelled <= frame_count <= MAX_FRAMES:
        raise ValueError(f"{path} labels frame {last_labelled}, but there are {frame_count} frames")
    clip = MultiClip(
        name=folder.name.removesuffix(EXPORT_SUFFIX),
        layout="mot",
        source=source,
        frame_count=last_labelled if frame_count is None else frame_count,
        is_labelled=path is not None,
        truth=replace(table, confidence=np.ones(len(table)), ignored=table.confidence == 0),
        class_names=("person",),
        origin=origin,
        has_known_length=frame_count is not None,
        fps=_frame_rate(settings),
    )
    if path is None:
        return [clip]
    return [_own_classes(clip, rows, path, names_path) if names_path else _people(clip, rows, path)]


def read_mot_rows(path: Path, origin: int) -> tuple[BoxTable, Floats]:
    """A MOTChallenge file as a table, its seventh column as confidence, and the raw rows."""
    rows = read_mot(path)
    confidence = rows[:, 6] if rows.shape[1] > 6 else np.ones(len(rows))
    sound = (rows[:, 0] <= MAX_FRAMES) & (np.abs(rows[:, 1]) < 2**53) & ~np.isnan(confidence)
    if len(odd := np.flatnonzero(~sound)):
        raise ValueError(
            f"{path}: row {odd[0] + 1} is {rows[odd[0], :7].tolist()}; expected a frame number"
            f" up to {MAX_FRAMES}, an id, a box and a confidence"
        )
    xyxy = xywh_to_xyxy(rows[:, 2:6]) - origin
    return BoxTable.of(rows[:, 0] - 1, xyxy, confidence, tracker_id=rows[:, 1]), rows


def read_class_names(path: Path) -> list[str]:
    """The names of classes 1, 2 and so on, one a line."""
    names = [name for name in read_lines(path) if name]
    if not names:
        raise ValueError(f"{path} names no class")
    return names


def require_named(numbers: Ints, path: Path, names_path: Path, name_count: int) -> None:
    """Refuse class numbers that are not lines of the file of names."""
    if len(odd := numbers[(numbers < 1) | (numbers > name_count)]):
        raise ValueError(
            f"{path} has the class {odd[0]} in column 8, but {names_path} names classes 1 to"
            f" {name_count}"
        )


def _own_classes(clip: MultiClip, rows: Floats, path: Path, names_path: Path) -> MultiClip:
    """Every named class is scored, and a box on an ignored object is not an error."""
    names, numbers = read_class_names(names_path), class_numbers(rows)
    if numbers is None:
        if len(names) > 1:
            raise ValueError(f"{path} has no class numbers in column 8 to go with {names_path}")
        numbers = np.ones(len(rows), np.int64)
    require_named(numbers[~clip.truth.ignored], path, names_path, len(names))
    # Two names for one class, such as person and pedestrian, share the id of the later one.
    ids = {class_key(name): index for index, name in enumerate(names)}
    by_number = np.array([NO_CLASS, *(ids[class_key(name)] for name in names), NO_CLASS])
    truth = replace(clip.truth, class_id=by_number[numbers.clip(0, len(names) + 1)])
    return replace(
        clip, truth=truth, class_names=names, distractors=truth.ignored, has_own_classes=True
    )


def _people(clip: MultiClip, rows: Floats, path: Path) -> MultiClip:
    """MOTChallenge's rule: only pedestrians are scored, and some other classes excuse a box."""
    kinds, name = class_numbers(rows), clip.name
    if kinds is None or (rows.shape[1] > 9 and not _tell_tracks_apart(kinds, clip.truth)):
        return replace(clip, distractors=np.zeros(len(rows), bool))
    others = kinds[~clip.truth.ignored & (kinds != MOT_PEDESTRIAN)]
    if len(others) and not (name.startswith("MOT") and np.isin(kinds, MOT_CLASSES).all()):
        raise ValueError(
            f"{path} has the class {others[0]} in column 8, which has no name; list the classes"
            f" in {NAMES_FILE} beside it, one a line, from class 1"
        )
    distractors = MOT20_DISTRACTORS if name.startswith("MOT20") else MOT_DISTRACTORS
    truth = replace(clip.truth, ignored=clip.truth.ignored | (kinds != MOT_PEDESTRIAN))
    return replace(clip, truth=truth, distractors=np.isin(kinds, distractors))


def _tell_tracks_apart(numbers: Ints, truth: BoxTable) -> bool:
    """In ten columns the eighth is MOT15's position, or VisDrone's class, which a track keeps."""
    pairs = np.unique(np.stack([truth.tracker_id, numbers], axis=1), axis=0)
    return len(pairs) == len(np.unique(truth.tracker_id)) and numbers.min() < numbers.max()


def _frame_count(settings: dict[str, str], info: Path, source: Path) -> int | None:
    if "seqlength" in settings:
        return whole_number(settings["seqlength"], info)
    return VideoReader(source).count_frames() if source.is_file() or list_images(source) else None


def _frame_rate(settings: dict[str, str]) -> float | None:
    text = settings.get("framerate", "")
    return float(text) or None if text.replace(".", "", 1).isdecimal() else None
