"""The options that `train aggregator`, `train linker` and `train scheduler` share."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from fasttrack.cli.train import options

if TYPE_CHECKING:
    from fasttrack.evaluation.detection.footage import Footage
    from fasttrack.training.loop import TrainingRun

DEFAULT_STUDENT = "yolox-nano"

Clips = Annotated[
    list[Path],
    Argument(help="Datasets or videos."),
]
Detectors = Annotated[
    list[str] | None,
    Option("--detector", help="A name or a model file; repeat for several. Default: yolox-nano."),
]
Excerpts = Annotated[int, Option(min=1, help="How many excerpts to play and learn from.")]
Steps = Annotated[int, Option(help="Step budget.")]
Minutes = Annotated[float | None, Option(help="Stop optimising after this long.")]
Cache = Annotated[
    Path | None, Option(help="Keep decoded frames (1.4 MB each) and detections here for next time.")
]


@dataclass(frozen=True)
class FootageOptions:
    """What these commands take, with the same defaults."""

    detector: Detectors = None
    minutes: Minutes = None
    cache: Cache = None
    checkpoint: options.Checkpoint = None
    device: options.Device = "cpu"
    seed: int = 0
    overwrite: options.Overwrite = False

    def run(self, steps: int, learning_rate: float, weight_decay: float) -> TrainingRun:
        """The run with these options."""
        from fasttrack.training.loop import TrainingRun

        return TrainingRun(
            steps,
            self.minutes,
            learning_rate,
            weight_decay,
            seed=self.seed,
            device=self.device,
            checkpoint=self.checkpoint,
        )

    @property
    def detectors(self) -> list[str]:
        return self.detector or [DEFAULT_STUDENT]

    @contextmanager
    def open_footage(self, clips: list[Path]) -> Iterator[list[Footage]]:
        """The clips' frames in the cache, or in a temporary folder if none is given."""
        from fasttrack.evaluation.detection.footage import load_footage

        with tempfile.TemporaryDirectory(prefix="fasttrack-") as scratch:
            yield load_footage(clips, self.cache or Path(scratch), split="train")


DEFAULTS = FootageOptions()
