"""The aggregators that come with the library."""

from __future__ import annotations

import os

import numpy as np

from fasttrack.core.arrays import Floats
from fasttrack.core.geometry import xyxy_to_cxcywh
from fasttrack.keyframes.aggregators.view import Evidence
from fasttrack.keyframes.weights import open_network


class NoAggregator:
    """A keyframe shows its detections, and other frames show the trackers' boxes."""

    has_memory = False

    def fuse(self, evidence: Evidence) -> Floats:
        columns = evidence["anchor"], evidence["last_confidence"], evidence.detected_class
        return np.column_stack(columns)


class RuleAggregator:
    """The smoother's box, with the paper's rule for the confidence and the class."""

    has_memory = True

    def fuse(self, evidence: Evidence) -> Floats:
        confidence = evidence["confidence"] * evidence["trust"]
        return np.column_stack([evidence["box"], confidence, evidence.classes[:, 0]])


class LstmAggregator:
    """The rule, corrected by the Bottleneck-LSTM in the file `model`.

    It sees no class, position, size or shape, only how an object's evidence agrees with itself and
    with its neighbours. That is why one model serves any detector and class set. Its corrections
    are not fed back, so recordings of the rule are exactly what it meets in use.
    """

    has_memory = True

    def __init__(self, model: str | os.PathLike[str]) -> None:
        self._network, _ = open_network(model, "aggregator")

    def fuse(self, evidence: Evidence) -> Floats:
        result, evidence.memory[:] = self._network(evidence.values, evidence.memory)
        # A miss is never a reason to be surer than the rule is.
        ceiling = evidence["confidence"] * evidence["trust"] + (evidence["misses"] == 0)
        confidence = np.minimum(result[:, 4], ceiling[:, 0])
        class_id = np.where(result[:, 5] >= 0, *evidence.classes.T)
        return np.column_stack([xyxy_to_cxcywh(result[:, :4]), confidence, class_id])
