import pickle

import numpy as np
import pytest

import fasttrack as ft
from fasttrack.core import migration
from fasttrack.trackers.cpd import State
from tests.scenes import Scene
from tests.stored import load_pickle, named_classes

# The stored trackers saw the first 12 frames, and the lost ones then 6 without the target.
SCENE = Scene(frames=24, size=(480, 270), side=48)


@pytest.fixture(params=["siamfc", "nano", "cpdnet"])
def local(request):
    if request.param == "nano":
        request.getfixturevalue("shared")
    return request.param


def resume(tracker, stop=20):
    tracks = [tracker.update(SCENE[index]) for index in range(12, stop)]
    assert tracks[-1].visible
    assert ft.box_iou(tracks[-1].xyxy, SCENE.boxes[stop - 1]).item() > 0.7
    return tracks


def test_a_version_1_tracker_goes_on_following(local):
    tracker = load_pickle(f"cpd_{local}_following")
    assert tracker.state is State.FOLLOWING
    assert named_classes(tracker) == {"fasttrack.trackers.cpd.tracker.CPDTracker"}
    twin = pickle.loads(pickle.dumps(tracker))
    tracks = resume(tracker)
    assert all(track.visible for track in tracks)
    np.testing.assert_array_equal(resume(twin)[-1].xyxy, tracks[-1].xyxy)


def test_a_lost_version_1_tracker_finds_its_target_again(local):
    tracker = load_pickle(f"cpd_{local}_lost")
    assert tracker.state is State.LOST
    assert not tracker.update(SCENE.background).visible
    resume(tracker)


def test_a_version_1_tracker_learns_its_targets_identity():
    tracker = load_pickle("cpd_siamfc_following")
    resume(tracker, 24)
    assert tracker.identify(SCENE[23], SCENE.boxes[23]) > 0.9
    assert tracker.identify(SCENE[23][..., [2, 0, 1]], SCENE.boxes[23]) < 0.5


def test_a_version_2_tracker_keeps_the_parameters_that_still_exist():
    changes = {"identity_bias": -4.1, "intervals": (4, 2, 2), "to_keep": -3.0}
    state = {"_options": {"local": "siamfc"}, "_parameters": changes, "_machine": None}
    upgraded = migration.upgrade(ft.CPDTracker, 2, ft.CPDTracker.STATE_VERSION, state)
    expected = ft.CPDParameters(identity_bias=-4.1, intervals=(4, 2, 2))
    assert ft.CPDParameters(**upgraded["_parameters"]) == expected


def test_a_version_1_network_tracker_keeps_its_views():
    tracker = load_pickle("cpdnet")
    assert tracker.views == "central"
    assert named_classes(tracker) == {"fasttrack.trackers.cpdnet.CPDNetTracker"}
    resume(tracker, 14)


def test_a_version_1_tracker_that_had_not_started():
    tracker = load_pickle("cpd_unstarted")
    with pytest.raises(RuntimeError, match="init"):
        tracker.update(SCENE[0])
    tracker.init(SCENE[11], SCENE.boxes[11, 0])
    resume(tracker)
