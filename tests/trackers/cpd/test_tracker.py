import pickle
import tracemalloc

import numpy as np
import pytest

import fasttrack as ft
from fasttrack.core.probability import sigmoid
from fasttrack.models.siamese import SiameseNetwork
from fasttrack.trackers.cpd import CPDParameters, State
from fasttrack.trackers.cpd.state_machine import SURE
from tests.scenes import Scene, paste, resize, sprite, texture

SCENE = Scene(frames=14, size=(480, 270), side=48)
FAR_BOX = np.array([20.0, 190, 68, 238])


@pytest.fixture(params=["siamfc", "nano"])
def tracker(request):
    if request.param == "nano":
        request.getfixturevalue("shared")
    started = ft.CPDTracker(local=request.param)
    started.init(SCENE[0], SCENE.boxes[0, 0])
    for frame in list(SCENE)[1:]:
        assert started.update(frame).visible
    return started


@pytest.fixture
def pixels_read(monkeypatch):
    """The number of pixels in each input of the embedding."""
    counts, embed = [], SiameseNetwork.embed

    def counting(self, frame, windows, size, antialias=False):
        counts.append(len(windows) * size[0] * size[1])
        return embed(self, frame, windows, size, antialias)

    monkeypatch.setattr(SiameseNetwork, "embed", counting)
    return counts


def after(tracker, frame, count):
    return [tracker.update(frame) for _ in range(count)][-1]


def with_target(background, box=FAR_BOX):
    return paste(background.copy(), SCENE.sprites[0], box)


def test_a_target_that_leaves_is_found_where_it_returns(tracker):
    assert not after(tracker, SCENE.background, 8).visible
    found = after(tracker, with_target(SCENE.background), 25)
    assert found.visible
    assert found.score > 0.5
    assert ft.box_iou(found.xyxy, FAR_BOX).item() > 0.7


@pytest.mark.parametrize("side", [32, 48, 90, 140])
def test_a_target_is_found_after_a_cut_at_another_scale(tracker, side):
    box = np.array([330, 30, 330 + side, 30 + side])
    found = after(tracker, with_target(texture(480, 270, seed=5, contrast=0.6), box), 8)
    assert found.visible
    assert ft.box_iou(found.xyxy, box).item() > 0.65


def test_other_objects_are_not_taken_for_the_target(tracker):
    others = paste(SCENE.background.copy(), sprite(3), SCENE.boxes[-1, 0])
    paste(others, sprite(4), FAR_BOX)
    tracks = [tracker.update(others) for _ in range(20)]
    # On real footage half of such sudden changes are the target still, so it takes a few looks.
    # Meanwhile the score is too low for anything to be learned.
    assert max(track.score for track in tracks) < sigmoid(SURE)
    assert not any(track.visible or track.score >= 0.5 for track in tracks[6:])


def test_nothing_is_learned_while_the_target_is_away(tracker):
    before = tracker._machine.verifier._siamese._kernel.copy()
    after(tracker, SCENE.background, 10)
    np.testing.assert_array_equal(tracker._machine.verifier._siamese._kernel, before)


@pytest.mark.parametrize("seed", range(3))
def test_a_look_alike_seen_beside_the_target_is_not_taken_for_it(tracker, seed):
    twin = (0.55 * SCENE.sprites[0] + 0.45 * sprite(seed + 7)).astype(np.uint8)
    box = SCENE.boxes[0, 0]
    without_target = paste(SCENE.background.copy(), twin, box - [110, 0, 110, 0])
    both = with_target(without_target, box)
    tracker.init(both, box)
    assert after(tracker, both, 10).visible
    assert not any(tracker.update(without_target).visible for _ in range(60))
    assert ft.box_iou(after(tracker, both, 10).xyxy, box).item() > 0.8


def test_what_slowly_covers_the_target_is_not_learned(tracker):
    box, cover = SCENE.boxes[-1, 0], texture(60, 60, seed=9)
    for gap in range(60, -1, -2):
        covered = paste(SCENE[-1], cover, box + np.array([gap - 6, -6, gap + 6, 6]))
        tracker.update(covered)
    assert not after(tracker, covered, 30).visible
    found = after(tracker, with_target(covered), 40)
    assert found.visible
    assert ft.box_iou(found.xyxy, FAR_BOX).item() > 0.7


def test_a_target_that_walks_out_of_the_frame_is_gone_and_its_box_stays_inside(tracker):
    boxes = [np.array([left, 100, left + 48, 148]) for left in range(30, -70, -2)]
    tracker.init(with_target(SCENE.background, boxes[0]), boxes[0])
    for box in boxes[1:]:
        track = tracker.update(with_target(SCENE.background, box))
        assert track.xyxy[0] >= 0
        assert track.xyxy[2] > 10
        if not 0 < box[2] < 34:
            assert track.visible == (box[2] > 0)


def test_a_search_resumes_from_a_pickle_and_survives_a_change_of_size(tracker):
    after(tracker, SCENE.background, 6)
    twin = pickle.loads(pickle.dumps(tracker))
    frame = resize(with_target(SCENE.background), 960, 540)
    found = after(tracker, frame, 20)
    np.testing.assert_array_equal(after(twin, frame, 20).xyxy, found.xyxy)
    assert ft.box_iou(found.xyxy, 2 * FAR_BOX).item() > 0.7


def test_a_tiny_target_in_a_large_frame_is_searched_for_a_little_each_frame(pixels_read):
    tracker, empty = ft.CPDTracker(), np.zeros((2160, 3840, 3), np.uint8)
    tracker.init(paste(empty + 90, sprite(), (900, 900, 912, 912)), (900, 900, 912, 912))
    for _ in range(6):
        pixels_read.clear()
        assert not tracker.update(empty).visible
        assert 0 < sum(pixels_read) < 1.4 * CPDParameters().most_pixels


def test_the_network_rests_on_most_frames(pixels_read):
    tracker = ft.CPDTracker()
    tracker.init(SCENE[0], SCENE.boxes[0, 0])
    frames = list(SCENE)
    for frame in frames[1:] + frames[-2::-1]:  # A new track is verified more often.
        tracker.update(frame)
    pixels_read.clear()
    for frame in frames[1:] + frames[-2::-1]:
        tracker.update(frame)
    assert 1 <= len(pixels_read) <= len(SCENE) // 2


def test_an_unknown_local_tracker_is_refused():
    with pytest.raises(ValueError, match="'kcf'; choose from siamfc, nano, cpdnet"):
        ft.CPDTracker(local="kcf")


@pytest.mark.slow
def test_memory_is_flat_over_30000_frames():
    lap = Scene(frames=201, side=48, speed=2)
    frames = [*lap, *[lap.background] * 9, *[with_target(lap.background)] * 40]
    tracker = ft.CPDTracker()
    tracker.init(frames[0], lap.boxes[0, 0])
    held = []
    tracemalloc.start()
    try:
        for _ in range(30_000 // len(frames)):
            visible = sum(tracker.update(frame).visible for frame in frames)
            held.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
    assert visible > 200
    assert max(held[-20:]) < max(held[:20]) + 200_000


def test_a_degraded_picture_brings_the_check_forward_and_lowers_the_score():
    tracker = ft.CPDTracker()
    tracker.init(SCENE[0], SCENE.boxes[0, 0])
    clear = after(tracker, SCENE[0], 4)
    blurred = tracker.update(resize(resize(SCENE[0], 40, 22), 480, 270))
    assert 0.5 < blurred.score < clear.score


def test_the_score_keeps_falling_as_the_target_fades():
    tracker = ft.CPDTracker()
    tracker.init(SCENE[0], SCENE.boxes[0, 0])
    scores = []
    for share in (1, 0.5, 0.25, 0):
        faded = share * SCENE[0] + (1 - share) * SCENE.background
        scores.append(after(tracker, faded.astype(np.uint8), 3).score)
    assert scores == sorted(scores, reverse=True)
    assert scores[0] > 0.9
    assert scores[-1] < 0.5


@pytest.mark.parametrize("padding", [(-6, -6, 6, 6), (8, 0, 0, -8)])
def test_a_box_stays_as_loose_or_tight_as_it_was_drawn(padding):
    tracker, drawn = ft.CPDTracker(), SCENE.boxes[0, 0] + padding
    tracker.init(SCENE[0], drawn)
    assert ft.box_iou(after(tracker, SCENE[0], 60).xyxy, drawn).item() > 0.95


def test_the_states_of_a_cut_and_a_return(tracker):
    assert (tracker.state, tracker.is_cut) == (State.FOLLOWING, False)
    tracker.update(texture(480, 270, seed=4, colour=(60, 60, 200)))
    assert (tracker.state, tracker.is_cut) == (State.LOST, True)
    frame, states = with_target(texture(480, 270, seed=5, contrast=0.6)), []
    for _ in range(20):
        tracker.update(frame)
        states.append(tracker.state)
    assert State.UNCONFIRMED in states
    assert states[-1] is State.FOLLOWING


def test_parameters_are_obeyed_and_stored(pixels_read):
    tracker = ft.CPDTracker(parameters=CPDParameters(intervals=(1, 1, 1)))
    tracker.init(SCENE[0], SCENE.boxes[0, 0])
    tracker = pickle.loads(pickle.dumps(tracker))
    pixels_read.clear()
    after(tracker, SCENE[0], 8)
    assert len(pixels_read) == 8
