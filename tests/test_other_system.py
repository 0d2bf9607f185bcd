"""The commands give the same results in the Python of another system as in this one.

`FASTTRACK_OTHER_PYTHON` is the command that starts it, which `.ci/windows` sets.
"""

import csv
import os
import shlex
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from fasttrack.io.video import read_frames
from tests.io.clips import difference, red_scene, write_red_detector, write_video

OTHER_PYTHON = shlex.split(os.environ.get("FASTTRACK_OTHER_PYTHON", ""))
pytestmark = pytest.mark.skipif(not OTHER_PYTHON, reason="needs FASTTRACK_OTHER_PYTHON")

SCENE = red_scene(60)
# In pixels. Rounding differs, and a tracker builds on it: after 60 frames, one build's instruction
# sets are 0.5 apart too.
FIRST_ROWS, FIRST_TOLERANCE, LATER_TOLERANCE = 5, 0.05, 2.0
EXACT_COLUMNS = ("frame", "time", "tracker_id", "class_id", "label", "detected", "visible")


@pytest.fixture
def on_both(tmp_path):
    """Runs a command in the folders `here` and `there`, and returns what each printed."""
    for system in ("here", "there"):
        (folder := tmp_path / system / "clips").mkdir(parents=True)
        write_video(folder / "straße 1.mp4", SCENE)
        write_video(folder / "街.mp4", list(SCENE)[::-1])
        write_red_detector(folder.with_name("red.onnx"))
        image = Image.fromarray(SCENE[0][..., ::-1])
        image.save(folder.with_name("image.png"))
        image.crop(tuple(SCENE.boxes[0, 0])).save(folder.with_name("template.png"))

    def run(*words, status=0):
        printed = []
        for system, python in (("here", [sys.executable]), ("there", OTHER_PYTHON)):
            done = subprocess.run(
                [*python, "-m", "fasttrack", *words],
                cwd=tmp_path / system,
                env=os.environ | {"FASTTRACK_RUNTIME": "onnxruntime"},  # One may have OpenVINO.
                input=b"",
                capture_output=True,
            )
            printed.append((done.stdout + done.stderr).decode(errors="replace"))
            assert done.returncode == status, printed[-1]
        return printed

    return run


def listing(folder):
    return sorted(path.relative_to(folder) for path in folder.rglob("*"))


def check_same_files(top):
    here, there = top / "here", top / "there"
    assert listing(here) == listing(there)
    tables = [name for name in listing(here) if name.suffix == ".csv"]
    assert tables
    for name in tables:
        check_same_table(here / name, there / name)


def check_same_table(*paths):
    ours, theirs = (list(csv.DictReader(p.read_text("utf-8").splitlines())) for p in paths)
    assert len(ours) == len(theirs) > 0
    for index, (a, b) in enumerate(zip(ours, theirs, strict=True)):
        assert [a.get(name) for name in EXACT_COLUMNS] == [b.get(name) for name in EXACT_COLUMNS]
        boxes = [[float(row[name]) for name in ("x1", "y1", "x2", "y2")] for row in (a, b)]
        tolerance = FIRST_TOLERANCE if index < FIRST_ROWS else LATER_TOLERANCE
        np.testing.assert_allclose(*boxes, atol=tolerance, err_msg=f"{paths[0].name}, row {index}")


def test_detect_with_jobs_and_overwrite(on_both, tmp_path):
    words = ["detect", "clips", "--detector", "red.onnx", "--jobs", "2"]
    words += ["-o", "out/{name}.csv", "-o", "out/{name}.mp4", "-o", "out/{name}.yolo"]
    on_both(*words, "--stop", "10")
    for printed in on_both(*words, status=1):
        assert "options changed" in printed
    on_both(*words, "--overwrite")
    check_same_files(tmp_path)
    films = [list(read_frames(tmp_path / system / "out/街.mp4")) for system in ("here", "there")]
    assert len(films[1]) == len(SCENE)
    assert max(difference(a, b) for a, b in zip(*films, strict=True)) < 4


def test_track(on_both, tmp_path):
    words = ["track", "clips/straße 1.mp4", "--xyxy", ",".join(map(str, SCENE.boxes[0, 0]))]
    on_both(*words, "--tracker", "kcf", "-o", "kcf.csv")
    on_both(*words, "-o", "default.csv")
    check_same_files(tmp_path)


def test_match(on_both, tmp_path):
    on_both("match", "image.png", "template.png", "-o", "zncc.csv")
    on_both("match", "image.png", "template.png", "--method", "ddis", "-o", "ddis.csv")
    check_same_files(tmp_path)
