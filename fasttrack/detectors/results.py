"""What is done to every detector's result: check it, keep its names, give each object one box."""

from __future__ import annotations

import copy
from collections.abc import Sequence

import numpy as np

from fasttrack.core.boxes import box_iou, nms
from fasttrack.core.detections import Detections
from fasttrack.core.supervision import from_supervision, is_supervision
from fasttrack.detectors.classes import are_companions

# Two labels on one object overlap by about 0.9, and two objects very seldom by this much.
SAME_OBJECT_IOU = 0.7


def checked_detections(found: object, class_names: Sequence[str] | None = None) -> Detections:
    """Return what a detector gave, with the class names of its earlier results kept.

    Some results name only the classes on their own frame, as supervision's do, and may number
    them anew each time. Here a name keeps the id under which it first came.

    Args:
        found: The detector's return value: our `Detections` or supervision's.
        class_names: Those of this function's last result for the same detector.

    Returns:
        The same boxes, whose `class_names` hold every name so far.

    Raises:
        TypeError: It is neither.

    Examples:
        >>> truck = Detections([[0, 0, 9, 9]], class_id=[0], class_names=["truck"])
        >>> found = checked_detections(truck, ["car", "truck"])
        >>> found.class_id.tolist(), found.class_names
        ([1], ['car', 'truck'])
    """
    if is_supervision(found):
        found = from_supervision(found)
    if not isinstance(found, Detections):
        raise TypeError(f"a detector must return Detections, got {type(found).__name__}")
    if class_names is None or found.class_names is class_names:
        return found
    names, found = list(class_names), copy.copy(found)
    given = [] if found.class_names is None else list(found.class_names)
    if given != names:
        class_id = found.class_id.copy()
        for number, name in enumerate(given):
            if name != str(number) and (place := _place(names, number, name)) != number:
                class_id[found.class_id == number] = place
        found.class_id, found.class_names = class_id, names
    return found


def _place(names: list[str], number: int, name: str) -> int:
    """Return the id of `name`, adding it as `number` if that id has no name yet."""
    if number < len(names) and names[number] == name:
        return number
    if name in names:
        return names.index(name)
    names.extend(map(str, range(len(names), number + 1)))
    if names[number] != str(number):
        names.append(name)
        return len(names) - 1
    names[number] = name
    return number


def merge_classes(found: Detections) -> Detections:
    """Keep the most confident of the boxes that give one object several classes.

    A van is often reported as both a car and a truck. Classes that share a place by nature, such
    as a rider and a bicycle, stay apart, and so do boxes of one class. Choose classes first, so
    that an unwanted label cannot displace a wanted one.

    Args:
        found: The boxes on one frame.

    Returns:
        The rows that remain, in their order.

    Examples:
        >>> boxes = [[0, 0, 40, 20], [0, 0, 41, 20], [60, 0, 70, 30], [60, 4, 70, 30]]
        >>> names = ["car", "truck", "person", "bicycle"]
        >>> found = Detections(boxes, [0.5, 0.6, 0.9, 0.8], range(4), class_names=names)
        >>> merge_classes(found).labels
        ['truck', 'person', 'bicycle']
    """
    if len(found) < 2 or (found.class_id == found.class_id[0]).all():
        return found
    # NMS is near linear, and leaves the few boxes that lie on a stronger one to be looked at.
    kept = np.zeros(len(found), bool)
    kept[nms(found.xyxy, found.confidence, SAME_OBJECT_IOU)] = True
    if kept.all():
        return found
    labels, order = found.labels, np.argsort(-found.confidence, kind="stable")
    for rank in np.flatnonzero(~kept[order]):
        row, stronger = order[rank], order[:rank][kept[order[:rank]]]
        overlaps = box_iou(found.xyxy[row : row + 1], found.xyxy[stronger])[0] > SAME_OBJECT_IOU
        kept[row] = all(
            labels[row] == labels[other] or are_companions(labels[row], labels[other])
            for other in stronger[overlaps]
        )
    return found[kept]
