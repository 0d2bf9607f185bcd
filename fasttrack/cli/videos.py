"""Which videos a command line names, and where each one's results go."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from fasttrack.io.images import list_images, natural_order
from fasttrack.io.outputs import RESULT_SUFFIXES, check_outputs, partial_path
from fasttrack.io.video import VIDEO_SUFFIXES, source_name

NAME = "{name}"


@dataclass(frozen=True)
class Task:
    """One video, the name that stands for it in output paths, and its outputs."""

    source: str
    name: str
    outputs: tuple[Path, ...] = ()


def as_patterns(outputs: Sequence[Path]) -> list[str]:
    """Outputs as text, in which a folder stands for a CSV file a video inside it."""
    return [
        str(path / f"{NAME}.csv" if NAME not in str(path) and _is_folder(path) else path)
        for path in outputs
    ]


def plan(sources: Sequence[str], patterns: Sequence[str]) -> list[Task]:
    """A task for each video that `sources` name or hold."""
    per_video = any(NAME in pattern for pattern in patterns)
    tasks = [task for source in sources for task in _expand(source, per_video)]
    tasks = [
        replace(task, outputs=tuple(Path(p.replace(NAME, task.name)) for p in patterns))
        for task in tasks
    ]
    # An earlier run's annotated videos may lie in the folder being searched.
    written = set().union(*map(_files_written, tasks))
    tasks = [
        task
        for task in tasks
        if (path := Path(task.source).resolve()) not in written
        or path in _files_written(task)  # Refused later: it may be the user's own file.
        or task.source in sources
    ]
    if len(tasks) > 1 and (fixed := [pattern for pattern in patterns if NAME not in pattern]):
        raise ValueError(
            f"{len(tasks)} videos cannot all be written to {fixed[0]};"
            f" put {NAME} in the path, as in -o 'results/{NAME}{Path(fixed[0]).suffix}'"
        )
    [(name, uses)] = Counter(task.name for task in tasks).most_common(1)
    if uses > 1 and patterns:
        first, second, *_ = (source_name(task.source) for task in tasks if task.name == name)
        raise ValueError(f"{first} and {second} would both be written under the name {name!r}")
    return tasks


def unfinished(tasks: Sequence[Task], overwrite: bool) -> list[Task]:
    """The tasks that have outputs left to write, with those outputs only, checked and ready."""
    outputs = [path for task in tasks for path in task.outputs]
    for folder in {path.parent for path in outputs}:
        folder.mkdir(parents=True, exist_ok=True)
    check_outputs(outputs, [task.source for task in tasks], True, suffixes=RESULT_SUFFIXES)
    if overwrite or not outputs:
        return list(tasks)
    left = (replace(t, outputs=tuple(p for p in t.outputs if not p.exists())) for t in tasks)
    return [task for task in left if task.outputs]


def _files_written(task: Task) -> set[Path]:
    return {name.resolve() for path in task.outputs for name in (path, partial_path(path))}


def _is_folder(path: Path) -> bool:
    return path.is_dir() or not (path.suffix or path.exists() or path.name == "-")


def _expand(source: str, per_video: bool) -> list[Task]:
    """The source itself, or for a folder the videos below it, or else its image sequences."""
    folder = Path(source)
    if not source or not folder.is_dir():
        return [Task(source, Path(source_name(source)).stem)]
    itself = Task(source, folder.resolve().name)
    has_images = bool(list_images(folder))
    if has_images and not per_video:
        return [itself]
    folders, videos = [], []
    for parent, children, files in os.walk(folder):
        children[:] = [child for child in children if not child.startswith(".")]
        folders += [Path(parent, child) for child in children]
        paths = (Path(parent, name) for name in files if not name.startswith("."))
        videos += [path for path in paths if path.suffix.lower() in VIDEO_SUFFIXES]
    if videos:
        named = {path: path.relative_to(folder).with_suffix("") for path in videos}
    elif has_images:
        return [itself]
    else:
        named = {path: path.relative_to(folder) for path in folders if list_images(path)}
    if not named:
        raise ValueError(f"the folder {source} holds no videos or images")
    return [Task(str(path), str(named[path])) for path in sorted(named, key=natural_order)]
