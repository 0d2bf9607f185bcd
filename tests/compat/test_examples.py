"""Runs what is in examples/. test_vot.py and test_conversions.py run the other two."""

import os
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from fasttrack.core.boxes import paired_iou
from fasttrack.core.geometry import xywh_to_xyxy, xyxy_to_xywh
from fasttrack.io.box_files import read_boxes, read_mot
from fasttrack.io.images import write_image

ROOT = Path(__file__).parents[2]


@pytest.fixture
def example(monkeypatch, capsys, tmp_path):
    def run(name, *arguments, needs="numpy"):
        pytest.importorskip(needs)
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(str(ROOT / "examples" / name), run_name="__main__")
        return capsys.readouterr().out

    return run


def test_opencv_program(example, ball):
    box = ",".join(f"{value:.0f}" for value in xyxy_to_xywh(ball.boxes[0]))
    last = example("opencv_program.py", ball.video, box, needs="cv2").split()[2:]
    assert paired_iou(xywh_to_xyxy([np.array(last, int)]), ball.boxes[-1:]) > 0.7


def test_supervision_counting(example, ball):
    out = example("supervision_counting.py", ball.video, ball.model, needs="supervision")
    assert out == "crossings: 2\n"


def test_bytetrack_filling(example, ball):
    out = example("bytetrack_filling.py", ball.video, ball.model, needs="trackers")
    assert out == "tracks: 1\n"


def test_own_detector(example, ball):
    assert example("own_detector.py", ball.video, "a.txt").endswith("of 62 frames\n")
    assert paired_iou(xywh_to_xyxy(read_mot("a.txt")[:, 2:6]) - 1, ball.boxes).min() > 0.7


def test_bbox_overlaps(example):
    assert example("bbox_overlaps.py") == "matches: (0, 1) (1, 0)\n"


def test_got10k_experiment(example, ball, tmp_path):
    sequence = tmp_path / "val" / "ball"
    sequence.mkdir(parents=True)
    (tmp_path / "val" / "list.txt").write_text("ball\n")
    np.savetxt(sequence / "groundtruth.txt", xyxy_to_xywh(ball.boxes[:10]), delimiter=",")
    for number, frame in enumerate(ball.frames[:10], 1):
        write_image(sequence / f"{number:08d}.jpg", frame)
    example("got10k_experiment.py", tmp_path, needs="got10k")
    boxes = read_boxes(tmp_path / "results/GOT-10k/fasttrack-kcf/ball/ball_001.txt")
    assert paired_iou(boxes, ball.boxes[:10]).min() > 0.8


@pytest.mark.slow
def test_cython_boxes(tmp_path):
    pytest.importorskip("Cython")
    pytest.importorskip("setuptools")
    folder = shutil.copytree(ROOT / "examples" / "cython_boxes", tmp_path / "build")
    options = {"cwd": folder, "env": os.environ | {"PYTHONPATH": str(ROOT), "CFLAGS": "-O0"}}
    subprocess.check_output([sys.executable, "setup.py", "build_ext", "--inplace"], **options)
    code = (
        "import numpy as np; from best_overlap import best_overlap;"
        "print(best_overlap(np.array([[9., 9, 12, 12], [0, 0, 2, 4]]), [0, 0, 4, 4]))"
    )
    assert (
        subprocess.check_output([sys.executable, "-c", code], text=True, **options) == "(1, 0.5)\n"
    )
