"""The frames between a camera and a reader who may be slower than it."""

from __future__ import annotations

import math
import threading
from collections import deque
from collections.abc import Callable
from time import monotonic
from typing import Generic, TypeVar

from fasttrack.core.interrupts import TURN_S

T = TypeVar("T")

# A reader who is steadily too slow is kept this far behind.
STEADY_LAG_S = 0.2
# 20 frames at 1080p. Only a burst or a stalled reader fills it.
MAX_BYTES = 64_000_000
# With fewer, a burst of large frames would be let through more slowly than a camera sends them.
MIN_FRAMES = 12


class Backlog(Generic[T]):
    """A queue that drops old items, unless the reader is catching up after one slow turn.

    Args:
        max_lag: An item that has waited longer, in seconds, is dropped if there is a newer one.
        clock: The time in seconds.

    Attributes:
        dropped: How many were dropped since the first was taken.
        lag: How long the last item taken had waited.
    """

    def __init__(self, max_lag: float, clock: Callable[[], float] = monotonic) -> None:
        self.dropped, self.lag = 0, 0.0
        self._max_lag, self._clock = max_lag, clock
        self._steady_lag = min(max_lag, STEADY_LAG_S) if max_lag < math.inf else max_lag
        self._items: deque[tuple[float, float, T]] = deque()
        self._changed = threading.Condition(threading.Lock())
        self._has_begun = self._is_finished = False
        # While behind: the reader's clock less the stream's, when that began or at the last drop.
        self._deficit: float | None = None

    def put(self, item: T, seconds: float, due: float, size_bytes: int) -> None:
        """Add the item of stream time `seconds`, whose wait counts from `due`.

        Waits while the queue is full of fresh ones.
        """
        capacity = max(MAX_BYTES // size_bytes, MIN_FRAMES)
        with self._changed:
            self._drop_older_than(self._max_lag, keep=0)
            while len(self._items) >= capacity and not self._is_finished:
                expiry = self._items[0][0] + self._steady_lag - self._clock()
                self._changed.wait(min(max(expiry, 0), threading.TIMEOUT_MAX))
                self._drop_older_than(self._steady_lag, keep=capacity - 1)
            if not self._is_finished:
                self._items.append((due, seconds, item))
                self._changed.notify_all()

    def take(self) -> T | None:
        """The oldest item that is fresh enough, once there is one; None after the last."""
        with self._changed:
            while not (self._items or self._is_finished):
                self._changed.wait(TURN_S)
            if not self._items:
                return None
            now, (due, seconds, _) = self._clock(), self._items[0]
            is_behind = now - due > self._steady_lag
            # By the stream's time, since in a burst waits grow for even a quick reader.
            is_losing = self._deficit is not None and now - seconds >= self._deficit
            is_strict = is_losing or not self._has_begun
            self._drop_older_than(self._steady_lag if is_strict else self._max_lag, keep=1)
            due, seconds, item = self._items.popleft()
            if not is_behind or is_losing or self._deficit is None:
                self._deficit = now - seconds if is_behind else None
            self.lag, self._has_begun = max(now - due, 0.0), True
            self._changed.notify_all()
            return item

    def finish(self) -> None:
        """Take no more items in, and wake whoever waits."""
        with self._changed:
            self._is_finished = True
            self._changed.notify_all()

    def _drop_older_than(self, lag: float, keep: int) -> None:
        oldest = self._clock() - lag
        while len(self._items) > keep and self._items[0][0] < oldest:
            self._items.popleft()
            self.dropped += self._has_begun
