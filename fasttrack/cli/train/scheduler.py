"""`fasttrack train scheduler`."""

from __future__ import annotations

import itertools
from typing import Annotated

from typer import Option

from fasttrack.cli.options import with_groups
from fasttrack.cli.train import footage_options, options
from fasttrack.io.outputs import claim_outputs

LEARNING_RATE, WEIGHT_DECAY = 3e-3, 0.05


@with_groups
def scheduler(
    clips: footage_options.Clips,
    output: options.Output,
    tracker: str = "kcf",
    aggregator: Annotated[str, Option(help="The one that the policy will run with.")] = "lstm",
    teacher: Annotated[
        str | None, Option(help="The detector of the run on every frame.", show_default="the same")
    ] = None,
    excerpts: footage_options.Excerpts = 1500,
    steps: footage_options.Steps = 1000,
    common: footage_options.FootageOptions = footage_options.DEFAULTS,
) -> None:
    """Train the keyframe policy to stay near a run on every frame. It needs no labels."""
    with claim_outputs([output], clips, common.overwrite, suffixes=[".onnx"]):
        from fasttrack.evaluation.detection.footage import reference_clip
        from fasttrack.training.keyframes.replay import ReplaySampler
        from fasttrack.training.keyframes.scheduler import record_excerpts, train_scheduler

        run = common.run(steps, LEARNING_RATE, WEIGHT_DECAY)
        with common.open_footage(clips) as footage:
            pairs = itertools.product(footage, common.detectors)
            sampler = ReplaySampler([reference_clip(*pair, teacher) for pair in pairs])
            episodes = record_excerpts(
                sampler, excerpts, common.seed, tracker=tracker, aggregator=aggregator
            )
        print(f"wrote {train_scheduler(episodes, run).export(output)}")
