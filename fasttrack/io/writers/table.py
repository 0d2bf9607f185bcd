"""Results as CSV: one row a box."""

from __future__ import annotations

from pathlib import Path

from fasttrack.core.arrays import Array
from fasttrack.io.csv_cells import csv_text
from fasttrack.io.step import Step
from fasttrack.io.writers.records import RecordFile
from fasttrack.io.writers.source import SourceInfo

CSV_COLUMNS = (
    "frame,time,tracker_id,class_id,label,x1,y1,x2,y2,confidence,tracking_score,detected,visible"
)


class CsvWriter:
    """`CSV_COLUMNS`, then `image` for pictures, and the source's `origin_columns`.

    What the detections lack is left empty.
    """

    def __init__(self, path: Path, source: SourceInfo) -> None:
        self._file, self._source = RecordFile(path), source
        columns = [CSV_COLUMNS, *["image"] * bool(source.file_names), *source.origin_columns]
        self._file.append([",".join(columns) + "\n"])

    def write(self, step: Step) -> None:
        """Add one frame's rows."""
        found = step.detections
        start, end = f"{step.index},{step.time:.6f}", ""
        if self._source.file_names:
            end = f",{csv_text(self._source.file_names[step.index])}"
        end += "".join(f",{cell}" for cell in self._source.origin_cells(step.index, step.time))
        rows = zip(
            _cells(found.tracker_id, "%d", len(found)),
            found.class_id.tolist(),
            map(csv_text, found.labels),
            (",".join(f"{value:.2f}" for value in box) for box in found.xyxy.tolist()),
            _cells(found.confidence, "%.4f", len(found)),
            _cells(found.tracking_score, "%.4f", len(found)),
            _cells(found.detected, "%d", len(found)),
            _cells(found.visible, "%d", len(found)),
            strict=True,
        )
        self._file.append(["".join(f"{start},{','.join(map(str, row))}{end}\n" for row in rows)])

    def close(self) -> None:
        """Close the file."""
        self._file.close()


def _cells(column: Array | None, pattern: str, count: int) -> list[str]:
    return [""] * count if column is None else [pattern % value for value in column.tolist()]
