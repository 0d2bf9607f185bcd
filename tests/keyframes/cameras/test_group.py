import threading
import time
from collections import Counter

import numpy as np
import pytest

from fasttrack import Detections, VideoDetector
from fasttrack.io.live import retry, stream
from fasttrack.keyframes.cameras import CameraGroup, group, sharing
from tests.io.clips import red_scene, write_video
from tests.io.live.mocks import endless, http_camera, mjpeg_part

FRAMES = list(red_scene(20))


def find_red(frame):
    rows, columns = np.nonzero(frame[:, :, 2].astype(int) - frame[:, :, 1] > 90)
    box = [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
    return Detections([box], [0.9], [0], class_names=["ball"])


def test_files_give_what_each_would_alone(tmp_path):
    paths = [write_video(tmp_path / f"{n}.mp4", FRAMES[::n]) for n in (1, -1)]
    cameras = CameraGroup(paths, find_red)
    together = list(cameras)
    for feed, path in zip(cameras.feeds, paths, strict=True):
        steps = [step for whose, step in together if whose is feed]
        alone = VideoDetector(find_red, offline=False).process(path)
        for step, expected in zip(steps, alone, strict=True):
            assert step[:2] == expected[:2]
            assert step.detections.xyxy == pytest.approx(expected.detections.xyxy)
        assert (feed.has_ended, feed.error, feed.wall_clock) == (True, None, None)
    assert cameras.feeds[0].video.detector is cameras.feeds[1].video.detector


def test_dead_cameras_delay_no_other_and_join_when_they_are_back(caplog):
    is_back, is_over = threading.Event(), threading.Event()
    play = endless(FRAMES + FRAMES[::-1], fps=100)
    with (
        http_camera(lambda number: is_over.wait() and None) as silent,
        http_camera(lambda number: play(number) if is_back.is_set() else None) as down,
        http_camera(play) as up,
    ):
        cameras, seen = CameraGroup([silent, f"{down}?token=SECRET", up], find_red), Counter()
        for feed, step in cameras:
            assert step.index == seen[feed.position]
            assert abs(feed.wall_clock - time.time()) < 60
            seen[feed.position] += 1
            if seen[2] >= 10 and f"cannot open {down}" in caplog.text:
                is_back.set()
            if seen[1] == 3:
                break
        assert silent not in caplog.text  # Its first try had not even timed out.
        is_over.set()
    assert cameras.feeds[0].reader is None
    assert "SECRET" not in caplog.text + repr(cameras.feeds)


def test_ids_survive_a_reconnection(monkeypatch):
    for module in (retry, stream):
        monkeypatch.setattr(module, "FIRST_PAUSE_S", 0.001)
    parts = [mjpeg_part(frame) for frame in FRAMES + FRAMES[::-1]]
    with http_camera(lambda number: parts) as url:
        cameras = CameraGroup([url], find_red, stop=80, max_lag=float("inf"))
        steps = [step for _, step in cameras]
    assert cameras.feeds[0].reader.reconnections >= 1
    assert len({int(n) for step in steps for n in step.detections.tracker_id}) == 1


def test_a_damaged_file_ends_only_its_own_feed(tmp_path, caplog):
    (tmp_path / "bad.mp4").write_text("not a video")
    cameras = CameraGroup([tmp_path / "bad.mp4", write_video(tmp_path / "a.mp4", FRAMES)], find_red)
    assert len(list(cameras)) == 20
    assert "not a readable video" in str(cameras.feeds[0].error)
    assert "not a readable video" in caplog.text


def test_close_ends_a_group_that_waits():
    with http_camera(lambda number: None) as down:
        cameras = CameraGroup([down], find_red)
        threading.Timer(0.05, cameras.close).start()
        assert list(cameras) == []
    with pytest.raises(RuntimeError, match="once"):
        list(cameras)


def test_mistakes_are_refused_before_any_connection(tmp_path):
    for sources, options, error in [
        ([], {}, ValueError),
        (tmp_path, {}, TypeError),
        ([tmp_path / "missing.mp4"], {}, FileNotFoundError),
        ([tmp_path], {"offline": True}, ValueError),
        ([tmp_path], {"max_lag": -1}, ValueError),
    ]:
        with pytest.raises(error):
            CameraGroup(sources, find_red, **options)


class Needy:
    """Stands in for a `VideoDetector` that wants a keyframe every `gap` frames."""

    detector = None

    def __init__(self, gap, clock):
        self.gap, self.clock = gap, clock
        self.urgency, self.keyframe_count, self.is_keyframe = 1, 0, False

    def update(self, frame, time, detect):
        self.urgency += 1 / self.gap
        self.is_keyframe = detect is None and self.urgency >= 1
        self.clock[0] += 0.05 if self.is_keyframe else 0.001
        if self.is_keyframe:
            self.urgency, self.keyframe_count = 0, self.keyframe_count + 1


def test_a_scarce_detector_is_shared_by_need(tmp_path, monkeypatch):
    clock, gaps = [0.0], [4] * 4 + [32] * 12
    monkeypatch.setattr(group, "monotonic", lambda: clock[0])
    cameras, budget = CameraGroup([tmp_path], find_red), sharing.DetectorBudget()

    class Feeder:
        def __init__(self, gap):
            self.feed = group.Feed(0, "", Needy(gap, clock))

        def ask_for_next(self):
            pass

    feeders = [Feeder(gap) for gap in gaps]
    for _ in range(2000):
        late = [group.Delivery(feeder, (0, 0, None), clock[0] - 1, None) for feeder in feeders]
        assert len(list(cameras._round(late, budget))) == 16
    calls = np.array([feeder.feed.video.keyframe_count for feeder in feeders])
    assert calls.sum() * 0.05 / clock[0] == pytest.approx(sharing.MIN_DETECTOR_SHARE, abs=0.03)
    assert calls[:4].min() > 4 * calls[4:].max()
    assert calls.min() >= 4
