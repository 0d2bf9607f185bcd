"""`fasttrack count`: a study from saved results, with no detector."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from pathlib import Path
from time import perf_counter
from typing import Annotated, Any

import numpy as np
from typer import Argument, Option

from fasttrack.cli import options, recording
from fasttrack.cli.jobs.options import CountOptions
from fasttrack.cli.jobs.totals import describe_counts, describe_speeds
from fasttrack.core.files import atomic_path
from fasttrack.io.clock import unix_time
from fasttrack.io.outputs import check_outputs, claim_outputs
from fasttrack.io.video import VideoReader
from fasttrack.jobs.counting.doubts import DoubtTally, as_span
from fasttrack.jobs.counting.events import Event
from fasttrack.jobs.counting.objects import ObjectSummary, summarise
from fasttrack.jobs.counting.observations import MEMORY_SECONDS
from fasttrack.jobs.review import ReviewSpan, review
from fasttrack.jobs.study.study import Study
from fasttrack.jobs.tables import Row, SummaryWriter
from fasttrack.jobs.track_table import as_table


@options.with_groups
def count(
    results: Annotated[Path, Argument(help="A CSV from detect, track or link.")],
    video: Annotated[
        str | None,
        Option(help="Its video, for the report's pictures and for motion that no object explains."),
    ] = None,
    counting: CountOptions = CountOptions(),  # noqa: B008
    classes: Annotated[
        str | None, Option(metavar="A,B", help="Count these classes only, as in car,bus.")
    ] = None,
    memory: Annotated[
        float,
        Option(min=0, metavar="SECONDS", help="The --memory of the run, if over ten minutes."),
    ] = 0.0,
    join: options.Join = False,
    start_time: options.StartTime = None,
    start: Annotated[int, Option(min=0, help="The first frame.")] = 0,
    stop: options.Stop = None,
    source_fps: options.SourceFps = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Count saved results again, with other lines and zones, and write a report."""
    started, scene, memory = perf_counter(), counting.whole_scene(), max(memory, MEMORY_SECONDS)
    counting.check()
    if not (scene.lines or scene.zones or counting.outputs):
        raise ValueError("give a --scene, a --line or a --zone to count, or a --report to write")
    inputs = [path for path in (results, video, counting.scene) if path is not None]
    check_outputs(counting.outputs.values(), inputs, overwrite)
    reader = VideoReader(video, start, stop, join=join, fps=source_fps) if video else None
    table = as_table(results).between(start, stop)
    table = table if start_time is None else table.with_clock(unix_time(start_time))
    study = Study(table, scene, reader, classes=classes, memory=memory, **counting.study_arguments)
    if counting.report:
        pictures: dict[str, Any] = {"thumbnails": counting.thumbnails, "blur": counting.blur}
        study.write_report(counting.report, overwrite=overwrite, **pictures)
    _write_tables(study, counting.outputs, memory, overwrite)
    table = study.table
    (doubts := DoubtTally()).add(study.doubts)
    objects = recording.count(len(np.unique(table.sightings.ids)), "object")
    print(
        f"{recording.count(len(table.found), 'row')} in {perf_counter() - started:.1f} s, {objects}"
    )
    for line in [*describe_counts(study.counters, doubts), *describe_speeds(study)]:
        print(line)


def _write_tables(study: Study, paths: Mapping[str, Path], memory: float, overwrite: bool) -> None:
    def write(name: str, kind: type[Row], rows: Iterable[Row]) -> None:
        with claim_outputs([paths[name]], overwrite=overwrite), atomic_path(paths[name]) as draft:
            SummaryWriter(draft, kind, list(rows), study.table).close()

    if "events" in paths:
        write("events", Event, study.events)
    if "objects" in paths:
        write("objects", ObjectSummary, summarise(study.table, memory))
    if "review" in paths:
        write("review", ReviewSpan, sorted([*review(study.table), *map(as_span, study.doubts)]))
