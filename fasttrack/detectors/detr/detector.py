"""DETR (Carion et al., 2020) with a ResNet-50, from the weights on the Hugging Face hub."""

from __future__ import annotations

import json
import math
from pathlib import Path

import numpy as np

from fasttrack.core.arrays import Array
from fasttrack.detectors.base import (
    INPUT_STEP,
    Candidates,
    NetworkDetector,
    best_classes,
    in_pixels,
)
from fasttrack.detectors.detr.position import position_code
from fasttrack.detectors.inputs import IMAGENET_MEAN, IMAGENET_STD, InputFormat
from fasttrack.models.conversion import converted_network
from fasttrack.models.runtime import Network
from fasttrack.models.store import DOWNLOADS, SHIPPED_FOLDER, file_sha256, find_model

WEIGHTS = "detr-resnet-50.safetensors"
# Raise it whenever `graph` comes to write something else.
GRAPH_VERSION = 3
LIMITS = SHIPPED_FOLDER / "detr-limits.json"
# DETR's softmax is overconfident: its 0.94 is right as often as YOLOX's 0.4. This map of the logit
# puts it on YOLOX's scale; benchmarks/test_calibration.py fits it on training data.
PLATT_SLOPE, PLATT_OFFSET = 0.70, -2.38


def detr_network(int8: bool, threads: int | None) -> Network:
    """Return the ONNX graph, which is built from the downloaded weights on first use."""

    def convert(path: Path) -> None:
        from fasttrack.detectors.detr.graph import convert_detr

        convert_detr(find_model(WEIGHTS), path, json.loads(LIMITS.read_bytes()) if int8 else None)

    variant = f"int8-{file_sha256(LIMITS):.12}" if int8 else "float32"
    name = f"detr-{DOWNLOADS[WEIGHTS].sha256:.12}-{variant}"
    options = {"threads": threads, "prefer_openvino": True, "allow_bf16": True}
    return converted_network(name, GRAPH_VERSION, convert, **options)


def calibrated(probability: Array) -> Array:
    """Return the confidence for DETR's softmax probability. The order of boxes is kept."""
    # sigmoid(a logit(p) + b) = p^a / (p^a + e^-b (1 - p)^a), which is finite at 0 and 1 too
    p = np.clip(probability, 0, 1, dtype=np.float64)
    support = p**PLATT_SLOPE
    confidence: Array = support / (support + math.exp(-PLATT_OFFSET) * (1 - p) ** PLATT_SLOPE)
    return confidence


class DetrDetector(NetworkDetector):
    """Outputs, for each of 100 queries, COCO's class probabilities and a box in 0..1."""

    INPUT = InputFormat(mean=IMAGENET_MEAN, std=IMAGENET_STD)
    # Two queries can settle on one object. Suppressing at 0.6 costs no AP, and at 0.5 it does.
    NMS_IOU = 0.6
    # A call takes as long as some twenty of a light detector's. At this price the gaps in a file
    # are planned twice as long.
    CALL_PRICE = 4.0

    def input_size(self, frame_width: int, frame_height: int) -> tuple[int, int]:
        """Return the frame's aspect at the area of a 4:3 picture `size` wide.

        DETR was trained on short sides of 480 and more, so a wide frame must not lose height.
        """
        cells = 0.75 * (self.size / INPUT_STEP) ** 2
        rows = min(max(round(math.sqrt(cells * frame_height / frame_width)), 1), math.ceil(cells))
        return max(round(cells / rows), 1) * INPUT_STEP, rows * INPUT_STEP

    def outputs(self, picture: Array) -> list[Array]:
        """Run the network on a prepared picture."""
        return self.network(picture, position_code(*(s // INPUT_STEP for s in picture.shape[2:])))

    def _candidates(self, picture: Array) -> Candidates:
        probabilities, cxcywh = self.outputs(picture)
        rows, confidence, class_id = best_classes(calibrated(probabilities), None, self.confidence)
        return Candidates(in_pixels(cxcywh[rows], picture), confidence, class_id)
