"""`detect` on many videos: here, in worker processes or on a cluster."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from fasttrack.cli.detect.settings import Settings
from fasttrack.cli.detect.video import detect_video, unwrap
from fasttrack.cli.progress import progress_bar
from fasttrack.cli.recording import count
from fasttrack.cli.videos import Task, unfinished
from fasttrack.core.pool import run_batch
from fasttrack.io.sources import source_name


def detect_batch(
    settings: Settings,
    tasks: Sequence[Task],
    overwrite: bool,
    show: bool,
    jobs: int | None,
    cluster: str | None,
) -> None:
    """Do the tasks that are unfinished. One that fails is reported, and the rest go on."""
    if show and ((jobs or 1) > 1 or cluster):
        raise ValueError("--show cannot be combined with --jobs or --cluster")
    todo = unfinished(tasks, overwrite, _what_matters(settings), settings.detecting.models.values())
    skipped, failed = len(tasks) - len(todo), 0
    if cluster:
        settings, todo = _for_another_folder(settings, todo)
    work = partial(detect_video, settings=settings, overwrite=overwrite, show=show)
    if len(todo) == 1 and settings.may_split(todo[0].source):
        work, jobs, cluster = partial(work, jobs=jobs, cluster=cluster), 1, None
    elif (jobs or 1) > 1 or cluster:
        work = partial(work, jobs=1)  # A worker has no workers of its own.
    in_workers = bool(cluster) or min(jobs or 1, len(todo)) > 1
    work = partial(work, bar=not in_workers)
    with (
        closing(run_batch(work, todo, jobs=jobs or 1, cluster=cluster)) as outcomes,
        progress_bar("videos", len(todo), enabled=in_workers) as advance,
    ):
        for outcome in outcomes:
            name = source_name(outcome.item.source)
            if outcome.error is None:
                print(f"{name}: {unwrap(outcome.result)}", flush=True)
            else:
                print(f"{name} failed: {outcome.error}", file=sys.stderr)
                failed += 1
            advance()
    hint = " because their outputs are up to date" if skipped else ""
    print(f"{count(len(todo) - failed, 'video')} done, {failed} failed, {skipped} skipped{hint}")
    if failed:
        raise RuntimeError(f"{failed} of {count(len(tasks), 'video')} failed")


def _what_matters(settings: Settings) -> Settings:
    """The settings without paths, for a model counts by its content and an output not at all."""
    unnamed: dict[str, Any] = dict.fromkeys(settings.detecting.models, "")
    jobs = settings.jobs.without_outputs()
    return replace(settings, detecting=replace(settings.detecting, **unnamed), jobs=jobs)


def _for_another_folder(settings: Settings, tasks: Sequence[Task]) -> tuple[Settings, list[Task]]:
    """The same work, with paths that hold in a worker with another working folder."""
    models: dict[str, Any] = {name: _absolute(m) for name, m in settings.detecting.models.items()}
    jobs = replace(settings.jobs, scene=settings.jobs.scene and settings.jobs.scene.absolute())
    return replace(settings, detecting=replace(settings.detecting, **models), jobs=jobs), [
        replace(
            task, source=_absolute(task.source), outputs=tuple(map(Path.absolute, task.outputs))
        )
        for task in tasks
    ]


def _absolute(name: str) -> str:
    return str(Path(name).absolute()) if Path(name).exists() else name
