"""Offline association: tracklets join at growing gaps, the surest links first."""

from __future__ import annotations

import numpy as np

from fasttrack.core.arrays import Array, Floats32, Ints
from fasttrack.linking.model import Pairs, TrackModel
from fasttrack.linking.pairs import find_pairs
from fasttrack.linking.tracklets import TRACKLET, absorb

# For each round: how many keyframes a link may span, and how probable it must be. A doubtful link
# waits until the tracklets on both sides are longer.
ROUNDS = (
    *((1, 0.97), (1, 0.9), (3, 0.9), (3, 0.8), (3, 0.6), (8, 0.8), (8, 0.6)),
    *((25, 0.7), (25, 0.5), (np.inf, 0.6), (np.inf, 0.3), (np.inf, 0.0)),
)


def summed_up(
    known: tuple[Array, Floats32], count: int, seen: Array, appearances: Floats32, owners: Ints
) -> tuple[Array, Floats32]:
    """`count` tracklets and their appearances: the `known` ones, then new ones, having absorbed
    the observations that they own."""
    tracks, totals = np.zeros(count, TRACKLET), np.zeros((count, appearances.shape[1]), np.float32)
    if len(known[0]):
        tracks[: len(known[0])], totals[: len(known[0])] = known
    absorb(tracks, totals, seen, appearances, owners, np.arange(len(owners)))
    return tracks, totals


def link_in_rounds(
    model: TrackModel,
    known: tuple[Array, Floats32],
    seen: Array,
    appearances: Floats32,
    paths: Array,
    memory: float,
    min_level: float,
) -> tuple[Ints, int]:
    """The track of each observation, and the number of tracks.

    The `known` tracklets, which ended before these observations, are the first tracks. The others
    follow in order of their beginnings.
    """
    first, count = len(known[0]), len(known[0]) + len(seen)
    owners, backwards = np.arange(first, count), np.arange(len(seen))[::-1].copy()
    for max_looks, min_probability in ROUNDS if len(seen) else ():
        earlier, earlier_totals = summed_up(known, count, seen, appearances, owners)
        later, later_totals = np.zeros(count, TRACKLET), np.zeros_like(earlier_totals)
        absorb(later, later_totals, seen, appearances, owners[backwards], backwards)
        later, later_totals, stage = later[first:], later_totals[first:], 2 - min_probability
        rows, columns, features = find_pairs(
            earlier, earlier_totals, later, later_totals, paths, max_looks, memory, min_level, stage
        )
        chosen = model.choose(Pairs(earlier, later, rows, columns, features), min_probability)
        roots = np.arange(count)
        roots[first + columns[chosen]] = rows[chosen]
        is_root = roots == np.arange(count)
        while not is_root[roots].all():
            roots = roots[roots]
        owners, count = (is_root.cumsum() - 1)[roots[owners]], count - len(chosen)
    return owners, count
