"""The bookkeeping of the trackers' paths, under random keyframes."""

import numpy as np
import pytest

from fasttrack import Detections
from fasttrack.core.boxes import paired_iou
from fasttrack.core.geometry import cxcywh_to_xyxy
from fasttrack.keyframes import following
from fasttrack.keyframes.aggregators import RuleAggregator
from fasttrack.keyframes.factory import LoopFactory
from fasttrack.keyframes.loop import Totals
from fasttrack.keyframes.options import Options
from tests.scenes import Scene

SCENE = Scene(frames=30, objects=4)


class Listener(RuleAggregator):
    def fuse(self, evidence):
        self.evidence = evidence
        return super().fuse(evidence)


def new_loop():
    options = Options("kcf", "fixed", Listener(), 3, 0.4)
    return LoopFactory(options, lambda frame: Detections.empty())(Totals())


@pytest.mark.parametrize("seed", range(4))
def test_each_path_keeps_to_its_track_and_to_its_tracker(simd, seed):
    loop, random = new_loop(), np.random.default_rng(seed)
    for picture, boxes in zip(SCENE, SCENE.boxes, strict=True):
        frame = loop.predict(picture, None)
        loop.track(frame, is_thorough=True)
        if loop.needs_keyframe:
            found = Detections(random.permutation(boxes)[: random.integers(2, 5)])
            loop.reschedule(frame, loop.merge(frame, found)[2])
        paths, tracks = loop.follower.paths, loop.linker.tracks
        members, xyxy = paths["member"].astype(int), cxcywh_to_xyxy(paths["point"]["box"])
        assert sorted(members) == list(range(len(paths)))
        assert (np.diff(paths["point"]["origin"]) > 0).all()
        assert (
            tracks["last"]["serial"][paths["track"].astype(int)] == paths["point"]["origin"]
        ).all()
        np.testing.assert_allclose(loop.follower.xyxy[members], xyxy)
        assert paired_iou(loop.follower._group.table()[members, :4], xyxy).min() > 0.4


def test_a_prediction_adds_the_cameras_motion_and_the_velocity():
    paths = np.zeros(1, following.FOLLOWED)
    paths["point"]["box"], paths["velocity"] = (50, 40, 20, 10), (30, -10)
    xyxy = following.predict(paths, (2, 3, 5, 7), 1.0, 0.1)
    np.testing.assert_allclose(xyxy, cxcywh_to_xyxy([[105 + 6, 127 - 3, 40, 30]]))


@pytest.mark.parametrize(("score", "x"), [(0.0, 50), (1.0, 60)])
def test_a_path_follows_a_sure_tracker_and_coasts_past_a_failing_one(score, x):
    paths = np.zeros(1, following.FOLLOWED)
    paths["point"]["box"], paths["wait"] = (50, 40, 20, 10), 0.1
    following.correct(paths, np.array([[50, 35, 70, 45, score, 1]]), np.zeros(1, bool), True)
    assert paths["point"]["box"][0, 0] == x and (paths["velocity"][0, 0] > 0) == bool(score)


def test_the_evidence_has_each_column_in_its_place():
    loop, boxes = new_loop(), [[20, 20, 60, 80], [40, 20, 80, 100]]
    for confidence in (0.9, 0.5):
        loop.merge(loop.predict(SCENE[0], None), Detections(boxes, [confidence, 0.95]))
    evidence = loop.aggregator.evidence
    np.testing.assert_allclose(cxcywh_to_xyxy(evidence["anchor"]), boxes)
    expected = {"last_confidence": 0.5, "mean_confidence": 0.7, "hits": 2, "misses": 0}
    assert {name: evidence[name][0, 0] for name in expected} == pytest.approx(expected)
    assert 0.5 < evidence["confidence"][0, 0] < 0.9
    assert evidence["frame_size"].tolist() == [[320, 240]] * 2
    assert evidence["nearer_cover"][:, 0] == pytest.approx([0.5 * 0.95, 0], abs=0.01)
