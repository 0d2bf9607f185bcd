"""Which detection is which object: optimal assignment on overlap, motion and colour."""

from __future__ import annotations

import numpy as np

from fasttrack.core.arrays import Array, Floats, Floats32, Ints
from fasttrack.core.boxes import box_iou
from fasttrack.core.detections import Detections
from fasttrack.core.geometry import cxcywh_to_xyxy, xyxy_to_cxcywh
from fasttrack.core.resample import crop
from fasttrack.keyframes.objects import Objects

# A look is a colour histogram of each of these horizontal bands, from this many samples a side.
LOOK_BANDS, LOOK_SAMPLES = 2, 16
LOOK_LEVELS = 4
LOOK_LENGTH = LOOK_BANDS * LOOK_LEVELS**3
# The middle of a box is mostly object; its margins are mostly background.
LOOK_SHARE = (1.0, 1.0, 0.5, 0.8)

# The terms of the affinity are in units of IoU.
# Looks of different objects in one scene are about this alike, so only more counts for a pair.
STRANGERS_LIKENESS = 0.7
# Overlap with the coasted box rescues an object whose tracker left with a passer-by.
COASTED_WEIGHT = 0.8
# An object is expected within this many sides of its estimate, and further with each unseen frame.
SPREAD, SPREAD_GROWTH = 0.3, 0.03
# The costs of one spread of distance, of an e-fold change of size, and of another class.
DISTANCE_COST = SIZE_COST = CLASS_COST = 0.3
# Between doubles, the confident object gets the confident detection.
CONFIDENCE_WEIGHT = 0.2

_BAND_OFFSETS = np.arange(LOOK_SAMPLES)[:, None] * LOOK_BANDS // LOOK_SAMPLES * LOOK_LEVELS**3


def describe(frame: Array, xyxy: Floats) -> Floats32:
    """(N, D) unit vectors; the product of two is the Bhattacharyya coefficient of their colours."""
    count = len(xyxy)
    if not count:
        return np.empty((0, LOOK_LENGTH), np.float32)
    middles = cxcywh_to_xyxy(xyxy_to_cxcywh(xyxy) * LOOK_SHARE)
    levels = crop(frame, middles, LOOK_SAMPLES, scale=LOOK_LEVELS / 256).astype(np.intp)
    bins = (levels[:, 0] * LOOK_LEVELS + levels[:, 1]) * LOOK_LEVELS + levels[:, 2] + _BAND_OFFSETS
    bins += np.arange(count)[:, None, None] * LOOK_LENGTH
    counts = np.bincount(bins.ravel(), minlength=count * LOOK_LENGTH).reshape(count, LOOK_LENGTH)
    return (np.sqrt(counts) / LOOK_SAMPLES).astype(np.float32)


def affinity(objects: Objects, found: Detections, look: Floats32) -> Floats:
    """(objects, detections): above zero where the two are more likely one object than two."""
    box, coasted = xyxy_to_cxcywh(found.xyxy), objects.coasted_box()
    overlap = np.maximum(
        box_iou(cxcywh_to_xyxy(objects.box), found.xyxy),
        COASTED_WEIGHT * box_iou(cxcywh_to_xyxy(coasted), found.xyxy),
    )
    side = np.sqrt(objects.usual_size.prod(axis=1))
    spread = side * (SPREAD + SPREAD_GROWTH * objects.unseen_frames)
    distance = (
        np.minimum(
            np.square(objects.box[:, None, :2] - box[:, :2]).sum(axis=2),
            np.square(coasted[:, None, :2] - box[:, :2]).sum(axis=2),
        )
        / np.square(spread)[:, None]
    )
    resized = np.abs(np.log(objects.usual_size[:, None] / box[:, 2:])).sum(axis=2)
    return (
        overlap
        + (objects.look @ look.T - STRANGERS_LIKENESS)
        - DISTANCE_COST * distance
        - SIZE_COST * resized
        - CLASS_COST * (objects.classes[:, :1] != found.class_id)
        + CONFIDENCE_WEIGHT * (found.confidence + objects.confidence[:, None] - 1)
    )


def assign(affinities: Floats) -> tuple[Ints, Ints]:
    """The rows and columns of the pairs with the greatest total of positive affinity."""
    from scipy.optimize import linear_sum_assignment

    rows, columns = linear_sum_assignment(np.maximum(affinities, 0.0), maximize=True)
    paired = affinities[rows, columns] > 0
    return rows[paired], columns[paired]
