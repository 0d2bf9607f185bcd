"""Detects only where the picture has changed, and keeps the earlier boxes for the rest."""

from __future__ import annotations

import copy
from typing import Any, NamedTuple

import numpy as np

from fasttrack.core.arrays import Array, Bools, Floats, Floats32, Ints
from fasttrack.core.boxes import box_iou
from fasttrack.core.detections import Detections, concatenate
from fasttrack.detectors import NetworkDetector
from fasttrack.keyframes.crops.comparing import cell_colours, changed_box, exposed_like
from fasttrack.keyframes.crops.merging import (
    FOUND_CONFIDENCE,
    LEAD_CONFIDENCE,
    SAME_IOU,
    SURE_CONFIDENCE,
    doubted,
    is_cut,
    is_inside,
)
from fasttrack.keyframes.crops.packing import Size, Window
from fasttrack.keyframes.crops.placing import into_frame

CONTEXT_PIXELS = 40  # In the input, around what changed.
MAX_PART_SHARE = 0.75  # Of the whole view's area. A larger part saves too little.
# A part lacks some context, so the whole view is seen again after this many keyframes.
REFRESH_KEYFRAMES = 20


class _Seen(NamedTuple):
    """What is known of the picture.

    Attributes:
        found: Its boxes.
        cells: Its colours, each as it was when last looked at.
        classes: Those that the last whole view found.
        keyframes: The number since that view.
    """

    found: Detections
    cells: Floats32
    frame_size: Size
    classes: Ints
    keyframes: int = 0


class UpdatingDetector:
    """Gives the boxes of the whole view, at a cost that follows the area that has changed.

    It compares the pictures themselves, so keyframes may come in any order and from any shot.
    """

    def __init__(self, detector: NetworkDetector) -> None:
        self._detector = detector
        self._seen: _Seen | None = None

    def detect(self, image: Array) -> tuple[Detections, int]:
        """The objects on a BGR picture, and the number of detector calls."""
        frame_size, seen = (image.shape[1], image.shape[0]), self._seen
        cells, calls = cell_colours(image, self._detector.zoom_out(*frame_size)), 0
        if seen and seen.frame_size == frame_size and seen.keyframes < REFRESH_KEYFRAMES:
            seen, calls = self._update(seen._replace(keyframes=seen.keyframes + 1), image, cells)
        else:
            seen = None
        if seen is None:
            found, calls = self._detector(image), calls + 1
            classes = found.class_id[found.confidence >= FOUND_CONFIDENCE]
            seen = _Seen(found, cells, frame_size, classes)
        self._seen = seen
        return copy.deepcopy(seen.found), calls

    def state(self) -> dict[str, Any] | None:
        """All that it remembers, as plain data for `restore`."""
        seen = self._seen
        return seen and seen._asdict() | {"found": dict(vars(seen.found))}

    def restore(self, state: dict[str, Any] | None) -> None:
        """Go on where the one that gave `state` was."""
        if state is not None:
            self._seen = _Seen(**state)._replace(found=Detections(**state["found"]))

    def _update(self, seen: _Seen, image: Array, cells: Floats32) -> tuple[_Seen | None, int]:
        """`seen` brought up to date, or None if that needs the whole view; and the calls made."""
        cells = exposed_like(cells, seen.cells)
        if (changed := changed_box(seen.cells, cells)) is None:
            return seen, 0
        in_frame = changed * np.tile(np.divide(seen.frame_size, cells.shape[:0:-1]), 2)
        if (part := self._part(in_frame, seen)) is None:
            return None, 0
        if (found := self._look(image, *part, in_frame, seen)) is None:
            return None, 1
        # The other cells stay as they were, so that a slow change adds up until it is seen.
        (x1, y1, x2, y2), kept = changed, seen.cells.copy()
        kept[:, y1:y2, x1:x2] = cells[:, y1:y2, x1:x2]
        return seen._replace(found=found, cells=kept), 1

    def _part(self, changed: Floats, seen: _Seen) -> tuple[Floats, Size] | None:
        """A box that holds the change and the objects that it touches, and the input for it."""
        zoom_out = self._detector.zoom_out(*seen.frame_size)
        sure = seen.found.xyxy[seen.found.confidence >= LEAD_CONFIDENCE]
        boxes, margin = np.vstack([changed, sure[_touch(sure, changed)]]), CONTEXT_PIXELS * zoom_out
        low = np.maximum(boxes[:, :2].min(axis=0) - margin, 0)
        high = np.minimum(boxes[:, 2:].max(axis=0) + margin, seen.frame_size)
        size = self._detector.fit(*(high - low) / zoom_out)
        whole = self._detector.input_size(*seen.frame_size)
        size = min(size[0], whole[0]), min(size[1], whole[1])
        if np.prod(size) > MAX_PART_SHARE * np.prod(whole):
            return None
        sides = np.minimum(np.round(size * zoom_out), seen.frame_size)
        corner = np.clip(np.round((low + high - sides) / 2), 0, seen.frame_size - sides)
        return np.concatenate([corner, corner + sides]), size

    def _look(
        self, image: Array, part: Floats, size: Size, changed: Floats, seen: _Seen
    ) -> Detections | None:
        """The boxes after a look at `part`, or None if that leaves doubt.

        It does if a changed object reaches out of the part, or if all that explains the change is a
        weak box: without its surroundings, an object that is half in view is hard to tell.
        """
        x1, y1, x2, y2 = part.astype(int)
        before, frame_size = seen.found, seen.frame_size
        found = self._detector(image[y1:y2, x1:x2], size)
        found = into_frame(found, Window(part, 1.0), (0, 0), frame_size)
        is_stale = _touch(before.xyxy, changed) & is_inside(before.xyxy, part[None])
        is_new = _touch(found.xyxy, changed) | _matches(found, before[is_stale])
        is_partial = is_cut(found.xyxy, Window(part, (x2 - x1) / size[0]), frame_size)
        if (is_new & is_partial & (found.confidence >= FOUND_CONFIDENCE)).any():
            return None
        if 0 < found.confidence[is_new].max(initial=0) < SURE_CONFIDENCE:
            return None
        # Out of context, a detector takes a table for an umbrella.
        is_expected = np.isin(found.class_id, seen.classes)
        found.confidence = np.where(is_expected, found.confidence, doubted(found.confidence))
        kept = before[~is_stale]
        found = found[is_new & ~is_partial & ~_matches(found, kept)]
        joined = concatenate([found, kept], found.class_names)
        return joined[np.argsort(-joined.confidence, kind="stable")]


def _touch(xyxy: Floats, box: Floats) -> Bools:
    return box_iou(xyxy, box[None])[:, 0] > 0


def _matches(found: Detections, others: Detections) -> Bools:
    """Which boxes lie on one of the others of their class."""
    is_same = box_iou(found.xyxy, others.xyxy) > SAME_IOU
    return (is_same & (found.class_id[:, None] == others.class_id)).sum(axis=1) > 0
