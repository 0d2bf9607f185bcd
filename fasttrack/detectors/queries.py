"""DETR and its successors as their libraries export them: a box and class scores for each query."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from fasttrack.core.arrays import Array
from fasttrack.core.probability import sigmoid
from fasttrack.detectors.base import (
    Candidates,
    NetworkDetector,
    best_classes,
    in_pixels,
    run_on_picture,
)
from fasttrack.detectors.inputs import INPUT_FORMATS
from fasttrack.models.runtime import Network


class QueryDetector(NetworkDetector):
    """Outputs logits (1, queries, C) and boxes (1, queries, 4) as centre and size in 0..1.

    Args:
        outputs: The positions of the logits and the boxes among the network's outputs.
        softmax: Whether the classes compete, with one more for "no object", as in DETR itself.
        edges: The input's shorter side and the limit of its longer one; it has the frame's aspect.
        background: Ids that stand for no class.
    """

    INPUT = INPUT_FORMATS["rf-detr"]
    NMS_IOU = 1.0  # each object has one query, so this only sorts
    TAKES_PARTS = False

    def __init__(
        self,
        network: Network,
        class_names: Sequence[str],
        outputs: Sequence[int],
        softmax: bool = False,
        edges: tuple[int, int] | None = None,
        background: Sequence[int] = (),
        **options: Any,
    ) -> None:
        super().__init__(network, class_names, **options)
        self._outputs, self._softmax = outputs, softmax
        self._edges = edges if options.get("size") is None else edges and (self.size, self.size)
        self._wanted[list(background)] = False

    def input_size(self, frame_width: int, frame_height: int) -> tuple[int, int]:
        """Return the network's (width, height) for such a frame."""
        if self._fixed_size or not self._edges:
            return super().input_size(frame_width, frame_height)
        zoom = min(np.divide(self._edges, sorted((frame_width, frame_height))))
        width, height = (
            max(int(side * zoom + 1e-6), self.step) for side in (frame_width, frame_height)
        )
        return width, height

    def _candidates(self, picture: Array) -> Candidates:
        outputs = run_on_picture(self.network, picture)
        logits, cxcywh = (outputs[index][0] for index in self._outputs)
        if self._softmax:
            odds = np.exp(logits - logits.max(axis=1, keepdims=True))
            scores = odds[:, :-1] / odds.sum(axis=1, keepdims=True)
            rows, confidence, class_id = best_classes(scores, None, self.confidence)
        else:
            # As many of the best (query, class) pairs as there are queries, as the libraries do.
            scores = sigmoid(logits).ravel()
            strong = np.flatnonzero(scores >= self.confidence)
            best = strong[np.argsort(-scores[strong], kind="stable")[: len(logits)]]
            (rows, class_id), confidence = np.divmod(best, logits.shape[1]), scores[best]
        return Candidates(in_pixels(cxcywh[rows], picture), confidence, class_id)


class DeployedQueryDetector(NetworkDetector):
    """The RT-DETR and D-FINE repositories' exports: `labels`, `boxes` as corners, and `scores`."""

    INPUT = INPUT_FORMATS["rt-detr"]
    NMS_IOU = 1.0
    TAKES_PARTS = False
    OUTPUTS = ("boxes", "scores", "labels")

    def _candidates(self, picture: Array) -> Candidates:
        outputs = dict(
            zip(self.network.outputs, run_on_picture(self.network, picture), strict=True)
        )
        xyxy, confidence, class_id = (outputs[name][0] for name in self.OUTPUTS)
        strong = confidence >= self.confidence
        return Candidates(xyxy[strong], confidence[strong], class_id[strong].astype(np.int64))
