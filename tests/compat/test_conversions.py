import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

from fasttrack import Detections
from fasttrack.compat.arrays import from_array, from_ultralytics, to_array
from fasttrack.compat.cython_bbox import bbox_overlaps
from fasttrack.compat.supervision import from_supervision, to_supervision

ROWS = [[1, 2, 30, 40, 0.5, 2], [5, 6, 7, 8, 0.25, 0]]


def test_supervision_round_trip():
    sv = pytest.importorskip("supervision")
    ours = Detections(
        [[1, 2, 30, 40], [5, 6, 7, 8]],
        [0.5, 0.25],
        [2, 0],
        [7, 8],
        [0.9, 0.1],
        [True, False],
        [True, True],
        ["cat", "unused", "dog"],
        {"depth": [1.5, 2.5]},
    )
    theirs = to_supervision(ours)
    assert theirs["class_name"].tolist() == ["dog", "cat"]
    assert from_supervision(theirs) == ours
    assert from_supervision(theirs[theirs.confidence > 0.3]) == ours[0]
    assert sv.LabelAnnotator().annotate(np.zeros((64, 64, 3), np.uint8), theirs).any()
    assert len(from_supervision(to_supervision(ours[:0]))) == 0
    assert len(from_supervision(sv.Detections.empty())) == 0


def test_supervision_without_optional_columns():
    sv = pytest.importorskip("supervision")
    xyxy = np.array(ROWS)[:, :4]
    bare = from_supervision(sv.Detections(xyxy, mask=np.ones((2, 4, 4), bool)))
    assert bare.confidence.tolist() == [1, 1]
    assert bare.data["mask"].shape == (2, 4, 4)
    named = from_supervision(sv.Detections(xyxy, data={"class_name": np.array(["dog", "cat"])}))
    assert named.labels == ["dog", "cat"]


def test_nx6_arrays():
    found = from_array(np.array(ROWS, np.float16), ["a", "b", "c"])
    assert found.labels == ["c", "a"]
    assert to_array(found).tolist() == ROWS
    assert to_array(from_array([])).shape == (0, 6)
    with pytest.raises(ValueError, match=r"\(2, 5\)"):
        from_array(np.array(ROWS)[:, :5])
    with pytest.raises(ValueError, match="whole class ids"):
        from_array(np.array(ROWS)[:, [0, 1, 2, 3, 5, 4]])


def test_a_batch_of_results_is_refused():
    with pytest.raises(ValueError, match="those of 2"):
        from_ultralytics([object(), object()])


ULTRALYTICS_PROGRAM = """
import importlib.metadata, runpy, sys

# Ultralytics notes torchvision's version on import; its results never use the package.
version = importlib.metadata.version
importlib.metadata.version = lambda name: "0.0" if name == "torchvision" else version(name)

import numpy as np, torch
from ultralytics.engine.results import Results

import fasttrack as ft
from fasttrack.compat.arrays import from_array, from_ultralytics, to_array

def results(**found):
    return [Results(np.zeros((120, 160, 3), np.uint8), "", {0: "cat", 1: "ball"}, **found)]

rows = torch.tensor([[1, 2, 30, 40, 0.5, 1]])
assert to_array(from_ultralytics(results(boxes=rows))).tolist() == rows.tolist()
assert to_array(from_array(rows.bfloat16().requires_grad_())).tolist() == rows.tolist()
assert len(from_ultralytics(results(boxes=rows[:0]))) == 0
tracked = from_ultralytics(results(boxes=torch.tensor([[1, 2, 30, 40, 9, 0.5, 1]])))
assert (tracked.tracker_id.tolist(), tracked.labels) == ([9], ["ball"])
turned = from_ultralytics(results(obb=torch.tensor([[50, 50, 20, 10, np.pi / 2, 0.5, 0]])))
assert turned.xyxy.round().tolist() == [[45, 40, 55, 60]]

detector = ft.load_detector(sys.argv[2])
def model(frame, **options):
    return results(boxes=torch.from_numpy(to_array(detector(frame)) + [0, 0, 0, 0, 0, 1]))
print(runpy.run_path(sys.argv[3])["labels_by_id"](model, sys.argv[1]))
"""


@pytest.mark.slow
def test_ultralytics_results_and_their_example(ball, tmp_path):
    """In a process of its own, because importing Ultralytics patches torch, OpenCV and Pillow."""
    if not all(map(find_spec, ("ultralytics", "torch", "cv2"))):
        pytest.skip("needs ultralytics")
    root = Path(__file__).parents[2]
    offline = {"YOLO_OFFLINE": "1", "YOLO_AUTOINSTALL": "0", "YOLO_CONFIG_DIR": str(tmp_path)}
    arguments = [ball.video, ball.model, root / "examples" / "ultralytics_results.py"]
    command = [sys.executable, "-c", ULTRALYTICS_PROGRAM, *arguments]
    out = subprocess.check_output(command, env=os.environ | offline, cwd=root, text=True)
    assert out.endswith("{1: 'ball'}\n")


def test_bbox_overlaps_equals_cython_bbox():
    theirs = pytest.importorskip("cython_bbox").bbox_overlaps
    rng = np.random.default_rng(0)
    corners = rng.integers(-20, 40, (60, 2)) / 2
    boxes = np.hstack([corners, corners + rng.integers(0, 20, (60, 2)), rng.random((60, 1))])
    for a, b in [(boxes[:25, :4], boxes[25:, :4]), (boxes, boxes), (boxes[:0], boxes)]:
        ours, expected = bbox_overlaps(a, b), theirs(a, b)
        assert (ours.shape, ours.dtype) == (expected.shape, expected.dtype)
        np.testing.assert_allclose(ours, expected, atol=1e-12)
    assert bbox_overlaps([], boxes).shape == (0, 60)
