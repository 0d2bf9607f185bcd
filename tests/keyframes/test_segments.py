"""One file in segments: the same rows from any workers, and from a run that was cut short."""

import os
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from scipy import ndimage

from fasttrack import Detections, VideoDetector, VideoReader
from fasttrack.cli.app import main
from fasttrack.core.boxes import paired_iou
from fasttrack.keyframes import video_detector
from tests.cluster import cluster as cluster
from tests.io.clips import write_video
from tests.scenes import texture

COUNT = 150
SWING = 50 * np.sin(np.arange(COUNT) / 25)[:, None, None] * [[1, 0, 1, 0], [-1, 0, -1, 0]]
BOXES = np.round(np.array([[100, 20, 130, 60], [100, 100, 130, 140]]) + SWING)
ENCODING = {"g": "30", "sc_threshold": "0", "crf": "18"}


def find_colours(frame):
    """The red box and the green one, with a name for each only if it is there."""
    found = [
        ndimage.find_objects((frame[..., channel] > 200) & (frame[..., 0] < 70) * 1)
        for channel in (2, 1)
    ]
    xyxy = [[x.start, y.start, x.stop, y.stop] for each in found for y, x in each]
    names = [name for name, each in zip(("red", "green"), found, strict=True) if each]
    return Detections(xyxy, class_id=range(len(xyxy)), class_names=names, data={"row": names})


def pictures(cut_at=COUNT, red_until=COUNT):
    for index, boxes in enumerate(BOXES.astype(int)):
        frame = texture(240, 160, seed=int(index >= cut_at), contrast=0.4).clip(80, 190)
        for (x1, y1, x2, y2), colour in zip(boxes, [(30, 30, 240), (30, 240, 30)], strict=True):
            if index < red_until or colour[1] > 200:
                frame[y1:y2, x1:x2] = colour
        yield frame


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    path = tmp_path_factory.mktemp("segments") / "clip.mp4"
    return write_video(path, list(pictures()), fps=30, options=ENCODING)


@pytest.fixture(autouse=True)
def short_segments(monkeypatch):
    monkeypatch.setattr(video_detector, "SEGMENT_SECONDS", 0.9)


def rows(steps):
    return [(s.index, s.time, s.is_keyframe, s.camera, s.detections) for s in steps]


def test_ids_go_on_across_seams(clip):
    assert len(VideoReader(clip).segments(0.9)) == 5
    video = VideoDetector(find_colours)
    steps = list(video.process(clip))
    assert [step.index for step in steps] == list(range(COUNT)) == list(range(video.frame_count))
    assert video.keyframe_count == sum(step.is_keyframe for step in steps) < COUNT / 5
    assert all(steps[seam].is_keyframe for seam in range(0, COUNT, 30))
    for step, boxes in zip(steps, BOXES, strict=True):
        assert step.detections.tracker_id.tolist() == [1, 2]
        assert step.detections.labels == step.detections.data["row"].tolist() == ["red", "green"]
        assert paired_iou(step.detections.xyxy, boxes).min() > 0.75
    assert video.update(steps[-1].frame).tracker_id.tolist() == [1, 2]


@pytest.mark.parametrize("cut_at", [60, 75])
def test_a_cut_ends_ids_on_a_seam_as_elsewhere(tmp_path, cut_at):
    path = write_video(tmp_path / "cut.mp4", list(pictures(cut_at)), fps=30, options=ENCODING)
    ids = [
        step.detections.tracker_id.tolist() for step in VideoDetector(find_colours).process(path)
    ]
    assert ids[: cut_at - 2] == [[1, 2]] * (cut_at - 2) and ids[cut_at + 2 :] == [[3, 4]] * (
        148 - cut_at
    )


def test_workers_give_the_same_rows_though_each_numbers_its_classes_anew(tmp_path):
    path = write_video(tmp_path / "a.mp4", list(pictures(red_until=50)), fps=30, options=ENCODING)
    alone, shared = (
        rows(VideoDetector(find_colours).process(path, 7, 140, jobs=n)) for n in (1, 2)
    )
    assert alone == shared and alone[-1][-1].labels == ["green"]


def test_a_cluster_gives_the_same_rows(clip, cluster):
    video = VideoDetector("centernet", size=128, confidence=0.02)
    alone = rows(video.process(clip))
    video.reset()
    assert rows(video.process(clip, cluster=cluster)) == alone


def test_a_result_does_not_depend_on_whether_pictures_are_asked_for(clip):
    painted = (step for step in VideoDetector(find_colours).process(clip) if step.plot().any())
    assert rows(painted) == rows(VideoDetector(find_colours).process(clip))


def test_workers_need_a_detector_that_can_be_pickled(clip):
    with pytest.raises(ValueError, match="can be pickled"):
        list(VideoDetector(lambda frame: Detections.empty()).process(clip, jobs=2))


def fail_late(frame):
    if find_colours(frame).xyxy[0, 0] < 90:
        raise ZeroDivisionError("late")
    return find_colours(frame)


def test_a_workers_error_comes_after_the_frames_before_it(clip):
    seen = []
    with pytest.raises(ZeroDivisionError, match="late"):
        seen.extend(step.index for step in VideoDetector(fail_late).process(clip, jobs=2))
    assert seen == list(range(len(seen))) and 80 < len(seen) < 110


class Interrupted(VideoDetector):
    """Stops as at Ctrl-C on a keyframe of the fourth segment, and counts its keyframes."""

    def __init__(self, monkeypatch, stop_at=None, **options):
        super().__init__("centernet", size=128, **{"confidence": 0.02} | options)
        self.looks, detect = [], video_detector.KeyframeLoop.detect

        def counted(loop, *arguments):
            self.looks.append(loop.analyzer.state()["time"])
            if stop_at and self.looks[-1] > stop_at:
                raise KeyboardInterrupt
            return detect(loop, *arguments)

        monkeypatch.setattr(video_detector.KeyframeLoop, "detect", counted)


@pytest.mark.parametrize("spoil", ["nothing", "cut short", "one byte", "options", "video"])
def test_a_run_goes_on_from_its_sound_segments(clip, tmp_path, spoil):
    folder, options = tmp_path / "kept", {"effort": 1.1} if spoil == "options" else {}
    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        list(Interrupted(patch, stop_at=2.99).process(clip, checkpoints=folder))
    files = sorted(folder.iterdir())
    assert [path.name for path in files] == [f"segment-{start}.npz" for start in (0, 30, 60)]
    content = bytearray(files[1].read_bytes())
    content[len(content) // 2] ^= spoil == "one byte"
    files[1].write_bytes(content[:999] if spoil == "cut short" else content)
    if spoil == "video":
        os.utime(clip, ns=(0, clip.stat().st_mtime_ns + 1))
    with pytest.MonkeyPatch.context() as patch:
        video = Interrupted(patch, **options)
        resumed = rows(video.process(clip, checkpoints=folder))
    redone = {int(seconds + 1e-6) for seconds in video.looks}
    expected = {"nothing": {3, 4}, "options": set(range(5)), "video": set(range(5))}
    assert redone == expected.get(spoil, {1, 3, 4}) and not folder.exists()
    whole = VideoDetector("centernet", size=128, confidence=0.02, **options)
    assert resumed == rows(whole.process(clip))
    assert (video.frame_count, video.call_count) == (whole.frame_count, whole.call_count)


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_the_same_command_goes_on_after_a_signal(tmp_path, number, monkeypatch):
    monkeypatch.undo()
    path = write_video(tmp_path / "long.mp4", list(pictures()) * 3, fps=5, options=ENCODING)
    words = ["detect", path, "--detector", "centernet", "--confidence", "0.02", "--jobs", "2", "-o"]
    assert main([*words, tmp_path / "whole.csv"]) == 0
    words.append(tmp_path / "out.csv")
    process = subprocess.Popen([sys.executable, "-m", "fasttrack", *map(str, words)])
    while not list(tmp_path.glob(".out.csv.segments/segment-*")):
        assert process.poll() is None
        time.sleep(0.01)
    process.send_signal(number)
    assert process.wait() != 0 and not (tmp_path / "out.csv").exists()
    assert main(words) == 0
    assert (tmp_path / "out.csv").read_bytes() == (tmp_path / "whole.csv").read_bytes()
    assert {path.name for path in tmp_path.iterdir()} == {"long.mp4", "whole.csv", "out.csv"}
