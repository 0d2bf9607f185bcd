import shutil
from pathlib import Path

import numpy as np
import pytest

from fasttrack.cli.videos import plan, unfinished
from fasttrack.io.images import write_image
from fasttrack.io.outputs import ResultWriter


@pytest.fixture
def detect(run, red):
    Path("clips").mkdir()
    shutil.copy(red.video, "clips/cam.mp4")
    shutil.copy(red.model, "red.onnx")
    return lambda *words, **named: run("detect", "clips", "--detector", "red.onnx", *words, **named)


def test_an_original_with_an_outputs_name_is_not_replaced(detect, red):
    shutil.copy(red.video, "clips/cam_2.mp4")
    assert "also an input" in detect("-o", "clips/{name}_2.mp4", "--overwrite", status=1).err
    assert Path("clips/cam_2.mp4").read_bytes() == red.video.read_bytes()


def test_our_own_outputs_are_not_inputs_until_someone_replaces_them(detect, red):
    words = ["-o", "clips/{name}_2.mp4", "-o", "clips/{name}.yolo", "--stop", "5", "--overwrite"]
    for _ in range(2):
        assert "1 video done" in detect(*words).out
    shutil.copy(red.video, "clips/cam_2.mp4")
    assert "also an input" in detect(*words, status=1).err


def test_a_trial_does_not_pass_for_the_whole_run(detect):
    detect("-o", "out", "--stop", "3")
    assert "1 skipped" in detect("-o", "out", "--stop", "3").out
    assert "its options changed" in detect("-o", "out", "--stop", "5", status=1).err
    assert Path("out/cam.csv").read_text().count("\n") == 4
    detect("-o", "out", "--stop", "5", "--overwrite")
    assert "1 skipped" in detect("-o", "out", "--stop", "5").out


@pytest.mark.parametrize(
    ("changed", "reason"),
    [
        ("clips/cam.mp4", "its source changed"),
        ("red.onnx", "its model changed"),
        ("red.names", "its model changed"),
        ("out/.cam.csv.run", "no record"),
    ],
)
def test_stale_results_are_refused_with_the_reason(detect, changed, reason):
    def left():
        return unfinished(plan(["clips"], ["out/{name}.csv"]), False, models=["red.onnx"])

    [task] = left()
    with ResultWriter(task.outputs, recipe=task.recipe):
        pass
    assert not left()
    with Path(changed).open("ab") as file:
        file.write(b"more")
    [task] = left()
    with pytest.raises(FileExistsError, match=reason):
        ResultWriter(task.outputs, recipe=task.recipe)


def test_nothing_in_a_folder_is_left_out_in_silence(detect, red, capsys):
    write_image("clips/poster.jpg", np.zeros((8, 8), np.uint8))
    Path("clips/linked").symlink_to(red.video.parent)
    assert [task.name for task in plan(["clips"], [])] == ["cam", "linked/red"]
    assert "skipped clips/poster.jpg" in capsys.readouterr().err


def test_cameras_get_names_that_their_order_does_not_change():
    def names(*urls):
        return [task.name for task in plan(urls, ["{name}.csv"])]

    urls = ["a.example/door", "a.example/live", "b.example/live"]
    urls = [f"rtsp://{url}" for url in [*urls, "c.example/m?channel=2", "c.example/m?channel=7"]]
    expected = ["door", "a.example-live", "b.example-live", "m-channel-2", "m-channel-7"]
    assert names(*urls) == expected == names(*urls[::-1])[::-1]
    secret = [f"rtsp://a.example/live?token={number}" for number in (1, 2)]
    with pytest.raises(ValueError, match="name each yourself"):
        names(*secret)
    tasks = plan([f"gate={secret[0]}", f"yard={secret[1]}"], ["{name}.csv"])
    assert [(task.name, task.source) for task in tasks] == [
        ("gate", secret[0]),
        ("yard", secret[1]),
    ]
