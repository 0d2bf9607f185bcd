"""`fasttrack detect`: every object on every frame, from a detector on keyframes."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from fasttrack.cli import options
from fasttrack.cli.progress import progress_bar
from fasttrack.cli.recording import WatchedReader, count, record
from fasttrack.cli.videos import NAME, Task, as_patterns, plan, unfinished
from fasttrack.detectors import DETECTOR_NAMES
from fasttrack.io.outputs import RESULT_SUFFIXES, check_outputs
from fasttrack.io.results import FrameResult
from fasttrack.io.video import source_name
from fasttrack.keyframes.video_detector import VideoDetector
from fasttrack.trackers.registry import TRACKER_NAMES

MAX_CLASSES_SHOWN = 5

DetectorName = Annotated[
    str, Option(metavar="NAME|FILE", help=f"{', '.join(DETECTOR_NAMES)}, or a model file.")
]


@dataclass(frozen=True)
class Settings:
    """What every video of a run has in common. `detector` holds `VideoDetector`'s arguments."""

    detector: tuple[tuple[str, Any], ...]
    start: int = 0
    stop: int | None = None
    source_fps: float | None = None
    show: bool = False
    bar: bool = True


def detect(
    videos: Annotated[
        list[str],
        Argument(help="Videos, image folders, folders of videos, a camera number or URLs."),
    ],
    output: options.Outputs = None,
    detector: DetectorName = "detr",
    classes: Annotated[
        str | None, Option(metavar="A,B", help="Keep these classes only, as in person,car.")
    ] = None,
    confidence: Annotated[float, Option(help="Weaker objects are not reported.")] = 0.4,
    interval: Annotated[int, Option(help="The longest gap between keyframes.")] = 7,
    tracker: Annotated[str, Option(help=f"One of {', '.join(TRACKER_NAMES)}.")] = "kcf",
    scheduler: Annotated[
        str | None, Option(help="fixed, heuristic, rl, or a file that you trained.")
    ] = None,
    aggregator: Annotated[
        str | None, Option(help="none, rule, lstm, or a file that you trained.")
    ] = None,
    offline: Annotated[
        bool, Option("--offline", help="Also track backwards from the next keyframe.")
    ] = False,
    realtime: Annotated[
        bool, Option("--realtime", help="Detect in the background; no frame waits for it.")
    ] = False,
    fps: Annotated[
        float | None, Option(help="Detect as often as keeping up this frame rate allows.")
    ] = None,
    start: Annotated[int, Option(min=0, help="The first frame.")] = 0,
    stop: options.Stop = None,
    source_fps: options.SourceFps = None,
    show: options.Show = False,
    jobs: options.Jobs = 1,
    cluster: options.Cluster = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Find, label and follow every object in videos.

    For several videos, give -o a folder or a path with {name} in it. Running the same command
    again then skips the videos that are finished.
    """
    locate = _absolute if cluster else lambda name: name
    given = {
        "detector": locate(detector),
        "tracker": tracker,
        "scheduler": scheduler and locate(scheduler),
        "aggregator": aggregator and locate(aggregator),
        "interval": interval,
        "confidence": confidence,
        "classes": None if classes is None else _class_list(classes),
        "offline": offline,
        "realtime": realtime,
        "fps": fps,
    }
    arguments = tuple((name, value) for name, value in given.items() if value is not None)
    settings = Settings(arguments, start, stop, source_fps, show)
    patterns = as_patterns(output or [])
    tasks = plan(videos, patterns)
    try:
        if len(tasks) > 1 or cluster or any(NAME in pattern for pattern in patterns):
            _detect_many(settings, tasks, overwrite, jobs, cluster)
        else:
            check_outputs(patterns, [tasks[0].source], overwrite, suffixes=RESULT_SUFFIXES)
            print(detect_one(settings, tasks[0]))
    finally:
        _idle.cache_clear()
    if not patterns and not show:
        print("nothing was saved; add -o out.mp4 or -o out.csv", file=sys.stderr)


def detect_one(settings: Settings, task: Task) -> str:
    """Write one video's outputs and return its closing line."""
    reader = WatchedReader(task.source, settings.start, settings.stop, fps=settings.source_fps)
    with closing(reader):
        idle = _idle(settings.detector)
        video = idle.pop() if idle else VideoDetector(**dict(settings.detector))
        video.reset()
        census = _Census()
        try:
            run = record(
                video.process(reader),
                reader,
                task.outputs,
                census.add,
                total=reader.frame_count,
                show=settings.show,
                bar=settings.bar,
            )
            keyframes = f"{video.keyframe_count / max(run.frames, 1):.0%} keyframes"
            return run.closing_line([keyframes, census.describe()], video.stage_seconds)
        finally:
            idle.append(video)


@lru_cache(maxsize=1)
def _idle(arguments: tuple[tuple[str, Any], ...]) -> list[VideoDetector]:
    """This process's detectors that are not in use, so that a worker loads its model once."""
    return []


def _detect_many(
    settings: Settings,
    tasks: Sequence[Task],
    overwrite: bool,
    jobs: int,
    cluster: str | None,
) -> None:
    from fasttrack.io.batch import run_batch

    if settings.show and (jobs > 1 or cluster):
        raise ValueError("--show cannot be combined with --jobs or --cluster")
    todo = unfinished(tasks, overwrite)
    skipped, failed = len(tasks) - len(todo), 0
    if todo:  # A bad option fails here, once, and a model is downloaded once.
        _idle(settings.detector).append(VideoDetector(**dict(settings.detector)))
    if cluster:
        todo = [
            replace(t, source=_absolute(t.source), outputs=tuple(p.absolute() for p in t.outputs))
            for t in todo
        ]
    in_workers = bool(cluster) or min(jobs, len(todo)) > 1
    if in_workers:
        _idle.cache_clear()
    work = partial(detect_one, replace(settings, bar=not in_workers))
    with (
        closing(run_batch(work, todo, jobs=jobs, cluster=cluster)) as outcomes,
        progress_bar("videos", len(todo), enabled=in_workers) as advance,
    ):
        for outcome in outcomes:
            name = source_name(outcome.item.source)
            if outcome.error is None:
                print(f"{name}: {outcome.result}", flush=True)
            else:
                print(f"{name} failed: {outcome.error}", file=sys.stderr)
                failed += 1
            advance()
    hint = " because their outputs exist (--overwrite redoes them)" if skipped else ""
    print(f"{count(len(todo) - failed, 'video')} done, {failed} failed, {skipped} skipped{hint}")
    if failed:
        raise RuntimeError(f"{failed} of {count(len(tasks), 'video')} failed")


def _class_list(text: str) -> tuple[str | int, ...]:
    words = [word.strip() for word in text.split(",") if word.strip()]
    if not words:
        raise ValueError(f"--classes takes names or ids, as in person,car; got {text!r}")
    return tuple(int(word) if word.isdecimal() else word for word in words)


def _absolute(name: str) -> str:
    """A file's name as it holds in a worker with another working folder."""
    return str(Path(name).absolute()) if Path(name).exists() else name


class _Census:
    """Counts objects by their first label. Ids are given out in order, so no set is kept."""

    def __init__(self) -> None:
        self._labels: Counter[str] = Counter()
        self._newest = -1

    def add(self, result: FrameResult) -> None:
        found = result.detections
        assert found.tracker_id is not None
        if len(found) and found.tracker_id.max() > self._newest:
            self._labels.update(found[found.tracker_id > self._newest].labels)
            self._newest = int(found.tracker_id.max())

    def describe(self) -> str:
        common = [f"{n} {label}" for label, n in self._labels.most_common(MAX_CLASSES_SHOWN)]
        common += ["..."] * (len(self._labels) > MAX_CLASSES_SHOWN)
        objects = count(self._labels.total(), "object")
        return f"{objects} ({', '.join(common)})" if common else objects
