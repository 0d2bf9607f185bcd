"""The small files that every layout is made of: boxes, flags and settings."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from fasttrack.core.arrays import Bools, Floats, Ints
from fasttrack.io.box_files import read_boxes, read_rows
from fasttrack.io.video import VIDEO_SUFFIXES

# These count pixels from 1, in their labels and in their result files.
ONE_BASED_LAYOUTS = frozenset({"otb", "lasot"})


def origin(layout: str) -> int:
    """The coordinate that `layout` gives to the first pixel."""
    return int(layout in ONE_BASED_LAYOUTS)


def has_area(xyxy: Floats) -> Bools:
    """Which boxes are finite and neither empty nor inverted."""
    with np.errstate(invalid="ignore", over="ignore"):
        width, height = xyxy[:, 2] - xyxy[:, 0], xyxy[:, 3] - xyxy[:, 1]
        return (width > 0) & (height > 0) & (width + height < np.inf)


def read_xyxy(path: Path, layout: str) -> Floats:
    """A file with a box for each frame, as zero-based corners."""
    xyxy = read_boxes(path)
    if len(xyxy) == 0:
        raise ValueError(f"{path} holds no boxes")
    missing = np.isnan(xyxy)
    if missing.any() and len(odd := np.flatnonzero(missing.any(axis=1) != missing.all(axis=1))):
        raise ValueError(f"{path}: frame {odd[0]} is partly nan; for absence, make all of it nan")
    return xyxy - origin(layout)


def read_values(path: Path, frame_count: int) -> Floats:
    """A number for each frame, one a line or all on one line."""
    values = read_rows(path).ravel()
    if len(values) != frame_count:
        raise ValueError(f"{path} has {len(values)} values, but there are {frame_count} frames")
    return values


def read_flags(path: Path | None, frame_count: int) -> Bools:
    """A 0 or 1 for each frame; all false without a file."""
    if path is None:
        return np.zeros(frame_count, bool)
    values = read_values(path, frame_count)
    if len(odd := np.flatnonzero((values != 0) & (values != 1))):
        raise ValueError(f"{path}: the flag of frame {odd[0]} is {values[odd[0]]:g}, not 0 or 1")
    return values == 1


def read_frame_numbers(path: Path) -> Ints:
    """A list of zero-based frames, which may be empty."""
    values = read_rows(path).ravel()
    if len(odd := values[~((values >= 0) & (values < 2**53) & (values == np.round(values)))]):
        raise ValueError(f"{path}: {odd[0]:g} is not a frame number")
    return values.astype(np.int64)


def read_mean(path: Path) -> float | None:
    """The mean of a file's numbers, ``nan`` aside; None if it has none."""
    values = read_rows(path)
    return None if np.isnan(values).all() else float(np.nanmean(values))


def first_file(*paths: Path) -> Path | None:
    """The first of `paths` that is a file."""
    return next(filter(Path.is_file, paths), None)


def find_footage(folder: Path) -> Path:
    """The video or the folder of images in a clip's folder."""
    for name in ("video.mp4", "img", "img1", "color", "frames", "images"):
        # An export without images may still have their folder, empty, beside the user's video.
        if (place := folder / name).is_file() or (place.is_dir() and any(place.iterdir())):
            return place
    videos = sorted(path for path in folder.iterdir() if path.suffix.lower() in VIDEO_SUFFIXES)
    if len(videos) > 1:
        names = ", ".join(path.name for path in videos)
        raise ValueError(f"{folder} holds several videos ({names}); keep one beside the labels")
    return videos[0] if videos else folder
