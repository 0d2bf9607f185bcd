"""The fitted track model: two small networks in one file."""

from __future__ import annotations

import math
import os
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from safetensors import SafetensorError, safe_open

from fasttrack.core._native import Perceptron
from fasttrack.core.arrays import Array, Floats, Floats32, Ints
from fasttrack.linking import smoother
from fasttrack.linking.assignment import assign
from fasttrack.models.formats import check_metadata
from fasttrack.models.store import find_model

FORMAT = "linker"
# A box is reported if its IoU with a real object is expected to reach this. Below it, a box costs
# more HOTA than it gains.
MIN_QUALITY = 0.4
# Without a threshold from the user, a track's peak must reach this share of the detector's scale.
MIN_LEVEL = 0.5
# Where the user's threshold has already removed the weak tracks, this share of it is enough.
QUALITY_PER_CONFIDENCE = 0.7
# For how long a hidden object keeps its id by default.
MEMORY_SECONDS = 3.0

# Online, a link that is refused is refused for good, so a doubtful one gets this much log-odds.
ONLINE_BONUS = 0.9
# The places of the dense layers in each network, between which there are ReLUs.
LAYERS = (0, 2, 4)


@dataclass
class Ids:
    """Ids count from 1 without gaps."""

    next_id: int = 1


def check_memory(memory: float) -> None:
    """Raise `ValueError` unless this can be the time for which a hidden object keeps its id."""
    if not 0 <= memory < math.inf:
        raise ValueError(f"memory must be a number of seconds, at least 0, got {memory}")


def thresholds(min_confidence: float | None) -> tuple[float, float, float, float]:
    """The quality that a reported box needs; the same once a keyframe has missed its object; and
    the confidence and level that the object's peak needs."""
    if min_confidence is None:
        return MIN_QUALITY, MIN_QUALITY, -math.inf, MIN_LEVEL
    quality = min(MIN_QUALITY, QUALITY_PER_CONFIDENCE * min_confidence)
    return quality, min(MIN_QUALITY, min_confidence), min_confidence, 0.0


class Pairs(NamedTuple):
    """Candidate links: tracklet ``later[columns[i]]`` may continue ``earlier[rows[i]]``."""

    earlier: Array
    later: Array
    rows: Ints
    columns: Ints
    features: Floats32


class TrackModel:
    """Says whether two tracklets are one object, and where an object is if it is there at all.

    Args:
        path: A file from ``fasttrack train linker``; the shipped one by default.

    Raises:
        ValueError: The file is not a track model.
    """

    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        self._link, self._settle = _shipped() if path is None else _load(Path(path))

    def log_odds(self, candidates: Pairs) -> Floats:
        """For each pair, the log-odds of one object against one that left and another that came."""
        return self._link.run(candidates.features).ravel().astype(np.float64)

    def choose(self, candidates: Pairs, min_probability: float | None = None) -> Ints:
        """The pairs of the likeliest assignment that are at least that probable; all, online."""
        rows, columns, log_odds = candidates.rows, candidates.columns, self.log_odds(candidates)
        if min_probability is None:
            return assign(rows, columns, log_odds + ONLINE_BONUS)
        chosen = assign(rows, columns, log_odds)
        probability = np.minimum(_shares(rows, log_odds), _shares(columns, log_odds))
        return chosen[probability[chosen] >= min_probability]

    def settle(self, places: Array) -> Floats:
        """For each place, its cxcywh and the IoU with a real object that is to be expected."""
        return smoother.settle(places, self._settle.run(places["features"]))


@cache
def _shipped() -> tuple[Perceptron, Perceptron]:
    return _load(find_model("linker.safetensors"))


def _load(path: Path) -> tuple[Perceptron, Perceptron]:
    if not path.is_file():
        raise FileNotFoundError(f"model file not found: {path}")
    try:
        with safe_open(path, "numpy") as file:
            check_metadata(path, file.metadata() or {}, FORMAT, "fasttrack train linker")
            link, settle = (
                Perceptron(
                    [
                        (file.get_tensor(f"{name}.{n}.weight"), file.get_tensor(f"{name}.{n}.bias"))
                        for n in LAYERS
                    ]
                )
                for name in ("link", "settle")
            )
    except SafetensorError as error:
        raise ValueError(f"{path} is cut short or is no track model: {error}") from None
    if settle.run(np.zeros((1, smoother.FEATURES), np.float32)).size != smoother.OUTPUTS:
        raise ValueError(f"{path} is no track model: it has the wrong number of outputs")
    return link, settle


def _shares(groups: Ints, log_odds: Floats) -> Floats:
    """Each pair's probability against its group's other pairs, and against no link at all."""
    odds = np.exp(np.minimum(log_odds, 50))
    return odds / (1 + np.bincount(groups, odds)[groups])
