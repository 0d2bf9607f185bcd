# ruff: noqa: E402
import importlib.metadata
import os
import sys
from pathlib import Path

os.environ.update(YOLO_OFFLINE="1", YOLO_AUTOINSTALL="0", YOLO_CONFIG_DIR=sys.argv[1])
# It asks for torchvision's version as it loads, but only an export with NMS inside needs it.
_version = importlib.metadata.version
importlib.metadata.version = lambda name: "0.20.0" if name == "torchvision" else _version(name)

import numpy as np
import torch
from common import enliven, picture, store
from ultralytics import RTDETR, YOLO
from ultralytics.nn.autobackend import AutoBackend

AutoBackend.warmup = lambda *_, **__: None  # it would import torchvision

CASES = {
    "nms-inside": ("yolo11n.yaml", {"nms": True}),
    "freed": ("yolo11n.yaml", {"imgsz": 256}),
    "p2": ("yolov8n-p2.yaml", {}),
    "p6-dynamic": ("yolov8n-p6.yaml", {"dynamic": True, "imgsz": 192}),
    "end-to-end-segment": ("yolo26n-seg.yaml", {"nms": False}),
    "end-to-end-pose": ("yolo26n-pose.yaml", {"nms": False}),
    "rt-detr": ("yolov8n-rtdetr.yaml", {}),
}


def shape_heads(network):
    """Give the random heads scores in mid-range, and small boxes that the edges seldom cut."""
    for name, layer in network.named_modules():
        if not isinstance(layer, torch.nn.Conv2d | torch.nn.Linear) or layer.bias is None:
            continue
        if "cv3" in name or "score_head" in name:
            torch.nn.init.constant_(layer.bias, -2)
        elif "cv4" in name:  # the library drops a box whose mask is empty
            torch.nn.init.constant_(layer.bias, 1)
        elif "cv2" in name:
            is_distribution = len(layer.bias) == 64
            layer.bias.data = -torch.arange(16.0).repeat(4) if is_distribution else layer.bias / 2


def export(folder, config, options):
    options = {"imgsz": 128} | options
    side, is_stretched = options["imgsz"], "rtdetr" in config
    kind = RTDETR if is_stretched else YOLO
    model = kind(config)
    # Repeated pixels shrink to the same values in every library.
    small = picture(side, side if is_stretched else side * 3 // 4)
    frame = small.repeat(2, axis=0).repeat(4 if is_stretched else 2, axis=1)
    margin = (side - len(small)) // 2
    padded = np.pad(small[..., ::-1], [(margin, margin), (0, 0), (0, 0)], constant_values=114)
    shape_heads(model.model)
    enliven(model.model, lambda: model.model(torch.tensor(padded).permute(2, 0, 1)[None] / 255))
    path = model.export(format="onnx", simplify=False, **options)
    exported = kind(path) if is_stretched else kind(path, task=model.task)
    if folder.name == "freed":  # The library runs only its torch models without the padding.
        exported = model
    (result,) = exported.predict(frame, conf=0.01, imgsz=side, verbose=False)
    boxes = result.boxes.numpy()
    store(folder, frame, boxes.xyxy, boxes.conf, [result.names[int(n)] for n in boxes.cls])


for case in sys.argv[2:]:
    (Path(sys.argv[1]) / case).mkdir()
    os.chdir(Path(sys.argv[1]) / case)
    export(Path.cwd(), *CASES[case])
