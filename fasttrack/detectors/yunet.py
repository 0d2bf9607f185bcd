"""YuNet (Wu, Peng and Yu, 2023), a face detector, from its makers' ONNX file."""

from __future__ import annotations

import numpy as np

from fasttrack.core.arrays import Array
from fasttrack.core.geometry import cxcywh_to_xyxy
from fasttrack.detectors.base import INPUT_STEP, MAX_INPUT_SIDE, Candidates, NetworkDetector
from fasttrack.detectors.inputs import InputFormat
from fasttrack.detectors.yolox import STRIDES, grid_cells

OUTPUTS = [f"{head}_{stride}" for head in ("cls", "obj", "bbox", "kps") for stride in STRIDES]
# Its score is a square root, so this is the floor of other detectors, 0.1, on its scale.
MIN_CONFIDENCE = 0.3
# The network misses larger faces, so a picture that could hold one is also shown to it shrunk.
LARGEST_FACE, SHRINK = 384, 4


class YunetDetector(NetworkDetector):
    """For each stride, a row a cell of class score, objectness, box and landmarks.

    Unless it is given a `size`, it sees a frame pixel for pixel.
    """

    INPUT = InputFormat("bgr", 255, resize="top-left", fill=0, antialias=True)
    DEFAULT_SIZE = MAX_INPUT_SIDE
    NMS_IOU = 0.3
    ALLOW_BF16 = True

    def input_size(self, frame_width: int, frame_height: int) -> tuple[int, int]:
        if self.size == MAX_INPUT_SIDE >= max(frame_width, frame_height):
            return self._whole_steps(frame_width), self._whole_steps(frame_height)
        return super().input_size(frame_width, frame_height)

    def _candidates(self, picture: Array) -> Candidates:
        found = self._faces(picture)
        return Candidates(cxcywh_to_xyxy(found[:, :4]), found[:, 4], np.zeros(len(found), np.int64))

    def _faces(self, picture: Array) -> Array:
        """(N, 5): the centre, size and score of each cell that is sure enough."""
        outputs = self.network(picture)
        is_face, is_object, boxes = (np.hstack(outputs[n : n + 3])[0] for n in (0, 3, 6))
        scores = np.sqrt(is_face.clip(0, 1) * is_object.clip(0, 1))[:, 0]
        rows = np.flatnonzero(scores >= max(self.confidence, MIN_CONFIDENCE))
        # centre = (offset + cell) * stride, size = exp(value) * stride
        raw, cells = boxes[rows], grid_cells(picture.shape[3], picture.shape[2])[rows]
        cxcywh = np.hstack([raw[:, :2] + cells[:, :2], np.exp(raw[:, 2:])]) * cells[:, 2:]
        found = np.column_stack([cxcywh, scores[rows]])
        if min(picture.shape[2:]) <= LARGEST_FACE:
            return found
        small = picture[:, :, ::SHRINK, ::SHRINK]
        padding = [(0, 0), (0, 0), *((0, -side % INPUT_STEP) for side in small.shape[2:])]
        large = self._faces(np.pad(small, padding)) * [*[SHRINK] * 4, 1]
        return np.vstack([found, large[large[:, 2:4].max(axis=1) > LARGEST_FACE / 2]])
