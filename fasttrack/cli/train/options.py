"""The options that the training commands share."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

if TYPE_CHECKING:
    from fasttrack.training.loop import TrainingRun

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


def picture_run(steps: int | None, minutes: float | None, **settings: Any) -> TrainingRun:
    """A run for a network on pictures: bfloat16 on a GPU, and a default budget if none is given."""
    from fasttrack.training.loop import TrainingRun

    if minutes is None and steps is None:
        minutes = DEFAULT_MINUTES
    return TrainingRun(steps, minutes, bfloat16=True, **settings)


def batch_size(choice: int | None, run: TrainingRun, on_cpu: int, on_gpu: int) -> int:
    """The size given, or the default for the run's device."""
    return choice or (on_cpu if run.start().type == "cpu" else on_gpu)


def pretrained(choice: str | None, default: str) -> str | None:
    """The weights that a `Backbone` option names; None for random ones."""
    return None if choice == "none" else choice or default
