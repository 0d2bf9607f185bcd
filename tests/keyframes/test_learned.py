import numpy as np
import onnx
import pytest

from fasttrack import Detections, VideoDetector
from fasttrack.models.store import find_model
from tests.keyframes.fakes import pipeline, results
from tests.scenes import Scene

SCENE = Scene(frames=12, objects=3)
FRAMES, BOXES = list(SCENE), SCENE.boxes


def test_a_file_of_the_wrong_kind_or_version_or_cut_short_is_refused(tmp_path):
    shipped = find_model("lstm_aggregator")
    with pytest.raises(ValueError, match="not written by `fasttrack train scheduler`"):
        pipeline(FRAMES, BOXES, scheduler=shipped)
    model = onnx.load(shipped)
    onnx.helper.set_model_props(model, {"fasttrack.kind": "aggregator", "fasttrack.format": "9"})
    onnx.save(model, tmp_path / "newer.onnx")
    with pytest.raises(ValueError, match="format version 9"):
        pipeline(FRAMES, BOXES, aggregator=tmp_path / "newer.onnx")
    (tmp_path / "short.onnx").write_bytes(shipped.read_bytes()[:999])
    with pytest.raises(ValueError, match="cut short"):
        pipeline(FRAMES, BOXES, aggregator=str(tmp_path / "short.onnx"))


def test_the_lstm_treats_all_classes_alike():
    def confidences(class_id):
        video = VideoDetector(
            lambda frame: Detections(BOXES[0], [0.9, 0.7, 0.6], [class_id] * 3), aggregator="lstm"
        )
        return np.concatenate([found.confidence for found in results(video, FRAMES[:3])])

    np.testing.assert_array_equal(confidences(0), confidences(10**9))


def test_the_lstm_ranks_a_double_below_a_lone_object_of_equal_confidence():
    found = Detections([BOXES[0, 0], BOXES[0, 0] + 7, BOXES[0, 1]], [0.9, 0.6, 0.6])
    video = VideoDetector(lambda frame: found, aggregator="lstm", confidence=0.01)
    strong, double, lone = results(video, [FRAMES[0]] * 15)[-1].confidence
    assert strong > lone > double


def test_the_lstm_is_steady_over_a_long_still_video():
    video = VideoDetector(lambda frame: Detections(BOXES[0, 0], [0.6]), aggregator="lstm")
    found = results(video, [FRAMES[0]] * 300)
    assert all(len(each) == 1 and each.confidence[0] < 0.9 for each in found)
    np.testing.assert_allclose(found[-1].xyxy[0], BOXES[0, 0], atol=2)


@pytest.mark.parametrize("confidence", [0.45, 0.6, 0.9])
def test_the_lstm_leaves_a_well_tracked_object_about_its_detectors_confidence(confidence):
    video = pipeline(FRAMES, BOXES, aggregator="lstm")
    video.detector.confidence = confidence
    for found in results(video, FRAMES):
        np.testing.assert_allclose(found.confidence, [confidence] * 3, atol=0.09)
