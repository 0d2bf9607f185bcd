"""`link` and `fasttrack link`."""

import numpy as np
import pytest

import fasttrack as ft
from fasttrack.cli.app import main
from fasttrack.evaluation.metrics import hota
from fasttrack.io.box_files import read_mot
from fasttrack.linking import runs
from tests.linking.walks import detected, mot_text, walkers, write_sequence

BOXES = walkers(frames=121)
FOUND = detected(BOXES)
MODES = pytest.mark.parametrize("online", [False, True], ids=["offline", "online"])


def linked(source, *arguments, **options):
    return [step.detections for step in ft.link(source, *arguments, **options)]


def score(found, boxes=BOXES):
    return hota(found, [ft.Detections(each, tracker_id=range(len(each))) for each in boxes])


def saved(tmp_path, found, every=1):
    (tmp_path / "det.txt").write_text(mot_text(found, every))
    return tmp_path / "det.txt"


@MODES
@pytest.mark.parametrize("every", [1, 6])
def test_every_frame_gets_its_objects(tmp_path, every, online):
    steps = list(ft.link(write_sequence(tmp_path, FOUND, every), every, online=online))
    found = [step.detections for step in steps]
    assert [step.is_keyframe for step in steps] == [i % every == 0 for i in range(121)]
    assert all(each.tracker_id.tolist() == [1, 2, 3, 4] for each in found)
    assert score(found) > (0.8 if online else 0.93)
    assert found == linked(tmp_path, online=online)  # The boxes show the interval.


def test_smoothing_beats_the_detections_and_fills_a_hole(tmp_path):
    noisy = detected(BOXES, {(index, 1) for index in range(30, 45)}, noise=2.5)
    raw = [ft.Detections(each.xyxy, tracker_id=each.data["object"]) for each in noisy]
    found = linked(saved(tmp_path, noisy))
    assert score(found) > score(raw) + 0.08
    assert (len(found[37]), found[37].detected.sum()) == (4, 3)


def test_a_box_that_one_frame_saw_is_dropped_however_sure(tmp_path):
    path = saved(tmp_path, FOUND)
    path.write_text(path.read_text() + "50,-1,300,390,30,70,0.9,-1,-1,-1\n")
    assert max(map(len, linked(path))) == 4


def test_a_second_box_that_takes_over_from_the_first_is_the_same_object(tmp_path):
    """The two overlap for four frames, and their confidences cross."""
    found = []
    for index in range(90):
        box = np.array([100, 100, 150, 220.0]) + np.array([1, 0, 1, 0]) * index
        boxes = [box] * (index < 47) + [box + np.array([6, 0, 8, 0])] * (index >= 43)
        both = [0.9 - 0.1 * (index - 43), 0.6 + 0.1 * (index - 43)]
        found.append(ft.Detections(boxes, both if len(boxes) == 2 else [0.9]))
    results = linked(write_sequence(tmp_path, found))
    assert [each.tracker_id.tolist() for each in results] == [[1]] * 90


def test_one_lucky_detection_does_not_make_a_weak_object_real(tmp_path):
    boxes = [[100, 100, 150, 220], [300, 100, 350, 220]]
    found = [ft.Detections(boxes, [0.9, 0.6 if index == 40 else 0.3]) for index in range(90)]
    assert {len(each) for each in linked(write_sequence(tmp_path, found))} == {1}


@MODES
def test_one_who_enters_where_another_left_is_another(tmp_path, online):
    """Of these visitors, each is another size, and comes 0.5 to 1.5 s after the last has gone."""
    found = []
    for visitor, pause in enumerate([15, 25, 35, 45, 20]):
        size = np.array([44, 110]) * (1.25 if visitor % 2 else 1)
        for depth in 130 - np.abs(np.arange(-40, 41)) * 3:
            box = [max(depth - size[0], 0), 200 - 30 * (visitor % 2), depth, 200 + size[1]]
            found.append(ft.Detections([box], [0.9]))
        found += [ft.Detections.empty()] * pause
    results = linked(write_sequence(tmp_path, found), online=online)
    assert {number for each in results for number in each.tracker_id} == {1, 2, 3, 4, 5}


@MODES
def test_the_cameras_motion_is_taken_from_the_folder(tmp_path, online):
    shifts = np.random.default_rng(0).normal(0, 25, (121, 2))
    shaken = BOXES + np.tile(shifts, 2)[:, None]
    write_sequence(tmp_path, detected(shaken), 3)
    rows = [[1, 0, dx, 0, 1, dy] for dx, dy in np.diff(shifts, axis=0, prepend=0)]
    np.savetxt(tmp_path / "camera.txt", rows, delimiter=",")
    assert score(linked(tmp_path, online=online), shaken) > 0.85


def test_a_long_video_gives_the_same_in_pieces_of_any_length(tmp_path, monkeypatch):
    turns = 100 - 40 * np.cos(np.arange(900) / 40)[:, None, None] * (1, 0, 1, 0)
    boxes = BOXES[0] + turns - 100
    path = saved(tmp_path, detected(boxes, {(i, i // 50 % 4) for i in range(900) if i % 50 > 40}))
    whole = linked(path)
    monkeypatch.setattr(runs, "PIECE_FRAMES", 7)
    assert linked(path) == whole and score(whole, boxes) > 0.9


def test_our_csv_keeps_its_frames_times_and_labels(tmp_path):
    with ft.ResultWriter(tmp_path / "in.csv") as writer:
        for index, each in enumerate(FOUND[:40:2]):
            names = {"class_names": ["=cat", "dog"], "class_id": each.data["object"] % 2}
            named = ft.Detections(each.xyxy, each.confidence, **names)
            writer.write(ft.Step(100 + 2 * index, 4 + index / 12.5, None, named))
    steps = list(ft.link(tmp_path / "in.csv"))
    assert [step.index for step in steps] == list(range(100, 139))
    assert steps[1].time == pytest.approx(4.04)
    assert sorted(steps[1].detections.labels) == ["=cat", "=cat", "dog", "dog"]
    with pytest.raises(ValueError, match="no pictures"):
        steps[0].plot()


@pytest.mark.parametrize("name", ["empty.txt", "empty.csv"])
def test_a_file_without_boxes_gives_no_steps(tmp_path, name):
    (tmp_path / name).write_text("frame,x1,y1,x2,y2\n" if name.endswith("csv") else "")
    assert linked(tmp_path / name) == []


@pytest.mark.parametrize(
    "row",
    [
        "3,-1,5,5,x,9,0.9,-1,-1,-1",
        "3,-1,5,5",
        "0,-1,5,5,9,9,0.9,-1,-1,-1",
        "3,-1,5,5,-9,9,0.9,-1,-1,-1",
        "3,-1,5,5,9,9,nan,-1,-1,-1",
        "122,-1,5,5,9,9,0.9,-1,-1,-1",
    ],
)
def test_a_malformed_row_is_an_error_with_its_line(tmp_path, row):
    path = write_sequence(tmp_path, FOUND) / "det" / "det.txt"
    lines = path.read_text().splitlines()
    path.write_text("\n".join([*lines[:8], row, *lines[8:]]))
    with pytest.raises(ValueError, match=r"det\.txt, line 9"):
        ft.link(tmp_path)


@pytest.mark.parametrize(
    ("rows", "message"),
    [(["1,0,0,0,1,0"] * 5, "each of 121 frames"), (["1,0,0,0,1,0", "0,0,0,0,0,0"] * 61, "line 2")],
)
def test_a_wrong_camera_file_is_refused(tmp_path, rows, message):
    (write_sequence(tmp_path, FOUND) / "camera.txt").write_text("\n".join(rows))
    with pytest.raises(ValueError, match=message):
        ft.link(tmp_path)


@MODES
def test_the_command_writes_what_the_function_gives(tmp_path, capsys, online):
    folder, output = write_sequence(tmp_path / "walk", FOUND, 6), tmp_path / "out.txt"
    words = ["link", folder, "--interval", 6, "-o", output, *["--online"] * online]
    assert main([*words, "-o", tmp_path / "out.csv"]) == 0
    assert "121 frames" in capsys.readouterr().out
    rows, found = read_mot(output), linked(folder, 6, online=online)
    assert rows[:, 1].tolist() == [number for each in found for number in each.tracker_id]
    np.testing.assert_allclose(rows[-4:, 2:4] - 1, found[-1].xyxy[:, :2], atol=0.01)
    assert main(words) != 0 and "exists" in capsys.readouterr().err
    assert main(["link", folder, "-o", folder / "det" / "det.txt", "--overwrite"]) != 0
    assert "also an input" in capsys.readouterr().err
