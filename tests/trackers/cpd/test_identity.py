"""The target among others of its kind."""

import copy
import pickle

import numpy as np
import pytest

import fasttrack as ft
from fasttrack.trackers.cpd import State
from fasttrack.trackers.cpd.identity import Gallery
from tests.scenes import paste, sprite, texture
from tests.stored import named_classes

TARGET = sprite(0)
# The same pattern in other colours: the Siamese network finds it very like the target.
STRANGER = TARGET[..., [2, 0, 1]]
BOX, BESIDE = np.array([130.0, 90, 178, 138]), np.array([200.0, 90, 248, 138])
ROOMS = [
    texture(320, 240, seed, 14, 0.7, (60 + 50 * seed, 120, 170 - 40 * seed)) for seed in range(3)
]


def shot(room, *objects):
    frame = ROOMS[room].copy()
    for picture, box in objects:
        paste(frame, picture, box)
    return frame


def following(frame, count=10):
    tracker = ft.CPDTracker()
    tracker.init(frame, BOX)
    assert all(visible(tracker, frame, count))
    return tracker


def visible(tracker, frame, count, **options):
    return [tracker.update(frame, **options).visible for _ in range(count)]


def test_a_dialogue_is_followed_only_in_the_targets_shots():
    tracker = following(shot(0, (TARGET, BOX)))
    for _ in range(2):
        assert not any(visible(tracker, shot(1, (STRANGER, BOX)), 12))
        assert all(visible(tracker, shot(2, (TARGET, BOX)), 12)[2:])
    assert tracker.update(shot(2, (TARGET, BOX))).score > 0.8


@pytest.mark.parametrize(("room", "is_taken_up"), [(0, True), (1, False)])
def test_a_lone_target_may_return_much_changed_only_within_its_shot(room, is_taken_up):
    tracker = following(shot(0, (TARGET, BOX)))
    assert not any(visible(tracker, shot(0), 35))
    gray = TARGET.mean(axis=2, keepdims=True).repeat(3, axis=2).astype(np.uint8)
    assert visible(tracker, shot(room, (gray, BESIDE)), 20)[10:] == [is_taken_up] * 10


def test_identify_ranks_boxes_and_changes_nothing():
    tracker = following(shot(0, (TARGET, BOX)))
    twin, frame = copy.deepcopy(tracker), shot(1, (STRANGER, BOX), (TARGET, BESIDE))
    stranger, target = tracker.identify(frame[:200], [BOX, BESIDE])
    assert stranger < 0.5 < 0.8 < target
    assert tracker.identify(frame, np.empty((0, 4))).shape == (0,)
    np.testing.assert_array_equal(tracker.update(frame).xyxy, twin.update(frame).xyxy)


def test_an_identical_twin_seen_beside_the_target_is_not_taken_for_it():
    tracker = following(shot(0, (TARGET, BOX), (TARGET, BESIDE)))
    tracker = pickle.loads(pickle.dumps(tracker))
    assert named_classes(tracker) == {"fasttrack.trackers.cpd.tracker.CPDTracker"}
    assert not any(visible(tracker, shot(0, (TARGET, BESIDE)), 45))


def test_a_rival_that_passes_in_front_hides_the_target_and_does_not_carry_the_box_off():
    rival = (0.6 * TARGET + 0.4 * sprite(8)).astype(np.uint8)
    tracker, seen = following(shot(0, (TARGET, BOX), (rival, BESIDE))), {}
    for shift in [*range(70, 0, -2), *[0] * 8, *range(0, -80, -2)]:
        track = tracker.update(shot(0, (TARGET, BOX), (rival, BOX + np.tile([shift, 0], 2))))
        seen.setdefault(shift, []).append(track.visible)
    assert not any(seen[0])
    assert track.visible
    assert ft.box_iou(track.xyxy, BOX).item() > 0.7


def test_the_target_is_not_found_in_a_box_that_belongs_to_another():
    tracker, frame = following(shot(0, (TARGET, BOX))), shot(1, (TARGET, BESIDE))
    assert not any(visible(tracker, frame, 10, others=[BESIDE]))
    assert visible(tracker, frame, 10, others=[])[-1]


def test_what_is_marked_absent_is_not_taken_up_again():
    frame = shot(0, (TARGET, BOX))
    tracker = following(frame)
    tracker.mark_absent(frame)
    assert tracker.state is State.LOST
    assert not any(visible(tracker, frame, 15))
    both = shot(0, (TARGET, BOX), (TARGET, BESIDE))
    track = [tracker.update(both) for _ in range(15)][-1]
    assert track.visible
    assert ft.box_iou(track.xyxy, BESIDE).item() > 0.7


def test_a_distractor_is_refused_from_then_on_and_the_target_is_not():
    twin = (0.8 * TARGET + 0.2 * sprite(8)).astype(np.uint8)
    tracker, frame = following(shot(0, (TARGET, BOX))), shot(1, (twin, BOX))
    assert all(visible(tracker, frame, 25)[2:])
    tracker.add_distractor(frame, BOX)
    assert not any(visible(tracker, shot(2, (twin, BESIDE)), 10))
    assert visible(tracker, shot(1, (TARGET, BESIDE)), 10)[-1]


@pytest.mark.parametrize("method", ["add_example", "correct"])
def test_a_second_view_is_learned_and_the_first_is_kept(method):
    tracker, frame = following(shot(0, (TARGET, BOX))), shot(1, (STRANGER, BESIDE))
    getattr(tracker, method)(frame, BESIDE)
    assert visible(tracker, frame, 6)[-1]
    assert visible(tracker, shot(2, (TARGET, BOX)), 6)[-1]


@pytest.mark.parametrize(("rate", "knows"), [(0, [True, False]), (1, [False, True])])
def test_a_correction_keeps_or_replaces_the_model_by_its_rate(rate, knows):
    tracker, frame = following(shot(0, (TARGET, BOX))), shot(1, (STRANGER, BESIDE))
    tracker.correct(frame, BESIDE, rate)
    np.testing.assert_array_equal(tracker.candidate.xyxy, BESIDE)
    both = shot(2, (TARGET, BOX), (STRANGER, BESIDE))
    assert (tracker.identify(both, [BOX, BESIDE]) > 0.5).tolist() == knows
    with pytest.raises(ValueError, match="rate"):
        tracker.correct(frame, BESIDE, 2)


def test_a_high_identity_bias_takes_up_a_stranger_after_a_cut():
    tracker = ft.CPDTracker(parameters=ft.CPDParameters(identity_bias=20))
    tracker.init(shot(0, (TARGET, BOX)), BOX)
    assert visible(tracker, shot(1, (STRANGER, BOX)), 6)[-1]


def test_the_calls_need_a_started_tracker_with_an_identity_check():
    frame, tracker = shot(0, (TARGET, BOX)), ft.CPDTracker("cpdnet")
    with pytest.raises(RuntimeError, match="init"):
        ft.CPDTracker().identify(frame, BOX)
    tracker.init(frame, BOX)
    with pytest.raises(ValueError, match="no identity check"):
        tracker.update(frame, others=[BESIDE])


def test_a_full_gallery_keeps_its_pinned_and_its_unlike_descriptors():
    vectors, gallery = np.eye(320, dtype=np.float32), Gallery(2)
    gallery.add(vectors[0], pin=True)
    for index in (1, 0, 0, 0):
        gallery.add(vectors[index])
    assert len(gallery) == 3
    assert gallery.nearest(vectors[1]) == 1
    assert gallery.forget_nearer(vectors[1])
    assert (gallery.nearest(vectors[0]), gallery.nearest(vectors[1])) == (1, 0)
