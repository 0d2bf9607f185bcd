"""Fit the track model on its own mistakes: track, label what it was asked, fit, and again."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from fasttrack.core.arrays import Array
from fasttrack.evaluation.detection.sequences import BoxSequence
from fasttrack.evaluation.detection.tables import BoxTable
from fasttrack.linking.runs import link_offline, link_online
from fasttrack.linking.table import ObservationTable
from fasttrack.training.linker.examples import Choices, Places, Recorder, gather
from fasttrack.training.linker.network import TrackNetwork
from fasttrack.training.linker.sequences import draw_excerpt, thrown_objects
from fasttrack.training.loop import TrainingRun, fit, print_report

# Each round's share of the excerpts and of the steps. The first has only overlap to track by, so
# its examples are not kept.
ROUNDS = (0.06, 0.16, 0.33, 0.45)
# This share of the excerpts of boxes is made up.
THROWN_SHARE = 0.12
BATCH = 1024
# Makes the gradient of the boxes' loss about as large as that of the quality's.
BOX_WEIGHT = 4.0

Examples = list[Choices | Places]
Source = Callable[[Recorder, np.random.Generator], Examples]
"""Tracks one random excerpt with a recorder, and gives its examples."""


def box_source(sequences: Sequence[BoxSequence]) -> Source:
    """Excerpts of labelled boxes. Each kind of sequence is drawn about equally often."""
    kinds = [sequence.kind for sequence in sequences]
    weights = np.array([len(s.saved.frames) ** 0.5 / kinds.count(s.kind) ** 0.7 for s in sequences])

    def play(recorder: Recorder, random: np.random.Generator) -> Examples:
        if random.random() < THROWN_SHARE:
            excerpt = thrown_objects(random)
        else:
            chosen = random.choice(len(sequences), p=weights / weights.sum())
            excerpt = draw_excerpt(sequences[chosen], random)
        return box_examples(excerpt.table(), excerpt.truth, recorder, random)

    return play


def box_examples(
    table: ObservationTable, truth: BoxTable, recorder: Recorder, random: np.random.Generator
) -> Examples:
    """The examples from linking a table online and offline."""
    examples: Examples = []
    for link in (link_online, link_offline):
        for _ in link(table, recorder):
            pass
        examples += recorder.take(table, truth, random)
    return examples


def train_linker(
    sources: Sequence[tuple[Source, int]],
    run: TrainingRun,
    report: Callable[[str], None] = print_report,
) -> TrackNetwork:
    """Fit a new model on so many excerpts of each source. Only the last round is checkpointed."""
    device, random = run.start(), np.random.default_rng(run.seed)
    network, path = TrackNetwork().to(device), None
    examples: Examples = []
    with tempfile.TemporaryDirectory(prefix="fasttrack-") as scratch:
        for number, share in enumerate(ROUNDS):
            recorder, examples = Recorder(path), examples if number > 1 else []
            for source, count in sources:
                for _ in range(max(round(share * count), 1)):
                    examples += source(recorder, random)
            part = replace(
                run,
                steps=run.steps and max(round(share * run.steps), 1),
                minutes=run.minutes and share * run.minutes,
                checkpoint=run.checkpoint if number == len(ROUNDS) - 1 else None,
            )
            _fit(network, *gather(examples), part, device, report)
            path = network.export(Path(scratch, f"{number}.safetensors"))
    return network


def _fit(
    network: TrackNetwork,
    choices: Choices,
    places: Places,
    run: TrainingRun,
    device: torch.device,
    report: Callable[[str], None],
) -> None:
    def tensor(column: Array) -> Tensor:
        is_index = column.dtype.kind == "i"
        return torch.from_numpy(column).to(device, torch.int64 if is_index else torch.float32)

    features, *choice_columns = map(tensor, choices)
    place_columns = list(map(tensor, places))

    def batch(columns: list[Tensor]) -> list[Tensor]:
        rows = torch.randint(len(columns[0]), (BATCH,), device=device)
        *values, weight = (column.index_select(0, rows) for column in columns)
        return [*values, weight / weight.sum()]

    def losses(progress: Tensor) -> dict[str, Tensor]:
        *chosen, weight = batch(choice_columns)
        link = network.link_loss(features, *chosen) @ weight
        *chosen, weight = batch(place_columns)
        box, quality = (each @ weight for each in network.place_losses(*chosen))
        total = link + BOX_WEIGHT * box + quality
        return {"loss": total, "link": link, "box": box, "quality": quality}

    fit(network, losses, run, report=report)
