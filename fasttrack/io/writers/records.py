"""What the writers of text formats share."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Protocol

from fasttrack.core.detections import Detections
from fasttrack.io.step import Step

# Formats that number their classes by line need a line for every smaller id too.
MAX_LISTED_CLASSES = 100_000


class Writer(Protocol):
    """Writes one output, a step at a time. `ResultWriter` takes your own as `custom`.

    Examples:
        >>> class Counts:
        ...     def __init__(self, path):
        ...         self.file = path.open("w")
        ...     def write(self, step):
        ...         print(len(step.detections), file=self.file)
        ...     def close(self):
        ...         self.file.close()
        >>> import tempfile
        >>> from fasttrack import ResultWriter
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     with ResultWriter([], custom={Path(folder, "counts.log"): Counts}):
        ...         pass
        ...     Path(folder, "counts.log").exists()
        True
    """

    def write(self, step: Step, /) -> None:
        """Add one frame.

        Args:
            step: Its result. The arrays may be reused once this returns.
        """

    def close(self) -> None:
        """Leave the output readable, whether or not the run was complete."""


class RecordFile:
    """A file that holds whole records, then a tail, even after a kill or on a full disk."""

    def __init__(self, path: Path) -> None:
        self._file = path.open("wb", buffering=0)
        self._end = 0
        self._tail = b""

    def append(self, records: Iterable[str], tail: str = "") -> None:
        """Add all of `records` and replace the tail, or change nothing."""
        end, closing = self._end, tail.encode()
        try:
            for text in records:
                data = text.encode(errors="backslashreplace")
                self._write_at(end, data + closing)
                end += len(data)
            if len(closing) < len(self._tail):
                self._file.truncate(end + len(closing))
        except BaseException:
            self._file.truncate(self._end + len(self._tail))
            self._write_at(self._end, self._tail)
            raise
        self._end, self._tail = end, closing

    def reorder(self, text: str) -> None:
        """Write the same records over themselves in another order, which needs no more space."""
        self._write_at(0, text.encode(errors="backslashreplace"))

    def close(self) -> None:
        """Close the file."""
        self._file.close()

    def _write_at(self, offset: int, data: bytes) -> None:
        self._file.seek(offset)
        while data:
            data = data[self._file.write(data) :]


class ClassList:
    """A name for every class id from 0, so that one detector's exports all number alike."""

    def __init__(self) -> None:
        self._names: dict[int, str] = {}
        self._last_seen: Sequence[str] | None = None

    def add(self, found: Detections) -> None:
        """Learn the names of one frame's classes."""
        if found.class_names is not None and found.class_names is not self._last_seen:
            self._last_seen = found.class_names
            self._names |= enumerate(found.class_names)
        for class_id, label in zip(found.class_id.tolist(), found.labels, strict=True):
            if not 0 <= class_id < MAX_LISTED_CLASSES:
                raise ValueError(
                    f"a dataset's class ids run from 0 to {MAX_LISTED_CLASSES - 1}, got {class_id}"
                )
            self._names.setdefault(class_id, label)

    def names(self) -> list[str]:
        """The names by id, each on one line and unlike the others, as importers require."""
        names: dict[str, None] = {}
        for class_id in range(max(self._names, default=-1) + 1):
            name = " ".join(self._names.get(class_id, "").split()) or str(class_id)
            while name in names:
                name = f"{name} {class_id}"
            names[name] = None
        return list(names)
