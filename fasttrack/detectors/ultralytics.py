"""ONNX files in the output layouts that Ultralytics' exporters write."""

from __future__ import annotations

import numpy as np

from fasttrack.core.arrays import Array
from fasttrack.core.geometry import cxcywh_to_xyxy
from fasttrack.detectors.base import (
    Candidates,
    NetworkDetector,
    best_classes,
    in_pixels,
    run_on_picture,
)
from fasttrack.detectors.inputs import INPUT_FORMATS, InputFormat

_INPUT = INPUT_FORMATS["ultralytics"]


class UltralyticsDetector(NetworkDetector):
    """YOLOv8 and later. Output (1, 4 + C, cells): centre and size in pixels, class scores.

    Segmentation and pose models append rows after the class scores; they are ignored.
    """

    INPUT = _INPUT
    NMS_IOU = 0.7  # the exporter's own default, which these models' scores are published with

    def _candidates(self, picture: Array) -> Candidates:
        output = run_on_picture(self.network, picture)[0][0].T
        class_scores = output[:, 4 : 4 + len(self.class_names)]
        rows, confidence, class_id = best_classes(class_scores, None, self.confidence)
        return Candidates(cxcywh_to_xyxy(output[rows, :4]), confidence, class_id)


class Yolov5Detector(NetworkDetector):
    """Output (1, 3 * cells, 5 + C): centre and size in pixels, objectness, class scores."""

    INPUT = _INPUT

    def _candidates(self, picture: Array) -> Candidates:
        output = run_on_picture(self.network, picture)[0][0]
        class_scores = output[:, 5 : 5 + len(self.class_names)]
        rows, confidence, class_id = best_classes(class_scores, output[:, 4], self.confidence)
        return Candidates(cxcywh_to_xyxy(output[rows, :4]), confidence, class_id)


class EndToEndDetector(NetworkDetector):
    """YOLO26, YOLOv10, or an export with NMS inside. Output (1, N, 6): xyxy, confidence, class.

    Segmentation and pose models append columns; they are ignored.
    """

    INPUT = _INPUT
    NMS_IOU = 1.0  # the network has removed the duplicates, so this only sorts

    def _candidates(self, picture: Array) -> Candidates:
        output = run_on_picture(self.network, picture)[0][0]
        found = output[output[:, 4] >= self.confidence]
        return Candidates(found[:, :4], found[:, 4], found[:, 5].astype(np.int64))


class RtDetrDetector(EndToEndDetector):
    """Ultralytics' RT-DETR. Output (1, queries, 6): centre and size in 0..1, confidence, class."""

    INPUT = InputFormat()
    TAKES_PARTS = False

    def _candidates(self, picture: Array) -> Candidates:
        found = super()._candidates(picture)
        return found._replace(xyxy=in_pixels(found.xyxy, picture))


class RtDetrScoresDetector(NetworkDetector):
    """Its earlier exports. Output (1, queries, 4 + C): centre and size in 0..1, class scores."""

    INPUT = InputFormat()
    TAKES_PARTS = False
    NMS_IOU = 1.0

    def _candidates(self, picture: Array) -> Candidates:
        output = run_on_picture(self.network, picture)[0][0]
        rows, confidence, class_id = best_classes(output[:, 4:], None, self.confidence)
        return Candidates(in_pixels(output[rows, :4], picture), confidence, class_id)
