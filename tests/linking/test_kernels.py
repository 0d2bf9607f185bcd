"""The linking kernels against plain references, and against what they must keep true."""

import itertools

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file
from scipy.optimize import linear_sum_assignment

from fasttrack import box_iou
from fasttrack.core._native import Perceptron
from fasttrack.core.geometry import cxcywh_to_xyxy
from fasttrack.linking import pairs, smoother, tracklets
from fasttrack.linking.assignment import assign
from fasttrack.linking.filling import fill_holes
from fasttrack.linking.model import TrackModel
from fasttrack.linking.rounds import summed_up
from fasttrack.linking.scene import Scene
from fasttrack.linking.table import NO_PATHS, STILL_CAMERA, as_columns, from_columns
from fasttrack.models.formats import format_metadata
from fasttrack.models.store import find_model
from tests.linking.walks import SIZE, detected, walkers

SEEDS = pytest.mark.parametrize("seed", range(5))


def observed(found, scale=1.0, fps=30):
    """The observations of all frames, and each frame's moment."""
    scene, seen, moments = Scene(3.0), [], []
    for index, each in enumerate(found):
        scene.advance(index / fps, 0, np.multiply(SIZE, scale))
        if each is not None:
            seen.append(scene.observe(each.xyxy * scale, each.confidence, each.class_id))
        moments.append(scene.moment.copy())
    return np.concatenate(seen), np.concatenate(moments)


def summed(seen, owners):
    nothing = np.empty((len(seen), 0), np.float32)
    none = np.empty(0, tracklets.TRACKLET), nothing[:0]
    return summed_up(none, max(owners) + 1, seen, nothing, np.array(owners))


@SEEDS
def test_assignment_gains_as_much_as_scipys(seed):
    random = np.random.default_rng(seed)
    for _ in range(200):
        gains = random.normal(0.5, 1, random.integers(1, 10, 2)).round(1)
        is_pair = random.random(gains.shape) < random.random()
        rows, columns = np.array(np.nonzero(is_pair))
        chosen, table = assign(rows, columns, gains[is_pair]), np.maximum(gains * is_pair, 0)
        assert len(set(rows[chosen])) == len(set(columns[chosen])) == len(chosen)
        assert (gains[is_pair][chosen] > 0).all()
        best = table[linear_sum_assignment(table, maximize=True)].sum()
        assert gains[is_pair][chosen].sum() == pytest.approx(best)


@SEEDS
def test_a_box_is_described_by_its_neighbours(seed):
    [found] = detected(walkers(count=9, seed=seed)[45:46], seed=seed)
    seen, _ = observed([found])
    iou, confidence = box_iou(found.xyxy, found.xyxy), found.confidence
    np.testing.assert_allclose(cxcywh_to_xyxy(seen["box"]), found.xyxy)
    np.testing.assert_allclose(seen["level"], confidence / confidence.max())
    np.testing.assert_allclose(seen["rank"], (confidence.argsort().argsort() + 1) / 9)
    np.testing.assert_allclose(seen["overlap"], (iou * (confidence > confidence[:, None])).max(1))
    distance = np.linalg.norm(seen["box"][:, None, :2] - seen["box"][:, :2], axis=2)
    side = np.sqrt(seen["box"][:, 2:].prod(axis=1))
    np.testing.assert_allclose(seen["spacing"], np.sort(distance)[:, 1] / side)


@SEEDS
def test_every_filter_finds_a_steady_velocity(seed):
    boxes = walkers(count=1, seed=seed)
    [track], _ = summed(observed(detected(boxes, noise=0))[0], [0] * len(boxes))
    velocity = 30 * (boxes[1, 0, :2] - boxes[0, 0, :2])
    for state in track["filters"]:
        np.testing.assert_allclose(state[4:8], [*velocity, 0, 0], atol=0.05)
    assert (track["hits"], track["seconds"]) == (90, pytest.approx(89 / 30))


@SEEDS
def test_features_do_not_depend_on_the_pictures_scale(seed):
    found = detected(walkers(frames=12, seed=seed), seed=seed)
    owners = np.concatenate([each.data["object"] for each in found])

    def features(scale):
        seen = observed(found, scale)[0]
        earlier, later = summed(seen[:24], owners[:24]), summed(seen[:31:-1].copy(), owners[:31:-1])
        return pairs.find_pairs(*earlier, *later, NO_PATHS, np.inf, 3.0, 1)

    (rows, columns, small), (*same, large) = features(1), features(4)
    assert set(zip(rows, columns, strict=True)) >= {(k, k) for k in range(4)}
    np.testing.assert_array_equal(same, [rows, columns])
    np.testing.assert_allclose(small, large, atol=1e-4)
    assert (
        np.isfinite(small).all() and small[:, : pairs.PICTURE_FEATURES.start].any(axis=0).sum() > 45
    )


@SEEDS
def test_moving_a_tracklet_is_as_moving_its_observations(seed):
    random = np.random.default_rng(seed)
    seen = observed(detected(walkers(frames=10, count=1, seed=seed)))[0]
    motion = np.add(STILL_CAMERA, random.normal(0, (0.1, 0.02, 30) * 2))
    moved_after = summed(seen, [0] * 10)[0]
    tracklets.move_tracklets(moved_after, motion, 0)
    centres = seen["box"][:, :2] @ motion.reshape(2, 3)[:, :2].T + motion[2::3]
    tracklets.move_observations(seen, np.tile(motion, (10, 1)))
    np.testing.assert_allclose(seen["box"][:, :2], centres)
    np.testing.assert_allclose(
        moved_after["filters"], summed(seen, [0] * 10)[0]["filters"], atol=1e-6
    )


@SEEDS
def test_every_guess_fills_a_hole_in_a_steady_walk(seed):
    boxes = walkers(count=1, seed=seed)
    found = [None if 40 <= i < 55 else each for i, each in enumerate(detected(boxes, noise=0))]
    seen, moments = observed(found)
    whole, still = summed(seen, [0] * 75)[0], np.tile(STILL_CAMERA, (90, 1))
    order, edges, beginning = np.arange(75), np.array([0, 75]), np.zeros_like(whole)
    places = smoother.smoothed_places(
        beginning, whole, seen, order, edges, moments, moments["view"], still, NO_PATHS, 3.0
    )
    assert places["position"].tolist() == list(range(90))
    assert places["is_detected"].tolist() == [each is not None for each in found]
    centres = (boxes[:, :, :2] + boxes[:, :, 2:]) / 2
    assert np.abs(places["guesses"][:, :, :2] - centres).max() < 0.2


@SEEDS
def test_a_settled_box_is_the_softmax_mixture_of_the_guesses(seed):
    random, places = np.random.default_rng(seed), np.zeros(20, smoother.PLACE)
    places["guesses"] = random.normal(3, 1, places["guesses"].shape)
    outputs = random.normal(0, 3, (20, smoother.OUTPUTS)).astype(np.float32)
    weights = np.exp(outputs[:, 1:].reshape(20, 3, -1))[:, [0, 1, 2, 2]]
    mixed = (weights * places["guesses"].transpose(0, 2, 1)).sum(2) / weights.sum(2)
    expected = np.hstack([mixed[:, :2], np.exp(mixed[:, 2:]), 1 / (1 + np.exp(-outputs[:, :1]))])
    np.testing.assert_allclose(smoother.settle(places, outputs), expected, rtol=1e-5)


def test_a_table_of_another_layout_is_refused():
    with pytest.raises(TypeError, match="layout"):
        tracklets.surviving(np.zeros(3), np.zeros(1, tracklets.MOMENT), 1.0)


def test_columns_give_the_table_back():
    tracks = summed(observed(detected(walkers(frames=2, count=2)))[0], [0, 1, 0, 1])[0]
    assert from_columns(as_columns(tracks), tracklets.TRACKLET).tobytes() == tracks.tobytes()


@pytest.mark.parametrize("hole", [1, 10, 5000])
def test_holes_are_filled_between_their_ends(hole):
    frames = np.r_[0:10, 10 + hole : 20 + hole]
    xyxy = frames[:, None] * (0.02, 0, 0.02, 0) + (0, 0, 30, 60)
    wanted = np.arange(10, 10 + hole)
    filled = fill_holes(frames, xyxy, wanted)
    expected = wanted[:, None] * (0.02, 0, 0.02, 0) + (0, 0, 30, 60)
    np.testing.assert_allclose(filled, expected, atol=0.1 + 0.002 * hole)


@pytest.mark.parametrize("widths", [(3, 1), (64, 96, 48, 1), (5, 17, 33, 20)])
def test_the_perceptron_is_numpys(simd, widths):
    random = np.random.default_rng(0)
    shapes = [((after, before), after) for before, after in itertools.pairwise(widths)]
    layers = [tuple(random.normal(0, 0.3, s).astype(np.float32) for s in each) for each in shapes]
    for count in (0, 1, 7, 8, 21):
        values = rows = random.normal(size=(count, widths[0] + 2)).astype(np.float32)[:, 1:-1]
        for number, (weights, bias) in enumerate(layers):
            values = (np.maximum(values, 0) if number else values) @ weights.T + bias
        np.testing.assert_allclose(Perceptron(layers).run(rows), values, atol=1e-4)
    with pytest.raises(ValueError, match="shapes"):
        Perceptron([layers[0], (np.zeros((2, 99), np.float32), np.zeros(2, np.float32))])


def test_a_model_of_another_kind_or_version_or_cut_short_is_refused(tmp_path):
    shipped, path = find_model("linker.safetensors"), tmp_path / "own.safetensors"
    for metadata, message in [
        ({}, "states no format"),
        (format_metadata("linker", 9), "version 9"),
    ]:
        save_file(load_file(shipped), path, metadata)
        with pytest.raises(ValueError, match=message):
            TrackModel(path)
    path.write_bytes(shipped.read_bytes()[:999])
    with pytest.raises(ValueError, match="cut short"):
        TrackModel(path)
