import pickle
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import ndimage

from fasttrack.core.boxes import box_iou
from fasttrack.core.detections import Detections
from fasttrack.core.motion import MotionEstimator
from fasttrack.keyframes.crops import CropDetector, Hints

SIZE = 128


def find_white(picture):
    """Like a network, it misses what is less than 4 pixels wide once shrunk to its input."""
    step = max(max(picture.shape) // (2 * SIZE), 1)
    blobs = ndimage.find_objects(ndimage.label(picture[::step, ::step, 0] > 200)[0])
    xyxy = np.reshape([(x.start, y.start, x.stop, y.stop) for y, x in blobs], (-1, 4)) * step
    xyxy = xyxy[xyxy[:, 2] - xyxy[:, 0] >= 4 * max(picture.shape) / SIZE]
    return Detections(xyxy, np.full(len(xyxy), 0.9), class_names=["blob"])


def draw(boxes):
    frame = np.zeros((540, 960, 3), np.uint8)
    for x1, y1, x2, y2 in np.asarray(boxes, int).reshape(-1, 4):
        frame[y1:y2, x1:x2] = 255
    return frame


def past_the_survey(**options):
    crops = CropDetector(find_white, SIZE, **options)
    crops.detect(draw([]))
    return crops


def assert_same(found, boxes):
    assert len(found) == len(boxes)
    assert (box_iou(boxes, found.xyxy).max(axis=1) > 0.7).all()


def test_the_first_keyframe_finds_each_object_once_wherever_the_seams_fall():
    small = [(x, y, x + 12, y + 20) for x in range(0, 950, 79) for y in (0, 97, 236, 520)]
    boxes = np.array([*small, (400, 290, 700, 490)], float)
    found, _ = CropDetector(find_white, SIZE).detect(draw(boxes))
    assert_same(found, boxes)
    assert set(found.labels) == {"blob"}


def test_scattered_tracked_objects_share_one_input():
    boxes = np.array([(x, y, x + 6, y + 10) for x in (0, 900) for y in (50, 500)], float)
    found, calls = past_the_survey().detect(draw(boxes), Hints(boxes + 2))
    assert_same(found, boxes)
    assert calls == 2


def test_large_objects_cost_no_crops():
    boxes = np.array([(100.0, 100, 400, 400)])
    assert past_the_survey().detect(draw(boxes), Hints(boxes, boxes))[1] == 1


def test_a_sharp_crop_overrules_a_whole_view_that_takes_two_for_one():
    def find_blurred(picture):
        if picture.shape[1] > SIZE:
            return Detections([[500, 200, 545, 240]], [0.99], class_names=["blob"])
        return find_white(picture)

    boxes = np.array([(500.0, 200, 520, 240), (525, 200, 545, 240)])
    assert_same(CropDetector(find_blurred, SIZE).detect(draw(boxes))[0], boxes)


@pytest.mark.parametrize("crops", [None, True])
def test_a_moving_close_up_gets_no_crops_unasked_until_the_camera_rests(crops):
    boxes = np.array([(100.0, 50, 500, 500), (800, 100, 812, 120)])
    detector, frame = CropDetector(find_white, SIZE, crops=crops), draw(boxes)
    spells = [(1, False), (10, True), (100, False), (100, False)]
    results = [detector.detect(frame, Hints(boxes, boxes[:0], *spell)) for spell in spells]
    assert [calls > 1 for _, calls in results] == [bool(crops)] * 3 + [True]
    assert_same(results[-1][0], boxes)


def test_a_fixed_close_up_looks_at_motion_only_at_the_pace_of_the_sweep():
    boxes = np.array([(100.0, 50, 500, 500), (800, 400, 807, 416)])
    crops, hints = past_the_survey(), Hints(boxes[:1], boxes[1:], frames=20)
    results = [crops.detect(draw(boxes), hints) for _ in range(3)]
    assert [(len(found), calls) for found, calls in results] == [(1, 1), (1, 1), (2, 3)]


def test_a_small_newcomer_is_found_by_its_motion():
    crops, estimator = past_the_survey(), MotionEstimator()
    box = np.array([(700.0, 300, 707, 316)])
    for frame in (draw([]), draw(box), draw(box)):
        crops.observe(estimator.update(frame), [])
    found, calls = crops.detect(frame, crops.take_hints([]))
    assert_same(found, box)
    assert calls == 2 and not len(crops.take_hints([]).moving_xyxy)


def test_motion_in_which_nothing_is_found_is_soon_left_alone():
    crops, hints = past_the_survey(), Hints(moving_xyxy=np.array([(500.0, 200, 510, 210)]))
    calls = [crops.detect(draw([]), hints)[1] - 1 for _ in range(24)]
    assert calls[:2] == [1, 1] and sum(calls[8:]) == 2


def test_the_sweep_finds_what_is_too_small_for_the_survey():
    crops, frame = CropDetector(find_white, SIZE), draw([(150, 20, 155, 30)])
    results = [crops.detect(frame, Hints(frames=60)) for _ in range(3)]
    assert [len(found) for found, _ in results] == [0, 0, 1]
    assert [calls for _, calls in results[1:]] == [2, 2]


@pytest.mark.parametrize(
    ("options", "has_crops"),
    [
        ({}, False),
        ({"size": 480}, False),
        ({"size": 480, "crops": True}, True),
        ({"size": 312}, False),  # As 720p is to an input of 416.
        ({"size": 256}, True),
        ({"size": 256, "crops": False}, False),
        ({"size": 256, "region": (0, 0, 500, 500)}, False),
    ],
)
def test_crops_need_a_known_size_and_a_much_larger_frame(options, has_crops):
    assert (CropDetector(find_white, **options).detect(draw([]))[1] > 1) == has_crops


@pytest.mark.parametrize("size", [None, 48])
def test_a_region_is_watched_alone(size):
    inside, outside = (620, 320, 640, 350), (100, 100, 300, 300)
    crops = CropDetector(find_white, size, region=(600.5, 300, 800, 9999))
    found, _ = crops.detect(draw([inside, outside]), Hints(np.array([inside, outside], float)))
    assert found.xyxy.tolist() == [list(inside)]


def test_bad_arguments_are_named():
    with pytest.raises(ValueError, match="give size"):
        CropDetector(find_white, crops=True)
    for region in [(5, 5, 1, 9), (0, 0, 9), (0, 0, np.nan, 9), (0.1, 0.1, 0.9, 0.9)]:
        with pytest.raises(ValueError, match="region"):
            CropDetector(find_white, region=region)
    with pytest.raises(ValueError, match=r"region.*outside the frame"):
        CropDetector(find_white, region=(1000, 0, 1100, 50)).detect(draw([]))


def test_stored_state_goes_on_alike():
    crops, estimator, frame = past_the_survey(), MotionEstimator(), draw([(700, 300, 707, 316)])
    for each in (draw([]), frame):
        crops.observe(estimator.update(each), [])
    stored, copy = pickle.dumps(crops.state()), CropDetector(find_white, SIZE)
    copy.restore(pickle.loads(stored))
    assert b"fasttrack" not in stored
    assert copy.detect(frame, copy.take_hints([])) == crops.detect(frame, crops.take_hints([]))


def segment_white(picture):
    """Gives supervision's columns: a mask and a note for each white blob that is wide enough."""
    labels, count = ndimage.label(picture[:, :, 0] > 160)
    masks = labels == np.arange(1, count + 1)[:, None, None]
    xyxy = np.reshape(
        [(x.start, y.start, x.stop, y.stop) for y, x in ndimage.find_objects(labels)], (-1, 4)
    )
    seen = 50 * (xyxy[:, 2] - xyxy[:, 0]) > picture.shape[1]
    corners = xyxy[seen][:, [[0, 1], [2, 1], [2, 3], [0, 3]]]
    data = {"note": ["white"] * seen.sum(), "xyxyxyxy": corners}
    unknown = dict.fromkeys(["confidence", "class_id", "tracker_id"])
    return SimpleNamespace(xyxy=xyxy[seen], mask=masks[seen], data=data, **unknown)


@pytest.mark.parametrize("options", [{}, {"size": 128, "crops": True}], ids=["whole", "crops"])
@pytest.mark.parametrize("region", [None, (30, 20, 630, 350)])
def test_masks_and_data_come_back_in_the_frames_pixels(region, options):
    frame = np.zeros((360, 640, 3), np.uint8)
    boxes = [[400, 60, 600, 300], [100, 100, 110, 112]][: 1 + bool(options)]
    for x1, y1, x2, y2 in boxes:
        frame[y1:y2, x1:x2] = 255
    found, _ = CropDetector(segment_white, region=region, **options).detect(frame)
    np.testing.assert_allclose(found.xyxy, boxes, atol=1)
    np.testing.assert_allclose(found.data["xyxyxyxy"][:, ::2].reshape(-1, 4), boxes, atol=1)
    assert found.data.keys() == {"mask", "note", "xyxyxyxy"}
    assert found.data["note"].tolist() == ["white"] * len(boxes)
    for mask, (x1, y1, x2, y2) in zip(found.data["mask"], found.xyxy.astype(int), strict=True):
        assert mask.shape == frame.shape[:2]
        assert mask.sum() == mask[y1:y2, x1:x2].sum() == (x2 - x1) * (y2 - y1)
