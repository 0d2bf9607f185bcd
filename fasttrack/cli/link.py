"""`fasttrack link`: ids for saved detections."""

from __future__ import annotations

from pathlib import Path
from time import perf_counter
from typing import Annotated

from typer import Argument, Option

from fasttrack.cli import options
from fasttrack.cli.recording import count
from fasttrack.io.outputs import ResultWriter, check_outputs
from fasttrack.linking import runs
from fasttrack.linking.model import MEMORY_SECONDS

SUFFIXES = (".txt", ".csv")


def link(
    source: Annotated[
        Path, Argument(help="A MOT sequence folder, a MOT file, or a CSV as `detect` writes it.")
    ],
    output: Annotated[
        list[Path], Option("--output", "-o", help="A .txt (MOT) or .csv file; repeat for both.")
    ],
    interval: Annotated[
        int | None,
        Option(
            min=1,
            help="The detector ran on every Kth frame.",
            metavar="K",
            show_default="as the boxes show",
        ),
    ] = None,
    online: Annotated[
        bool, Option("--online", help="Use only each frame and those before it.")
    ] = False,
    fps: Annotated[
        float | None, Option(help="The frame rate.", show_default="as the source says, or 30")
    ] = None,
    memory: Annotated[
        float, Option(help="For how long a hidden object keeps its id.", metavar="SECONDS")
    ] = MEMORY_SECONDS,
    model: Annotated[Path | None, Option(help="A file from `fasttrack train linker`.")] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Give ids to saved detections, drop the false ones, and smooth and fill the rest."""
    started, objects = perf_counter(), 0
    inputs = [source, *(source.rglob("*.txt") if source.is_dir() else ())]
    inputs = [
        path
        for path in inputs
        if path == source or path.name in ("det.txt", "gt.txt", "camera.txt")
    ]
    check_outputs(output, inputs, overwrite, suffixes=SUFFIXES)
    steps = runs.link(source, interval, online=online, fps=fps, memory=memory, model=model)
    with ResultWriter(output, overwrite=overwrite) as writer:
        for step in steps:
            writer.write(step)
            ids = step.detections.tracker_id
            objects = objects if ids is None else int(ids.max(initial=objects))
    frames = count(writer.frames_written, "frame")
    print(f"{frames} in {perf_counter() - started:.1f} s, {count(objects, 'object')}")
