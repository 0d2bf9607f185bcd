"""Options that several commands share."""

import inspect
import math
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, get_type_hints

from typer import Option

Outputs = Annotated[
    list[Path] | None,
    Option(
        "--output",
        "-o",
        help="Annotated video (.mp4, .mov, .mkv), table (.csv), MOT (.txt), COCO (.json), CVAT"
        " (.xml), or a dataset folder with the frames (.yolo, .mot, .coco). May be repeated."
        " {hour} or {day} in a path gives a file for each.",
    ),
]
Every = Annotated[int, Option(min=1, metavar="N", help="Datasets take one frame in this many.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace outputs that exist.")]
Stop = Annotated[int | None, Option(min=1, help="Stop before this frame.")]
SourceFps = Annotated[
    float | None,
    Option(help="The input's frame rate, in place of its own. Image folders have 30."),
]
Join = Annotated[
    bool, Option("--join", help="Read the files, or a folder of them, as one recording.")
]
StartTime = Annotated[
    str | None,
    Option(
        metavar="TIME",
        help="When the first frame was taken, as in 2026-05-17T08:30:00; local time unless it has"
        " a zone. Tables then have the time of day.",
    ),
]
Show = Annotated[bool, Option("--show", help="Show the frames in a window; q or Esc stops.")]
Jobs = Annotated[int, Option("--jobs", "-j", min=1, help="Work on this many videos at once.")]
Cluster = Annotated[
    str | None,
    Option(metavar="ADDRESS", help="Run on the Dask cluster whose scheduler has this address."),
]


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show typer each dataclass parameter of `command` as that class's fields.

    So a group of options is declared once, and reaches each command as one object.
    """
    signature = inspect.signature(command, eval_str=True)
    groups: dict[str, Any] = {}
    flat: list[inspect.Parameter] = []
    for name, parameter in signature.parameters.items():
        if is_dataclass(parameter.annotation):
            groups[name] = group = parameter.annotation
            hints = get_type_hints(group, include_extras=True)
            flat += [
                parameter.replace(name=f.name, default=f.default, annotation=hints[f.name])
                for f in fields(group)
            ]
        else:
            flat.append(parameter)
    signature = signature.replace(parameters=flat)

    @wraps(command)
    def gather(*positional: Any, **named: Any) -> None:
        given = signature.bind(*positional, **named).arguments
        for name, group in groups.items():
            given[name] = group(
                **{f.name: given.pop(f.name) for f in fields(group) if f.name in given}
            )
        command(**given)

    gather.__signature__ = signature  # type: ignore[attr-defined]
    gather.__annotations__ = {parameter.name: parameter.annotation for parameter in flat}
    return gather


def numbers(text: str, option: str, form: str, count: int | None = None) -> list[float]:
    """The comma-separated numbers of an option's value, which must look like `form`."""
    try:
        values = [float(word) for word in text.split(",")]
    except ValueError:
        values = []
    if not values or len(values) != (count or len(values)) or not all(map(math.isfinite, values)):
        raise ValueError(f"{option} takes {form}, got {text!r}")
    return values
