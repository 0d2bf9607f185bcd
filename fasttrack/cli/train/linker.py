"""`fasttrack train linker`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from fasttrack.cli.options import with_groups
from fasttrack.cli.train import footage_options
from fasttrack.io.outputs import claim_outputs

LEARNING_RATE, WEIGHT_DECAY = 4e-3, 0.02


@with_groups
def linker(
    data: Annotated[
        list[Path],
        Argument(help="MOT sequences with det/det.txt and gt/gt.txt, and labelled footage."),
    ],
    output: Annotated[Path, Option("--output", "-o", help="The .safetensors file to write.")],
    excerpts: Annotated[
        int, Option(min=1, help="How many excerpts of boxes to learn from.")
    ] = 3200,
    footage_excerpts: Annotated[int, Option(min=1, help="And how many of footage.")] = 1400,
    leave_out: Annotated[
        list[str] | None,
        Option(help="Skip the sequences whose names begin with KIND and a hyphen.", metavar="KIND"),
    ] = None,
    steps: footage_options.Steps = 45_000,
    common: footage_options.FootageOptions = footage_options.DEFAULTS,
) -> None:
    """Fit the track model, which says what is one object, whether it is there, and where."""
    with claim_outputs([output], data, common.overwrite, suffixes=[".safetensors"]):
        from fasttrack.evaluation.detection.sequences import find_sequences
        from fasttrack.training.linker.footage import footage_source
        from fasttrack.training.linker.train import box_source, train_linker

        found = {path: find_sequences(path) for path in data}
        sequences = [s for each in found.values() for s in each if s.kind not in (leave_out or ())]
        with common.open_footage([path for path in data if not found[path]]) as footage:
            sources = [(box_source(sequences), excerpts)] if sequences else []
            if footage:
                sources.append((footage_source(footage, common.detectors), footage_excerpts))
            network = train_linker(sources, common.run(steps, LEARNING_RATE, WEIGHT_DECAY))
        print(f"wrote {network.export(output)}")
