"""A detector whose input size is free costs in proportion to the area that needs a look."""

import pickle

import numpy as np
import pytest
from scipy import ndimage

from fasttrack import InputFormat, NetworkDetector, box_iou, load_detector
from fasttrack.detectors.base import Candidates
from fasttrack.keyframes.crops import CropDetector, Hints
from fasttrack.keyframes.crops.updating import REFRESH_KEYFRAMES
from tests.scenes import texture

PARKED, WALKER = np.array([40.0, 40, 120, 100]), np.array([600.0, 200, 640, 290])
BACKGROUND = texture(832, 468, contrast=0.4, colour=(90, 90, 90))


class Blobs(NetworkDetector):
    """Finds the white blobs that are 4 pixels wide in its input, and notes each input's area."""

    def __init__(self, resize="top-left"):
        form, network = InputFormat("bgr", 255, resize=resize), load_detector("centernet").network
        super().__init__(network, ["blob"], input_format=form, trained_size=(416, 256))
        self.areas, self.score = [], 0.9

    def _candidates(self, picture):
        self.areas.append(picture[0, 0].size)
        blobs = ndimage.find_objects(ndimage.label(picture[0, 0] > 200)[0])
        xyxy = np.reshape([(x.start, y.start, x.stop, y.stop) for y, x in blobs], (-1, 4))
        xyxy = xyxy[xyxy[:, 2] - xyxy[:, 0] >= 4]
        return Candidates(xyxy, np.full(len(xyxy), self.score), np.zeros(len(xyxy), np.int64))


def draw(boxes, background=BACKGROUND):
    frame = background.copy()
    for x1, y1, x2, y2 in np.asarray(boxes, int).reshape(-1, 4):
        frame[y1:y2, x1:x2] = 240
    return frame


def assert_finds(crops, boxes, frame=None, hints=None):
    found, calls = crops.detect(draw(boxes) if frame is None else frame, hints)
    assert len(found) == len(boxes) and set(found.labels) <= {"blob"}
    assert (box_iou(boxes, found.xyxy).max(axis=1, initial=0) > 0.7).all()
    return calls


@pytest.mark.parametrize("region", [None, (20, 10, 800, 400)])
@pytest.mark.parametrize("resize", ["top-left", "letterbox", "stretch"])
def test_only_the_part_that_changed_is_looked_at(resize, region):
    crops = CropDetector(detector := Blobs(resize), region=region)
    for boxes in ([], [WALKER], [WALKER - 30], [WALKER - 24], []):
        assert assert_finds(crops, [PARKED, *boxes]) == 1
    assert max(detector.areas[1:]) < detector.areas[0] / 3


def test_noise_and_exposure_cost_only_the_periodic_look():
    crops, rng = CropDetector(Blobs()), np.random.default_rng(0)
    calls = []
    for _ in range(REFRESH_KEYFRAMES + 2):
        frame = draw([PARKED]) * rng.uniform(0.9, 1.05) + rng.normal(0, 3, BACKGROUND.shape)
        calls.append(assert_finds(crops, [PARKED], frame.clip(0, 255).astype(np.uint8)))
    assert calls == [1] + [0] * REFRESH_KEYFRAMES + [1]


def test_an_object_that_fades_in_is_found_once_the_change_adds_up():
    crops, detector = CropDetector(Blobs()), Blobs()
    for level in range(150, 240, 5):
        frame = BACKGROUND.copy()
        frame[200:260, 300:360] = level
        found, _ = crops.detect(frame)
        assert level < 220 or len(found) == len(detector(frame)) == 1


def test_a_large_object_of_which_only_an_end_moves_is_seen_whole():
    crops = CropDetector(Blobs())
    for right in (500, 520, 540):
        assert assert_finds(crops, [[100, 200, right, 260]]) == 1


def test_an_object_that_reaches_out_of_the_part_gets_the_whole_view():
    crops, frame = CropDetector(Blobs()), BACKGROUND.copy()
    frame[200:240, 100:700] = 198  # Just too dark to be found.
    assert_finds(crops, [], frame)
    frame[200:240, 100:700], frame[200:240, 660:700] = 204, 255
    assert assert_finds(crops, [[100, 200, 700, 240]], frame) == 2


def test_a_part_with_only_weak_boxes_gets_the_whole_view():
    crops = CropDetector(detector := Blobs())
    crops.detect(draw([]))
    detector.score = 0.3
    assert assert_finds(crops, [WALKER]) == 2


def test_a_moved_camera_a_new_size_and_no_reuse_get_the_whole_view():
    crops = CropDetector(detector := Blobs())
    for frame in (draw([PARKED]), np.roll(draw([PARKED]), 30, axis=1), draw([PARKED])[:-2]):
        assert crops.detect(frame)[0] == Blobs()(frame)
    assert detector.areas == [416 * 256] * 3
    crops = CropDetector(Blobs(), reuse=False)
    assert [assert_finds(crops, [PARKED]) for _ in range(2)] == [1, 1]


def test_a_plain_function_sees_every_keyframe_whole_unless_it_names_what_it_wraps():
    detector = Blobs()
    for wrapped, calls in ((None, 1), (detector, 0)):
        crops = CropDetector(lambda frame: detector(frame), wrapped=wrapped)
        assert [assert_finds(crops, [PARKED]) for _ in range(2)] == [1, calls]


def test_a_restored_copy_goes_on_alike():
    crops, twin = CropDetector(Blobs()), CropDetector(Blobs())
    crops.detect(draw([PARKED]))
    stored = pickle.dumps(crops.state())
    assert b"fasttrack" not in stored
    twin.restore(pickle.loads(stored))
    for frame in (draw([PARKED]), draw([PARKED, WALKER])):
        assert crops.detect(frame) == twin.detect(frame)


def test_a_mosaic_is_only_as_large_as_its_contents():
    crops, boxes = CropDetector(detector := Blobs()), np.array([[900.0, 500, 908, 516]])
    frame = draw(boxes, np.zeros((1080, 1920, 3), np.uint8))
    crops.detect(frame)
    detector.areas.clear()
    assert_finds(crops, boxes, frame, Hints(boxes))
    assert detector.areas == [128 * 128]


@pytest.mark.parametrize("is_asked_for", [None, True])
def test_a_crowd_that_the_whole_view_sees_well_gets_few_crops_unasked(is_asked_for):
    small = np.array(
        [(x, y, x + 12, y + 30) for x in range(500, 1900, 100) for y in (99, 500, 900)]
    )
    frame = draw([*small, (50, 50, 400, 600)], np.zeros((1080, 1920, 3), np.uint8))
    crops = CropDetector(Blobs(), crops=is_asked_for, reuse=False)
    hints = Hints(small * 1.0, frames=3)
    crops.detect(frame, hints)
    found, calls = crops.detect(frame, hints)
    assert (calls == 2) != bool(is_asked_for)
    assert len(found) > len(small) * (0.99 if is_asked_for else 0.7)


def test_segments_share_one_sweep():
    frame = texture(1920, 1080)

    def swept(first_frame, keyframes):
        seen = []
        crops = CropDetector(
            lambda picture: seen.append(picture) or Blobs()(picture)[:0],
            416,
            first_frame=first_frame,
        )
        for frames in [0] + [60] * keyframes:
            crops.detect(frame, Hints(frames=frames))
        return seen[-1]

    np.testing.assert_array_equal(swept(0, 3), swept(120, 1))
