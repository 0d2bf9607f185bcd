"""What the adapters in fasttrack.compat cost, beside what they replace."""

import itertools

import numpy as np
import pytest

from benchmarks.harness import peer_module
from fasttrack import Detections
from fasttrack.compat import opencv
from fasttrack.compat.arrays import from_array
from fasttrack.compat.cython_bbox import bbox_overlaps
from fasttrack.compat.filling import FrameFiller
from fasttrack.compat.supervision import from_supervision, to_supervision
from fasttrack.core.geometry import xyxy_to_xywh
from tests.scenes import Scene


def random_boxes(count):
    rng = np.random.default_rng(count)
    corners = rng.uniform(0, 500, (count, 2))
    return np.hstack([corners, corners + rng.uniform(10, 100, (count, 2))])


@pytest.mark.parametrize(("size", "side"), [((320, 240), 40), ((1920, 1080), 200)])
def test_opencv_api(compare, size, side):
    cv2 = peer_module("cv2")
    if not hasattr(cv2, "TrackerKCF_create"):
        pytest.skip("needs opencv-contrib")
    cv2.setNumThreads(1)
    scene = Scene(8, size=size, side=side)
    frames = list(scene)

    def updater(module):
        tracker, loop = module.TrackerKCF_create(), itertools.cycle(frames + frames[::-1])
        tracker.init(frames[0], tuple(map(int, xyxy_to_xywh(scene.boxes[0, 0]))))
        return lambda: tracker.update(next(loop))

    compare(f"compat TrackerKCF.update, {side} px", updater(opencv), {"OpenCV": updater(cv2)})


@pytest.mark.parametrize("count", [10, 100, 1000])
def test_bbox_overlaps(compare, count):
    theirs, boxes = peer_module("cython_bbox").bbox_overlaps, random_boxes(count)
    peers = {"cython_bbox": lambda: theirs(boxes, boxes)}
    compare(f"compat bbox_overlaps, {count}x{count}", lambda: bbox_overlaps(boxes, boxes), peers)


@pytest.mark.parametrize("count", [10, 1000])
def test_conversions(compare, count):
    peer_module("supervision")
    rows = np.column_stack([random_boxes(count), np.ones(count), np.zeros(count)])
    ours = from_array(rows, ["person"])
    theirs = to_supervision(ours)
    compare(f"from_array, {count} boxes", lambda: from_array(rows))
    compare(f"to_supervision, {count} boxes", lambda: to_supervision(ours))
    compare(f"from_supervision, {count} boxes", lambda: from_supervision(theirs))


@pytest.mark.parametrize("count", [5, 50])
def test_filling(compare, count):
    scene = Scene(5, objects=count, size=(1280, 720))
    frames, filler = list(scene), FrameFiller()

    def one_interval():
        filler.update(frames[0], Detections(scene.boxes[0]))
        for frame in frames[1:]:
            filler.update(frame)

    compare(f"FrameFiller, {count} objects, a frame", one_interval, per=len(frames))
