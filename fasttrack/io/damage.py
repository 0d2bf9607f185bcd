"""The frames of a source that were found to be damaged."""

from __future__ import annotations

import threading
from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from operator import attrgetter
from typing import NamedTuple


class DamagedSpan(NamedTuple):
    """Frames that were lost, or whose pictures cannot be trusted. `last_frame` is among them.

    Attributes:
        first_frame, last_frame: The frames' numbers.

    Examples:
        >>> str(DamagedSpan(40, 47)), str(DamagedSpan(3, 3))
        ('40-47', '3')
    """

    first_frame: int
    last_frame: int

    def __str__(self) -> str:
        return "-".join(map(str, dict.fromkeys(self)))


class Damage:
    """The damaged spans that any pass over a source has met. Threads may share it.

    Examples:
        >>> damage = Damage()
        >>> damage.add([DamagedSpan(4, 6), DamagedSpan(7, 9)])
        >>> 8 in damage, damage.spans()
        (True, [DamagedSpan(first_frame=4, last_frame=9)])
    """

    def __init__(self) -> None:
        self._spans: list[DamagedSpan] = []
        self._lock = threading.Lock()

    def note(self, index: int, count: int) -> None:
        """Add the frames that end with one.

        Args:
            index: The last frame.
            count: How many.
        """
        if count:
            self.add([DamagedSpan(max(index - count + 1, 0), index)])

    def add(self, spans: Iterable[DamagedSpan]) -> None:
        """Add spans. Those that touch become one.

        Args:
            spans: In any order.
        """
        with self._lock:
            for first, last in spans:
                low = bisect_left(self._spans, first - 1, key=attrgetter("last_frame"))
                high = bisect_right(self._spans, last + 1, key=attrgetter("first_frame"))
                ends = [first, last, *(end for span in self._spans[low:high] for end in span)]
                self._spans[low:high] = [DamagedSpan(min(ends), max(ends))]

    def spans(self) -> list[DamagedSpan]:
        """The spans so far, in order."""
        with self._lock:
            return self._spans.copy()

    def __contains__(self, index: int) -> bool:
        with self._lock:
            after = bisect_right(self._spans, index, key=attrgetter("first_frame"))
            return after > 0 and index <= self._spans[after - 1].last_frame
