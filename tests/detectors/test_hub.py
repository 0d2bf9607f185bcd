"""Repositories in the hub client's own cache, which it reads when it is offline."""

import json
import shutil

import numpy as np
import pytest

from fasttrack.cli.videos import plan, unfinished
from fasttrack.detectors import load_detector
from fasttrack.models.telemetry import import_hub
from tests.io.clips import red_scene, write_red_detector


@pytest.fixture
def publish(tmp_path, monkeypatch):
    """Puts a revision of maker/toy in the cache, with these files beside its model."""
    constants = import_hub().constants
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    model, repository = write_red_detector(tmp_path / "a.onnx"), tmp_path / "hub/models--maker--toy"

    def publish(reference, digit, name, beside):
        snapshot, pointer = repository / "snapshots" / (digit * 40), repository / "refs" / reference
        for path in (snapshot / name, pointer):
            path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(model, snapshot / name)
        pointer.write_text(snapshot.name)
        for other, text in beside.items():
            (snapshot / other).write_text(text)

    return publish


def label(address):
    return load_detector(address)(np.asarray(red_scene(1)[0])).labels[0]


def test_revisions_and_models_of_any_name_load_offline(publish):
    publish("main", "1", "best.onnx", {"best.names": "apple"})
    publish("v2", "2", "model.onnx", {"model.names": "berry"})
    publish("refs/pr/3", "3", "x/a.onnx", {"x/a.names": "cherry"})
    assert label("maker/toy") == label("hf://maker/toy/best.onnx") == "apple"
    assert label("maker/toy@v2") == label(f"hf://maker/toy@{'2' * 40}/model.onnx") == "berry"
    assert label("hf://maker/toy@refs/pr/3/x/a.onnx") == "cherry"
    assert label("hf://maker/toy@refs%2Fpr%2F3") == "cherry"
    with pytest.raises(OSError, match="not on disk"):
        label("hf://maker/toy@v9")


def test_what_a_folder_would_hold_is_fetched(publish, monkeypatch):
    publish("main", "1", "model.onnx", {"model.fasttrack.json": json.dumps({"class_names": ["a"]})})
    hub, asked = import_hub(), []
    download = hub.hf_hub_download
    monkeypatch.setattr(
        hub, "hf_hub_download", lambda *a, **k: asked.append(a[1]) or download(*a, **k)
    )
    assert label("maker/toy") == "a"
    assert {"model.names", "model.fasttrack.json", "config.json"} < set(asked)


def test_a_batch_notices_a_changed_model(publish, tmp_path):
    def recipe():
        tasks = plan([str(tmp_path / "a.onnx")], [f"{tmp_path}/{{name}}.csv"])
        return unfinished(tasks, False, models=["maker/toy"])[0].recipe

    publish("main", "1", "model.onnx", {"model.names": "apple"})
    assert (first := recipe()) == recipe()
    publish("main", "2", "model.onnx", {"model.names": "berry"})
    assert recipe() != first
