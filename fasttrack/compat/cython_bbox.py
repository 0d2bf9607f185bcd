"""`cython_bbox.bbox_overlaps`, as ByteTrack, BoT-SORT and Faster R-CNN code call it."""

import numpy as np
from numpy.typing import ArrayLike

from fasttrack.core.arrays import Floats
from fasttrack.core.boxes import box_iou
from fasttrack.core.geometry import as_boxes

_LAST_PIXEL = np.array([0.0, 0.0, 1.0, 1.0])


def bbox_overlaps(boxes: ArrayLike, query_boxes: ArrayLike) -> Floats:
    """(N, K) IoU of boxes that include their last pixel: the width is x2 - x1 + 1."""
    return box_iou(_exclusive(boxes), _exclusive(query_boxes))


def _exclusive(boxes: ArrayLike) -> Floats:
    rows = np.asarray(boxes)
    # Callers pass scores in a fifth column, which the original never reads.
    return (rows[:, :4] if rows.ndim == 2 else as_boxes(rows)) + _LAST_PIXEL
