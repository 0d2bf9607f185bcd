"""What commit 2cc8433 stored opens and goes on. Only public behaviour is looked at."""

import json
import pickle
import sys
from pathlib import Path

import numpy as np
import pytest

import fasttrack as ft
from fasttrack.cli.app import main
from fasttrack.core.boxes import paired_iou
from fasttrack.io.box_files import read_mot
from tests.keyframes.fakes import Knower, pipeline, results
from tests.keyframes.stored_scenes import BOXES, FRAMES, STORED_FRAMES, distant
from tests.matching.test_matcher import IMAGE
from tests.scenes import Scene
from tests.stored import VERSION_2, load_pickle, unpack, unpack_evaluation

# The single-object trackers followed its second object up to frame 5.
SCENE = Scene(frames=16, objects=2, size=(320, 240), side=48)


def load(name):
    """The stored object, after it has also been stored and opened by this release."""
    return pickle.loads(pickle.dumps(load_pickle(name, VERSION_2)))


@pytest.mark.parametrize("name", ["default", "rule", "paced", "siamfc"])
def test_a_video_detector_resumes_on_the_same_objects_with_the_same_ids(name):
    video = load(f"video_detector_{name}")
    assert video.frame_count == STORED_FRAMES
    video.detector = Knower(FRAMES, BOXES)
    for frame, boxes in zip(FRAMES[STORED_FRAMES:], BOXES[STORED_FRAMES:], strict=True):
        found = video.update(frame)
        assert found.tracker_id.tolist() == [1, 2] and found.labels == ["thing"] * 2
        assert paired_iou(found.xyxy, boxes).min() > 0.7


def test_an_object_that_was_lost_comes_back_with_its_id():
    video = load("video_detector_lost")
    video.detector = Knower(FRAMES, BOXES)
    found = [video.update(frame) for frame in FRAMES[STORED_FRAMES:]][-1]
    assert found.tracker_id.tolist() == [1, 2]
    assert paired_iou(found.xyxy, BOXES[-1]).min() > 0.7


def test_an_object_that_only_crops_show_keeps_its_id():
    video = load("video_detector_crops")
    for frame, box in map(distant, range(STORED_FRAMES, 30)):
        found = video.update(frame)
        assert found.tracker_id.tolist() == [1]
        assert paired_iou(found.xyxy, box) > 0.6


def test_a_video_detector_that_had_not_started_keeps_its_detector():
    video = load("video_detector_unstarted")
    assert video.detector.spec["classes"] == ["car"] and video.detector.size == 128
    assert not video.update(FRAMES[0]) and video.keyframe_count == 1


@pytest.mark.parametrize("option", ["lstm_aggregator", "rl_scheduler"])
def test_trained_networks_run(option, tmp_path):
    path = unpack(f"{option}.onnx", VERSION_2, tmp_path)
    found = results(pipeline(FRAMES, BOXES, **{option.partition("_")[2]: path}), FRAMES)
    assert [each.tracker_id.tolist() for each in found] == [[1, 2]] * len(FRAMES)
    assert paired_iou(found[-1].xyxy, BOXES[-1]).min() > 0.7


def test_a_frame_filler_resumes():
    np.testing.assert_allclose(load("frame_filler").update(FRAMES[2]).xyxy, BOXES[2, :1], atol=2)


@pytest.mark.parametrize("name", ["kcf", "siamfc", "cpdnet", "cpd", "multi_kcf"])
def test_a_tracker_resumes_on_its_object(name):
    tracker = load(name)
    for index in range(6, 12):
        found = tracker.update(SCENE[index])
        assert found.visible and ft.box_iou(found.xyxy, SCENE.boxes[index, 1]) > 0.7
    assert name != "multi_kcf" or found.tracker_id.tolist() == [7]


def test_matchers_find_the_same():
    for matcher, xyxy in load("template_matchers"):
        np.testing.assert_allclose(matcher.match(IMAGE).xyxy, xyxy, atol=0.1)


def test_a_detector_keeps_its_options():
    assert load("detector").spec == ft.load_detector("centernet", "person", size=256).spec | {
        "confidence": 0.2
    }


def test_a_step_keeps_its_fields():
    index, _, frame, found, is_keyframe = step = load("step")
    assert (index, frame.shape, is_keyframe) == (5, (8, 8, 3), True)
    assert found.tracker_id.tolist() == [1, 2] and len(step.to_pandas()) == 2


def test_result_files_open(tmp_path):
    csv, mot, coco, cvat = (
        unpack(f"results/boxes.{suffix}", VERSION_2, tmp_path)
        for suffix in ("csv", "txt", "json", "xml")
    )
    count = BOXES.size // 4
    marks = ft.read_marks(csv, 0)
    assert (len(marks), {mark.label for mark in marks}) == (count, {"thing"})
    assert read_mot(mot)[:, 1].tolist() == [1, 2] * len(FRAMES)
    assert len(json.loads(coco.read_text())["annotations"]) == count
    assert len(ft.read_cvat(cvat)) == 2


@pytest.fixture
def evaluation(tmp_path, monkeypatch):
    unpack_evaluation(VERSION_2, tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "matplotlib", None)


def report(folder):
    return json.loads(Path(folder, "report.json").read_text())["methods"]


@pytest.mark.parametrize(("data", "score"), [("single", "success"), ("multi", "ap50")])
def test_evaluated_results_give_their_scores(evaluation, data, score, capsys):
    for name, before in report(f"{data}-out").items():
        assert main(["evaluate", data, "--results", f"{data}-out/{name}", "--json"]) == 0
        now = json.loads(capsys.readouterr().out)["methods"][name]
        assert now["overall"][score] == pytest.approx(before["overall"][score])


def test_evaluation_folders_take_a_rerun(evaluation, capsys):
    assert main(["evaluate", "single", "--tracker", "mine.py:Still", "-o", "single-out"]) == 0
    assert "already finished: 3" in capsys.readouterr().err
    words = ["--detector", "finder.py:find", "--interval", "4", "-o", "multi-out"]
    # The pipeline's code has changed since, so its stored run is replaced only on request.
    assert main(["evaluate", "multi", *words, "--overwrite"]) == 0
    assert report("multi-out")["find"]["overall"]["ap50"] == 0.75
