"""One object's result on one frame, while later frames may still change it."""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntEnum

from fasttrack.core.arrays import Floats

# The review lists the boxes below this.
RELIABLE_PROBABILITY = 0.9


class Support(IntEnum):
    """What a box rests on, from the least to the most."""

    ABSENT = -1  # A mark says that the object is gone from here on.
    NONE = 0  # The object is not visible.
    FOUND = 1  # It was found anew and is still being judged, or was tracked back from a find.
    WEAK = 2  # The track is unbroken or was accepted, but the tracker is not sure.
    SURE = 3
    BOTH_WAYS = 4  # The marks on either side vouch for it.
    MARK = 5


@dataclass(slots=True)
class Row:
    """The box, the score and their support.

    Attributes:
        is_cut: A shot ends between this row and the one that was tracked before it.
        is_calibrated: The score is the probability that the box holds the object.
    """

    xyxy: Floats
    score: float
    support: Support
    is_cut: bool = False
    is_calibrated: bool = False

    @property
    def visible(self) -> bool:
        return self.support > Support.NONE

    @property
    def is_unsure(self) -> bool:
        """Whether the box is reported on a probability that a person should not rely on."""
        is_trackers_word = Support.NONE < self.support < Support.BOTH_WAYS
        return self.is_calibrated and is_trackers_word and self.score < RELIABLE_PROBABILITY

    def hide(self) -> None:
        """Say that the box does not hold the object."""
        self.support, self.score = Support.NONE, min(self.score, 1 - self.score)
