"""The probability that a box holds the target: a logistic regression for each way of coming to it.

`python -m benchmarks.long_term.fit` fits the weights.
"""

from __future__ import annotations

import json
import operator
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Literal, NamedTuple

from fasttrack.models.store import SHIPPED_FOLDER

# A box is on the target's own track, or on one that began with a find in this shot or after a cut.
Origin = Literal["followed", "found", "after_cut"]
Weights = Mapping[Origin, Sequence[float]]


class Cues(NamedTuple):
    """What is known about a box. Likeness is the cosine of descriptors.

    Attributes:
        evidence: The networks' log odds for the box.
        mean_evidence: Its running mean along this box's track.
        mean_likeness: The running mean of the likeness to the stored views.
        first_colour: Likeness to the nearest view that the user gave, which no mistake can change.
            It is by colour alone, which outlasts a change of pose. Opposite colours count only as
            unrelated ones, or a target whose colours change would be given up.
        colour_mismatch: How far the colour is below the least that one object usually keeps.
        other_likeness: Likeness to the nearest known other object.
        worst_filter_score: The correlation filter's lowest along the track, which recovers slowly,
            or 0 for a new find.
        size_change: From the usual size, in logs.
        leap: How far from the last box the track began, in boxes, less after a longer loss.
        rival_overlap: The IoU with a look-alike that is being followed.
        competition: For a new find, minus the log probability that the followed box is wrong.
        out_of_view: How much less of the box is in the frame than of the user's, as a share.
        bias: 1.
    """

    evidence: float
    mean_evidence: float
    mean_likeness: float
    first_colour: float
    colour_mismatch: float
    other_likeness: float
    worst_filter_score: float
    size_change: float
    leap: float
    rival_overlap: float
    competition: float
    out_of_view: float
    bias: float = 1.0


@cache
def shipped_weights() -> Weights:
    """For each origin, the weight of each cue."""
    table = json.loads((SHIPPED_FOLDER / "presence.json").read_text(encoding="utf-8"))
    return {origin: [row.get(cue, 0.0) for cue in Cues._fields] for origin, row in table.items()}


def log_odds(weights: Weights, origin: Origin, cues: Cues) -> float:
    """That the box with these cues holds the target."""
    total: float = sum(map(operator.mul, weights[origin], cues))
    return total
