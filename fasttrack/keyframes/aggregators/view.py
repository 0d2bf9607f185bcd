"""What an aggregator must offer, and what it is shown."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import numpy as np

from fasttrack.core.arrays import Floats, Floats32

LSTM_CHANNELS = 32
# The columns of the evidence, in order, with their widths. Trained files rely on both.
COLUMNS = {
    **dict.fromkeys(("box", "tracked_box", "anchor", "innovation"), 4),
    **dict.fromkeys(("usual_size", "velocity", "anchor_velocity", "votes", "frame_size"), 2),
    **dict.fromkeys(("confidence", "last_confidence", "mean_confidence", "hits", "misses"), 1),
    **dict.fromkeys(("unseen_frames", "score", "trust", "similarity", "hidden"), 1),
    **dict.fromkeys(("stronger_overlap", "stronger_cover", "nearer_cover", "weaker_support"), 1),
}
_STARTS = dict(zip(COLUMNS, np.cumsum([0, *COLUMNS.values()]).tolist(), strict=False))


@dataclass(frozen=True)
class Evidence:
    """What is known of N objects on a keyframe. ``evidence[name]`` is an (N, width) column.

    Boxes are cxcywh. The main columns are `box`, the smoother's; `tracked_box`, the tracker's;
    `anchor`, the last detection; `confidence`, the paper's rule; `last_confidence`;
    `mean_confidence`; `hits`; `misses`; and `score`, the tracker's.

    Attributes:
        values: (N, 40) all the columns.
        classes: (N, 2) the class that leads the vote, and its rival.
        detected_class: (N,) the class of the last detection.
        memory: (N, 64) for the aggregator to change. It is zero for a new object.

    Examples:
        >>> zeros = np.zeros((3, 64), np.float32)
        >>> Evidence(zeros[:, :40], np.zeros((3, 2)), np.zeros(3), zeros)["box"].shape
        (3, 4)
    """

    values: Floats32
    classes: Floats
    detected_class: Floats
    memory: Floats32

    def __getitem__(self, name: str) -> Floats32:
        return self.values[:, _STARTS[name] : _STARTS[name] + COLUMNS[name]]


@runtime_checkable
class Aggregator(Protocol):
    """Merges each object's past with its detection, on each keyframe.

    Attributes:
        has_memory: Whether objects coast while their trackers fail, and are shown through a miss.

    Examples:
        >>> from fasttrack.keyframes.aggregators import RuleAggregator
        >>> isinstance(RuleAggregator(), Aggregator)
        True
    """

    has_memory: bool

    def fuse(self, evidence: Evidence) -> Floats:
        """What to report for each object until the next keyframe.

        Args:
            evidence: The objects that the keyframe detected, and those that it just missed.

        Returns:
            (N, 6) cxcywh, confidence and class. Offline, only the confidence is used.
        """
