import copy
import pickle

import numpy as np
import pytest

from fasttrack import BoxTracker, Detections, box_iou
from tests.keyframes.fakes import film
from tests.linking.walks import detected, walkers
from tests.stored import named_classes

BOXES = walkers()
FOUND = detected(BOXES)


def ids_by_object(results):
    pairs = {pair for r in results for pair in zip(r.data["object"], r.tracker_id, strict=True)}
    return {int(k): sorted(int(i) for other, i in pairs if other == k) for k, _ in pairs}


def has_one_id_each(results, count=4):
    return sorted(ids_by_object(results).values()) == [[n + 1] for n in range(count)]


@pytest.mark.parametrize("seed", range(4))
def test_walkers_who_cross_keep_their_ids_and_their_boxes(seed):
    tracker, found = BoxTracker(), detected(walkers(seed=seed), seed=seed)
    results = [tracker.update(each) for each in found]
    assert has_one_id_each(results)
    assert sum(map(len, results)) >= 0.99 * 4 * 90
    np.testing.assert_array_equal(results[-1].xyxy, found[-1].xyxy)
    assert found[-1].tracker_id is None


@pytest.mark.parametrize(
    "scale", [lambda c: 0.35 * c, lambda c: 100 * c, lambda c: 9 * c - 4, np.ones_like]
)
def test_any_scale_of_confidence_serves(scale):
    tracker = BoxTracker()
    results = [tracker.update(Detections(d.xyxy, scale(d.confidence), data=d.data)) for d in FOUND]
    assert has_one_id_each(results) and sum(map(len, results)) >= 0.95 * 4 * 90


def test_weak_boxes_that_come_and_go_get_no_id():
    tracker, random, false = BoxTracker(), np.random.default_rng(0), 0
    for each in FOUND:
        corner = random.uniform((0, 380), (600, 400))
        ghost = Detections([*each.xyxy, [*corner, *corner + 40]], [*each.confidence, 0.15])
        false += (tracker.update(ghost).confidence < 0.2).sum()
    assert false == 0


@pytest.mark.parametrize(("memory", "count"), [(3.0, 1), (0.3, 2)])
def test_a_hidden_object_keeps_its_id_for_memory(memory, count):
    tracker = BoxTracker(memory=memory)
    results = map(tracker.update, detected(BOXES, {(index, 0) for index in range(40, 60)}))
    assert len(ids_by_object(list(results))[0]) == count


def test_without_a_picture_the_furthest_box_is_not_taken_for_its_edge():
    tracker = BoxTracker()
    boxes = [[[5 * i, 100, 5 * i + 50, 130]] * (not 30 <= i < 48) for i in range(70)]
    assert {n for each in boxes for n in tracker.update(Detections(each)).tracker_id} == {1}


def test_objects_has_a_box_for_one_that_was_just_missed():
    tracker = BoxTracker()
    for each in detected(BOXES[:31], {(30, 0)}):
        found = tracker.update(each)
    missed = tracker.objects[~tracker.objects.detected]
    assert len(found) == 3 and box_iou(missed.xyxy, BOXES[30, :1]) > 0.8


def test_no_moving_object_keeps_its_id_through_an_outage():
    tracker = BoxTracker()
    results = [tracker.update(d, time=i / 30 + 3600 * (i >= 45)) for i, d in enumerate(FOUND)]
    assert all(len(ids) == 2 for ids in ids_by_object(results).values())


def test_a_camera_that_jerks_is_followed_if_its_motion_is_given():
    shifts = np.random.default_rng(0).normal(0, 25, (90, 2))
    found = detected(BOXES + np.tile(shifts, 2)[:, None])
    cameras = [[[1, 0, dx], [0, 1, dy]] for dx, dy in np.diff(shifts, axis=0, prepend=0)]
    tracker = BoxTracker()
    assert has_one_id_each(
        [tracker.update(d, camera=c) for d, c in zip(found, cameras, strict=True)]
    )


def test_pictures_tell_apart_neighbours_that_meet_and_turn_back():
    gaps = np.abs(np.arange(-24, 25)) * 3
    boxes = np.array([[[140 - g, 100, 180 - g, 150], [144 + g, 100, 184 + g, 150]] for g in gaps])
    found = detected(boxes, {(index, 0) for index, gap in enumerate(gaps) if gap < 14})
    tracker = BoxTracker()
    frames = film(boxes, seeds=(1, 2))
    assert has_one_id_each([tracker.update(d, f) for d, f in zip(found, frames, strict=True)], 2)


def test_supervisions_detections_come_back_with_their_masks_and_data():
    sv, tracker = pytest.importorskip("supervision"), BoxTracker()
    for each in FOUND[:5]:
        mask = each.data["object"][:, None, None] == np.arange(4)[None, :, None].repeat(3, 2)
        given = sv.Detections(each.xyxy.astype(np.float32), mask, data=dict(each.data))
        found = tracker.update(given)
        assert type(found) is sv.Detections and given.tracker_id is None and len(found) == 4
        assert found.mask[:, :, 0].argmax(axis=1).tolist() == found.data["object"].tolist()
    empty = sv.Detections.empty()
    assert tracker.update(empty).tracker_id.tolist() == [] and empty.tracker_id is None


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda t: pickle.loads(pickle.dumps(t))])
def test_a_copy_resumes_with_identical_results(duplicate):
    tracker, frames = BoxTracker(), film(BOXES[:20] / 2)
    steps = list(zip(detected(BOXES[:20] / 2), frames, strict=True))
    for step in steps[:10]:
        tracker.update(*step)
    twin = duplicate(tracker)
    assert [twin.update(*step) for step in steps[10:]] == [tracker.update(*s) for s in steps[10:]]
    assert twin.objects == tracker.objects
    assert named_classes(tracker) == {"fasttrack.linking.box_tracker.BoxTracker"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"detections": np.zeros((2, 6))}, "ndarray"),
        ({"detections": Detections([[0, 0, np.nan, 9]])}, "nan"),
        ({"detections": Detections([[0, 0, 9, 9]], [np.inf])}, "inf"),
        ({"detections": Detections(np.tile([0, 0, 9, 9], (2001, 1)))}, "2001 boxes"),
        ({"time": np.nan}, "time"),
        ({"camera": np.zeros((2, 3))}, "camera"),
        ({"frame": np.zeros(5)}, "frame"),
        ({"frame": np.full((480, 640, 3), np.nan)}, "NaN"),
    ],
)
def test_bad_input_is_refused_and_spoils_nothing(arguments, message):
    tracker, twin = BoxTracker(), BoxTracker()
    assert tracker.update(FOUND[0]) == twin.update(FOUND[0])
    with pytest.raises((TypeError, ValueError), match=message):
        tracker.update(**{"detections": FOUND[1]} | arguments)
    assert tracker.update(FOUND[1]) == twin.update(FOUND[1]) and tracker.objects == twin.objects


@pytest.mark.parametrize("seed", range(3))
def test_random_boxes_never_break_it_or_make_it_grow(seed):
    tracker, random, ids = BoxTracker(), np.random.default_rng(seed), set()
    for index in range(300):
        corners = random.uniform(-40, 600, (random.integers(8), 2))
        sizes = np.exp(random.uniform(-9, 9, corners.shape)) * random.choice([1, 1, 1, 0, -1])
        given = Detections(np.hstack([corners, corners + sizes]), random.normal(size=len(sizes)))
        found = tracker.update(given, time=random.choice([index / 30, 0.0, 1e9]))
        assert len(set(found.tracker_id)) == len(found) and np.isfinite(tracker.objects.xyxy).all()
        ids |= set(tracker.objects.tracker_id.tolist())
    assert ids == set(range(1, len(ids) + 1)) and len(pickle.dumps(tracker)) < 200_000
