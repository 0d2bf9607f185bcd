"""Speeds on a road that is rendered in perspective, through the whole of `VideoDetector`."""

import math

import numpy as np
import pytest
from scipy import ndimage

from fasttrack import Detections, Scene, Study, VideoDetector
from tests.io.clips import write_video
from tests.scenes import paste, texture

WIDTH, HEIGHT, FPS = 480, 320, 30
# Each car's lane in metres, its km/h away from the camera, and the second of its start.
CARS = [(-5, 30, 0.0), (0, 90, 0.3), (5, -50, 0.1), (0, 60, 1.6)]
NEAR, FAR = 11.0, 45.0


def pixel(across, along):
    """A pinhole camera 8 m above the road, with the horizon just above the picture."""
    return WIDTH / 2 + 420 * across / along, 420 * 8 / along - 10


def render(time, pan=0):
    frame = np.roll(texture(WIDTH, HEIGHT, contrast=0.3) // 2, pan, axis=1)
    for number, (lane, kmh, start) in enumerate(CARS):
        along = (NEAR if kmh > 0 else FAR) + kmh / 3.6 * (time - start)
        if NEAR <= along <= FAR:
            (x, y), side = pixel(lane, along), 420 * 1.8 / along
            car = texture(64, 64, seed=number + 1) // 3 + np.uint8([0, 0, 170])
            paste(frame, car, np.rint([x - side / 2, y - side, x + side / 2, y]).astype(int))
    return frame


def find_red(frame):
    spots = ndimage.find_objects(ndimage.label(frame[..., 2] > frame[..., 0] + 70.0)[0])
    boxes = [(x.start, y.start, x.stop, y.stop) for y, x in spots if x.stop - x.start > 8]
    return Detections(np.reshape(boxes, (-1, 4)), class_names=["car"])


def run(path, pan=0):
    write_video(path, [render(n / FPS, pan * n) for n in range(100)])
    return [step._replace(frame=None) for step in VideoDetector(find_red).process(path)]


def scene(*corners):
    a, b, c, d = corners
    metres = [math.dist(*pair) for pair in [(a, b), (b, c), (c, d), (d, a), (a, c)]]
    is_rectangle = math.isclose(metres[4], math.dist(b, d))
    points = [pixel(*corner) for corner in corners]
    return Scene({}, {}, points, metres[: 2 if is_rectangle else 5], (WIDTH, HEIGHT))


RECTANGLE = scene((-6, 14), (6, 14), (6, 30), (-6, 30))


def test_speeds_are_within_five_per_cent(tmp_path):
    steps = run(tmp_path / "road.mp4")
    for ground in (RECTANGLE, scene((-4, 13), (-7, 28), (5, 33), (6, 17))):
        study = Study(steps, ground)
        assert study.camera_moved is False
        kmh = sorted(row["kmh"] for row in study.tables["speeds"])
        assert kmh == pytest.approx([30, 50, 60, 90], rel=0.05)


def test_a_moving_camera_has_no_speeds(tmp_path):
    steps = run(tmp_path / "road.mp4", pan=2)
    unknown = [step._replace(camera=None) for step in steps]
    for study in (Study(steps, RECTANGLE), Study(unknown, RECTANGLE, tmp_path / "road.mp4")):
        assert (study.camera_moved, study.tables["speeds"]) == (True, [])
    study.write_report(tmp_path / "r.html")
    assert "no speeds, because the camera moved" in (tmp_path / "r.html").read_text()
