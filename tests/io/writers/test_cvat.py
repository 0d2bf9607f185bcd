import numpy as np
import pytest

from fasttrack import Detections, VideoReader, read_marks
from fasttrack.io.cvat import read_cvat
from fasttrack.io.images import write_image
from tests.io.clips import small_scene, write_video
from tests.io.writers.steps import FRAME, NAMES, annotate, write


def keyframes(track):
    return [(keyframe.frame, keyframe.outside) for keyframe in track.keyframes]


@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
def test_tracks_labels_and_outside(tmp_path, suffix):
    video = write_video(tmp_path / f"in.{suffix}", small_scene(10))
    annotate(tmp_path / "a.xml", video)
    cyclist, car = read_cvat(tmp_path / "a.xml")
    assert [(t.id, t.label) for t in (cyclist, car)] == [(7, NAMES[14]), (8, "car")]
    assert keyframes(cyclist) == [(0, False), (9, False)]
    assert keyframes(car) == [(0, False), (3, False), (4, True), (6, False), (9, False)]
    annotate(tmp_path / "b.xml", video, 2, 8)  # CVAT would hold the boxes on frames 8 and 9.
    assert keyframes(read_cvat(tmp_path / "b.xml")[0]) == [(2, False), (7, False), (8, True)]
    annotate(tmp_path / "c.xml", video, 2, 10)
    assert keyframes(read_cvat(tmp_path / "c.xml")[0]) == [(2, False), (9, False)]


@pytest.mark.parametrize("seed", range(3))
def test_what_cvat_interpolates_is_within_tolerance(tmp_path, seed):
    random = np.random.default_rng(seed)
    corners = random.normal(0, 0.3, (300, 2)).cumsum(0).cumsum(0) + random.normal(0, 0.3, (300, 2))
    boxes, visible = np.hstack([corners, corners + 100]), random.random(300) > 0.05
    found = (Detections(boxes[[i]], tracker_id=[1], visible=visible[[i]]) for i in range(300))
    write(tmp_path / "a.xml", [(i, i / 30, FRAME, one) for i, one in enumerate(found)])
    [track] = read_cvat(tmp_path / "a.xml")
    assert [track.box_at(i) is not None for i in range(300)] == visible.tolist()
    assert max(abs(track.box_at(i) - boxes[i]).max() for i in np.flatnonzero(visible)) < 2.02
    assert len(track.keyframes) < 100


def test_boxes_without_ids_are_listed_by_image(tmp_path):
    found = Detections([[1, 2, 3, 4]], class_names=["a\x00b"])
    write(tmp_path / "a.xml", [(0, 0.0, FRAME, Detections.empty()), (1, 0.1, FRAME, found)])
    [box] = read_cvat(tmp_path / "a.xml")
    assert (box.image, box.label, keyframes(box)) == ("frame_000001", "a\ufffdb", [(1, False)])
    assert box.box_at(2) is None


def test_boxes_are_in_the_stored_pixels_of_a_video_with_wide_ones(tmp_path):
    video = write_video(tmp_path / "in.mp4", small_scene(2), options={"x264-params": "sar=3/2"})
    reader, found = VideoReader(video), Detections([[30, 10, 90, 40]], tracker_id=[1])
    write(path := tmp_path / "a.xml", [(*frame, found) for frame in reader], source=reader)
    [track] = read_cvat(path)
    assert (track.size, track.box_at(0).tolist()) == ((96, 64), [20, 10, 60, 40])
    text = path.read_text()
    as_before = text.replace(">96<", ">144<").replace('"20.00"', '"30"').replace('"60.00"', '"90"')
    for each in (text, text.replace("original_size", "other"), as_before):
        path.write_text(each)
        assert list(read_marks(path, VideoReader(video))[0].xyxy) == [30, 10, 90, 40]


def test_pictures_that_cvat_sorts_otherwise_go_by_their_names(tmp_path, caplog):
    (tmp_path / "in").mkdir()
    for number in range(1, 13):
        write_image(tmp_path / f"in/{number}.png", FRAME)
    reader, path = VideoReader(tmp_path / "in"), tmp_path / "a.xml"
    steps = [(*f, Detections([[f.index, 0, 50, 50]], tracker_id=[1])) for f in reader]
    write(path, steps, source=reader)
    assert "Sorting method" in caplog.text
    boxes = {track.image: track.keyframes[0].xyxy[0] for track in read_cvat(path)}
    assert boxes == {f"{index + 1}.png": index for index in range(12)}
    write(tmp_path / "ours.xml", steps)  # Its tracks are in our order.
    assert read_marks(tmp_path / "ours.xml", reader)[-1].frame == 11
    path.write_text((tmp_path / "ours.xml").read_text().replace("<task>", "<task><id>4</id>"))
    with pytest.raises(ValueError, match="Sorting method"):
        read_marks(path, reader)
