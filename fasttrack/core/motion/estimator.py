"""The motion of each frame, measured on a gray thumbnail."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fasttrack.core._native import subtract_background
from fasttrack.core.arrays import Floats, Floats32, FrameLike, Image
from fasttrack.core.frames import to_bgr8
from fasttrack.core.geometry import as_boxes
from fasttrack.core.motion import changes, flow
from fasttrack.core.motion.camera import IDENTITY, CameraMotion, Transform

THUMBNAIL_PIXELS = 33_000  # At most. An 80-pixel person in 4K still covers ten of them.
BOX_MARGIN = 0.15  # Of a box's size, on each side: limbs and shadows reach past it.


@dataclass(frozen=True)
class Motion:
    """What moved since the last frame.

    Each change is reported once. A slow one builds up unseen, and is reported on the frame on which
    it passes the noise. So add up the shares of several frames to tell creeping from standing.

    Attributes:
        transform: The camera's motion as (scale, dx, dy), with new = scale * old + (dx, dy) in the
            frame's pixels. It is exactly (1, 0, 0) for a fixed camera.
        mask: 1 where the thumbnail changed other than by the camera, else 0.
        stride: The side of one pixel of the mask, in the frame's pixels.

    Examples:
        >>> motion = Motion((1.0, 0.0, 0.0), np.eye(4, dtype=np.uint8), stride=10)
        >>> motion.change_in([[0, 0, 20, 20]]).tolist(), motion.changed_xyxy.tolist()
        ([0.5], [[0.0, 0.0, 40.0, 40.0]])
    """

    transform: Transform
    mask: Image
    stride: int

    @property
    def camera_moved(self) -> bool:
        """Whether the transform is other than (1, 0, 0)."""
        return self.transform != IDENTITY

    @property
    def changed_xyxy(self) -> Floats:
        """(N, 4) boxes around the regions that changed."""
        return changes.find_regions(self.mask) * self.stride

    @property
    def changed_share(self) -> float:
        """The share of the picture that changed."""
        return np.count_nonzero(self.mask) / self.mask.size

    def change_in(self, xyxy: ArrayLike) -> Floats:
        """The (N,) share of each of (N, 4) boxes that changed."""
        return changes.share_in_boxes(self.mask, as_boxes(xyxy) / self.stride)

    def outside(self, xyxy: ArrayLike, margin: float = BOX_MARGIN) -> Motion:
        """The motion that (N, 4) boxes do not explain, grown by ``margin`` of their size."""
        mask = changes.without_boxes(self.mask, as_boxes(xyxy) / self.stride, margin)
        return Motion(self.transform, mask, self.stride)

    def inside(self, xyxy: ArrayLike) -> Motion:
        """Only the motion in (N, 4) boxes."""
        return Motion(self.transform, self.mask ^ self.outside(xyxy, 0.0).mask, self.stride)


def thumbnail_stride(height: int, width: int) -> int:
    """The side of one pixel of a frame's thumbnail, in the frame's pixels."""
    return math.ceil(math.sqrt(height * width / THUMBNAIL_PIXELS))


class MotionEstimator:
    """Tells the camera's motion from that of objects. Its cost hardly depends on the frame's size.

    Examples:
        >>> frame = np.zeros((120, 160, 3), np.uint8)
        >>> estimator = MotionEstimator()
        >>> _ = estimator.update(frame)
        >>> frame[40:60, 30:40] = 255
        >>> motion = estimator.update(frame)
        >>> motion.transform, motion.changed_xyxy.tolist()
        ((1.0, 0.0, 0.0), [[29.0, 39.0, 40.0, 60.0]])
    """

    def __init__(self) -> None:
        self._camera: CameraMotion | None = None
        self._background: Floats32 = np.empty((0, 0), np.float32)
        self._flicker: Floats32 = np.empty((0, 0), np.float32)

    def update(self, frame: FrameLike, object_xyxy: ArrayLike = ()) -> Motion:
        """Take the next frame.

        Args:
            frame: On the first, and on one of another shape, nothing has moved.
            object_xyxy: (N, 4) known objects on the last frame, which say nothing of the camera.

        Returns:
            What moved since the last frame.
        """
        image = to_bgr8(frame)
        stride = thumbnail_stride(*image.shape[:2])
        return self.take(flow.thumbnail(image, stride), stride, object_xyxy)

    def take(self, gray: Floats32, stride: int, object_xyxy: ArrayLike = ()) -> Motion:
        """As `update`, for a caller that has made the thumbnail, which must not change later."""
        if self._camera is None or gray.shape != self._background.shape:
            self._camera = CameraMotion(gray)
            self._background, self._flicker = gray.copy(), np.zeros_like(gray)
            return Motion(IDENTITY, np.zeros(gray.shape, np.uint8), stride)
        objects = as_boxes(object_xyxy) / stride
        scale, dx, dy = transform = self._camera.update(gray, objects)
        # Objects do not count as flicker.
        is_free = changes.without_boxes(np.ones(gray.shape, np.uint8), objects, 0.0)
        mask = subtract_background(gray, self._background, self._flicker, is_free, transform)
        return Motion((scale, dx * stride, dy * stride), mask, stride)

    def state(self) -> dict[str, Any]:
        """All that it remembers, as plain data for `from_state`."""
        return {
            "camera": None if self._camera is None else self._camera.state(),
            "background": self._background.copy(),
            "flicker": self._flicker.copy(),
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> MotionEstimator:
        """An estimator that goes on where the one that gave `state` was."""
        estimator = cls()
        estimator._camera = None if state["camera"] is None else CameraMotion(**state["camera"])
        estimator._background = np.array(state["background"], np.float32)
        estimator._flicker = np.array(state["flicker"], np.float32)
        return estimator
