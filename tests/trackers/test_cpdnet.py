"""The tracker's own logic on a scripted network; then the shipped weights on generated scenes."""

import numpy as np
import pytest

from fasttrack import box_iou
from fasttrack.models.store import find_model
from fasttrack.trackers.cpdnet import BLANK_LEVEL, CENTRAL, CPDNetTracker, Geometry
from tests.scenes import Scene, paste, sprite, texture

BOX = np.array([100.0, 80, 140, 120])


@pytest.fixture(scope="module", autouse=True)
def loaded_network():
    """Trackers share a network for as long as one of them lives."""
    return CPDNetTracker()


class BrightSpotNetwork:
    """Sees the target wherever a view has white pixels, and records its inputs."""

    def __init__(self, real):
        self.inputs, self.calls, self.confidence = real.inputs, [], 0.99

    def __call__(self, templates, target_sizes, views, memory):
        self.calls.append((templates.copy(), views, memory))
        heat, proposals = np.zeros((2, 1)), np.full((2, 1, 4), 0.5)
        for view, picture in enumerate(views):
            if len(spot := np.argwhere(picture[0] > 200)[:, ::-1] / picture.shape[1]):
                low, high = spot.min(axis=0), spot.max(axis=0) + 1 / picture.shape[1]
                heat[view], proposals[view] = 0.9, [*(low + high) / 2, *(high - low)]
        word = CENTRAL if heat[0] else 1 if heat[1] else 2
        chances = np.eye(3)[word] * self.confidence
        summary = np.full(memory.shape[1], len(self.calls), np.float32)
        return chances, proposals[word % 2, 0], heat, proposals, summary


def spot(xyxy, level=255):
    return paste(np.zeros((480, 640, 3), np.uint8), np.full((4, 4, 3), level, np.uint8), xyxy)


def scripted(**options):
    tracker = CPDNetTracker(**options)
    tracker._network = BrightSpotNetwork(tracker._network)
    tracker.init(spot(BOX), BOX)
    return tracker, tracker._network


def test_a_nearby_target_takes_one_look_and_a_distant_one_two():
    tracker, network = scripted()
    np.testing.assert_allclose(tracker.update(spot(BOX + 9)).xyxy, BOX + 9, atol=1.5)
    assert len(network.calls) == 1
    np.testing.assert_allclose(tracker.update(spot(BOX + 300)).xyxy, BOX + 300, atol=1.5)
    assert len(network.calls) == 3


def test_nothing_is_learned_while_the_target_is_away():
    tracker, network = scripted()
    for _ in range(40):
        track = tracker.update(spot(BOX, 0))
        assert not track.visible
        np.testing.assert_array_equal(track.xyxy, BOX)
    np.testing.assert_array_equal(network.calls[-1][0], network.calls[0][0])
    assert not network.calls[-1][2].any()


@pytest.mark.parametrize(("views", "blank"), [("central", 1), ("peripheral", 0)])
def test_either_view_alone_finds_a_target_that_jumped(views, blank):
    tracker, network = scripted(views=views)
    tracks = [tracker.update(spot(BOX + 300)) for _ in range(60)]
    np.testing.assert_allclose(tracks[-1].xyxy, BOX + 300, atol=4)
    assert all((call[1][blank] == BLANK_LEVEL).all() for call in network.calls)


@pytest.mark.parametrize(("unsure_frames", "renewed_after"), [(0, 20), (24, 25), (29, 49)])
def test_the_online_template_is_renewed_on_schedule_if_confident(unsure_frames, renewed_after):
    tracker, network = scripted()
    tracker._geometry = Geometry(96, 192, 2.25, 4.5, update_interval=20)
    for index in range(50):
        network.confidence = 0.6 if index < unsure_frames else 0.99
        tracker.update(spot(BOX, 230))
    changed = [not np.array_equal(*templates) for templates, _, _ in network.calls]
    assert changed.index(True) == renewed_after
    np.testing.assert_array_equal(network.calls[-1][0][0], network.calls[0][0][0])
    assert network.calls[-1][2][:, 0].tolist() == list(range(42, 50))


def test_bad_options_are_named():
    with pytest.raises(ValueError, match="got 'left'"):
        CPDNetTracker(views="left")
    with pytest.raises(ValueError, match="fasttrack train cpdtrack"):
        CPDNetTracker(find_model("centernet"))


def test_the_shipped_network_follows_loses_and_regains_a_target():
    scene, tracker = Scene(6, speed=5), CPDNetTracker()
    tracker.init(scene[0], scene.boxes[0, 0])
    for index in range(1, 6):
        track = tracker.update(scene[index])
        assert track.visible
        assert box_iou([track.xyxy], scene.boxes[index]) > 0.7
    elsewhere = texture(320, 240, seed=5, grain=12, contrast=0.6)
    assert not tracker.update(elsewhere).visible
    box = [20, 170, 70, 220]
    frame = paste(elsewhere, sprite(0), box)
    track = [tracker.update(frame) for _ in range(4)][-1]
    assert track.visible
    assert box_iou([track.xyxy], [box]) > 0.7
