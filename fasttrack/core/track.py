"""The result of a single-object tracker."""

from typing import NamedTuple

from fasttrack.core.arrays import Floats


class Track(NamedTuple):
    """Where one target is on one frame.

    Attributes:
        xyxy: The box, shape (4,). While the target is not visible, its last known box.
        score: In 0..1; falls as tracking degrades.
        visible: Whether the tracker sees the target on this frame.
    """

    xyxy: Floats
    score: float
    visible: bool
