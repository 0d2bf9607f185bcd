"""What every single-object tracker promises, whatever the input."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import fasttrack as ft
from fasttrack.trackers.registry import TRACKER_NAMES
from tests.formats import FORMATS
from tests.scenes import Scene, paste, resize, sprite, texture

SCENE = Scene(frames=12, side=48, speed=3)
FRAMES, BOXES = list(SCENE), SCENE.boxes[:, 0]
VARIANTS = {name: (name, {}) for name in TRACKER_NAMES}
VARIANTS["kcf-gaussian"] = ("kcf", {"kernel": "gaussian"})


@pytest.fixture(params=VARIANTS)
def make(request):
    name, options = VARIANTS[request.param]
    if "nano" in name:
        request.getfixturevalue("shared")
    return lambda: ft.create_tracker(name, **options)


@pytest.fixture
def tracker(make):
    started = make()
    started.init(FRAMES[0], BOXES[0])
    return started


def follow(tracker, frames):
    """(N, 6): the box, score and visibility on each frame."""
    return np.array([[*t.xyxy, t.score, t.visible] for t in map(tracker.update, frames)])


def run(tracker, frames, box=BOXES[0]):
    tracker.init(frames[0], box)
    return follow(tracker, frames[1:])


def overlap(a, b):
    return ft.box_iou(a, b).item()


def test_follows_from_the_very_first_update(tracker):
    for frame, box in zip(FRAMES[2:], BOXES[2:], strict=True):
        track = tracker.update(frame)
        assert overlap(track.xyxy, box) > 0.65
        assert track.visible is True
        assert isinstance(track.score, float)
        assert 0 <= track.score <= 1
    assert (track.xyxy.shape, track.xyxy.dtype) == ((4,), np.float64)
    assert (track.xyxy != track.xyxy.round()).any()


def test_follows_a_target_that_doubles_in_size(make):
    boxes = [
        np.add((160, 120) * 2, np.multiply((-1, -1, 1, 1), h)) for h in np.linspace(24, 48, 49)
    ]
    frames = [paste(SCENE.background.copy(), sprite(), box) for box in boxes]
    assert overlap(run(make(), frames, boxes[0])[-1, :4], boxes[-1]) > 0.65


def test_any_kind_of_box_gives_the_same_track(make):
    expected = run(make(), FRAMES[:3])
    for box in (BOXES[0].tolist(), tuple(map(int, BOXES[0])), BOXES[0].astype(np.uint16)):
        np.testing.assert_array_equal(run(make(), FRAMES[:3], box), expected)


@pytest.mark.parametrize(
    "box",
    [
        (-20, -20, 30, 30),
        (60, 100, 560, 110),
        (100, 100, 102, 102),
        (100, 100, 100.01, 100.01),
        (0, 0, 640, 360),
        (-1e6, -1e6, 1e6, 1e6),
    ],
)
def test_odd_boxes_are_tracked(make, box):
    rows = run(make(), [texture(640, 360)] * 4, box)
    assert np.isfinite(rows).all()
    assert (rows[:, 2:4] > rows[:, :2]).all()
    assert overlap(rows[-1, :4], np.add(box, (-1, -1, 1, 1))) > 0


@pytest.mark.parametrize(
    "box", [(400, 0, 450, 50), (9, 9, 9, 20), (50, 50, 10, 10), (np.nan, 0, 9, 9), (-9, -9, 0, 0)]
)
def test_bad_boxes_are_refused_with_the_frame_size(make, box):
    with pytest.raises(ValueError, match=rf"box \[{float(box[0])}.*320x240"):
        make().init(FRAMES[0], box)


def test_every_frame_format_gives_the_same_track(make):
    tracker = make()
    expected = run(tracker, FRAMES[:3])
    for name, convert in FORMATS.items():
        found = run(tracker, [convert(frame) for frame in FRAMES[:3]])
        np.testing.assert_array_equal(found, expected, err_msg=name)


def test_gray_frames_equal_their_colour_form(make):
    gray = [frame[..., 1] for frame in FRAMES[:4]]
    colour = [np.dstack([frame] * 3) for frame in gray]
    np.testing.assert_array_equal(run(make(), gray), run(make(), colour))


def test_bad_frames_leave_the_model_unspoilt(tracker):
    twin = copy.deepcopy(tracker)
    floats = FRAMES[1].astype(np.float32)
    for bad in (None, FRAMES[1][None], floats, floats * np.nan, floats[::2, ::2], floats[:0]):
        with pytest.raises((TypeError, ValueError), match="frame"):
            tracker.update(bad)
        with pytest.raises((TypeError, ValueError), match="frame"):
            tracker.init(bad, BOXES[0] / 2)
    np.testing.assert_allclose(follow(tracker, FRAMES[1:]), follow(twin, FRAMES[1:]), atol=1e-9)


def test_state_is_rescaled_with_the_frame(tracker):
    follow(tracker, FRAMES[1:4])
    rows = follow(tracker, [resize(frame, 640, 360) for frame in FRAMES[4:8]])
    assert overlap(rows[-1, :4], BOXES[7] * [2, 1.5, 2, 1.5]) > 0.6
    assert rows[-1, 5]


@pytest.mark.parametrize(
    "gone",
    [np.zeros_like(FRAMES[0]), SCENE.background, texture(320, 240, seed=77, grain=5)],
    ids=["blank", "erased", "cut"],
)
def test_loss_keeps_the_last_box_and_tracking_resumes(tracker, gone):
    last = follow(tracker, FRAMES[1:6])[-1]
    lost = follow(tracker, [gone] * 20)
    assert not lost[:, 5].any()
    assert (lost[:, :4] == last[:4]).all()
    assert lost[:, 4].max() < last[4]
    back = follow(tracker, FRAMES[7:])[-1]
    assert back[5]
    assert overlap(back[:4], BOXES[-1]) > 0.6


def test_a_second_init_is_like_a_new_tracker(make, tracker):
    follow(tracker, [*FRAMES[1:4], SCENE.background])
    other = Scene(frames=5, size=(200, 160), seed=3)
    arguments = (list(other), other.boxes[0, 0])
    np.testing.assert_array_equal(run(tracker, *arguments), run(make(), *arguments))


def test_update_before_init(make):
    with pytest.raises(RuntimeError, match="init"):
        make().update(FRAMES[0])


def test_copies_resume_with_identical_results(make, tracker):
    follow(tracker, FRAMES[1:4])
    copies = [copy.copy(tracker), copy.deepcopy(tracker), pickle.loads(pickle.dumps(tracker))]
    expected = follow(tracker, FRAMES[4:])
    for twin in copies:
        np.testing.assert_array_equal(follow(twin, FRAMES[4:]), expected)
    assert len(run(pickle.loads(pickle.dumps(make())), FRAMES[:2])) == 1


def test_state_from_a_later_release_is_refused(tracker):
    with pytest.raises(ValueError, match="format version 99"):
        copy.copy(tracker).__setstate__(tracker.__getstate__() | {"version": 99})


def test_calls_from_two_threads_are_serialised(tracker):
    twin = copy.deepcopy(tracker)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(tracker.update, [FRAMES[1]] * 12))
    follow(twin, [FRAMES[1]] * 12)
    np.testing.assert_array_equal(follow(tracker, FRAMES[2:4]), follow(twin, FRAMES[2:4]))


def test_changing_a_returned_box_does_not_change_the_tracker(tracker):
    twin = copy.deepcopy(tracker)
    for frame in (FRAMES[1], SCENE.background, FRAMES[2]):
        track = tracker.update(frame)
        np.testing.assert_array_equal(track.xyxy, twin.update(frame).xyxy)
        track.xyxy[:] = 0
