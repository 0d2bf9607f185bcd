"""Which videos a command line names, where each one's results go, and which are left to do."""

from __future__ import annotations

import re
import secrets
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from fasttrack import __version__
from fasttrack.core.claims import Recipe, is_recorded_output, leftover_partial, why_stale
from fasttrack.core.fingerprint import fingerprint, size_and_time
from fasttrack.detectors.loading import hub_model
from fasttrack.io.folders import find_inputs
from fasttrack.io.images import list_images
from fasttrack.io.outputs import DATASET_OUTPUTS, check_outputs, make_folders
from fasttrack.io.sources import as_file_name, local_path, source_name, source_stem
from fasttrack.models.store import shipped_models

NAME = "{name}"
MAX_SKIPPED_SHOWN = 10
# What a model file may need beside it: class names, Darknet's other half, external weights.
_MODEL_COMPANIONS = (".names", ".cfg", ".weights", "data", "config.json", ".fasttrack.json")
_NAMED_URL = re.compile(r"(\w[\w. -]*)=([A-Za-z][A-Za-z0-9+.-]+://.*)", re.DOTALL)


@dataclass(frozen=True)
class Task:
    """One video and its outputs.

    Attributes:
        name: What stands for the video in output paths.
        patterns: The pattern that each of `outputs` was made from.
        recipe: In a batch, what the outputs are made from, for `ResultWriter`.
        joined: The files and folders of one recording, of which `source` is the first.
    """

    source: str
    name: str
    outputs: tuple[Path, ...] = ()
    patterns: tuple[str, ...] = ()
    recipe: Recipe | None = None
    joined: tuple[str, ...] = ()


def as_patterns(outputs: Sequence[Path]) -> list[str]:
    """Outputs as text, in which a folder stands for a CSV file a video inside it."""
    return [
        str(path / f"{NAME}.csv" if NAME not in str(path) and _is_folder(path) else path)
        for path in outputs
    ]


def plan(sources: Sequence[str], patterns: Sequence[str]) -> list[Task]:
    """A task for each video that `sources` name or hold. What is left out is named on stderr."""
    per_video = any(NAME in pattern for pattern in patterns)
    named = [pair for source in sources for pair in _expand(source, per_video)]
    tasks = [_task(source, name, patterns) for source, name in _with_distinct_urls(named)]
    tasks = _without_earlier_outputs(tasks, sources)
    if len(tasks) > 1 and (fixed := [pattern for pattern in patterns if NAME not in pattern]):
        raise ValueError(
            f"{len(tasks)} videos cannot all be written to {fixed[0]};"
            f" put {NAME} in the path, as in -o 'results/{NAME}{Path(fixed[0]).suffix}'"
        )
    [(name, uses)] = Counter(task.name for task in tasks).most_common(1)
    if uses > 1 and patterns:
        first, second, *_ = (source_name(task.source) for task in tasks if task.name == name)
        hint = "; name each yourself, as in gate=rtsp://..." * ("://" in first)
        raise ValueError(
            f"{first} and {second} would both be written under the name {name!r}{hint}"
        )
    return tasks


def plan_joined(sources: Sequence[str], patterns: Sequence[str]) -> Task:
    """The one task of a recording, which has the name of its folder."""
    from fasttrack.io.joining.survey import common_folder, files_to_join

    files, _ = files_to_join(sources)
    task = replace(_task(sources[0], common_folder(files).name, patterns), joined=tuple(sources))
    make_folders(path for path, p in zip(task.outputs, patterns, strict=True) if NAME in p)
    check_outputs(task.outputs, files, True)
    return task


def _task(source: str, name: str, patterns: Sequence[str]) -> Task:
    return Task(source, name, tuple(Path(p.replace(NAME, name)) for p in patterns), tuple(patterns))


def unfinished(
    tasks: Sequence[Task], overwrite: bool, options: object = None, models: Iterable[str] = ()
) -> list[Task]:
    """The tasks with outputs that are missing or stale, with those outputs only, and a recipe.

    `options` holds whatever else decides the results, and `models` the models' names or paths.
    Without `overwrite`, `ResultWriter` refuses a stale output and gives the reason: it may be
    the full result, and this run only a trial.
    """
    outputs = [path for task in tasks for path in task.outputs]
    if not outputs:
        return list(tasks)
    make_folders(outputs)
    check_outputs(outputs, [task.source for task in tasks], True)
    common = {
        "options": fingerprint(options),
        "model": fingerprint([_model_files(model) for model in models]),
        "version of fasttrack": fingerprint(__version__, shipped_models()),
    }
    left = []
    for task in tasks:
        recipe = {"source": _source_fingerprint(task.source)} | common
        wanted = {
            path: pattern
            for path, pattern in zip(task.outputs, task.patterns, strict=True)
            if overwrite or not path.exists() or why_stale(path, recipe)
        }
        if wanted:
            left.append(
                replace(task, outputs=(*wanted,), patterns=(*wanted.values(),), recipe=recipe)
            )
    return left


def _source_fingerprint(source: str) -> str:
    path = local_path(source)
    if path is not None and path.is_dir():  # The results themselves may lie among the images.
        return fingerprint([(image.name, size_and_time(image)) for image in list_images(path)])
    # Nothing shows that a stream, or a file on the web, is what it was.
    return fingerprint(path) if path is not None and path.is_file() else secrets.token_hex(8)


def _model_files(model: str) -> object:
    path = hub_model(model) or Path(model)
    if not path.is_file():
        return path if model and path.is_dir() else model
    above = path.parent.parent.glob("*config.json") if path.parent.name == "onnx" else ()
    beside = (file for file in sorted([*path.parent.iterdir(), *above]) if file != path)
    return [path] + [
        file
        for file in beside
        if file.name.lower().endswith(_MODEL_COMPANIONS)
        and (file.name.startswith(f"{path.stem}.") or file.suffix == ".json")
    ]


def _without_earlier_outputs(tasks: list[Task], named: Sequence[str]) -> list[Task]:
    """Leave out what a run is on record as having written into a folder that is searched.

    Any other video where an output would go stays an input, so that output is refused.
    """
    outputs = [path for task in tasks for path in task.outputs]
    ours = {path.resolve() for path in outputs if is_recorded_output(path)}
    ours |= {partial.resolve() for partial in map(leftover_partial, outputs) if partial}

    def is_input(task: Task) -> bool:
        path = Path(task.source).resolve()
        return task.source in named or ours.isdisjoint([path, *path.parents])

    return list(filter(is_input, tasks)) or tasks


def _is_folder(path: Path) -> bool:
    if path.suffix.lower() in DATASET_OUTPUTS:
        return False
    return path.is_dir() or not (path.suffix or path.exists() or path.name == "-")


def _expand(source: str, per_video: bool) -> list[tuple[str, str]]:
    """The source itself, or the videos and image sequences below a folder, each with its name."""
    if own := _NAMED_URL.fullmatch(source):
        return [(own[2], own[1])]
    folder = local_path(source)
    if not source or folder is None or not folder.is_dir():
        return [(source, source_stem(source))]
    found, skipped = find_inputs(folder)
    if not per_video and folder in found:
        reason = f"the folder's own images are read; put {NAME} in -o to read this too"
        found, skipped = [folder], skipped + [(path, reason) for path in found if path != folder]
    for path, why in skipped[:MAX_SKIPPED_SHOWN]:
        print(f"skipped {path}: {why}", file=sys.stderr)
    if more := skipped[MAX_SKIPPED_SHOWN:]:
        kinds = ", ".join(sorted({path.suffix or path.name for path, _ in more}))
        print(f"skipped {len(more)} more ({kinds})", file=sys.stderr)
    return [(source if path == folder else str(path), _name(path, folder)) for path in found]


def _with_distinct_urls(named: list[tuple[str, str]]) -> Iterator[tuple[str, str]]:
    """Cameras often share a path, so those that do are named by their whole addresses."""
    uses = Counter(name for _, name in named)
    for source, name in named:
        is_url = local_path(source) is None and "://" in source
        if is_url and name == source_stem(source) and (uses[name] > 1 or not name):
            name = as_file_name(source_name(source).partition("://")[2])
        yield source, name


def _name(path: Path, folder: Path) -> str:
    if path == folder:
        return folder.resolve().name
    relative = path.relative_to(folder)
    return str(relative if path.is_dir() else relative.with_suffix(""))
