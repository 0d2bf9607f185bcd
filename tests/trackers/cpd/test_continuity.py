"""An unbroken track outlasts a slow change of its object, but not another object in front."""

import numpy as np
import pytest

import fasttrack as ft
from fasttrack.models.siamese import SiameseNetwork
from tests.scenes import paste, sprite, texture

BACKGROUND = texture(360, 200, seed=1, contrast=0.4)
BOX = np.array([150.0, 70, 198, 130])


def run(frames):
    tracker = ft.CPDTracker()
    tracker.init(frames[0], BOX)
    return [tracker.update(frame) for frame in frames]


@pytest.mark.parametrize("seed", [0, 1, 8])
def test_a_target_that_slowly_turns_into_another_picture_is_kept(seed):
    first, last = sprite(seed).astype(float), sprite(seed + 15)
    looks = [(first + share * (last - first)).astype(np.uint8) for share in np.linspace(0, 1, 80)]
    tracks = run([paste(BACKGROUND.copy(), look, BOX) for look in looks])
    assert all(track.visible for track in tracks)
    assert ft.box_iou(tracks[-1].xyxy, BOX).item() > 0.7


def is_hidden_by_a_slow_passer_by(seed):
    scene, cover = paste(BACKGROUND.copy(), sprite(seed), BOX), BOX + np.array([-4, -4, 4, 4])
    offsets = np.interp(np.arange(180), (10, 80, 100, 170), (130, 0, 0, -130))
    other = sprite(seed + 15)
    tracks = run([paste(scene.copy(), other, cover + np.array([x, 0] * 2)) for x in offsets])
    is_back = tracks[-1].visible and ft.box_iou(tracks[-1].xyxy, BOX).item() > 0.6
    return is_back and not any(track.visible for track in tracks[85:100])


def test_a_target_is_nearly_always_hidden_while_another_object_stands_in_front():
    assert sum(map(is_hidden_by_a_slow_passer_by, range(8))) >= 6


def test_the_score_stays_low_on_what_has_slowly_replaced_the_target():
    """The target goes behind a piece of scenery, and does not come out."""
    bush, scores = BOX + np.array([60, -20, 110, 20]), []
    for seed in range(3):
        cover, shifts = texture(98, 100, seed=20 + seed), np.minimum(np.arange(200), 85)
        scenes = (paste(BACKGROUND.copy(), sprite(seed), BOX + np.tile([x, 0], 2)) for x in shifts)
        scores += [t.score for t in run([paste(scene, cover, bush) for scene in scenes])[100:]]
    assert max(scores) < 0.8


def test_the_network_sees_a_target_alike_however_dark_it_is():
    scene, network = paste(BACKGROUND.copy(), sprite(0), BOX), SiameseNetwork(brightens=True)
    dim, dark = (network.kernel((scene * gain).astype(np.uint8), BOX) for gain in (0.4, 0.1))
    assert (dim * dark).sum(axis=1).mean() > 0.97
