"""Shot-cut detection from thumbnails."""

import numpy as np

from fasttrack.core.arrays import Floats32, FrameLike
from fasttrack.core.frames import as_frame
from fasttrack.core.resample import crop

THUMBNAIL_SIZE = (32, 18)
MIN_CHANGE = 12.0  # Mean gray levels between thumbnails; noise and small movers stay below.
CHANGE_RATIO = 4.0  # A cut stands out this much from the changes just before, unlike a fast pan.
CHANGE_FLOOR = 2.0  # Added to the recent change, so that a still scene may start to move.
RECENT_FRAMES = 3


class CutDetector:
    """Tells whether a frame begins a new shot. Its cost does not depend on the frame's size."""

    def __init__(self) -> None:
        self._previous: Floats32 | None = None
        self._recent_changes: list[float] = []

    def update(self, frame: FrameLike) -> bool:
        """Take the next frame. The first is never a cut."""
        image = as_frame(frame)
        thumbnail = crop(image, (0, 0, image.shape[1], image.shape[0]), THUMBNAIL_SIZE)
        previous, self._previous = self._previous, thumbnail
        if previous is None:
            return False
        change = float(np.abs(thumbnail - previous).mean())
        recent = self._recent_changes
        usual = sum(recent) / max(len(recent), 1)
        is_cut = change > max(MIN_CHANGE, CHANGE_RATIO * (usual + CHANGE_FLOOR))
        self._recent_changes = [*recent, change][-RECENT_FRAMES:]
        return is_cut
