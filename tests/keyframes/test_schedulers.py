import numpy as np
import pytest

from fasttrack import VideoDetector
from fasttrack.keyframes import loop, online, video_detector
from fasttrack.keyframes.schedulers.base import LONGEST_PACED_INTERVAL, PacedScheduler
from tests.keyframes.fakes import Knower, film, pipeline, results
from tests.scenes import Scene

SCENE = Scene(frames=24, objects=3, speed=1.0)
FRAMES, BOXES = list(SCENE), SCENE.boxes


ADAPTIVE = pytest.mark.parametrize("scheduler", ["heuristic", "rl"])


def calls(frames, boxes, fps=30, **options):
    video = VideoDetector(Knower(frames, boxes), **options)
    steps = video.process([(index, index / fps, frame) for index, frame in enumerate(frames)])
    return [step.index for step in steps if step.is_keyframe]


def with_noise(frames):
    random = np.random.default_rng(0)
    noises = random.integers(-4, 5, (7, *frames[0].shape))
    return [
        (f + np.roll(noises[i % 7], i)).clip(0, 255).astype(np.uint8) for i, f in enumerate(frames)
    ]


@ADAPTIVE
@pytest.mark.parametrize("fps", [5, 30])
def test_an_idle_camera_is_hardly_looked_at(scheduler, fps):
    frames = with_noise([FRAMES[0]] * 120)
    assert len(calls(frames, [BOXES[0]] * 120, fps, scheduler=scheduler)) <= 3


@ADAPTIVE
@pytest.mark.parametrize("speed", [1, 8])
def test_a_newcomer_to_an_idle_scene_is_boxed_within_three_frames(scheduler, speed):
    boxes = [[]] * 40 + [[[speed * i - 50, 100, speed * i, 160]] for i in range(1, 36)]
    seen = [[box for box in each if box[2] >= 25] for each in boxes]
    frames = with_noise(film(boxes))
    found = results(VideoDetector(Knower(frames, seen), scheduler=scheduler), frames)
    assert list(map(bool, found)).index(True) - list(map(bool, seen)).index(True) <= 3


@ADAPTIVE
def test_a_time_lapse_is_detected_on_every_frame(scheduler):
    assert calls(FRAMES, BOXES, fps=2, scheduler=scheduler) == list(range(24))


@ADAPTIVE
def test_effort_is_a_dial_and_interval_the_longest_gap(scheduler):
    counts = [len(calls(FRAMES, BOXES, scheduler=scheduler, effort=e)) for e in (0.4, 1, 4)]
    assert counts[0] < counts[1] < counts[2]
    assert (
        np.diff(calls([FRAMES[0]] * 20, [BOXES[0]] * 20, scheduler=scheduler, interval=4)).max()
        == 4
    )


def test_the_heuristic_detects_more_often_when_tracks_go_stale():
    scene = Scene(frames=70, objects=3, speed=1.0)
    frames = list(scene)
    jumpy = scene.boxes + np.tile(np.random.default_rng(0).normal(0, 8, (70, 3, 2)), 2)
    counts = [len(calls(frames, boxes, scheduler="heuristic")) for boxes in (scene.boxes, jumpy)]
    assert counts[1] > 1.5 * counts[0]


def test_a_users_scheduler_sees_every_frame_and_gets_the_keyframes_that_it_asks_for():
    seen = []

    class WhenTheFirstHasMoved:
        def urgency(self, situation):
            seen.append((situation.frames, len(situation.xyxy), situation.frame.shape))
            return np.abs(situation.xyxy - self.start).max() / 6 if len(situation.xyxy) else 0.0

        def restart(self, situation, loss):
            self.start = situation.xyxy
            assert situation.confidence.shape == situation.speed.shape == situation.hits.shape

    keyframes = calls(FRAMES, BOXES, scheduler=WhenTheFirstHasMoved(), offline=True)
    assert seen == [(1, 0, (240, 320))] + [(1, 3, (240, 320))] * 23
    assert 3 <= len(keyframes) <= 6


def test_a_keyframe_can_be_put_off_or_forced():
    video = pipeline(FRAMES, BOXES, interval=3)
    assert len(video.update(FRAMES[0], detect=False)) == 0 and video.urgency >= 1
    urgencies = []
    for frame, detect in zip(
        FRAMES[1:], [None, True, None, None, False, False, None], strict=False
    ):
        video.update(frame, detect=detect)
        urgencies.append(video.urgency)
    assert video.detector.calls == [1, 2, 7]
    assert urgencies[3] < 1 <= urgencies[4] < urgencies[5]


@pytest.mark.parametrize(
    ("detect_seconds", "other_seconds", "interval"),
    [(0.3, 0.005, 9), (0.01, 0.005, 1), (0.3, 0.05, LONGEST_PACED_INTERVAL)],
)
def test_the_paced_interval_is_the_shortest_that_holds_the_rate(
    detect_seconds, other_seconds, interval
):
    scheduler = PacedScheduler(fps=25)
    scheduler.charge(detect_seconds, other_seconds)
    assert scheduler.interval == interval


def test_fps_counts_the_callers_time_too(monkeypatch):
    clock = [0.0]
    for module in (loop, online, video_detector):
        monkeypatch.setattr(module, "perf_counter", lambda: clock[0])
    knower = Knower(FRAMES, BOXES)

    def detect(frame):
        clock[0] += 0.3
        return knower(frame)

    for _ in VideoDetector(detect, fps=20).process([FRAMES[0]] * 200):
        clock[0] += 0.02
    assert 200 / clock[0] == pytest.approx(20, rel=0.07)
