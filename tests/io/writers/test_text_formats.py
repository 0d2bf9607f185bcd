import csv
import json
import lzma

import numpy as np
import pytest

from fasttrack import Detections
from fasttrack.io.box_files import read_mot
from fasttrack.io.csv_cells import plain_text
from fasttrack.io.images import write_image
from fasttrack.io.video import VideoReader
from fasttrack.trackers.annotate import read_marks
from tests.io.clips import write_video
from tests.io.writers.steps import FOUND, FRAME, RESULTS, annotate, write
from tests.scenes import texture
from tests.stored import VERSION_1


def test_csv(tmp_path):
    write(tmp_path / "a.csv", RESULTS)
    assert (tmp_path / "a.csv").read_text("utf-8").splitlines() == [
        "frame,time,tracker_id,class_id,label,x1,y1,x2,y2,confidence,tracking_score,detected,visible",
        "1,0.040000,7,1,vélo,10.00,20.00,40.50,60.00,0.9000,0.7500,1,1",
        "1,0.040000,8,0,person,1.00,2.00,3.00,4.00,0.5000,0.1000,0,0",
    ]
    assert [path.name for path in tmp_path.iterdir()] == ["a.csv"]


def test_labels_stay_text_in_csv(tmp_path):
    names = ["=1+1", " @SUM(A1)", "-2", 'a,"b"\nc', "<b>x</b>", "x;=1"]
    found = Detections([[0, 0, 1, 1]] * 6, class_id=range(6), class_names=names)
    write(tmp_path / "a.csv", [(0, 0.0, FRAME, found)])
    with (tmp_path / "a.csv").open(newline="") as file:
        labels = [row["label"] for row in csv.DictReader(file)]
    assert labels == ["'=1+1", "' @SUM(A1)", "'-2", *names[3:]]


def test_mot_counts_from_one_and_omits_what_is_not_visible(tmp_path):
    write(tmp_path / "a.txt", RESULTS)
    assert read_mot(tmp_path / "a.txt").tolist() == [[2, 7, 11, 21, 30.5, 40, 0.9, 2, 1, -1]]


def test_coco(tmp_path):
    write(tmp_path / "a.json", RESULTS)
    coco = json.loads((tmp_path / "a.json").read_text())
    assert [(i["id"], i["width"], i["height"]) for i in coco["images"]] == [
        (0, 96, 64),
        (1, 96, 64),
    ]
    assert coco["categories"] == [{"id": 2, "name": "vélo"}]
    [box] = coco["annotations"]
    assert (box["image_id"], box["category_id"], box["track_id"]) == (1, 2, 7)
    assert (box["bbox"], box["score"]) == ([10, 20, 30.5, 40], 0.9)
    loaded = pytest.importorskip("pycocotools.coco").COCO(tmp_path / "a.json")
    assert loaded.getImgIds(catIds=loaded.getCatIds(["vélo"])) == [1]


def test_labels_come_back_from_csv(tmp_path):
    names = ["-left", "'-left", "'tis", "=1", "+44", "@home", "''", "plain"]
    found = Detections(
        [[0, 0, 9, 9]] * 8, class_id=range(8), tracker_id=range(8), class_names=names
    )
    write(tmp_path / "a.csv", [(0, 0.0, FRAME, found)])
    assert [mark.label for mark in read_marks(tmp_path / "a.csv")] == names


def test_gt_txt_is_ground_truth_with_its_labels_beside_it(tmp_path):
    write(tmp_path / "gt.txt", RESULTS)
    assert (tmp_path / "gt.txt").read_text() == "2,7,11.00,21.00,30.50,40.00,1,2,1\n"
    assert (tmp_path / "labels.txt").read_text("utf-8") == "person\nvélo\n"


def test_results_of_pictures_carry_their_names_and_sizes(tmp_path):
    (tmp_path / "in").mkdir()
    sizes = {"=a, b.png": (96, 64), "b.jpg": (120, 80)}
    for seed, (name, size) in enumerate(sizes.items()):
        write_image(tmp_path / "in" / name, texture(*size, seed))
    annotate([tmp_path / "a.csv", tmp_path / "a.json"], tmp_path / "in")
    with (tmp_path / "a.csv").open(newline="", encoding="utf-8") as file:
        assert [plain_text(row["image"]) for row in csv.DictReader(file)][::2] == list(sizes)
    images = json.loads((tmp_path / "a.json").read_text())["images"]
    assert {image["file_name"]: (image["width"], image["height"]) for image in images} == sizes


class Camera(VideoReader):
    def __init__(self, path):
        super().__init__(path, wall_clock_start=86400.5)
        self.is_live, self.can_reread = True, False


def test_live_results_carry_the_wall_clock(tmp_path):
    camera = Camera(write_video(tmp_path / "in.mp4", [FRAME]))
    write([tmp_path / "a.csv", tmp_path / "a.json"], RESULTS, source=camera)
    moment = "1970-01-02T00:00:00.540+00:00"
    with (tmp_path / "a.csv").open(newline="", encoding="utf-8") as file:
        assert next(csv.DictReader(file))["wall_clock"] == moment
    assert json.loads((tmp_path / "a.json").read_text())["images"][1]["date_captured"] == moment


def test_text_formats_load_one_frame_only(tmp_path):
    loaded = []
    steps = [(i, i / 30, lambda i=i: loaded.append(i) or FRAME, FOUND) for i in range(5)]
    write([tmp_path / f"a.{end}" for end in ("csv", "txt", "json", "xml")], steps)
    assert loaded == [0]


def test_version_1_files_open_and_lose_nothing_in_version_2(tmp_path):
    def found(i):
        boxes = [[10 + 2 * i, 20, 40.5 + 2 * i, 60], [50, 4 + i, 70, 30 + i]]
        flags = [i == 0] * 2, [True, i != 2]
        return Detections(boxes, [0.9, 0.5], [1, 0], [7, 8], [0.75, 0.4], *flags, ["-left", "vélo"])

    old, new = ({e: tmp_path / f"{n}.{e}" for e in ("csv", "txt", "json")} for n in ("old", "new"))
    for end, path in old.items():
        path.write_bytes(lzma.decompress((VERSION_1 / f"results/boxes.{end}.xz").read_bytes()))
    write(list(new.values()), [(i, i / 25, FRAME, found(i)) for i in range(4)])
    assert old["csv"].read_bytes() == new["csv"].read_bytes()
    marks = read_marks(old["csv"], 0)
    assert (len(marks), {mark.label for mark in marks}) == (7, {"vélo", "-left"})
    assert np.array_equal(read_mot(old["txt"])[:, :7], read_mot(new["txt"])[:, :7])
    before, after = (json.loads(files["json"].read_text()) for files in (old, new))
    for key in ("images", "categories", "annotations"):
        assert all(a.items() <= b.items() for a, b in zip(before[key], after[key], strict=True))
