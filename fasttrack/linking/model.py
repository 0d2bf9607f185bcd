"""The fitted track model: two small networks in one file."""

from __future__ import annotations

import math
import os
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fasttrack.core.arrays import Array, Floats, Floats32, Ints
from fasttrack.linking import pairs, smoother
from fasttrack.models.formats import check_format
from fasttrack.models.runtime import Network
from fasttrack.models.store import find_model

FORMAT = "linker"
# A box is reported if its IoU with a real object is expected to reach this. Below it, a box costs
# more HOTA than it gains.
MIN_QUALITY = 0.42
# For how long a hidden object keeps its id by default.
MEMORY_SECONDS = 3.0

_NO_PAIRS = np.empty((0, pairs.FEATURES), np.float32)
_NO_PLACES = np.empty((0, smoother.FEATURES), np.float32)


@dataclass
class Ids:
    """Ids count from 1 without gaps."""

    next_id: int = 1


def check_memory(memory: float) -> None:
    """Raise `ValueError` unless this can be the time for which a hidden object keeps its id."""
    if not 0 <= memory < math.inf:
        raise ValueError(f"memory must be a number of seconds, at least 0, got {memory}")


def thresholds(min_confidence: float | None) -> tuple[float, float]:
    """The quality that a reported box needs, and the confidence that one of its detections does."""
    if min_confidence is None:
        return MIN_QUALITY, -math.inf
    return min(MIN_QUALITY, min_confidence), min_confidence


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
        # A call takes microseconds, so a second thread could only slow it.
        self._network = Network(find_model("linker") if path is None else path, threads=1)
        check_format(self._network, FORMAT, "fasttrack train linker")

    def log_odds(self, candidates: Pairs) -> Floats:
        """For each pair, the log-odds of one object against one that left and another that came."""
        if not len(candidates.rows):
            return np.empty(0)
        return self._network(candidates.features, _NO_PLACES)[0][:, 0].astype(np.float64)

    def settle(self, places: Array) -> Floats:
        """For each place, its cxcywh and the IoU with a real object that is to be expected."""
        if not len(places):
            return np.empty((0, 5))
        features = np.ascontiguousarray(places["features"])
        return smoother.settle(places, self._network(_NO_PAIRS, features)[1])
