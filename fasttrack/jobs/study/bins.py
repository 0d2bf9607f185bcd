"""A study's time bins."""

from __future__ import annotations

import math
from datetime import datetime

import numpy as np
from numpy.typing import ArrayLike

from fasttrack.core.arrays import Floats, Ints

MIN_SECONDS, MAX_BINS = 1.0, 100_000
# By default a bin has the first of these lengths that makes few enough bins.
USUAL_SECONDS, USUAL_BINS = (1, 2, 5, 10, 15, 30, 60, 300, 900, 3600, 86_400), 24


def check_bin(seconds: float | None, duration: float = 0.0) -> None:
    """Raise unless a recording of this duration can have bins of so many seconds."""
    if seconds is not None and not MIN_SECONDS <= seconds < math.inf:
        raise ValueError(f"a bin lasts at least {MIN_SECONDS:g} s, got {seconds}")
    if seconds is not None and duration / seconds > MAX_BINS:
        raise ValueError(
            f"bins of {seconds:g} s in {duration:g} s are past the limit of {MAX_BINS}"
        )


class Bins:
    """Equal parts of a period. With a clock they begin at round times of the local day.

    Attributes:
        seconds: The length of each but the first and the last, which end with the period.
        edges: The seconds since frame 0 at which each begins, and the last one ends.
    """

    def __init__(
        self, start: float, end: float, seconds: float | None, clock: float | None
    ) -> None:
        fitting = (usual for usual in USUAL_SECONDS if end - start <= USUAL_BINS * usual)
        self.seconds, self._clock = seconds or next(fitting, USUAL_SECONDS[-1]), clock
        check_bin(self.seconds, end - start)
        offset = 0.0
        if clock is not None:
            zone = datetime.fromtimestamp(clock + start).astimezone().utcoffset()
            offset = (clock + (zone.total_seconds() if zone else 0)) % self.seconds
        first = math.floor((start + offset) / self.seconds + 1e-6) + 1
        inner = np.arange(first, (end + offset) / self.seconds - 1e-6) * self.seconds - offset
        self.edges: Floats = np.array([start, *inner, end])

    def __len__(self) -> int:
        return len(self.edges) - 1

    def of(self, times: ArrayLike) -> Ints:
        """The bin of each time."""
        return np.searchsorted(self.edges[1:-1], times, side="right")

    def cells(self) -> list[dict[str, float | str]]:
        """The first columns of each bin's rows."""
        rows: list[dict[str, float | str]] = []
        for start, end in zip(self.edges[:-1].tolist(), self.edges[1:].tolist(), strict=True):
            rows.append({"start": start, "end": end})
            if self._clock is not None:
                rows[-1]["wall_clock"] = self._moment(start).isoformat(timespec="seconds")
        return rows

    def label(self, time: float, with_day: bool = False) -> str:
        """A time for people to read: that of the day, or else that since frame 0."""
        if self._clock is None:
            minutes, seconds = divmod(int(time + 5e-4), 60)
            hours = f"{minutes // 60}:{minutes % 60:02}" if self.edges[-1] >= 3600 else minutes
            return f"{hours}:{seconds:02}"
        days = {self._moment(edge).date() for edge in (self.edges[0], self.edges[-1] - 1e-3)}
        return self._moment(time).strftime("%Y-%m-%d " * (with_day or len(days) > 1) + "%H:%M:%S")

    def _moment(self, time: float) -> datetime:
        return datetime.fromtimestamp((self._clock or 0) + time + 5e-4).astimezone()
