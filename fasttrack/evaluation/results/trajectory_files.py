"""Single-object result files, written and read as each dataset's toolkit does."""

from __future__ import annotations

import contextlib
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from fasttrack.core.arrays import Floats
from fasttrack.core.files import atomic_path
from fasttrack.core.geometry import xyxy_to_xywh
from fasttrack.evaluation.datasets import labels
from fasttrack.evaluation.datasets.clips import BaseClip, Clip
from fasttrack.evaluation.datasets.mot import EXPORT_SUFFIX
from fasttrack.evaluation.datasets.regions import read_regions
from fasttrack.evaluation.datasets.single import TIGER1_ROWS, TIGER1_SKIPPED
from fasttrack.evaluation.runner import Trajectory
from fasttrack.io.box_files import read_boxes, read_rows
from fasttrack.io.text_files import read_lines

# In our confidence files 0 means "not visible", so a visible target gets at least this.
LEAST_CONFIDENCE = 1e-6
# VOT experiments in which the toolkit restarts a tracker; their files cannot be scored as one run.
_SUPERVISED = ("baseline", "realtime")


def write_lines(path: Path, lines: Iterable[str]) -> None:
    """Write a text file whole or not at all, making its folder."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_path(path) as temporary:
        temporary.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")


def write_trajectory(folder: Path, clip: Clip, trajectory: Trajectory) -> Path:
    """Store one run under a tracker's `folder`, where its toolkit looks; return the box file."""
    path = _result_path(folder, clip)
    xywh = xyxy_to_xywh(trajectory.xyxy + labels.origin(clip.layout))
    pattern = ",".join(["%.0f" if clip.layout == "videocube" else "%.4f"] * 4)
    rows = [pattern % tuple(box) for box in xywh.tolist()]
    confidence = np.fmax(trajectory.score, LEAST_CONFIDENCE) * trajectory.visible
    scores = [f"{value:.6g}" for value in confidence.tolist()]
    if clip.layout == "vot":
        rows[0], scores[0] = "1", ""  # The code for initialisation, which has no confidence.
    write_lines(path, rows)
    write_lines(_confidence_path(path), scores)
    if trajectory.seconds is not None:
        times = (f"{seconds:.9f}" for seconds in trajectory.seconds.tolist())
        write_lines(_time_paths(path, clip)[0], times)
    if trajectory.restarts is None:
        _restart_path(path).unlink(missing_ok=True)
    else:
        write_lines(_restart_path(path), map(str, trajectory.restarts))
    if clip.layout == "videocube":
        # Its toolkit reads results/<tracker> beside time/<tracker>. Some disks have no links.
        link = folder.parent / "results" / folder.name
        link.parent.mkdir(exist_ok=True)
        with contextlib.suppress(OSError):
            link.symlink_to(Path("..", folder.name), target_is_directory=True)
    return path


def method_folders(folder: Path, clips: Sequence[BaseClip]) -> list[Path]:
    """A tracker's `folder`, and the others that `write_trajectory` uses for these clips."""
    parts = ("time", "results") if any(clip.layout == "videocube" for clip in clips) else ()
    return [folder, *(folder.parent / part / folder.name for part in parts)]


class ResultFiles:
    """One method's result files: a folder of them in any toolkit's arrangement, or one file."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        if not self.path.exists():
            raise FileNotFoundError(f"no such results: {self.path}")
        if (self.path / "gt" / "gt.txt").is_file():  # One clip's export, whatever it is called.
            self.path = self.path / "gt" / "gt.txt"
        self._is_file = self.path.is_file()
        self._by_stem: dict[str, list[tuple[str, str]]] = defaultdict(list)
        self._repetitions: dict[str, list[tuple[str, str]]] = defaultdict(list)
        for folder, _, names in os.walk(self.path):
            for name in sorted(names):
                stem, _, suffix = name.rpartition(".")
                if name == "gt.txt":  # An export in the layout of labels, named by its folder.
                    stem = _exported_clip(folder)
                if suffix.lower() in ("txt", "csv", "bin") and not stem.startswith(("init_", ".")):
                    self._by_stem[_key(stem)].append((folder, name))
                    if stem[-4:-3] == "_" and stem[-3:].isdecimal():
                        self._repetitions[_key(stem[:-4])].append((folder, name))

    def find(self, clip: BaseClip) -> list[Path]:
        """The clip's file, or one for each repetition."""
        paths = self.candidates(clip)
        if not paths:
            raise ValueError(f"{self.path} has no results for {clip.name}, such as {clip.name}.txt")
        if len({path.parent for path in paths}) > 1:
            raise ValueError(
                f"{self.path} has results for {clip.name} in several places ({paths[0]},"
                f" {paths[-1]}); give the folder of one tracker and one experiment"
            )
        return paths

    def candidates(self, clip: BaseClip) -> list[Path]:
        """The files that are named for the clip, if any."""
        if self._is_file:
            return [self.path]
        name = _key(clip.name)
        # GOT-10k's toolkit calls OTB's Human4-2 plain Human4, since Human4-1 is empty.
        found = self._by_stem.get(name) or self._by_stem.get("human4" * (name == "human4_2"))
        found = found or self._repetitions.get(name, [])
        if not found and clip.layout == "videocube":
            pattern = re.compile(rf".+_{re.escape(name)}(_\d)?")  # Tracker, clip, repetition.
            stems = filter(pattern.fullmatch, self._by_stem)
            found = [file for stem in stems for file in self._by_stem[stem]]
        return [Path(*file) for file in found]

    def trajectories(self, clip: Clip) -> list[Trajectory]:
        """The clip's stored runs, one for each repetition."""
        return [_read_trajectory(path, clip) for path in self.find(clip)]


def _read_trajectory(path: Path, clip: Clip) -> Trajectory:
    if clip.layout == "vot":
        if path.parent.parent.name in _SUPERVISED:
            raise ValueError(f"{path} is from an experiment with resets; give unsupervised results")
        xyxy = read_regions(path)[0]
    else:
        xyxy = read_boxes(path) - labels.origin(clip.layout)
    row_count = len(xyxy)
    rows = _scored_rows(clip, row_count)
    if len(range(row_count)[rows]) != len(clip):
        raise ValueError(f"{path} has {row_count} rows, but {clip.name} has {len(clip)} frames")
    visible = labels.has_area(xyxy)
    score = visible.astype(float)
    if _confidence_path(path).is_file():
        score = _read_values(_confidence_path(path), row_count)
        visible &= score > 0
    visible[0] = clip.visible[0]
    restarts = None
    if _restart_path(path).is_file():
        restarts = tuple(labels.read_frame_numbers(_restart_path(path)).tolist())
    seconds = _read_seconds(labels.first_file(*_time_paths(path, clip)))
    return Trajectory(xyxy[rows], score[rows], visible[rows], seconds, restarts)


def _scored_rows(clip: Clip, row_count: int) -> slice:
    """All rows, but for two clips whose published results are longer than their labels."""
    if (clip.layout, clip.name, row_count) == ("otb", "Tiger1", TIGER1_ROWS):
        return slice(TIGER1_SKIPPED, None)
    return slice(len(clip) if (clip.layout, clip.name) == ("lasot", "monkey-17") else None)


def _read_values(path: Path, count: int) -> Floats:
    """A number a line. Unlike elsewhere a blank line counts, as VOT's way to say "none"."""
    lines = read_lines(path)
    if len(lines) < count or any(lines[count:]):
        raise ValueError(f"{path} has {len(lines)} lines, but its boxes have {count}")
    values = np.zeros(count)
    for index, line in enumerate(lines[:count]):
        try:
            values[index] = float(line or 0)
        except ValueError:
            raise ValueError(f"{path}, line {index + 1}: {line!r} is not a number") from None
    return np.nan_to_num(values)


def _read_seconds(path: Path | None) -> Floats | None:
    if path is None:
        return None
    rows = read_rows(path)  # GOT-10k's files have a column for each repetition.
    return rows.sum(axis=1) / rows.shape[1] if rows.size else None


def _result_path(folder: Path, clip: Clip) -> Path:
    if clip.layout == "got10k":
        return folder / clip.name / f"{clip.name}_001.txt"
    if clip.layout == "vot":
        experiment = "longterm" if clip.polygons is None else "unsupervised"
        return folder / experiment / clip.name / f"{clip.name}_001.txt"
    if clip.layout == "videocube":
        split = clip.source.parent.parent.name
        return folder / split / f"{folder.name}_{clip.name}_1.txt"
    return folder / f"{clip.name}.txt"


def _confidence_path(path: Path) -> Path:
    return path.with_name(f"{path.stem}_confidence.value")


def _restart_path(path: Path) -> Path:
    return path.with_name(f"init_{path.name}")


def _time_paths(path: Path, clip: Clip) -> list[Path]:
    """Where the times of a result file may be. They are written to the first place."""
    if clip.layout == "got10k":
        return [path.with_name(f"{clip.name}_time.txt")]
    if clip.layout == "vot":
        return [path.with_name(f"{path.stem}_time.value")]
    beside = path.parent / "times" / f"{path.stem}_time.txt"
    if clip.layout != "videocube":
        return [beside]
    split = path.absolute().parent
    tracker, below = split.parent, Path("time", split.parent.name, split.name, path.name)
    return [tracker.parent / below, tracker.parent.parent / below, beside]


def _exported_clip(folder: str) -> str:
    place = Path(folder).absolute()
    return (place.parent if place.name == "gt" else place).name.removesuffix(EXPORT_SUFFIX)


def _key(name: str) -> str:
    """The same for Jogging-1, jogging.1 and Jogging_1."""
    return name.casefold().replace("-", "_").replace(".", "_")
