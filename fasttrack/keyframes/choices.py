"""Aggregators and schedulers by name or from a trained file."""

from __future__ import annotations

import os
from pathlib import Path

from fasttrack.keyframes.aggregators import Aggregator, RuleAggregator
from fasttrack.keyframes.lstm import LstmAggregator
from fasttrack.keyframes.policy import PolicyScheduler
from fasttrack.keyframes.schedulers import HeuristicScheduler, Scheduler
from fasttrack.models.store import find_model

AGGREGATOR_NAMES = ("none", "rule", "lstm")
SCHEDULER_NAMES = ("fixed", "heuristic", "rl")


def create_aggregator(choice: str | os.PathLike[str] | Aggregator) -> Aggregator:
    """The aggregator of that name or in that file."""
    if isinstance(choice, Aggregator):
        return choice
    if choice == "none":
        return Aggregator()
    if choice == "rule":
        return RuleAggregator()
    return LstmAggregator(_weights(choice, "aggregator", AGGREGATOR_NAMES))


def create_scheduler(choice: str | os.PathLike[str] | Scheduler, interval: int) -> Scheduler:
    """The scheduler of that name or in that file."""
    if isinstance(choice, Scheduler):
        return choice
    if choice == "fixed":
        return Scheduler(interval)
    if choice == "heuristic":
        return HeuristicScheduler(interval)
    return PolicyScheduler(interval, _weights(choice, "scheduler", SCHEDULER_NAMES))


def _weights(choice: str | os.PathLike[str], kind: str, names: tuple[str, ...]) -> Path:
    if choice in names:
        return find_model(f"{choice}_{kind}")
    if not isinstance(choice, str | os.PathLike) or not Path(choice).is_file():
        raise ValueError(
            f"unknown {kind} {choice!r}; choose from {', '.join(names)}, or give the file that"
            f" `fasttrack train {kind}` wrote"
        )
    return Path(choice)
