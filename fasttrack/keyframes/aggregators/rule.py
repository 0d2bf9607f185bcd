"""Aggregation without a network."""

from __future__ import annotations

from collections.abc import Sequence

from fasttrack.core.arrays import Bools, Floats
from fasttrack.keyframes.aggregators import fusion
from fasttrack.keyframes.tracks import kernels
from fasttrack.keyframes.tracks.table import Observations, Tracks

# A miss leaves this share of the confidence.
# Misses this few frames apart count half, as they share a cause.
MISS_FACTOR, MISS_FRAMES = 0.4, 2.0
# The share of a miss that is forgiven when another object is in the way.
HIDDEN_EXCUSE = 0.7


class RuleAggregator:
    """Averages box and class by confidence, and lets confidence fall with each miss."""

    has_memory = True

    def fuse(self, tracks: Tracks, seen: Observations) -> None:
        fusion.fuse(tracks, seen)

    def miss(self, tracks: Tracks, is_missed: Bools, gap_frames: int) -> None:
        blame = gap_frames / (gap_frames + MISS_FRAMES) * (1 - HIDDEN_EXCUSE * tracks.hidden)
        tracks.confidence *= MISS_FACTOR ** (blame * is_missed)

    def estimate(self, tracks: Tracks, frame_shape: Sequence[int]) -> Floats:
        return kernels.estimate(tracks.values)
