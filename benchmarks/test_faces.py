"""`detect --detector faces --blur` beside `deface`: the faces that stay open, and the time.

A sure face is one to which OpenCV's reader of the same YuNet file gives 0.7, on the whole frame at
full size. It is open if the middle of it in the written video still has the detail of the source.
"""

import resource
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from fasttrack import Detections, ResultWriter, Step, read_frames
from fasttrack.jobs.blurring import paint_nothing

cv2 = pytest.importorskip("cv2")

SIZE, SURE, FRAMES = (1920, 1080), 0.7, 150
# The detail of a face is what its 16x16 picture has over a blurred one. An open face keeps a
# correlation of 0.9 or more through the encoder. A mosaic whose edge lies on a profile reaches 0.8.
SIDE, OPEN_CORRELATION = 16, 0.85


def resized(frame, size):
    return np.array(Image.fromarray(frame).resize(size))


def street(data, count):
    return read_frames(data / "multi/train/MOT16-11/video.mp4", 100, 100 + count)


def close_up(data, count):
    """One face of about 300 pixels, which turns."""
    frames = read_frames(data / "short/test/tld_david/video.mp4", 300, 300 + count)
    return (resized(frame[30:210], SIZE) for frame in frames)


def brief(data, count):
    """Every fifth frame, a head of another size shows somewhere on a street for one or two."""
    [head] = read_frames(data / "short/test/tld_david/video.mp4", 299, 300)
    rng = np.random.default_rng(0)
    for index, frame in enumerate(
        read_frames(data / "multi/train/MOT16-11/video.mp4", 500, 500 + count)
    ):
        if index % 5 == 0:
            side, length = int(2 ** rng.uniform(5.5, 8.5)), rng.integers(1, 3)
            x, y = (rng.integers(room - side) for room in SIZE)
        if index % 5 < length:
            frame[y : y + side, x : x + side] = resized(head[55:185, 95:225], (side, side))
        yield frame


def sure_faces(video, models):
    reference = cv2.FaceDetectorYN.create(str(models / "yunet_n_dynamic.onnx"), "", SIZE, SURE, 0.3)
    found = (reference.detect(frame)[1] for frame in read_frames(video))
    return [np.empty((0, 4)) if faces is None else faces[:, :4] for faces in found]


def detail(frame, xywh):
    x, y, width, height = xywh
    corners = np.clip(
        [x + 0.1 * width, y + 0.2 * height, x + 0.9 * width, y + 0.9 * height], 0, SIZE * 2
    )
    x1, y1, x2, y2 = corners.round().astype(int)
    gray = frame[y1:y2, x1:x2].mean(axis=2, dtype=np.float32)
    small = cv2.resize(gray, (SIDE, SIDE), interpolation=cv2.INTER_AREA)
    fine = (small - cv2.GaussianBlur(small, (0, 0), 2)).ravel()
    return fine / (np.linalg.norm(fine) + 1e-6)


def open_faces(source, written, faces):
    pairs = zip(read_frames(source), read_frames(written), faces, strict=True)
    return sum(
        detail(before, box) @ detail(resized(after, SIZE), box) > OPEN_CORRELATION
        for before, after, boxes in pairs
        for box in boxes
    )


def cpu_seconds(*command):
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run(list(map(str, command)), check=True, capture_output=True)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


@pytest.mark.parametrize("clip", [street, close_up, brief])
def test_faces_against_deface(compare, data, models, tmp_path, request, quick, clip):
    """CPU time of each whole command under its defaults, start-up and encoding included."""
    for package in ("deface", "imageio_ffmpeg", "skimage"):
        pytest.importorskip(package)
    count = request.config.getoption("frames") or (10 if quick else FRAMES)
    source, ours, theirs = (tmp_path / f"{name}.mp4" for name in ("source", "ours", "theirs"))
    with ResultWriter(source) as writer:
        for index, frame in enumerate(clip(data, count)):
            writer.write(Step(index, index / 30, frame, Detections.empty(), painter=paint_nothing))
    words = ["detect", source, "--detector", "faces", "--blur", "-o", ours]
    seconds = cpu_seconds(sys.executable, "-m", "fasttrack", *words)
    peer_seconds = cpu_seconds(shutil.which("deface"), source, "-o", theirs)
    faces = sure_faces(source, models)
    left = [open_faces(source, written, faces) for written in (source, ours, theirs)]
    accuracy = "of {} sure faces, {} stay open; with deface, {}".format(*left)
    peers = {"deface": peer_seconds / count}
    compare.record(f"faces, {clip.__name__}", seconds / count, peers, accuracy)
