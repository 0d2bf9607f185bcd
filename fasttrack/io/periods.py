"""Outputs with `{hour}` or `{day}` in their paths, which become a file for each."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import Any

from fasttrack.io.step import Step
from fasttrack.io.writers.source import SourceInfo

_FORMATS = {"{hour}": "%Y-%m-%dT%H", "{day}": "%Y-%m-%d"}


def is_periodic(path: Path) -> bool:
    """Whether a path stands for a file for each hour or day."""
    return any(mark in str(path) for mark in _FORMATS)


def fixed_folder(path: Path) -> Path:
    """The nearest folder above an output that is the same for every hour and day."""
    return next(folder for folder in path.parents if not is_periodic(folder))


class PeriodicOutput:
    """Completes one file and begins the next whenever the source's clock enters a new period.

    Args:
        pattern: The path. Its periods are those of this machine's time zone.
        open_output: Gives the writer of one file, to be used in a `with` block.

    Attributes:
        writer: That of the latest file.
    """

    def __init__(
        self, pattern: Path, open_output: Callable[[Path], AbstractContextManager[Any]]
    ) -> None:
        self._pattern, self._open_output = pattern, open_output
        self._period, self._stack = "", ExitStack()
        self.writer: Any = None

    def write(self, step: Step, source: SourceInfo) -> None:
        """Add a step to its period's file. A clock that is put back reopens no earlier one."""
        if (unix := source.unix_time(step.time)) is None:
            raise ValueError(
                f"{self._pattern} needs the time of day, which the source does not give;"
                " pass --start-time"
            )
        moment, period = datetime.fromtimestamp(unix + 0.0005), str(self._pattern)
        for mark, form in _FORMATS.items():
            period = period.replace(mark, moment.strftime(form))
        if period > self._period:
            self._stack.close()
            self._period, path = period, Path(period)
            path.parent.mkdir(parents=True, exist_ok=True)
            opening = self._open_output(path if source.is_repeatable else _unused(path))
            self.writer = self._stack.enter_context(opening)
        self.writer.write(step)

    def finish(self, *error: Any) -> None:
        """Complete the last file, or after an error leave it partial."""
        self._stack.__exit__(*error)


def _unused(path: Path) -> Path:
    """A camera's hour cannot be recorded again, so a restart within it takes the next number."""
    names = (path.with_stem(f"{path.stem}-{number}") if number > 1 else path for number in count(1))
    return next(name for name in names if not name.exists())
