"""`fasttrack track`: follow boxes that the user gives."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Generator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from fasttrack.cli import options
from fasttrack.cli.jobs.options import TrackJobOptions
from fasttrack.cli.jobs.runner import JobRunner
from fasttrack.cli.marks import check_marks, parse_absence, parse_box
from fasttrack.cli.progress import progress_bar
from fasttrack.cli.recording import Recorder, WatchedReader, count
from fasttrack.cli.window import Window
from fasttrack.io.outputs import RESULT_SUFFIXES, check_outputs
from fasttrack.io.step import Step
from fasttrack.io.video import VideoReader
from fasttrack.trackers.annotate import Annotator
from fasttrack.trackers.annotate.mark_files import read_named_marks
from fasttrack.trackers.annotate.naming import NamedMark, number_objects
from fasttrack.trackers.registry import TRACKER_NAMES

# More would scroll the closing line away; the CSV has them all.
MAX_SPANS_SHOWN = 20


@options.with_groups
def track(
    video: Annotated[str, Argument(help="A video, an image folder, a camera number or a URL.")],
    xyxy: Annotated[
        list[str] | None,
        Option(
            metavar="X1,Y1,X2,Y2",
            help="A box; repeat it for more. NAME=X1,Y1,X2,Y2@FRAME names it and gives its frame."
            " The gap between two boxes with one name is filled from both directions.",
        ),
    ] = None,
    xywh: Annotated[
        list[str] | None, Option(metavar="X,Y,W,H", help="The same, as corner and size.")
    ] = None,
    absent: Annotated[
        list[str] | None,
        Option(metavar="[NAME@]FRAME", help="The object is absent from here until its next box."),
    ] = None,
    distractors: Annotated[
        list[str] | None,
        Option("--not", metavar="X1,Y1,X2,Y2", help="Not this one; NAME= and @FRAME as in --xyxy."),
    ] = None,
    marks: Annotated[
        Path | None,
        Option(help="A table with the header frame,id,x1,y1,x2,y2, or CVAT's .xml or .zip."),
    ] = None,
    select: Annotated[bool, Option("--select", help="Drag the boxes in a window.")] = False,
    output: options.Outputs = None,
    tracker: Annotated[str, Option(help=f"One of {', '.join(TRACKER_NAMES)}.")] = "cpd",
    start: Annotated[int, Option(min=0, help="The frame of boxes that name none.")] = 0,
    stop: options.Stop = None,
    backwards: Annotated[
        bool, Option("--backwards", help="Also track back to the first frame.")
    ] = False,
    back_to: Annotated[int | None, Option(min=0, help="Also track back to this frame.")] = None,
    job_options: TrackJobOptions = TrackJobOptions(),  # noqa: B008
    join: options.Join = False,
    start_time: options.StartTime = None,
    source_fps: options.SourceFps = None,
    every: options.Every = 1,
    show: options.Show = False,
    overwrite: options.Overwrite = False,
) -> None:
    """Follow boxes that you give through a video, and print when each is visible."""
    named = [parse_box(text, start) for text in xyxy or []]
    named += [parse_box(text, start, "--xywh") for text in xywh or []]
    if not (named or marks or select):
        raise ValueError("give a box to track with --xyxy, --xywh, --marks or --select")
    named += [parse_box(text, start, "--not") for text in distractors or []]
    named += map(parse_absence, absent or [])
    outputs = output or []
    job_options.check(outputs, show)
    inputs = [video, *([str(marks)] if marks else [])]
    check_outputs(outputs, inputs, overwrite, suffixes=RESULT_SUFFIXES)
    check_outputs([*outputs, *job_options.outputs.values()], inputs, overwrite)
    spans = _Spans()
    selected = _select(video, start, join) if select else []
    reader = WatchedReader(video, 0, stop, join=join, wall_clock_start=start_time, fps=source_fps)
    with closing(reader):
        named += read_named_marks(marks, reader, start) if marks else []
        known = number_objects(named + selected)
        annotator = Annotator(known, tracker, back_to=0 if backwards and not back_to else back_to)
        if reader.can_reread and any(mark.frame > annotator.start for mark in known):
            check_marks(known, reader)
        # Marks may name their pictures, so the reader was opened before its start was known.
        reader.start = annotator.start
        reader.frame_count = reader.frame_count and max(reader.frame_count - reader.start, 0)
        jobs = JobRunner(job_options, reader)
        run = Recorder(reader, outputs, jobs, show=show, overwrite=overwrite, every=every)
        run.record(_steps(annotator, reader), reader.frame_count, observe=spans.add)
    for number in sorted(spans.by_id):
        print(f"{spans.labels[number]} #{number}: {spans.describe(number)}")
    line = run.closing_line([count(len(spans.by_id), "object")], {"track": run.compute_seconds})
    print(run.checked(line))


def _select(video: str, start: int, join: bool) -> list[NamedMark]:
    with closing(Window()) as window:
        [(_, _, frame)] = VideoReader(video, start, start + 1, join=join)
        return [NamedMark("", start, xyxy) for xyxy in window.select(frame)]


def _steps(annotator: Annotator, reader: VideoReader) -> Generator[Step, None, None]:
    """The annotator's steps, with a bar of its own for the backward pass before the first."""
    with ExitStack() as preparing:
        advance = preparing.enter_context(progress_bar("preparing", annotator.frames_to_prepare))
        with closing(annotator.process(reader, on_prepare=advance)) as steps:
            for step in steps:
                preparing.close()
                yield step


class _Spans:
    """The runs of frames in which each object is visible, as (first, last, their times)."""

    def __init__(self) -> None:
        self.by_id: dict[int, list[tuple[int, int, float, float]]] = defaultdict(list)
        self.labels: dict[int, str] = {}

    def add(self, result: Step) -> None:
        found, index, time = result.detections, result.index, result.time
        assert found.tracker_id is not None
        for number in found.tracker_id[found.visible].tolist():
            if number not in self.labels:
                [self.labels[number]] = found[found.tracker_id == number].labels
            spans = self.by_id[number]
            if spans and spans[-1][1] == index - 1:
                spans[-1] = (spans[-1][0], index, spans[-1][2], time)
            else:
                spans.append((index, index, time, time))

    def describe(self, number: int) -> str:
        spans = self.by_id[number]
        shown = [f"{a}-{b} ({t0:.2f}-{t1:.2f} s)" for a, b, t0, t1 in spans[:MAX_SPANS_SHOWN]]
        hidden = len(spans) - len(shown)
        more = f" and {count(hidden, 'more span')}" if hidden else ""
        return f"visible in frames {', '.join(shown)}{more}"
