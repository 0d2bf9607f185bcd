"""Whether a camera stayed where it was."""

from __future__ import annotations

import math

# It is away when a corner of the picture has moved by this share of the diagonal. Shaking and the
# errors of measuring it stay below. It has moved if it was away for the second share of the frames.
AWAY_SHARE, MOVED_SHARE = 0.03, 0.05


class CameraDrift:
    """Adds up a camera's motion from frame to frame."""

    def __init__(self) -> None:
        self._corners = [0j, 0j]  # How far the top left and the bottom right one have moved.
        self._frames = self._frames_away = 0
        self._was_away = False

    @property
    def has_moved(self) -> bool:
        """Whether places in the picture no longer stand for places on the ground."""
        return self._frames_away > MOVED_SHARE * self._frames

    def add(self, zoom: float, dx: float, dy: float, width: float, height: float) -> None:
        """Take the motion since the frame before: new = zoom * old + (dx, dy)."""
        shift, far = complex(dx, dy), complex(width, height)
        moves = shift, shift + (zoom - 1) * far
        self._corners = [old + new for old, new in zip(self._corners, moves, strict=True)]
        self._was_away |= max(map(abs, self._corners)) > AWAY_SHARE * math.hypot(width, height)
        self._frames += 1
        self._frames_away += self._was_away
