"""The track kernels against plain NumPy."""

import numpy as np
import pytest

from fasttrack.core.boxes import box_iou
from fasttrack.core.geometry import cxcywh_to_xyxy
from fasttrack.keyframes.aggregators.lstm import EVIDENCE
from fasttrack.keyframes.tracks import kernels
from fasttrack.keyframes.tracks.table import Tracks


@pytest.fixture(params=[0, 1, 12])
def tracks(request):
    random = np.random.default_rng(request.param)
    made = Tracks.zeros(request.param, 4)
    made.values[:] = random.uniform(0.01, 0.4, made.values.shape)
    made.box, made.anchor = random.uniform(20, 80, (2, request.param, 4))
    made.unseen_frames, made.growth = random.integers(1, 9, request.param), made.growth / 20
    return made


def covered(box, others):
    iou = box_iou(cxcywh_to_xyxy(box), cxcywh_to_xyxy(others))
    return iou, iou / (1 + iou) * (
        1 + others[:, 2:].prod(axis=1) / box[:, 2:].prod(axis=1)[:, None]
    )


def test_evidence(tracks):
    iou, cover = (table * (1 - np.eye(len(tracks))) for table in covered(tracks.box, tracks.box))
    strength, bottom = tracks.confidence * tracks.trust, cxcywh_to_xyxy(tracks.box)[:, 3]
    stronger = strength > strength[:, None]
    derived = {
        "frame_size": np.tile([320, 240], (len(tracks), 1)),
        "stronger_overlap": (iou * stronger * strength).max(axis=1, initial=0),
        "stronger_cover": (cover * stronger * strength).max(axis=1, initial=0),
        "nearer_cover": (cover * (bottom > bottom[:, None]) * strength).max(axis=1, initial=0),
        "weaker_support": (iou * ~stronger * strength).max(axis=1, initial=0),
    }
    columns = [derived[name] if name in derived else getattr(tracks, name) for name in EVIDENCE]
    found = kernels.evidence(tracks.values, 320, 240)
    np.testing.assert_allclose(found, np.column_stack(columns), rtol=1e-5)


def test_overlaps(tracks):
    iou, cover = covered(tracks.box, tracks.anchor)
    expected = iou.max(axis=1, initial=0), cover.max(axis=1, initial=0)
    np.testing.assert_allclose(kernels.overlaps(tracks.box, tracks.anchor, False), expected)
    np.testing.assert_allclose(kernels.paired_overlap(tracks.box, tracks.anchor), iou.diagonal())


def test_edges(tracks):
    xyxy = cxcywh_to_xyxy(tracks.box)
    expected = (xyxy[:, :2] < 4) | (xyxy[:, 2:] > (86, 81))
    np.testing.assert_array_equal(kernels.is_at_edge(tracks.box, (85, 90)), expected)


def test_wear(tracks):
    tracks.hits, tracks.confidence = np.arange(len(tracks)) % 3, 10 * tracks.confidence
    estimates, own = kernels.estimate(tracks.values)[:-2], tracks[:-2]
    change = np.abs(own.box - own.anchor) / np.sqrt(own.box[:, 2:].prod(axis=1, keepdims=True))
    cover = covered(own.box, own.box)[1] * (1 - np.eye(len(own))) * (estimates[:, 4] > 0.4)
    columns = [np.ones(len(own)), 1 - own.score, change[:, 2], change[:, :2].sum(axis=1)]
    columns += [own.hits == 1, cover.max(axis=1, initial=0)]
    columns += [kernels.is_at_edge(own.box, (85, 90)).any(axis=1)]
    found = kernels.wear(tracks.values, estimates, (85, 90))
    np.testing.assert_allclose(found, np.array(columns) @ estimates[:, 4] ** 2)


def test_near_pairs():
    box = np.random.default_rng(0).uniform(5, 80, (60, 4))
    side, reach = np.sqrt(box[:, 2] * box[:, 3]), np.linspace(10, 90, 60)
    is_near = np.linalg.norm(box[:, None, :2] - box[:, :2], axis=2) <= reach[:, None]
    is_near &= np.abs(np.log(side[:, None] / side)) < np.log(3)
    np.testing.assert_array_equal(kernels.near_pairs(box, reach, box), np.nonzero(is_near))


def test_prediction_follows_the_camera_and_the_velocity(tracks):
    before, followed = tracks.copy(), len(tracks) // 2
    kernels.move_with_camera(tracks.values, 2.0, 2.0, 5.0, -3.0)
    xyxy = kernels.predict(tracks.values, followed, 1.0, 0.1)
    frames, growth = before.unseen_frames[:, None] + 1, before.growth[:, None]
    stepped, coasted = (2 * box + (5, -3, 0, 0) for box in (before.box, before.anchor))
    stepped[:, :2] += 2 * before.velocity
    stepped[:, 2:] *= np.exp(growth)
    coasted[:, :2] += 2 * before.anchor_velocity * frames
    coasted[:, 2:] *= np.exp(growth * frames)
    np.testing.assert_allclose(xyxy, cxcywh_to_xyxy(stepped[:followed]))
    np.testing.assert_allclose(tracks.box[followed:], coasted[followed:])


def test_tracks_coast_while_they_cross():
    tracks = Tracks.zeros(3, 4)
    tracks.box = [[50, 50, 20, 40], [52, 50, 20, 40], [90, 50, 20, 40]]
    tracks.confidence, tracks.trust, tracks.hits = 0.9, 1.0, 3
    table = np.column_stack([cxcywh_to_xyxy(tracks.box) + 5, np.ones((3, 2))])
    kernels.correct(tracks.values, table, *np.zeros((2, 3), bool), 0.1, True)
    assert tracks.box[:, 0].tolist() == [50, 52, 95]


def test_correction_trusts_a_tracker_by_its_score(tracks):
    before, score = tracks.copy(), np.linspace(0, 0.6, len(tracks))
    table = np.column_stack([cxcywh_to_xyxy(tracks.anchor), score, np.ones(len(tracks))])
    kernels.correct(tracks.values, table, *np.zeros((2, len(tracks)), bool), 0.1, True)
    step = np.clip((score - 0.1) / 0.3, 0, 1)[:, None] * (before.anchor - before.box)
    np.testing.assert_allclose(tracks.box, before.box + step)
    np.testing.assert_allclose(tracks.velocity, before.velocity + step[:, :2] / 4)


def test_steady_tracks_are_carried_by_their_velocity():
    tracks = Tracks.zeros(5, 4)
    tracks.box, tracks.hits, tracks.score, tracks.velocity = (50, 50, 20, 20), 3, 0.8, 2
    tracks.hits[1], tracks.score[2], tracks.velocity[3], tracks.innovation[4] = 1, 0.3, 4, 4
    skipped = kernels.steady_rows(tracks.values, 5)
    assert skipped.tolist() == [True, False, False, False, False]
    table = np.tile([45.0, 40, 65, 60, 1, 1], (5, 1))
    kernels.correct(tracks.values, table, np.zeros(5, bool), skipped, 0.1, True)
    assert tracks.box[:, 0].tolist() == [50, 55, 55, 55, 55]
