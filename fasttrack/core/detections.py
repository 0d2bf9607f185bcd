"""The columnar result of detectors, matchers and multi-object trackers."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from fasttrack.core.arrays import Array, Bools, Floats, Ints
from fasttrack.core.extras import require
from fasttrack.core.geometry import as_boxes

if TYPE_CHECKING:
    from pandas import DataFrame

# More would make a summary longer than a line.
MAX_CLASSES_SHOWN = 5
# Names are stored in a list by id. LVIS, the largest common vocabulary, has 1,203.
MAX_NAMED_CLASS_ID = 100_000
# The column of `data` that holds (N, H, W) masks, each the size of the frame.
MASK = "mask"

_COLUMNS = ("xyxy", "confidence", "class_id", "tracker_id", "tracking_score", "detected", "visible")
_FLOAT, _INT, _BOOL = np.dtype(np.float64), np.dtype(np.int64), np.dtype(np.bool_)


class Labels(list[str]):
    """A list of class names. Compared with one name, it gives a mask as an array does.

    Examples:
        >>> labels = Labels(["car", "dog"])
        >>> (labels == "dog").tolist(), labels == ["car", "dog"]
        ([False, True], True)
    """

    def __eq__(self, other: object) -> Any:
        if isinstance(other, str):
            return np.array([label == other for label in self], np.bool_)
        return super().__eq__(other)

    def __ne__(self, other: object) -> Any:
        return ~(self == other) if isinstance(other, str) else super().__ne__(other)


class PartialNames(list[str]):
    """Class names by id that cover one frame's boxes only; the detector may know others."""


class Detections:
    """N boxes and what is known of each. Each argument is also an attribute.

    Args:
        xyxy: (N, 4) boxes.
        confidence: (N,) how sure the detector or matcher is; ones if not given.
        class_id: (N,) classes; zeros if not given.
        tracker_id: (N,) identities that last from frame to frame, or None.
        tracking_score: (N,) tracker scores in 0..1, or None.
        detected: (N,) true where the detector saw the object on this frame, or None.
        visible: (N,) true where the tracker sees the object on this frame, or None.
        class_names: Names indexed by class id, or None.
        data: Further columns by name, each with N rows.

    Raises:
        ValueError: A column does not have one value a box.

    Examples:
        >>> found = Detections(
        ...     [[0, 0, 4, 4], [5, 5, 9, 9]], [0.9, 0.2], [0, 1], class_names=["car", "dog"]
        ... )
        >>> found
        <Detections: 1 car, 1 dog>
        >>> found[found.confidence > 0.5].xyxy.tolist()
        [[0.0, 0.0, 4.0, 4.0]]
        >>> found[found.labels == "dog"].confidence.tolist()
        [0.2]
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
        n = len(self.xyxy)
        self.confidence: Floats = (
            np.ones(n) if confidence is None else _column("confidence", confidence, n, _FLOAT)
        )
        self.class_id: Ints = (
            np.zeros(n, _INT) if class_id is None else _column("class_id", class_id, n, _INT)
        )
        self.tracker_id: Ints | None = _column("tracker_id", tracker_id, n, _INT)
        self.tracking_score: Floats | None = _column("tracking_score", tracking_score, n, _FLOAT)
        self.detected: Bools | None = _column("detected", detected, n, _BOOL)
        self.visible: Bools | None = _column("visible", visible, n, _BOOL)
        self.class_names = class_names
        self.data: dict[str, Array] = {}
        for name, values in data.items() if data else ():
            column = self.data[name] = np.asarray(values)
            if column.shape[:1] != (n,):
                raise ValueError(f"data[{name!r}] must have {n} rows, got shape {column.shape}")

    @classmethod
    def empty(cls) -> Detections:
        """No boxes."""
        return cls(np.empty((0, 4)))

    @property
    def labels(self) -> Labels:
        """The class name of each box, or its class id as text where it has no name."""
        names = () if self.class_names is None else self.class_names
        return Labels([names[i] if 0 <= i < len(names) else str(i) for i in self.class_id.tolist()])

    def to_pandas(self) -> DataFrame:
        """The boxes as a table.

        Returns:
            One row a box, with the columns of a result CSV that these detections have, then `data`.

        Raises:
            ImportError: The `pandas` extra is not installed.
        """
        return require("pandas", "pandas").DataFrame(table_columns(self))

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
        return f"<Detections: {describe_classes(Counter(self.labels)) or 'none'}>"

    def _columns(self) -> dict[str, Any]:
        return {name: values for name in _COLUMNS if (values := getattr(self, name)) is not None}


def visible_only(found: Detections) -> Detections:
    """`found` without the objects that its tracker does not see."""
    return found if found.visible is None or found.visible.all() else found[found.visible]


def concatenate(parts: Sequence[Detections], class_names: Sequence[str] | None) -> Detections:
    """The rows of one or more `parts`, with the columns that all of those with rows have.

    Examples:
        >>> one = Detections([[0, 0, 4, 4]], data={"speed": [3]})
        >>> concatenate([one, Detections.empty(), one], None).data
        {'speed': array([3, 3])}
    """
    parts = [part for part in parts if len(part)] or parts[:1]

    def joined(tables: list[dict[str, Array]]) -> dict[str, Any]:
        shared = [name for name in tables[0] if all(name in table for table in tables)]
        return {name: _stacked([table[name] for table in tables]) for name in shared}

    columns = joined([part._columns() for part in parts])
    return Detections(**columns, class_names=class_names, data=joined([p.data for p in parts]))


def _stacked(columns: list[Array]) -> Array:
    if len({column.shape[1:] for column in columns}) == 1:
        return np.concatenate(columns)
    return np.fromiter((row for column in columns for row in column), object)


def describe_classes(counts: Counter[str]) -> str:
    """``3 car, 1 person``: the most common classes first."""
    common = [f"{number} {label}" for label, number in counts.most_common(MAX_CLASSES_SHOWN)]
    return ", ".join(common + ["..."] * (len(counts) > MAX_CLASSES_SHOWN))


def table_columns(found: Detections) -> dict[str, Array]:
    """One-dimensional columns, named and ordered as in a result CSV."""
    columns = {
        "tracker_id": found.tracker_id,
        "class_id": found.class_id,
        "label": np.array(found.labels, object),
        **dict(zip(("x1", "y1", "x2", "y2"), found.xyxy.T, strict=True)),
        "confidence": found.confidence,
        "tracking_score": found.tracking_score,
        "detected": found.detected,
        "visible": found.visible,
    }
    for name, values in found.data.items():  # A mask or a vector fills one cell.
        columns[name] = values if values.ndim == 1 else np.fromiter(values, object, len(values))
    return {name: values for name, values in columns.items() if values is not None}


def _column(name: str, values: ArrayLike | None, count: int, dtype: np.dtype[Any]) -> Any:
    if values is None:
        return None
    column = np.asarray(values, dtype)
    if column.ndim != 1 or len(column) != count:
        raise ValueError(f"{name} must have shape ({count},), one value a box, got {column.shape}")
    return column
