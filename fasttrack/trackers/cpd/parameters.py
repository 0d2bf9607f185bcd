"""What a user may change about the long-term tracker."""

from __future__ import annotations

import math
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any

from fasttrack.matching.search import MAX_TILE_SIDE

# The probability is calibrated at this `identity_bias`.
NEUTRAL_BIAS = -6.1
# Each rival costs a filter on every frame.
MAX_RIVALS = 32


@dataclass(frozen=True)
class CPDParameters:
    """Settings of `CPDTracker`. Its score is calibrated for the defaults.

    Attributes:
        identity_bias: How readily a find after a cut is taken for the target, in log odds. Raise
            it by 2 for footage that holds nothing else of the target's kind.
        intervals: The frames between verifications of a rigid, a deformable and a doubtful target.
            They set the speed. By default (9, 3, 2), or (5, 2, 2) with NanoTrack.
        rotation: Whether the filter follows rotation in the picture's plane.
        max_rivals: How many look-alikes near the target are followed too, from 0 to 32.
        usual_pixels: How many of the network's input pixels a frame's search reads on average.
        most_pixels: How many it reads at most, as after a cut. One tile has up to 102,400.

    Raises:
        ValueError: A value is of the wrong type or out of its range.

    Examples:
        >>> CPDParameters(intervals=(5, 2, 1)).changes()
        {'intervals': (5, 2, 1)}
        >>> CPDParameters(max_rivals=-1)
        Traceback (most recent call last):
        ValueError: max_rivals must be a whole number from 0 to 32, got -1
    """

    identity_bias: float = NEUTRAL_BIAS
    intervals: tuple[float, float, float] | None = None
    rotation: bool = False
    max_rivals: int = 3
    usual_pixels: int = 25_000
    most_pixels: int = 120_000

    def __post_init__(self) -> None:
        intervals, tile = self.intervals, MAX_TILE_SIDE**2
        self._require("identity_bias", _is_within(self.identity_bias), "a finite number")
        if intervals is not None:
            is_triple = isinstance(intervals, tuple | list) and len(intervals) == 3
            is_valid = is_triple and all(_is_within(interval, 1) for interval in intervals)
            self._require("intervals", is_valid, "three numbers of frames, each at least 1")
            object.__setattr__(self, "intervals", tuple(intervals))
        self._require("rotation", self.rotation in (True, False), "True or False")
        is_valid = isinstance(self.max_rivals, Integral) and 0 <= self.max_rivals <= MAX_RIVALS
        self._require("max_rivals", is_valid, f"a whole number from 0 to {MAX_RIVALS}")
        self._require("most_pixels", _is_within(self.most_pixels, tile), f"at least {tile}")
        is_valid = _is_within(self.usual_pixels, 1, self.most_pixels)
        self._require("usual_pixels", is_valid, f"from 1 to most_pixels ({self.most_pixels})")

    def changes(self) -> dict[str, Any]:
        """The fields that differ from the defaults, as plain data."""
        return {f.name: v for f in fields(self) if (v := getattr(self, f.name)) != f.default}

    def _require(self, name: str, is_valid: bool, expected: str) -> None:
        if not is_valid:
            raise ValueError(f"{name} must be {expected}, got {getattr(self, name)!r}")


def _is_within(value: Any, least: float = -math.inf, most: float = math.inf) -> bool:
    return isinstance(value, Real) and math.isfinite(value) and least <= float(value) <= most
