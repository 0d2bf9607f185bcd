"""Exports that the real libraries make must give the boxes that those libraries give."""

import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from fasttrack import Detections, box_iou
from fasttrack.core.geometry import clip_xyxy
from fasttrack.detectors import load_detector, merge_classes

pytestmark = pytest.mark.slow


def export(library, folder, cases, needs=()):
    # These libraries need a torchvision that fits torch, so they may have a Python of their own.
    python = os.environ.get("FASTTRACK_EXPORTERS_PYTHON") if library != "ultralytics" else None
    for module in () if python else (library, "torch", *needs):
        if importlib.util.find_spec(module) is None:
            pytest.skip(f"{module} is not installed")
    script = Path(__file__).parent / "exporters" / f"with_{library}.py"
    command = [python or sys.executable, script, folder, *cases]
    run = subprocess.run(command, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr[-3000:]
    return [folder / case for case in cases]


def assert_agrees(folder):
    stored = np.load(folder / "expected.npz")
    detect = load_detector(folder, confidence=float(stored["threshold"]))
    frame, names = stored["frame"], detect.class_names
    found, class_id = detect(frame), list(map(names.index, stored["labels"]))
    xyxy = clip_xyxy(stored["xyxy"], frame.shape)
    expected = Detections(xyxy, stored["confidence"], class_id, class_names=names)
    expected = merge_classes(expected)
    assert len(found) == len(expected) >= 2, folder.name
    overlap = box_iou(expected.xyxy, found.xyxy) * (expected.class_id[:, None] == found.class_id)
    assert overlap.max(axis=1).min() > 0.97, folder.name
    np.testing.assert_allclose(found.confidence, expected.confidence, atol=0.002)
    if stored["pixels"].size:
        assert np.abs(detect.prepare(frame)[0] - stored["pixels"]).mean() < 0.02


def test_ultralytics(tmp_path):
    cases = ["freed", "p2", "p6-dynamic", "end-to-end-segment", "end-to-end-pose", "rt-detr"]
    for folder in export("ultralytics", tmp_path, cases):
        assert_agrees(folder)


def test_ultralytics_with_nms_inside(tmp_path):
    assert_agrees(*export("ultralytics", tmp_path, ["nms-inside"], needs=["torchvision"]))


def test_rt_detr_and_d_fine_of_transformers(tmp_path):
    for folder in export("transformers", tmp_path, ["rt-detr", "d-fine", "deployed"]):
        assert_agrees(folder)


def test_detr_of_transformers_with_its_real_weights(tmp_path, street):
    # At the size that the processor asks for: Pillow's filter would move the weak boxes.
    np.save(tmp_path / "photograph.npy", street[0][40:360, 100:526])
    (folder,) = export("transformers", tmp_path, ["detr"], needs=["timm"])
    assert_agrees(folder)


def test_rf_detr(tmp_path):
    assert_agrees(*export("rfdetr", tmp_path, ["nano"]))
