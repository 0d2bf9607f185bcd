"""The likeliest path through the candidates of some frames, on which the object may be absent."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from fasttrack.core.arrays import Floats
from fasttrack.trackers.cpd.shape import overlap

# What it costs, in log odds, for the object to vanish, to appear or to leap within a shot.
BREAK_COST = 2.0
# Boxes on neighbouring frames that overlap this much are on one track.
SAME_TRACK_IOU = 0.1


class Option(NamedTuple):
    """A box and the log odds that it holds the object."""

    xyxy: Floats
    log_odds: float


def best_path(start: Floats | None, frames: Sequence[Sequence[Option]]) -> list[Option | None]:
    """The Viterbi path through one shot: an option for each frame, or None for absence.

    `start` is the object's box on the frame before. If it is None, the path may begin anywhere.
    """
    boxes: list[Floats | None] = [start]
    totals, links = [0.0], []
    for number, options in enumerate(frames):
        is_free = number == 0 and start is None
        link, gains = [], []
        for option in (None, *options):
            box = option and option.xyxy
            ways = [
                total - BREAK_COST * (not is_free and _is_break(before, box))
                for total, before in zip(totals, boxes, strict=True)
            ]
            link.append(ways.index(max(ways)))
            gains.append(max(ways) + (option.log_odds if option else 0.0))
        boxes, totals = [None, *(option.xyxy for option in options)], gains
        links.append(link)
    path, state = [], totals.index(max(totals))
    for options, link in zip(frames[::-1], links[::-1], strict=True):
        path.append(options[state - 1] if state else None)
        state = link[state]
    return path[::-1]


def _is_break(before: Floats | None, after: Floats | None) -> bool:
    if before is None or after is None:
        return before is not after
    return overlap(before, after) < SAME_TRACK_IOU
