# ruff: noqa: PTH208 - listing through pathlib would add a fifth to the time of scoring OTB.
"""Layouts with one target a clip: plain folders, OTB, LaSOT, GOT-10k, VideoCube and VOT."""

from __future__ import annotations

import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from fasttrack.core.arrays import Bools, Floats
from fasttrack.evaluation.datasets import labels
from fasttrack.evaluation.datasets.clips import Clip
from fasttrack.evaluation.datasets.regions import read_regions
from fasttrack.io.box_files import read_rows
from fasttrack.io.text_files import read_lines, read_settings, whole_number
from fasttrack.io.video import VideoReader

OTB_LABELS = re.compile(r"groundtruth_rect(\.\d+)?\.txt")
# OTB clips whose folders hold unlabelled images: after the labelled ones, or before David's.
OTB_EXCERPTS = frozenset({"Diving", "Football1", "Freeman3", "Freeman4"})
DAVID_SKIPPED = 299
# Tiger1 has 354 labelled frames, of which OTB's own evaluation uses all but the first five.
TIGER1_ROWS, TIGER1_SKIPPED = 354, 5
# From a clip's folder up to the root that holds `attribute/`: data/<split>/<class>/<clip>.
MAX_ATTRIBUTE_DEPTH = 4


def load_plain(folder: Path) -> list[Clip]:
    """A video or images, and ``groundtruth.txt`` with zero-based boxes or ``nan``."""
    xyxy = labels.read_xyxy(folder / "groundtruth.txt", "plain")
    absent = ~labels.has_area(xyxy)
    return [_with_attributes(_clip(folder.name, "plain", folder, xyxy, absent), folder)]


def load_otb(folder: Path) -> list[Clip]:
    """One clip for each ``groundtruth_rect*.txt`` that is not empty, as Human4's first is."""
    paths = [folder / name for name in sorted(filter(OTB_LABELS.fullmatch, os.listdir(folder)))]
    clips = []
    for path in paths:
        if len(paths) > 1 and len(read_rows(path)) == 0:
            continue
        target = path.name.removeprefix("groundtruth_rect").removesuffix("txt").strip(".")
        xyxy, skipped = labels.read_xyxy(path, "otb"), 0
        if folder.name == "Tiger1" and len(xyxy) == TIGER1_ROWS:
            xyxy, skipped = xyxy[TIGER1_SKIPPED:], TIGER1_SKIPPED
        elif folder.name == "David" and _file_count(folder / "img") >= DAVID_SKIPPED + len(xyxy):
            skipped = DAVID_SKIPPED
        name = f"{folder.name}-{target}" if target else folder.name
        part = {"first_frame": skipped, "is_excerpt": folder.name in OTB_EXCERPTS}
        never = np.zeros(len(xyxy), bool)
        clips.append(_clip(name, "otb", folder, xyxy, never, folder / "img", **part))
    return clips


def load_lasot(folder: Path) -> list[Clip]:
    """A LaSOT clip. The target is absent if fully occluded or out of view, whatever its box."""
    xyxy = labels.read_xyxy(folder / "groundtruth.txt", "lasot")
    occluded, gone = (
        labels.read_flags(folder / name, len(xyxy))
        for name in ("full_occlusion.txt", "out_of_view.txt")
    )
    return [_with_attributes(_clip(folder.name, "lasot", folder, xyxy, occluded | gone), folder)]


def load_lasot_labels(folder: Path) -> list[Clip]:
    """The labels without frames that LaSOT's toolkit ships: ``<clip>.txt`` and ``absent/``."""
    clips = []
    for flags in sorted((folder / "absent").glob("*.txt")):
        xyxy = labels.read_xyxy(folder / flags.name, "lasot")
        absent = labels.read_flags(flags, len(xyxy))
        clips.append(_clip(flags.stem, "lasot", folder, xyxy, absent, source=folder / flags.stem))
    return clips


def lasot_test_names(annos: Path) -> set[str] | None:
    """The 280 test clips, as listed beside the toolkit's ``annos/``; None without that list."""
    places = (annos.parent / "sequence_evaluation_config", annos.parent, annos)
    path = labels.first_file(*(place / "testing_set.txt" for place in places))
    return set(read_lines(path)) if path else None


def load_got10k(folder: Path) -> list[Clip]:
    """A GOT-10k clip. Its toolkit takes a cover of 0, not ``absence.label``, as absence."""
    xyxy = labels.read_xyxy(folder / "groundtruth.txt", "got10k")
    if len(xyxy) == 1:
        return [_withheld(folder.name, "got10k", folder, xyxy, labels.find_footage(folder))]
    absent = labels.read_values(folder / "cover.label", len(xyxy)) == 0
    meta = folder / "meta_info.ini"
    width, _, height = read_settings(meta, ":").get("resolution", "").partition(",")
    shape = _shape(height.rstrip(")"), width.lstrip("("), meta)
    return [_clip(folder.name, "got10k", folder, xyxy, absent, known_shape=shape)]


def load_videocube(folder: Path) -> list[Clip]:
    """``data/<split>/<id>/frame_<id>/``, labelled in ``attribute/<kind>/<id>.txt``."""
    path = _attribute(folder, "groundtruth")
    if path is None:
        raise ValueError(f"{folder} has no labels in attribute/groundtruth/{folder.name}.txt")
    xyxy, source = labels.read_xyxy(path, "videocube"), folder / f"frame_{folder.name}"
    if len(xyxy) == 1:
        return [_withheld(folder.name, "videocube", folder, xyxy, source)]
    # With a file of absence flags the toolkit scores an all-zero box that is not flagged.
    absent = ~labels.has_area(xyxy) & (_attribute(folder, "absent") is None)
    clip = _clip(folder.name, "videocube", folder, xyxy, absent, source=source)
    return [_with_attributes(clip, folder)]


def load_vot(folder: Path) -> list[Clip]:
    """A VOT or VOT-LT clip: rectangles or polygons, and ``nan`` where the target is absent."""
    meta = folder / "sequence"
    settings = read_settings(meta)
    xyxy, polygons = read_regions(folder / settings.get("groundtruth", "groundtruth.txt"))
    pattern = settings.get("channels.color", "").replace("\\", "/")
    images = (folder / pattern).parent if "%" in pattern else folder / pattern
    clip = _clip(
        folder.name,
        "vot",
        folder,
        xyxy,
        np.isnan(xyxy[:, 0]),
        source=images if pattern else None,
        polygons=polygons,
        known_shape=_shape(settings.get("height", ""), settings.get("width", ""), meta),
    )
    return [_with_attributes(clip, folder)]


def _clip(
    name: str,
    layout: str,
    folder: Path,
    xyxy: Floats,
    absent: Bools,
    source: Path | None = None,
    **details: Any,
) -> Clip:
    usable = labels.has_area(xyxy) & ~absent
    xyxy[~usable] = np.nan
    if not usable.any():
        raise ValueError(f"{name} in {folder} has no usable box; each row is x, y, width, height")
    return Clip(
        name=name,
        layout=layout,
        source=source or labels.find_footage(folder),
        frame_count=len(xyxy),
        xyxy=xyxy,
        absent=absent,
        shot_cuts=np.zeros(len(xyxy), bool),
        **details,
    )


def _withheld(name: str, layout: str, folder: Path, first_xyxy: Floats, source: Path) -> Clip:
    """A test clip of which only the first box is published."""
    xyxy = np.full((VideoReader(source).count_frames(), 4), np.nan)
    xyxy[0] = first_xyxy[0]
    return _clip(name, layout, folder, xyxy, np.zeros(len(xyxy), bool), source, is_labelled=False)


def _with_attributes(clip: Clip, folder: Path) -> Clip:
    """Add VideoCube's per-frame attributes, which SOTVerse also gives to LaSOT and VOT-LT."""
    absent = clip.absent | labels.read_flags(_attribute(folder, "absent"), len(clip))
    restarts, correlations = _attribute(folder, "restart"), _attribute(folder, "corrcoef")
    return replace(
        clip,
        xyxy=np.where(absent[:, None], np.nan, clip.xyxy),
        absent=absent,
        shot_cuts=labels.read_flags(_attribute(folder, "shotcut"), len(clip)),
        restart_frames=labels.read_frame_numbers(restarts) if restarts else None,
        frame_correlation=labels.read_mean(correlations) if correlations else None,
    )


def _attribute(folder: Path, kind: str) -> Path | None:
    """``<kind>.txt`` in the clip's folder, or ``attribute/<kind>/<clip>.txt`` above it."""
    roots = folder.absolute().parents[:MAX_ATTRIBUTE_DEPTH]
    above = (root / "attribute" / kind / f"{folder.name}.txt" for root in roots)
    return labels.first_file(folder / f"{kind}.txt", *above)


def _file_count(folder: Path) -> int:
    return len(os.listdir(folder)) if folder.is_dir() else 0


def _shape(height: str, width: str, path: Path) -> tuple[int, int] | None:
    if not (height and width):
        return None
    return whole_number(height, path), whole_number(width, path)
