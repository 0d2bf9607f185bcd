"""Use an Ultralytics model as the keyframe detector.

python examples/ultralytics_results.py VIDEO yolo11n.pt
"""

import sys

import fasttrack as ft
from fasttrack.compat.arrays import from_ultralytics


def labels_by_id(model, source):
    """The class of every object in the video."""
    video = ft.VideoDetector(lambda frame: from_ultralytics(model(frame, conf=0.1, verbose=False)))
    labels = {}
    for step in video.process(source):
        labels.update(zip(step.detections.tracker_id.tolist(), step.detections.labels, strict=True))
    return labels


if __name__ == "__main__":
    from ultralytics import YOLO

    print(labels_by_id(YOLO(sys.argv[2]), sys.argv[1]))
