"""CSV files of events, of objects and of spans to review."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import Protocol

from fasttrack.io.csv_cells import csv_text
from fasttrack.io.step import Step
from fasttrack.io.writers.records import RecordFile
from fasttrack.jobs.counting.events import Event
from fasttrack.jobs.counting.objects import ObjectSummary
from fasttrack.jobs.review import ReviewSpan

Row = Event | ObjectSummary | ReviewSpan

# The digits after the point, as in the result CSV. Other floats are times.
_DIGITS, _TIME_DIGITS = {"distance": 2, "confidence": 4, "metres": 2, "kmh": 2, "mean": 3}, 6


class Origins(Protocol):
    """Says when and from which file a frame came, as `SourceInfo` and `TrackTable` do."""

    @property
    def origin_columns(self) -> list[str]: ...

    def origin_cells(self, index: int, time: float) -> list[str]: ...


class SummaryWriter:
    """Writes out the rows that its owner adds to `waiting`, and empties that list.

    The source's last columns are those of the row's first frame. With `is_sorted`, the rows are
    put in order at the end.
    """

    def __init__(
        self,
        path: Path,
        kind: type[Row],
        waiting: list[Row],
        source: Origins,
        is_sorted: bool = False,
    ) -> None:
        self._file, self._waiting, self._source = RecordFile(path), waiting, source
        self._header = _line([*kind._fields, *source.origin_columns])
        self._written: list[Row] | None = [] if is_sorted else None
        self._file.append([self._header])

    def write(self, step: Step | None = None) -> None:
        """Add the rows that are waiting."""
        if self._waiting:
            self._file.append(["".join(map(self._row, self._waiting))])
            if self._written is not None:
                self._written += self._waiting
            self._waiting.clear()

    def close(self) -> None:
        """Add the last rows and close the file."""
        try:
            self.write()
            if self._written:
                self._file.reorder("".join([self._header, *map(self._row, sorted(self._written))]))
        finally:
            self._file.close()

    def _row(self, row: Row) -> str:
        first = (
            (row.frame, row.time) if isinstance(row, Event) else (row.first_frame, row.first_time)
        )
        return _line([*map(_cell, row._fields, row), *self._source.origin_cells(*first)])


def csv_line(columns: Iterable[str], values: Iterable[object]) -> str:
    """One row, with each number as precise as its column needs."""
    return _line(map(_cell, columns, values))


def _line(cells: Iterable[str]) -> str:
    return ",".join(cells) + "\n"


def _cell(name: str, value: object) -> str:
    if isinstance(value, float):
        return f"{value:.{_DIGITS.get(name, _TIME_DIGITS)}f}"
    if isinstance(value, str):
        return csv_text(value)
    return "" if value is None else str(value)
