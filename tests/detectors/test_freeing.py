"""Fixed-size exports run at the frame's aspect, if their graphs allow it."""

import subprocess
import sys

import numpy as np
import pytest

from fasttrack.detectors import load_detector
from fasttrack.detectors.yolox import STRIDES, grid_cells
from fasttrack.models.graph import GraphBuilder

pytestmark = pytest.mark.usefixtures("private_cache")

SIDE = 256
FRAME = np.zeros((288, 512, 3), np.uint8)
FRAME[192:256, 320:384] = 255
BOX = [[320, 192, 384, 256]]


def export(path, grid=None, mix=False):
    """A graph in Ultralytics' layout, which boxes each white cell of its coarsest head."""
    graph, levels = GraphBuilder(), []
    add = graph.add
    picture = graph.input("images", [1, 3, SIDE, SIDE])
    for stride in STRIDES:
        weight = np.full((1, 3, stride, stride), (stride == 32) / 3 / stride**2)
        level, side = add("Conv", picture, weight, strides=[stride] * 2), SIDE // stride
        level = add("Reshape", level, np.array([1, 1, side * side]))  # As attention does.
        if mix:
            level = add("MatMul", level, np.eye(side * side))
        level = add("Reshape", level, np.array([1, 1, side, side]))
        levels.append(add("Reshape", level, np.array([1, 1, -1])))
    scores = add("Pow", add("Concat", *levels, axis=2), np.array(9.0))
    column, row, stride = grid_cells(SIDE, SIDE).T if grid is None else grid.T
    cells = np.array([[column + 0.5, row + 0.5, stride**0, stride**0]])
    boxes = add("Mul", add("Add", add("Mul", scores, np.array(0.0)), cells), stride[None] * 1.0)
    graph.output("output0", add("Concat", boxes, scores, axis=1), [1, 5, len(stride)])
    graph.save(path, {"names": "{0: 'white'}"})
    return path


def test_a_freed_export_sees_no_more_padding_than_it_must(tmp_path):
    detect = load_detector(export(tmp_path / "own.onnx"))
    assert detect.is_free and detect.spec["detector"] == str(tmp_path / "own.onnx")
    sizes = [detect.input_size(*frame) for frame in ((1920, 1080), (9, 16), (900, 9), (5, 5))]
    assert sizes == [(256, 160), (160, 256), (256, 128), (256, 256)]
    frame = np.pad(FRAME, [(0, 32), (0, 0), (0, 0)])
    np.testing.assert_allclose(detect(frame).xyxy, BOX)
    np.testing.assert_allclose(detect(frame[:256, 256:], (128, 128)).xyxy, [[64, 192, 128, 256]])
    assert detect.fit(130, 9999) == (160, 256)


@pytest.mark.parametrize("options", [{"mix": True}, {"grid": grid_cells(SIDE, SIDE)[::-1]}])
def test_a_graph_that_depends_on_its_size_keeps_it(tmp_path, options):
    for _ in range(2):
        detect = load_detector(export(tmp_path / "own.onnx", **options))
        assert not detect.is_free and detect.input_size(1920, 1080) == (SIDE, SIDE)


def test_a_stretched_input_keeps_its_size(tmp_path):
    path = export(tmp_path / "own.onnx")
    load_detector(path)
    assert load_detector(path, input_format="rt-detr").input_size(1920, 1080) == (SIDE, SIDE)


def test_a_damaged_copy_is_made_again(tmp_path, private_cache):
    load_detector(path := export(tmp_path / "own.onnx"))
    (copy,) = private_cache.rglob("*.onnx")
    copy.write_bytes(copy.read_bytes()[:99])
    assert load_detector(path).is_free


@pytest.mark.parametrize("mix", [False, True])
def test_a_later_start_does_not_import_onnx(tmp_path, mix):
    load_detector(path := export(tmp_path / "own.onnx", mix=mix))
    code = (
        "import sys, fasttrack as ft; ft.load_detector(sys.argv[1]); print('onnx' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code, path], text=True) == "False\n"
