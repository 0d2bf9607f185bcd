"""Aggregation: how a track's past and its latest detection become one estimate."""

from __future__ import annotations

import os

from fasttrack.keyframes.aggregators.builtin import LstmAggregator, NoAggregator
from fasttrack.keyframes.aggregators.builtin import RuleAggregator as RuleAggregator
from fasttrack.keyframes.aggregators.view import Aggregator as Aggregator
from fasttrack.keyframes.aggregators.view import Evidence as Evidence
from fasttrack.keyframes.weights import find_weights

AGGREGATOR_NAMES = ("none", "rule", "lstm")


def create_aggregator(choice: str | os.PathLike[str] | Aggregator) -> Aggregator:
    """The aggregator of that name or in that file, or the one given."""
    if isinstance(choice, Aggregator):
        return choice
    if choice == "none":
        return NoAggregator()
    if choice == "rule":
        return RuleAggregator()
    return LstmAggregator(find_weights(choice, "aggregator", AGGREGATOR_NAMES))
