"""Offline association: tracklets join at growing gaps, the surest links first."""

from __future__ import annotations

import numpy as np

from fasttrack.core.arrays import Array, Floats, Floats32, Ints
from fasttrack.linking.model import Pairs, TrackModel
from fasttrack.linking.pairs import find_pairs
from fasttrack.linking.tracklets import TRACKLET, absorb

# For each round: how many keyframes a link may span, how probable it must be, and how many seconds
# are trimmed from each end of a tracklet. A doubtful link waits until both tracklets are longer.
# Trimming hides the poor boxes beside an occlusion, and lets two tracklets overlap a little, as
# they do when a second box on an object takes over from the first.
ROUNDS = (
    *((1, 0.97, 0), (1, 0.9, 0), (3, 0.9, 0), (3, 0.8, 0), (3, 0.6, 0), (8, 0.8, 0), (8, 0.6, 0)),
    *((25, 0.8, 0), (25, 0.7, 0.15), (25, 0.5, 0), (np.inf, 0.6, 0), (np.inf, 0.5, 0.15)),
    *((np.inf, 0.3, 0), (np.inf, 0.0, 0.15), (np.inf, 0.0, 0.5)),
)
# It indexes the spare last element of the arrays that have one for each tracklet.
NO_OWNER = -1


def summed_up(
    known: tuple[Array, Floats32], count: int, seen: Array, appearances: Floats32, owners: Ints
) -> tuple[Array, Floats32]:
    """`count` tracklets and their appearances: the `known` ones, then new ones, having absorbed
    the observations that they own."""
    tracks, totals = np.zeros(count, TRACKLET), np.zeros((count, appearances.shape[1]), np.float32)
    if len(known[0]):
        tracks[: len(known[0])], totals[: len(known[0])] = known
    absorb(tracks, totals, seen, appearances, owners, None)
    return tracks, totals


def link_in_rounds(
    model: TrackModel,
    known: tuple[Array, Floats32],
    seen: Array,
    appearances: Floats32,
    paths: Array,
    memory: float,
) -> tuple[Ints, int]:
    """The track of each observation, or `NO_OWNER`, and the number of tracks.

    The `known` tracklets, which ended before these observations, are the first tracks.
    """
    first, is_whole, time = len(known[0]), seen["is_part"] == 0, seen["moment"]["time"].copy()
    owners = np.where(is_whole, first - 1 + is_whole.cumsum(), NO_OWNER)
    count, backwards = first + int(is_whole.sum()), np.arange(len(seen))[::-1].copy()
    for max_looks, min_probability, trim in ROUNDS if count > first else ():
        starts, stops = _trimmed_spans(owners, time, count, trim)
        tails = np.where(time <= stops[owners], owners, NO_OWNER)
        earlier, earlier_totals = summed_up(known, count, seen, appearances, tails)
        order = first + starts[first:count].argsort(kind="stable")
        places = np.full(count + 1, NO_OWNER)
        places[order] = np.arange(len(order))
        heads = np.where(time >= starts[owners], places[owners], NO_OWNER)
        later, later_totals = np.zeros(len(order), TRACKLET), np.zeros_like(earlier_totals[first:])
        absorb(later, later_totals, seen, appearances, heads[backwards], backwards)

        stage = 2 - min_probability + 2 * trim
        rows, columns, features = find_pairs(
            earlier, earlier_totals, later, later_totals, paths, max_looks, memory, stage
        )
        chosen = model.choose(Pairs(earlier, later, rows, columns, features), min_probability)
        owners = _joined(owners, count, rows[chosen], order[columns[chosen]])
        count -= len(chosen)
        if trim and len(chosen):
            _disown_doubles(owners, time, seen["level"])
    return owners, count


def _trimmed_spans(owners: Ints, time: Floats, count: int, trim: float) -> tuple[Floats, Floats]:
    """The times of each tracklet's first and last detections, once about `trim` seconds are taken
    from each end. The middle third always stays."""
    starts, stops = np.zeros((2, count + 1))
    starts[owners[::-1]], stops[owners] = time[::-1], time
    if trim:
        cut = np.minimum((stops - starts) / 3, trim)
        early = np.flatnonzero(time <= (starts + cut)[owners])
        late = np.flatnonzero(time >= (stops - cut)[owners])[::-1]
        starts[owners[early]], stops[owners[late]] = time[early], time[late]
    return starts, stops


def _joined(owners: Ints, count: int, earlier: Ints, later: Ints) -> Ints:
    """The owners once each `later` tracklet continues its `earlier` one, numbered without gaps."""
    roots = np.arange(count)
    roots[later] = earlier
    is_root = roots == np.arange(count)
    while not is_root[roots].all():
        roots = roots[roots]
    return np.append((is_root.cumsum() - 1)[roots], NO_OWNER)[owners]


def _disown_doubles(owners: Ints, time: Floats, level: Floats) -> None:
    """Of a track's detections on one frame, only the strongest stays."""
    order = np.lexsort([-level, time, owners])
    is_double = (np.diff(owners[order]) == 0) & (np.diff(time[order]) == 0)
    owners[order[1:][is_double]] = NO_OWNER
