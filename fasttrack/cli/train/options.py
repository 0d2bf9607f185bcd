"""The options that the training commands share."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from typer import Option

DEFAULT_MINUTES = 10.0

Output = Annotated[Path, Option("--output", "-o", help="The ONNX file to write.")]
Minutes = Annotated[float | None, Option(help="Time budget; 10 without --steps.")]
Steps = Annotated[int | None, Option(help="Step budget.")]
Backbone = Annotated[
    str | None, Option(help="Pretrained weights: a hub name, a safetensors file or none.")
]
Checkpoint = Annotated[Path | None, Option(help="Save here, and resume if it exists.")]
Device = Annotated[str, Option(help="auto, cpu or cuda.")]
CudaGraph = Annotated[bool, Option(help="On a GPU, replay each step as one graph.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace the output.")]


def time_budget(minutes: float | None, steps: int | None) -> float | None:
    """The minutes given, or the default if there is no budget of either kind."""
    return DEFAULT_MINUTES if minutes is None and steps is None else minutes


def pretrained(choice: str | None, default: str) -> str | None:
    """The weights that a `Backbone` option names; None for random ones."""
    return None if choice == "none" else choice or default
