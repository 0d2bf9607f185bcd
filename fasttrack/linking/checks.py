"""What a detector's result must be for tracking."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from fasttrack.core.arrays import Bools, Floats
from fasttrack.core.limits import MAX_DETECTIONS

# A camera's zoom from one frame to the next is within this factor.
MAX_ZOOM = 4.0


def check_boxes(xyxy: Floats, confidence: Floats, *, is_probability: bool = False) -> None:
    """Raise `ValueError` unless the number of boxes and their values make sense."""
    if len(xyxy) > MAX_DETECTIONS:
        raise ValueError(f"the detector gave {len(xyxy)} boxes; the limit is {MAX_DETECTIONS}")
    is_sound = np.isfinite(xyxy).all(axis=1) & np.isfinite(confidence)
    if is_probability:
        is_sound &= (confidence >= 0) & (confidence <= 1)
    if not is_sound.all():
        row, scale = is_sound.argmin(), "in 0..1" if is_probability else "too"
        raise ValueError(
            f"the detector gave box {xyxy[row].tolist()} with confidence {confidence[row]};"
            f" boxes must be finite and confidences {scale}"
        )


def are_cameras(rows: Floats) -> Bools:
    """Which of (N, 6) row-major 2x3 matrices can be a camera's motion between two frames."""
    zoom = np.sqrt(np.abs(rows[:, 0] * rows[:, 4] - rows[:, 1] * rows[:, 3]))
    return np.isfinite(rows).all(axis=1) & (zoom > 1 / MAX_ZOOM) & (zoom < MAX_ZOOM)


def checked_camera(camera: ArrayLike) -> Floats:
    """The six numbers of a 2x3 matrix, if it can be a camera's motion."""
    matrix = np.array(camera, np.float64)
    if matrix.shape not in ((2, 3), (6,)) or not are_cameras(matrix.reshape(1, 6))[0]:
        raise ValueError(f"camera must be a 2x3 affine map between frames, got {matrix.tolist()}")
    return matrix.reshape(6)
