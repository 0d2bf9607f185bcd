"""`detect` on one video, in this process or in a worker."""

from __future__ import annotations

from collections import Counter
from contextlib import closing
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from fasttrack.cli.detect.settings import Settings
from fasttrack.cli.jobs.options import has_pictures
from fasttrack.cli.jobs.runner import JobRunner
from fasttrack.cli.recording import Recorder, WatchedReader, count
from fasttrack.cli.videos import Task
from fasttrack.core.detections import describe_classes
from fasttrack.core.errors import USER_ERRORS
from fasttrack.core.settings import thread_count
from fasttrack.io.periods import fixed_folder
from fasttrack.io.step import Step
from fasttrack.io.video import VideoReader
from fasttrack.jobs.counting.observations import MEMORY_SECONDS
from fasttrack.keyframes.video_detector import VideoDetector

# A worker process takes about a second to start, which this much video repays.
SECONDS_PER_WORKER = 45


@dataclass(frozen=True)
class SetupFault:
    """A bad option or model, which would fail every video, so it ends the whole run."""

    message: str


class DetectRecorder(Recorder):
    """Records one task, and notes for the closing line what `video` finds."""

    def __init__(
        self,
        task: Task,
        settings: Settings,
        reader: VideoReader,
        video: VideoDetector,
        overwrite: bool,
        show: bool = False,
    ) -> None:
        paths = dict(zip(task.patterns, task.outputs, strict=True))
        named = {name: str(pattern) for name, pattern in settings.jobs.outputs.items()}
        outputs = {name: paths[pattern] for name, pattern in named.items() if pattern in paths}
        memory = max(MEMORY_SECONDS, settings.detecting.memory or 0)
        look, is_shown = settings.look(video.detector), has_pictures(task.outputs, show)
        jobs = JobRunner(settings.jobs, reader, memory, outputs, look, is_shown)
        writing = {"overwrite": overwrite, "every": settings.every, "recipe": task.recipe}
        super().__init__(reader, task.outputs, jobs, show=show, **writing)
        self._video = video
        self._labels: Counter[str] = Counter()
        self._newest_id = -1

    def write(self, step: Step) -> None:
        """Add the next step. Ids are given out in order, so no set of them is kept."""
        found = step.detections
        if len(found) and found.tracker_id is not None and found.tracker_id.max() > self._newest_id:
            self._labels.update(found[found.tracker_id > self._newest_id].labels)
            self._newest_id = int(found.tracker_id.max())
        super().write(step)

    def describe(self) -> str:
        """The closing line, once the run has ended."""
        if not self._labels:
            self._jobs.look_for_motion()
        keyframes = f"{self._video.keyframe_count / max(self.frames, 1):.0%} keyframes"
        objects = count(self._labels.total(), "object")
        objects += f" ({describe_classes(self._labels)})" if self._labels else ""
        return self.closing_line([keyframes, objects], self._video.stage_seconds)


def detect_video(
    task: Task,
    settings: Settings,
    overwrite: bool,
    show: bool = False,
    bar: bool = True,
    jobs: int | None = None,
    cluster: str | None = None,
) -> str | SetupFault:
    """Write one video's outputs and return its closing line. Its workers share its segments."""
    reader = WatchedReader(
        task.joined or task.source,
        settings.start,
        settings.stop,
        join=bool(task.joined),
        wall_clock_start=settings.start_time,
        fps=settings.source_fps,
    )
    with closing(reader):
        arguments = settings.detector_arguments()
        idle = idle_detectors(tuple(arguments.items()))
        try:
            video = idle.pop() if idle else VideoDetector(**arguments)
        except USER_ERRORS as error:
            return SetupFault(str(error))
        try:
            video.reset()
            recorder = DetectRecorder(task, settings, reader, video, overwrite, show)
            jobs = jobs or (1 if cluster else _default_jobs(reader))
            steps = video.process(
                reader, jobs=jobs, cluster=cluster, checkpoints=_checkpoints(task)
            )
            recorder.record(steps, reader.frame_count, bar)
            return recorder.checked(recorder.describe())
        finally:
            idle.append(video)


def _default_jobs(reader: VideoReader) -> int:
    seconds = (reader.frame_count or 0) / reader.fps
    return max(min(int(seconds / SECONDS_PER_WORKER), thread_count()), 1)


def _checkpoints(task: Task) -> Path | None:
    """A hidden folder beside the first output."""
    return next((fixed_folder(path) / f".{path.name}.segments" for path in task.outputs), None)


def unwrap(result: str | SetupFault | None) -> str | None:
    """The closing line that `detect_video` returned, or its fault raised."""
    if isinstance(result, SetupFault):
        raise ValueError(result.message)
    return result


@lru_cache(maxsize=1)
def idle_detectors(arguments: tuple[tuple[str, Any], ...]) -> list[VideoDetector]:
    """This process's detectors that are not in use, so that a worker loads its model once."""
    return []
