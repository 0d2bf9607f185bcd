"""What a practical user does to save time: the detector on every second frame, and ByteTrack.

It uses PyAV and the ONNX file as they are, and converts only the frames that it detects on.
"""

import av
import numpy as np

from benchmarks.harness import peer_module
from fasttrack.detectors.yolox import grid_cells
from fasttrack.models.telemetry import import_onnxruntime

SIDE, CONFIDENCE, NMS_IOU = 416, 0.1, 0.7


def decoded(path, start=0, stop=None):
    """The frames of a file, decoded on one thread and not converted."""
    with av.open(str(path)) as container:
        container.streams.video[0].codec_context.thread_count = 1
        for index, frame in enumerate(container.decode(video=0)):
            if index == stop:
                return
            if index >= start:
                yield frame


class Shortcut:
    """YOLOX-nano in ONNX Runtime on one thread, with OpenCV around it."""

    def __init__(self, model, class_ids=range(80), threshold=0.6):
        onnxruntime = import_onnxruntime()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(model, options)
        self._class_ids, self._threshold = list(class_ids), threshold

    def __call__(self, path, start=0, stop=None):
        """supervision's detections on every second frame, and None on the others."""
        tracker = peer_module("trackers").ByteTrackTracker(
            high_conf_det_threshold=self._threshold,
            track_activation_threshold=self._threshold + 0.05,
        )
        return [
            None if index % 2 else tracker.update(self._detect(frame.to_ndarray(format="bgr24")))
            for index, frame in enumerate(decoded(path, start, stop))
        ]

    def _detect(self, image):
        cv2, scale = peer_module("cv2"), SIDE / max(image.shape[:2])
        small = cv2.resize(image, None, fx=scale, fy=scale)
        padded = np.full((SIDE, SIDE, 3), 114, np.uint8)
        padded[: small.shape[0], : small.shape[1]] = small
        feed = {self._session.get_inputs()[0].name: cv2.dnn.blobFromImage(padded)}
        output = self._session.run(None, feed)[0][0]
        rows = np.flatnonzero(output[:, 4] > CONFIDENCE)
        raw, cells = output[rows], grid_cells(SIDE, SIDE)[rows]
        class_id, confidence = raw[:, 5:].argmax(axis=1), raw[:, 4] * raw[:, 5:].max(axis=1)
        confidence *= np.isin(class_id, self._class_ids)
        size = np.exp(raw[:, 2:4]) * cells[:, 2:] / scale
        corner = (raw[:, :2] + cells[:, :2]) * cells[:, 2:] / scale - size / 2
        kept = list(cv2.dnn.NMSBoxes(np.hstack([corner, size]), confidence, CONFIDENCE, NMS_IOU))
        xyxy = np.hstack([corner, corner + size])[kept]
        return peer_module("supervision").Detections(xyxy, None, confidence[kept], class_id[kept])
