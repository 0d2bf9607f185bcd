"""A study's tables, from its events. Each is a list of rows by column name."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from itertools import permutations
from statistics import median
from typing import Any

import numpy as np

from fasttrack.jobs.counting.events import Event
from fasttrack.jobs.study.bins import Bins

Rows = list[dict[str, Any]]

# The columns of each table. With a clock, those that have bins also have `wall_clock`.
COLUMNS = {
    "counts": "start end name event direction label count",
    "movements": "from to label count median_seconds",
    "dwell": "name tracker_id label first_time last_time dwell",
    "occupancy": "start end name mean max",
    "speeds": "tracker_id label first_time last_time metres kmh",
    "doubts": "first_frame last_frame first_time last_time name tracker_id label reason",
}


def counts(events: Sequence[Event], bins: Bins) -> Rows:
    """Crossings and entries by bin. What is counted in any bin has a row in each."""
    times = defaultdict(list)
    for event in events:
        if event.event != "exit":
            times[event.name, event.event, event.direction, event.label].append(event.time)
    series = {key: np.bincount(bins.of(times[key]), minlength=len(bins)) for key in sorted(times)}
    return [
        when
        | {"name": name, "event": kind, "direction": way, "label": label, "count": int(each[n])}
        for n, when in enumerate(bins.cells())
        for (name, kind, way, label), each in series.items()
    ]


def movements(events: Sequence[Event]) -> Rows:
    """The objects that came to one line or zone and later to another, and how long that took."""
    by_object: dict[int, dict[str, list[Event]]] = defaultdict(lambda: defaultdict(list))
    for event in events:
        if event.event != "exit":
            by_object[event.tracker_id][event.name].append(event)
    seconds = defaultdict(list)
    for places in by_object.values():
        for (start, *_), ends in permutations(places.values(), 2):
            if end := next((each for each in ends if each.frame > start.frame), None):
                seconds[start.name, end.name, end.label].append(end.time - start.time)
    return [
        {
            "from": start,
            "to": end,
            "label": label,
            "count": len(each),
            "median_seconds": median(each),
        }
        for (start, end, label), each in sorted(seconds.items())
    ]


def dwell(events: Sequence[Event]) -> Rows:
    """A row for each visit to a zone."""
    return [
        {"name": e.name, "tracker_id": e.tracker_id, "label": e.label}
        | {"first_time": e.time - e.dwell, "last_time": e.time, "dwell": e.dwell}
        for e in events
        if e.dwell is not None
    ]


def occupancy(visits: Rows, zones: Sequence[str], bins: Bins, frame_seconds: float) -> Rows:
    """How many were in each zone during each bin: the mean over time, and the most at once."""
    rows: Rows = []
    for name in zones:
        spans = [
            (v["first_time"], v["last_time"] + frame_seconds) for v in visits if v["name"] == name
        ]
        starts, ends = np.sort(np.reshape(spans, (-1, 2)).round(4), axis=0).T
        # The number inside is constant from each of these times to the next.
        edges = bins.edges.round(4)
        times = np.unique(np.concatenate([edges, starts, ends]).clip(edges[0], edges[-1]))
        inside = np.searchsorted(starts, times, "right") - np.searchsorted(ends, times, "right")
        places, most = np.searchsorted(edges[1:-1], times[:-1], "right"), np.zeros(len(bins), int)
        np.maximum.at(most, places, inside[:-1])
        stays = np.bincount(places, inside[:-1] * np.diff(times), len(bins))
        means = stays / np.maximum(np.diff(edges), 1e-9)
        for when, mean, peak in zip(bins.cells(), means.tolist(), most.tolist(), strict=True):
            rows.append(when | {"name": name, "mean": mean, "max": peak})
    return rows
