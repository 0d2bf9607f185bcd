"""`detect` on several live sources at once."""

from __future__ import annotations

from collections.abc import Sequence

from fasttrack.cli.detect.settings import Settings
from fasttrack.cli.detect.video import DetectRecorder
from fasttrack.cli.videos import Task
from fasttrack.cli.watch import watch
from fasttrack.io.outputs import check_outputs, make_folders
from fasttrack.io.video import VideoReader
from fasttrack.keyframes.video_detector import VideoDetector


def detect_cameras(settings: Settings, tasks: Sequence[Task], overwrite: bool) -> None:
    """Watch until every feed ends, or Ctrl-C. Unlike a file, a camera is never finished."""
    sources = [task.source for task in tasks]
    outputs = [path for task in tasks for path in task.outputs]
    make_folders(outputs)
    check_outputs(outputs, sources, overwrite)

    def open_recorder(position: int, reader: VideoReader, video: VideoDetector) -> DetectRecorder:
        return DetectRecorder(tasks[position], settings, reader, video, overwrite)

    start, stop, arguments = settings.start, settings.stop, settings.detector_arguments()
    watch(sources, arguments, open_recorder, start=start, stop=stop, source_fps=settings.source_fps)
