"""Results as CSV: one row a box."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from fasttrack.core.arrays import Array
from fasttrack.io.csv_cells import csv_text
from fasttrack.io.step import Camera, Step
from fasttrack.io.writers.records import RecordFile
from fasttrack.io.writers.source import SourceInfo

CSV_COLUMNS = (
    "frame,time,tracker_id,class_id,label,x1,y1,x2,y2,confidence,tracking_score,detected,visible"
)
CAMERA_COLUMNS = ("camera_zoom", "camera_dx", "camera_dy")
FIXED_CAMERA: Camera = (1.0, 1.0, 0.0, 0.0)
# The digits after the point.
TIME_DIGITS, PIXEL_DIGITS = 6, 2


class CsvWriter:
    """`CSV_COLUMNS`, then `image` for pictures, and the source's `origin_columns`.

    If the first step knows its camera, what else counting needs comes last: `is_rider` and
    `CAMERA_COLUMNS`. What the detections lack is left empty.
    """

    def __init__(self, path: Path, source: SourceInfo) -> None:
        self._file, self._source = RecordFile(path), source
        self._columns = [CSV_COLUMNS, *["image"] * bool(source.file_names), *source.origin_columns]
        self._has_camera: bool | None = None
        self._camera = FIXED_CAMERA  # Its motion since the last frame that has rows.

    def write(self, step: Step) -> None:
        """Add one frame's rows."""
        self._begin(step.camera is not None)
        found = step.detections
        start, end = f"{step.index},{step.time:.{TIME_DIGITS}f}", ""
        if self._source.file_names:
            end = f",{csv_text(self._source.file_names[step.index])}"
        end += "".join(f",{cell}" for cell in self._source.origin_cells(step.index, step.time))
        columns = [
            ("%d", found.tracker_id),
            ("%d", found.class_id),
            ("%s", np.array([csv_text(label) for label in found.labels], object)),
            *(("%.2f", side) for side in found.xyxy.round(PIXEL_DIGITS).T),
            ("%.4f", found.confidence),
            ("%.4f", found.tracking_score),
            ("%d", found.detected),
            ("%d", found.visible),
        ]
        # One pattern for a whole row is several times as fast as one for each cell.
        line = f"{start},{_pattern(columns)}{end.replace('%', '%%')}"
        if self._has_camera:
            columns.append(("%d", found.data.get("is_rider")))
            line += f",{_pattern(columns[-1:])},{self._moved(step)}"
        rows = zip(*(values.tolist() for _, values in columns if values is not None), strict=True)
        self._file.append(["".join(map(f"{line}\n".__mod__, rows))])

    def close(self) -> None:
        """Close the file."""
        try:
            self._begin(False)
        finally:
            self._file.close()

    def _begin(self, has_camera: bool) -> None:
        if self._has_camera is None:
            more = ["is_rider", *CAMERA_COLUMNS] * has_camera
            self._file.append([",".join(self._columns + more) + "\n"])
            self._has_camera = has_camera

    def _moved(self, step: Step) -> str:
        """The camera's cells, which are empty if it stood still."""
        (zoom, _, dx, dy), (scale, _, x, y) = step.camera or FIXED_CAMERA, self._camera
        scale, x, y = zoom * scale, zoom * x + dx, zoom * y + dy
        self._camera = FIXED_CAMERA if len(step.detections) else (scale, scale, x, y)
        return ",," if (scale, scale, x, y) == FIXED_CAMERA else f"{scale:.6f},{x:.3f},{y:.3f}"


def _pattern(columns: Sequence[tuple[str, Array | None]]) -> str:
    return ",".join("" if values is None else pattern for pattern, values in columns)
