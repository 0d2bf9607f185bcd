"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Option

Outputs = Annotated[
    list[Path] | None,
    Option(
        "--output",
        "-o",
        help="Annotated video (.mp4, .mov, .mkv), table (.csv), MOT (.txt) or COCO (.json)."
        " May be repeated.",
    ),
]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace outputs that exist.")]
Stop = Annotated[int | None, Option(min=1, help="Stop before this frame.")]
SourceFps = Annotated[
    float | None,
    Option(help="The input's frame rate, in place of its own. Image folders have 30."),
]
Show = Annotated[bool, Option("--show", help="Show the frames in a window; q or Esc stops.")]
Jobs = Annotated[int, Option("--jobs", "-j", min=1, help="Work on this many videos at once.")]
Cluster = Annotated[
    str | None,
    Option(metavar="ADDRESS", help="Run on the Dask cluster whose scheduler has this address."),
]
