"""DETR's family on canned outputs; `test_real_exports` has the libraries' own."""

import json
import types

import numpy as np
import pytest
from huggingface_hub import errors

from fasttrack.detectors import load_detector, sources
from fasttrack.detectors.huggingface import read_preprocessor
from fasttrack.detectors.inputs import IMAGENET_MEAN
from fasttrack.models.graph import GraphBuilder

FRAME = np.zeros((100, 200, 3), np.uint8)
BOXES = np.tile([0.5, 0.25, 0.2, 0.1], (1, 10, 1))
XYXY = [[80, 20, 120, 30]]
CONFIG = {"model_type": "rt_detr", "id2label": {"1": "dog", "0": "cat", "2": "emu"}}
PREPROCESSOR = {"image_processor_type": "RTDetrImageProcessor", "size": {"height": 64, "width": 96}}


def logits(count=3, best=1):
    values = np.full((1, 10, count), -9.0)
    values[0, 4, best] = np.log(0.72 / 0.28)
    return values


def assert_finds(detect, label):
    found = detect(FRAME)
    np.testing.assert_allclose(found.xyxy, XYXY, atol=1e-3)
    np.testing.assert_allclose(found.confidence, [0.72], atol=1e-3)
    assert found.labels == [label]


@pytest.fixture
def repository(canned_model, tmp_path):
    """A folder as the hub has them."""
    (folder := tmp_path / "repository" / "onnx").mkdir(parents=True)
    path = canned_model({"logits": logits(), "pred_boxes": BOXES}, (1, 3, "height", "width"))
    path.rename(folder / "model.onnx")
    (folder / "model_fp16.onnx").touch()
    (folder.parent / "config.json").write_text(json.dumps(CONFIG))
    (folder.parent / "preprocessor_config.json").write_text(json.dumps(PREPROCESSOR))
    return folder.parent


@pytest.mark.parametrize("inside", ["", "onnx", "onnx/model.onnx"])
def test_a_folder_gives_names_size_and_input(repository, inside):
    detect = load_detector(repository / inside)
    assert_finds(detect, "dog")
    assert detect.input_size(200, 100) == (96, 64)
    assert detect.input_format.mean == 0


def test_without_a_preprocessor_the_input_must_be_stated(repository):
    (repository / "preprocessor_config.json").unlink()
    with pytest.raises(ValueError, match=r"no preprocessor_config\.json.*input_format="):
        load_detector(repository)
    assert_finds(load_detector(repository, input_format="d-fine"), "dog")


def test_a_folder_must_hold_one_model(repository):
    (repository / "onnx/model.onnx").rename(repository / "best.onnx")
    with pytest.raises(ValueError, match=r"several models.*best\.onnx, onnx/model_fp16\.onnx"):
        load_detector(repository)
    (repository / "empty").mkdir()
    with pytest.raises(ValueError, match="holds no ONNX file"):
        load_detector(repository / "empty")


@pytest.mark.parametrize(
    "address", ["maker/toy", "hf://maker/toy", "hf://maker/toy/onnx/model.onnx"]
)
def test_a_repository_is_fetched_from_the_hub(repository, monkeypatch, address):
    def fetch(name, filename, revision):
        if name != "maker/toy" or not (repository / filename).is_file():
            raise errors.LocalEntryNotFoundError(filename)
        return repository / filename

    def unreachable(name, revision):
        raise ConnectionRefusedError(111, "Connection refused")

    no_cache = types.SimpleNamespace(HF_HUB_CACHE=repository / "none")
    hub = types.SimpleNamespace(list_repo_files=unreachable, constants=no_cache)
    monkeypatch.setattr(sources, "fetch_from_hub", fetch)
    monkeypatch.setattr(sources, "import_hub", lambda: hub)
    detect = load_detector(address)
    assert_finds(detect, "dog")
    assert detect.spec["detector"].startswith("hf://maker/toy")
    with pytest.raises(OSError, match=r"'maker/other' is not on disk.*Connection refused"):
        load_detector("maker/other")


@pytest.mark.parametrize("path", ["nowhere/best.onnx", "here/best", "a/b/c", "./best"])
def test_a_mistyped_path_is_not_sent_to_the_hub(tmp_path, monkeypatch, path):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "here").mkdir()
    monkeypatch.delattr(sources, "download_model")
    with pytest.raises(FileNotFoundError, match="neither a file"):
        load_detector(path)


def test_a_class_for_no_object_is_recognised(canned_model):
    values = np.tile([-9.0, -9, 5], (1, 10, 1))
    values[0, 4] = np.log([1e-9, 0.72, 0.28])
    path = canned_model({"logits": values, "pred_boxes": BOXES})
    assert_finds(load_detector(path, class_names=["cat", "dog"], input_format="detr"), "dog")


def test_rf_detr_has_cocos_category_ids(canned_model):
    values = logits(91, 18)
    values[0, 5, 0] = 3  # the id that COCO leaves unused
    assert_finds(load_detector(canned_model({"dets": BOXES, "labels": values})), "dog")


def test_rf_detr_with_stored_names(canned_model):
    stored = {"class_id_to_name": {"0": "cat", "1": "dog"}, "means": [0.5] * 3, "stds": [0.2] * 3}
    path = canned_model({"dets": BOXES, "labels": logits()}, rfdetr_inference=json.dumps(stored))
    assert_finds(load_detector(path), "dog")
    assert load_detector(path).input_format.std == [0.2] * 3


@pytest.mark.parametrize("last", [[0.72, 1], [0, 0.72, 0]])
def test_both_rt_detr_layouts_of_ultralytics(canned_model, last):
    table = np.concatenate([BOXES, np.zeros((1, 10, len(last)))], axis=2)
    table[0, 4, 4:] = last
    path = canned_model({"output0": table}, names="{0: 'cat', 1: 'dog', 2: 'emu'}")
    assert_finds(load_detector(path), "dog")


def test_the_repositories_export_gets_the_width_first(tmp_path):
    graph = GraphBuilder()
    zero = graph.add(
        "Mul",
        graph.add("ReduceMean", graph.input("images", [1, 3, 32, 64]), keepdims=0),
        np.array(0.0),
    )
    sizes = graph.add("Tile", graph.input("orig_target_sizes", [1, 2]), np.array([1, 2]))
    pairs = graph.add("Add", np.array([[0, 0.72, 0, 0, 0, 0]]), zero)
    graph.output("labels", graph.add("Add", np.ones((1, 1)), zero), [1, 1])
    graph.output("boxes", graph.add("Mul", np.array([[[0.4, 0.2, 0.6, 0.3]]]), sizes), [1, 1, 4])
    graph.output("scores", graph.add("ReduceMax", pairs), [1, 1])
    graph.save(tmp_path / "model.onnx")
    with pytest.raises(ValueError, match=r"how many classes.*model\.names"):
        load_detector(tmp_path / "model.onnx")
    assert_finds(load_detector(tmp_path / "model.onnx", class_names=["cat", "dog"]), "dog")


def test_a_preprocessors_defaults_are_those_of_its_class():
    detr = read_preprocessor({"feature_extractor_type": "DetrFeatureExtractor", "size": 500})
    assert detr["edges"] == (500, 1333) and detr["input_format"].mean == IMAGENET_MEAN
    padded = {"size": {"max_height": 64, "max_width": 96}, "pad_size": {"height": 64, "width": 96}}
    form = read_preprocessor(PREPROCESSOR | padded | {"do_normalize": True})["input_format"]
    np.testing.assert_allclose(form.tensor(FRAME, (96, 64))[0][0, :, -1], 0, atol=0.01)
    with pytest.raises(ValueError, match="is not supported"):
        read_preprocessor(PREPROCESSOR | {"size": {"longest_edge": 640}})
