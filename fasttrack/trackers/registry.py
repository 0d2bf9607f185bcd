"""Trackers by name."""

from typing import Any

import fasttrack
from fasttrack.core.protocols import Tracker

_TRACKERS: dict[str, tuple[str, dict[str, Any]]] = {
    "kcf": ("KCFTracker", {}),
    "kcf-fast": ("KCFTracker", {"preset": "fast"}),
    "siamfc": ("SiamFCTracker", {}),
    "nano": ("NanoTracker", {}),
    "cpd": ("CPDTracker", {}),
    "cpd-nano": ("CPDTracker", {"local": "nano"}),
    "cpdnet": ("CPDTracker", {"local": "cpdnet"}),
}

TRACKER_NAMES = tuple(_TRACKERS)


def create_tracker(name: str, **options: Any) -> Tracker:
    """A new single-object tracker; ``options`` go to its class."""
    if name not in _TRACKERS:
        raise ValueError(f"unknown tracker {name!r}; choose from {', '.join(TRACKER_NAMES)}")
    class_name, presets = _TRACKERS[name]
    return getattr(fasttrack, class_name)(**presets | options)
