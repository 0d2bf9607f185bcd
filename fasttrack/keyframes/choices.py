"""Aggregators and schedulers by name or from a trained file."""

from __future__ import annotations

import os

from fasttrack.keyframes.aggregators import Aggregator, RuleAggregator
from fasttrack.keyframes.schedulers import HeuristicScheduler, Scheduler

AGGREGATOR_NAMES = ("none", "rule")
SCHEDULER_NAMES = ("fixed", "heuristic")


def create_aggregator(choice: str | os.PathLike[str] | Aggregator) -> Aggregator:
    """The aggregator of that name or in that file."""
    if isinstance(choice, Aggregator):
        return choice
    if choice == "none":
        return Aggregator()
    if choice == "rule":
        return RuleAggregator()
    raise ValueError(f"unknown aggregator {choice!r}")


def create_scheduler(choice: str | os.PathLike[str] | Scheduler, interval: int) -> Scheduler:
    """The scheduler of that name or in that file."""
    if isinstance(choice, Scheduler):
        return choice
    if choice == "fixed":
        return Scheduler(interval)
    if choice == "heuristic":
        return HeuristicScheduler(interval)
    raise ValueError(f"unknown scheduler {choice!r}")
