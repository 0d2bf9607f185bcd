"""Labelled sequences that have detections and no pictures, and how well a linker does on them."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from fasttrack.evaluation.datasets.mot import read_mot_rows
from fasttrack.evaluation.detection.tables import BoxTable
from fasttrack.evaluation.metrics.identity import (
    IdentityCounts,
    count_identities,
    pool_identity_counts,
)
from fasttrack.linking.offline import Block
from fasttrack.linking.saved import SavedDetections, read_detections


@dataclass(frozen=True)
class BoxSequence:
    """A MOT sequence folder's detections and labels. Its `kind` is its name up to a hyphen."""

    name: str
    saved: SavedDetections
    truth: BoxTable

    @property
    def kind(self) -> str:
        return self.name.partition("-")[0]

    def thinned(self, rate: float) -> BoxSequence:
        """The same, had the detector run only about `rate` times a second."""
        interval = max(round(1 / self.saved.frames["seconds"][-1] / rate), 1)
        found = self.saved.detections
        kept = found[found["position"] % interval == 0]
        return replace(self, saved=replace(self.saved, detections=kept))


def find_sequences(path: str | os.PathLike[str]) -> list[BoxSequence]:
    """The sequences with ``det/det.txt`` and ``gt/gt.txt`` in a folder, or that one itself."""
    sequences = []
    for folder in [Path(path), *sorted(Path(path).glob("*/"))]:
        if all((folder / name / f"{name}.txt").is_file() for name in ("det", "gt")):
            truth, _ = read_mot_rows(folder / "gt" / "gt.txt", origin=1)
            truth = replace(truth, ignored=truth.confidence == 0)
            sequences.append(BoxSequence(folder.name, read_detections(folder), truth))
    return sequences


def linked_boxes(blocks: Iterable[Block]) -> BoxTable:
    """A linker's results as one table."""
    rows = np.concatenate([block.rows for block in blocks], casting="no")
    columns = ("position", "xyxy", "confidence", "class_id", "tracker_id")
    return BoxTable.of(*(rows[name] for name in columns))


def scores_by_kind(
    sequences: Sequence[BoxSequence], track: Callable[[BoxSequence], BoxTable]
) -> dict[str, dict[str, float]]:
    """Identity scores, pooled over each kind's sequences. Boxes on ignored labels are dropped."""
    counts: dict[str, list[IdentityCounts]] = {}
    for each in sequences:
        counted = count_identities(track(each), each.truth, each.truth.ignored)
        counts.setdefault(each.kind, []).append(counted)
    return {kind: pool_identity_counts(clips) for kind, clips in counts.items()}
