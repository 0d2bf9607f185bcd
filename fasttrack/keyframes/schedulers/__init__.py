"""Schedulers: which frames get the detector."""

from __future__ import annotations

import copy
import os

from fasttrack.keyframes.schedulers.base import FixedScheduler
from fasttrack.keyframes.schedulers.base import PacedScheduler as PacedScheduler
from fasttrack.keyframes.schedulers.base import Scheduler as Scheduler
from fasttrack.keyframes.schedulers.base import Situation as Situation
from fasttrack.keyframes.schedulers.heuristic import HeuristicScheduler as HeuristicScheduler
from fasttrack.keyframes.schedulers.policy import PolicyScheduler
from fasttrack.keyframes.weights import find_weights

SCHEDULER_NAMES = ("fixed", "heuristic", "rl")
# The fixed schedule's gap at the usual effort, if none is given.
FIXED_INTERVAL = 7


def create_scheduler(
    choice: str | os.PathLike[str] | Scheduler,
    interval: int | None,
    effort: float,
    call_price: float = 1.0,
) -> Scheduler:
    """A new scheduler of that name or from that file, or a shallow copy of the one given."""
    if isinstance(choice, Scheduler):
        return copy.copy(choice)
    if choice == "fixed":
        return FixedScheduler(interval or max(round(FIXED_INTERVAL / effort), 1))
    if choice == "heuristic":
        return HeuristicScheduler(interval, effort, call_price)
    model = find_weights(choice, "scheduler", SCHEDULER_NAMES)
    return PolicyScheduler(model, interval, effort, call_price)
