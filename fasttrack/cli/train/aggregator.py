"""`fasttrack train aggregator`."""

from __future__ import annotations

from typing import Annotated

from typer import Option

from fasttrack.cli.options import with_groups
from fasttrack.cli.train import footage_options, options
from fasttrack.detectors import DEFAULT_DETECTOR
from fasttrack.io.outputs import claim_outputs

LEARNING_RATE, WEIGHT_DECAY = 8e-3, 0.05


@with_groups
def aggregator(
    clips: footage_options.Clips,
    output: options.Output,
    tracker: Annotated[list[str] | None, Option(help="Repeat for several. Default: kcf.")] = None,
    teacher: Annotated[
        str, Option(help="The detector that labels clips without a label for every object.")
    ] = DEFAULT_DETECTOR,
    excerpts: footage_options.Excerpts = 360,
    steps: footage_options.Steps = 800,
    common: footage_options.FootageOptions = footage_options.DEFAULTS,
) -> None:
    """Train the Bottleneck-LSTM that refines each object's box, confidence and class."""
    with claim_outputs([output], clips, common.overwrite, suffixes=[".onnx"]):
        from fasttrack.training.keyframes.aggregator import record_excerpts, train_aggregator
        from fasttrack.training.keyframes.replay import ReplaySampler

        run = common.run(steps, LEARNING_RATE, WEIGHT_DECAY)
        with common.open_footage(clips) as footage:
            sampler = ReplaySampler.with_labels(footage, common.detectors, teacher)
            recording = record_excerpts(sampler, excerpts, common.seed, tracker or ["kcf"])
        print(f"wrote {train_aggregator(recording, run).export(output)}")
