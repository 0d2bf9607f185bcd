"""What a keyframe's picture adds to its detections."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache

import numpy as np

from fasttrack.core.arrays import Array, Bools, Floats, Floats32
from fasttrack.core.detections import Detections
from fasttrack.core.geometry import clip_xyxy
from fasttrack.models.descriptor import DIMENSIONS, Descriptor

# A detection needs this many pixels each way inside the frame for a tracker to start on it.
MIN_SIDE_PIXELS = 1.0


def in_frame(found: Detections, frame_shape: Sequence[int]) -> Detections:
    """The boxes that a tracker can start on, cut to the frame."""
    xyxy = clip_xyxy(found.xyxy, frame_shape)
    usable = (xyxy[:, 2:] - xyxy[:, :2] >= MIN_SIDE_PIXELS).all(axis=1) & (found.confidence > 0)
    kept = found[usable]
    kept.xyxy = xyxy[usable]
    return kept


def describe(image: Array, xyxy: Floats, is_wanted: Bools) -> Floats32:
    """(N, D) descriptors of the wanted boxes, and zeros for the others."""
    appearances = np.zeros((len(xyxy), DIMENSIONS), np.float32)
    appearances[is_wanted] = _descriptor()(image, xyxy[is_wanted])
    return appearances


@cache
def _descriptor() -> Descriptor:
    # A call is too short for a second thread to pay.
    return Descriptor(threads=1)
