"""What was observed on a run of frames, as plain tables that need no picture to be linked."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from fasttrack.core.arrays import Array, Floats, Floats32
from fasttrack.core.detections import Detections
from fasttrack.linking.tracklets import PATH_POINT

STILL_CAMERA = (1.0, 0.0, 0.0, 0.0, 1.0, 0.0)
NO_PATHS = np.empty(0, PATH_POINT)

# `seconds` have passed since the frame before, which the 2x3 matrix `camera` maps to this one. Ids
# go on only within one `shot`. A `size`, which is width and height, of zero is unknown.
FRAME = np.dtype(
    [
        ("index", "i8"),
        ("time", "f8"),
        ("seconds", "f8"),
        ("shot", "i8"),
        ("size", "i8", 2),
        ("camera", "f8", 6),
        ("is_keyframe", "?"),
    ]
)
# A `position` counts frames, and an `origin` detections, from the start of the run.
DETECTION = np.dtype(
    [
        ("position", "i8"),
        ("xyxy", "f8", 4),
        ("confidence", "f8"),
        ("fused", "f8"),
        ("class_id", "i8"),
    ]
)
PATH = np.dtype(
    [
        ("position", "i8"),
        ("origin", "i8"),
        ("box", "f4", 4),
        *[(name, "f4") for name in ("score", "trust", "rest")],
    ]
)
# Those that a `PATH_POINT` has too.
PATH_COLUMNS = ("origin", "box", "score", "trust", "rest")


class ObservationTable(NamedTuple):
    """Consecutive frames, with the detections and trackers' paths on them, in order of position.

    Attributes:
        appearances: (detections, D) descriptors. D is 0 without pictures.
    """

    frames: Array
    detections: Array
    appearances: Floats32
    paths: Array

    def between(self, start: int, stop: int) -> ObservationTable:
        """The part between two positions, of a table that begins at 0."""
        found, paths = (
            slice(*each["position"].searchsorted([start, stop]))
            for each in (self.detections, self.paths)
        )
        parts = self.detections[found], self.appearances[found], self.paths[paths]
        return ObservationTable(self.frames[start:stop], *parts)

    def by_frame(self, first_position: int = 0) -> Iterator[tuple[Any, ...]]:
        """For each frame: seconds, shot, size, camera, and a keyframe's rows. None for none."""
        frames = self.frames
        edges = self.detections["position"].searchsorted(
            first_position + np.arange(len(frames) + 1)
        )
        moved = (frames["camera"] != STILL_CAMERA).any(axis=1)
        columns = frames["seconds"], frames["shot"], frames["size"], frames["is_keyframe"], moved
        for number, (seconds, shot, size, is_keyframe, has_moved) in enumerate(
            zip(*(column.tolist() for column in columns), strict=True)
        ):
            camera = frames["camera"][number].copy() if has_moved else None
            rows = slice(edges[number], edges[number + 1]) if is_keyframe else None
            yield seconds, shot, size if size[0] else None, camera, rows


def as_matrix(camera: Sequence[float]) -> Floats:
    """A camera's (x scale, y scale, dx, dy) as the six numbers of a 2x3 matrix."""
    return np.array([camera[0], 0.0, camera[2], 0.0, camera[1], camera[3]])


def as_detections(
    rows: Array, frames: Iterable[slice], class_names: Sequence[str] | None
) -> list[Detections]:
    """The `RESULT` rows of each of some frames, as the user sees them."""
    columns = [
        rows[name].copy() for name in ("xyxy", "confidence", "class_id", "tracker_id", "score")
    ]
    xyxy, confidence, class_id, ids, score = columns
    is_detected = rows["is_detected"] > 0
    return [
        Detections(
            xyxy[s], confidence[s], class_id[s], ids[s], score[s], is_detected[s], None, class_names
        )
        for s in frames
    ]


def as_columns(table: Array, prefix: str = "") -> dict[str, Array]:
    """A copy of each column by its dotted name, which outlasts a change of the table's layout."""
    columns: dict[str, Array] = {}
    for name in table.dtype.names or ():
        if table[name].dtype.names:
            columns |= as_columns(table[name], f"{prefix}{name}.")
        else:
            columns[prefix + name] = table[name].copy()
    return columns


def from_columns(columns: dict[str, Array], dtype: np.dtype[Any]) -> Array:
    """The table that `as_columns` took apart. Columns that are not given are zero."""
    table = np.zeros(len(next(iter(columns.values()))), dtype)
    for name, values in columns.items():
        column = table
        for part in name.split("."):
            column = column[part]
        column[...] = values
    return table
