import numpy as np
import pytest

from fasttrack import Detections
from fasttrack.io.box_files import read_mot
from fasttrack.io.images import read_image
from fasttrack.io.outputs import ResultWriter
from fasttrack.io.step import Step
from fasttrack.io.video import read_frames
from tests.io.clips import difference, small_scene, write_video
from tests.io.writers.steps import FRAME, NAMES, RESULTS, annotate, write


@pytest.fixture
def video(tmp_path):
    return write_video(tmp_path / "cam.mp4", small_scene(10))


def files(folder):
    return sorted(p.relative_to(folder).as_posix() for p in folder.rglob("[!.]*") if p.is_file())


def test_yolo(tmp_path, video):
    folder = tmp_path / "a.yolo"
    annotate(folder, video, every=2)
    stems = [f"{'val' if i == 8 else 'train'}/cam_{i:06d}" for i in range(0, 10, 2)]
    expected = [f"images/{s}.jpg" for s in stems] + [f"labels/{s}.txt" for s in stems]
    assert files(folder) == ["data.yaml", *expected]
    row = np.loadtxt(folder / "labels/train/cam_000004.txt")
    assert row == pytest.approx([14, 33 / 96, 40 / 64, 30 / 96, 40 / 64], abs=1e-6)
    picture = read_image(folder / "images/val/cam_000008.jpg")
    assert difference(picture, next(read_frames(video, 8))) < 5
    data = pytest.importorskip("yaml").safe_load((folder / "data.yaml").read_text("utf-8"))
    assert data == {"train": "images/train", "val": "images/val", "names": NAMES}


def test_yolo_boxes_stay_inside_the_picture(tmp_path):
    found = Detections([[-48, -8, 48, 32], [200, 0, 300, 9]])
    write(tmp_path / "a.yolo", [(0, 0.0, FRAME, found)])
    row = np.loadtxt(tmp_path / "a.yolo/labels/train/frame_000000.txt")
    assert row.tolist() == [0, 0.25, 0.25, 0.5, 0.5]


def test_a_mot_sequence_counts_its_own_frames(tmp_path, video):
    annotate(tmp_path / "a.mot", video, 5, 7)
    pictures = ["img1/000001.jpg", "img1/000002.jpg"]
    assert files(tmp_path / "a.mot") == ["gt/gt.txt", "gt/labels.txt", *pictures, "seqinfo.ini"]
    rows = read_mot(tmp_path / "a.mot/gt/gt.txt")
    assert rows[:, [0, 1, 7]].tolist() == [[1, 7, 15], [2, 7, 15], [2, 8, 3]]


def test_a_folder_is_replaced_only_if_all_in_it_is_ours(tmp_path, video):
    folder = tmp_path / "a.coco"
    annotate(folder, video)
    with pytest.raises(FileExistsError, match="--overwrite"):
        annotate(folder, video)
    annotate(folder, video, stop=1, overwrite=True)
    assert files(folder) == ["annotations/instances_default.json", "images/default/cam_000000.jpg"]
    with pytest.raises(ValueError, match="holds an input"):
        annotate(folder, folder / "images/default", overwrite=True)
    (folder / "images/default/mine.jpg").touch()
    with pytest.raises(FileExistsError, match=r"mine\.jpg, which fasttrack did not write"):
        annotate(folder, video, overwrite=True)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.coco", "cam.mp4"]


def test_an_interrupted_dataset_is_readable_and_then_replaced(tmp_path):
    with pytest.raises(KeyboardInterrupt), ResultWriter(tmp_path / "a.yolo") as writer:
        writer.write(Step(*RESULTS[1]))
        raise KeyboardInterrupt
    assert len(files(tmp_path / "a.partial.yolo")) == 3
    write(tmp_path / "a.yolo", RESULTS)
    assert [path.name for path in tmp_path.iterdir()] == ["a.yolo"]
