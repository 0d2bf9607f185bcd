"""The columnar result of detectors, matchers and multi-object trackers."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from fasttrack.core.arrays import Array, Bools, Floats, Ints
from fasttrack.core.geometry import as_boxes


class Detections:
    """N boxes and what is known of each.

    Attributes:
        xyxy: (N, 4) boxes.
        confidence: (N,) how sure the detector or matcher is; ones if not given.
        class_id: (N,) classes; zeros if not given.
        tracker_id: (N,) identities that last from frame to frame, or None.
        tracking_score: (N,) tracker scores in 0..1, or None.
        detected: (N,) true where the detector saw the object on this frame, or None.
        visible: (N,) true where the tracker sees the object on this frame, or None.
        class_names: Names indexed by class id, or None.
        data: Further columns by name, each with N rows.

    >>> found = Detections([[0, 0, 4, 4], [5, 5, 9, 9]], confidence=[0.9, 0.2])
    >>> found[found.confidence > 0.5].xyxy.tolist()
    [[0.0, 0.0, 4.0, 4.0]]
    """

    def __init__(
        self,
        xyxy: ArrayLike,
        confidence: ArrayLike | None = None,
        class_id: ArrayLike | None = None,
        tracker_id: ArrayLike | None = None,
        tracking_score: ArrayLike | None = None,
        detected: ArrayLike | None = None,
        visible: ArrayLike | None = None,
        class_names: Sequence[str] | None = None,
        data: Mapping[str, ArrayLike] | None = None,
    ) -> None:
        self.xyxy: Floats = as_boxes(xyxy)
        count = len(self.xyxy)
        self.confidence: Floats = _column(
            "confidence", np.ones(count) if confidence is None else confidence, count, np.float64
        )
        self.class_id: Ints = _column(
            "class_id", np.zeros(count) if class_id is None else class_id, count, np.int64
        )
        self.tracker_id: Ints | None = _optional("tracker_id", tracker_id, count, np.int64)
        self.tracking_score: Floats | None = _optional(
            "tracking_score", tracking_score, count, np.float64
        )
        self.detected: Bools | None = _optional("detected", detected, count, np.bool_)
        self.visible: Bools | None = _optional("visible", visible, count, np.bool_)
        self.class_names = class_names
        self.data: dict[str, Array] = {name: np.asarray(v) for name, v in (data or {}).items()}
        for name, values in self.data.items():
            if values.shape[:1] != (count,):
                raise ValueError(f"data[{name!r}] must have {count} rows, got shape {values.shape}")

    @classmethod
    def empty(cls) -> Detections:
        """No boxes."""
        return cls(np.empty((0, 4)))

    @property
    def labels(self) -> list[str]:
        """The class name of each box, or its class id as text where it has no name."""
        names = () if self.class_names is None else self.class_names
        return [names[i] if 0 <= i < len(names) else str(i) for i in self.class_id.tolist()]

    def __len__(self) -> int:
        return len(self.xyxy)

    def __getitem__(self, index: int | slice | Sequence[int] | Array) -> Detections:
        """The rows picked by a number, a slice, indices or a mask."""
        rows: Any = [index] if isinstance(index, int | np.integer) else index
        return Detections(
            **{name: values[rows] for name, values in self._columns().items()},
            class_names=self.class_names,
            data={name: values[rows] for name, values in self.data.items()},
        )

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Detections):
            return NotImplemented
        ours, theirs = self._columns() | self.data, other._columns() | other.data
        return (
            ours.keys() == theirs.keys()
            and all(np.array_equal(ours[name], theirs[name]) for name in ours)
            and self.labels == other.labels
        )

    def __repr__(self) -> str:
        columns = ", ".join(f"{name}={v!r}" for name, v in (self._columns() | self.data).items())
        return f"Detections({columns})"

    def _columns(self) -> dict[str, Any]:
        return {name: values for name in _COLUMNS if (values := getattr(self, name)) is not None}


_COLUMNS = ("xyxy", "confidence", "class_id", "tracker_id", "tracking_score", "detected", "visible")


def _column(name: str, values: ArrayLike, count: int, dtype: DTypeLike) -> Array:
    column = np.asarray(values, dtype)
    if column.shape != (count,):
        raise ValueError(f"{name} must have shape ({count},), one value a box, got {column.shape}")
    return column


def _optional(name: str, values: ArrayLike | None, count: int, dtype: DTypeLike) -> Array | None:
    return None if values is None else _column(name, values, count, dtype)
