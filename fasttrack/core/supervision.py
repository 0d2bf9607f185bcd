"""To and from `supervision.Detections`, which is known by its attributes and not imported."""

from __future__ import annotations

from itertools import repeat
from typing import Any

import numpy as np

from fasttrack.core.arrays import Array
from fasttrack.core.detections import MASK, MAX_NAMED_CLASS_ID, Detections, PartialNames
from fasttrack.core.extras import require

_CLASS_NAME = "class_name"
# Columns of ours that supervision keeps in its `data`.
_IN_DATA = ("tracking_score", "detected", "visible")
_ATTRIBUTES = ("xyxy", "mask", "confidence", "class_id", "tracker_id", "data")


def is_supervision(found: object) -> bool:
    """Whether `found` has the columns of a `supervision.Detections`."""
    return not isinstance(found, Detections) and all(map(hasattr, repeat(found), _ATTRIBUTES))


def to_supervision(detections: Detections) -> Any:
    """A `supervision.Detections` with a copy of every column, and names in ``class_name``.

    ``data["mask"]`` becomes its `mask`, if it holds a picture for each box.

    Raises:
        ImportError: supervision is not installed.
    """
    data = {name: getattr(detections, name) for name in _IN_DATA} | detections.data
    if detections.class_names is not None:
        data[_CLASS_NAME] = np.array(detections.labels, str)
    mask = data.pop(MASK).copy() if MASK in data and data[MASK].ndim == 3 else None
    return require("supervision", "supervision").Detections(
        xyxy=detections.xyxy.copy(),
        mask=mask,
        confidence=detections.confidence.copy(),
        class_id=detections.class_id.copy(),
        tracker_id=None if detections.tracker_id is None else detections.tracker_id.copy(),
        data={name: values.copy() for name, values in data.items() if values is not None},
    )


def from_supervision(detections: Any) -> Detections:
    """Our `Detections` from supervision's. Masks, if any, go to ``data["mask"]``.

    Args:
        detections: A `supervision.Detections`.

    Returns:
        Every column. The class names cover only these boxes; `VideoDetector` keeps earlier ones.

    Examples:
        >>> from types import SimpleNamespace
        >>> columns = dict.fromkeys(["mask", "confidence", "class_id", "tracker_id"])
        >>> found = SimpleNamespace(xyxy=[[0, 0, 4, 4]], data={"class_name": ["car"]}, **columns)
        >>> from_supervision(found).labels
        ['car']
    """
    data = {name: _as_column(values) for name, values in detections.data.items()}
    if detections.mask is not None:
        data[MASK] = detections.mask
    class_id, class_names = detections.class_id, None
    if class_id is None and _CLASS_NAME in data:
        unique, class_id = np.unique(data.pop(_CLASS_NAME), return_inverse=True)
        class_names = PartialNames(unique.tolist())
    elif _CLASS_NAME in data and np.all((class_id >= 0) & (class_id <= MAX_NAMED_CLASS_ID)):
        class_names = PartialNames(map(str, range(class_id.max(initial=-1) + 1)))
        for number, name in zip(class_id.tolist(), data.pop(_CLASS_NAME), strict=True):
            class_names[number] = str(name)
    tracking_score, detected, visible = (data.pop(name, None) for name in _IN_DATA)
    return Detections(
        detections.xyxy,
        detections.confidence,
        class_id,
        detections.tracker_id,
        tracking_score,
        detected,
        visible,
        class_names,
        data,
    )


def _as_column(values: Any) -> Array:
    """supervision also takes lists, whose items may differ in length, as outlines do."""
    try:
        return np.asarray(values)
    except ValueError:
        return np.fromiter(values, object, len(values))
