"""The pictures of frames that cannot be read again, while their results wait."""

from __future__ import annotations

import copy
from collections import deque
from collections.abc import Iterable
from typing import Any

import numpy as np

from fasttrack.core.arrays import FrameLike

# Pictures are held up to this size. Past it, results leave earlier.
MAX_STORED_BYTES = 512 << 20


class FrameStore:
    """A queue of the pictures that come from `items`."""

    def __init__(self, items: Iterable[Any]) -> None:
        # If the frames all exist already, holding one costs nothing.
        self._is_free = isinstance(items, list | tuple | np.ndarray)
        # Only our own reader is known to give each frame a buffer of its own.
        self._copies = not self._is_free and not hasattr(items, "can_reread")
        self._pictures: deque[tuple[FrameLike, int]] = deque()
        self._bytes = 0

    @property
    def is_full(self) -> bool:
        return self._bytes > MAX_STORED_BYTES

    def put(self, frame: FrameLike) -> FrameLike:
        """Hold a picture, safe from a maker that writes the next one into the same buffer."""
        frame = copy.deepcopy(frame) if self._copies else frame
        size = 0 if self._is_free else np.asarray(frame).nbytes
        self._pictures.append((frame, size))
        self._bytes += size
        return frame

    def pop(self) -> FrameLike:
        """Let go of the oldest."""
        frame, size = self._pictures.popleft()
        self._bytes -= size
        return frame
