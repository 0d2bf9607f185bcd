"""The command's options, and the choice between one video, a batch and several cameras."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from fasttrack.cli import options
from fasttrack.cli.detect.batch import detect_batch
from fasttrack.cli.detect.cameras import detect_cameras
from fasttrack.cli.detect.settings import DetectorOptions, Settings
from fasttrack.cli.detect.video import detect_video, idle_detectors, unwrap
from fasttrack.cli.jobs.options import DetectJobOptions
from fasttrack.cli.videos import NAME, as_patterns, plan, plan_joined
from fasttrack.cli.watch import are_live
from fasttrack.core.pool import check_workers
from fasttrack.io.clock import unix_time
from fasttrack.io.outputs import RESULT_SUFFIXES, check_outputs


@options.with_groups
def detect(
    videos: Annotated[
        list[str],
        Argument(
            help="Videos, image folders, folders of videos, camera numbers or URLs."
            " NAME=URL names a camera."
        ),
    ],
    output: options.Outputs = None,
    detecting: DetectorOptions = DetectorOptions(),  # noqa: B008
    job_options: DetectJobOptions = DetectJobOptions(),  # noqa: B008
    join: options.Join = False,
    start_time: options.StartTime = None,
    start: Annotated[int, Option(min=0, help="The first frame.")] = 0,
    stop: options.Stop = None,
    source_fps: options.SourceFps = None,
    every: options.Every = 1,
    show: options.Show = False,
    jobs: Annotated[
        int | None,
        Option(
            "--jobs",
            "-j",
            min=1,
            help="Work on this many videos, or parts of one long file, at once.",
            show_default="1 video; every core for one long file",
        ),
    ] = None,
    cluster: options.Cluster = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Find, label and follow every object in videos, and count or blur them.

    For several videos, give -o a folder or a path with {name} in it. Running the same command
    again then skips the videos that are finished. A long file that was cut short
    goes on where it was. Several cameras are watched at once.
    """
    clock = None if start_time is None else unix_time(start_time)
    settings = Settings(detecting, job_options, start, stop, source_fps, every, clock)
    settings.detector_arguments()  # Reports a mistyped value before any video is opened.
    patterns = as_patterns(output or [])
    job_options.check(patterns, show)
    for pattern in patterns:
        if Path(pattern).suffix.lower() not in RESULT_SUFFIXES:
            check_outputs([pattern], suffixes=RESULT_SUFFIXES)  # Raises, with the reason.
    patterns += map(str, job_options.outputs.values())
    tasks = [plan_joined(videos, patterns)] if join else plan(videos, patterns)
    if len(tasks) > 1 and clock is not None:
        raise ValueError(f"{len(tasks)} videos have no one --start-time, unless you --join them")
    if len(tasks) > 1 and job_options.keep:
        raise ValueError(f"--keep is for one video, as its ids and boxes are; got {len(tasks)}")
    check_workers(jobs or 1, cluster)
    is_remote = cluster is not None and not settings.may_split(tasks[0].source)
    try:
        if len(tasks) > 1 and are_live([task.source for task in tasks]):
            if show or (jobs or 1) > 1 or cluster:
                raise ValueError("several cameras cannot have --show, --jobs or --cluster")
            detect_cameras(settings, tasks, overwrite)
        elif not join and (len(tasks) > 1 or is_remote or any(NAME in p for p in patterns)):
            detect_batch(settings, tasks, overwrite, show, jobs, cluster)
        else:
            check_outputs(tasks[0].outputs, [tasks[0].source], overwrite)
            print(unwrap(detect_video(tasks[0], settings, overwrite, show, True, jobs, cluster)))
    finally:
        idle_detectors.cache_clear()
    if not (patterns or show or job_options.scene or job_options.line or job_options.zone):
        print("nothing was saved; add -o out.mp4 or -o out.csv", file=sys.stderr)
