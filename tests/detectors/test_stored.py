"""Detectors are stored as the arguments that load them, and those of version 1 still open."""

import copy
import json
import pickle

import numpy as np
import pytest

import fasttrack
from fasttrack.detectors import load_detector
from tests.stored import load_pickle, named_classes

FRAME = np.random.default_rng(0).integers(0, 256, (120, 160, 3), np.uint8)


@pytest.fixture(scope="module")
def version_1():
    """Pickles by name. Those of converted graphs name a cache folder that does not exist."""
    return load_pickle("detectors")


def test_the_spec_is_plain_data_that_loads_the_same_detector():
    options = {"confidence": 0.001, "size": 128, "threads": 1, "input_format": {"range": 2}}
    detect = load_detector("centernet", "person", **options)
    twin = load_detector(**json.loads(json.dumps(detect.spec)))
    assert len(detect(FRAME)) and twin(FRAME) == detect(FRAME)
    assert named_classes(detect) == {"fasttrack.detectors.loading.load_detector"}
    assert copy.deepcopy(detect).network is detect.network


def test_a_relative_path_is_stored_whole(canned_model, monkeypatch):
    path = canned_model({"output0": np.zeros((1, 7, 84))})
    monkeypatch.chdir(path.parent)
    assert load_detector(path.name).spec["detector"] == str(path)


def test_choosing_classes_of_a_loaded_detector_keeps_its_spec_and_size():
    everything = load_detector("centernet", size=128)
    cars = load_detector(everything, "car")
    assert cars.spec == everything.spec | {"classes": ["car"]}
    assert cars.input_size(400, 100) == (128, 32)
    with pytest.raises(ValueError, match="loaded without the classes 'person'"):
        load_detector(cars, "person")


def test_a_version_1_detector_works_and_has_a_spec(version_1):
    detect = pickle.loads(version_1["centernet"])
    assert detect.spec == {
        "detector": "centernet",
        "classes": ["person"],
        "confidence": 0.2,
        "size": 256,
        "class_names": ["person", "car"],
    }
    detect.confidence = 0.001
    expected = load_detector("centernet", "person", confidence=0.001, size=256)(FRAME)
    assert len(expected) and detect(FRAME) == expected == pickle.loads(pickle.dumps(detect))(FRAME)


def test_a_version_1_class_filter_works(version_1):
    cars = pickle.loads(version_1["filtered"])
    cars.detector.confidence = 0.001
    assert set(cars(FRAME).labels) == {"car"}


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("detr", {"classes": ["car", "dog"], "size": 320}),
        ("detr-int8", {"classes": None, "size": None}),
        ("yolo-fastest", {"confidence": 0.3, "size": 320}),
    ],
)
def test_version_1_graphs_from_another_machine_are_loaded_by_name(
    version_1, monkeypatch, name, options
):
    asked = {}
    monkeypatch.setattr(
        fasttrack, "load_detector", lambda **spec: asked.update(spec) or load_detector("centernet")
    )
    pickle.loads(version_1[name])
    assert asked.items() >= {"detector": name, **options}.items()
