import numpy as np
import pytest

from fasttrack.keyframes.crops.layout import Layout
from fasttrack.keyframes.crops.merging import is_inside
from fasttrack.keyframes.crops.packing import pack, render


@pytest.mark.parametrize("frame_size", [(1920, 1080), (3840, 2160), (7681, 4321), (5000, 90)])
@pytest.mark.parametrize("input_size", [(416, 416), (640, 384)])
def test_every_small_box_lies_whole_in_a_window_and_no_windows_collide(frame_size, input_size):
    rng, layout = np.random.default_rng(0), Layout(frame_size, input_size)
    corners = rng.uniform(0, np.subtract(frame_size, 80), (60, 2))
    boxes = np.hstack([corners, corners + rng.uniform(4, 80, (60, 2))])
    mosaics = pack([layout.around_objects(boxes)], input_size, frame_size)
    shown = np.array([slot.window.xyxy for mosaic in mosaics for slot in mosaic.slots])
    assert is_inside(boxes, shown, 0.999).all()
    assert (shown >= 0).all() and (shown[:, 2:] <= np.add(frame_size, 1e-6)).all()
    for mosaic in mosaics:
        used = np.zeros(input_size[::-1], int)
        for window, left, top in mosaic.slots:
            width, height = window.input_size
            assert left + width <= input_size[0] and top + height <= input_size[1]
            used[top : top + height, left : left + width] += 1
        assert used.max() == 1


def test_the_sharpest_crop_is_the_frames_own_pixels():
    frame = np.random.default_rng(0).integers(0, 256, (300, 400, 3), np.uint8)
    windows = Layout((400, 300), (96, 96)).around_objects(np.array([[200.3, 100.6, 210, 120]]))
    (mosaic,) = pack([windows], (96, 96), (400, 300))
    x1, y1, x2, y2 = mosaic.slots[0].window.xyxy.astype(int)
    assert np.array_equal(render(frame, mosaic), frame[y1:y2, x1:x2])
