import numpy as np
import pytest

from fasttrack import VideoDetector
from fasttrack.keyframes import video_detector
from fasttrack.keyframes.schedulers import LONGEST_PACED_INTERVAL, PacedScheduler
from tests.keyframes.fakes import Knower, pipeline
from tests.scenes import Scene, paste, sprite

SCENE = Scene(frames=24, objects=3, speed=1.0)
FRAMES, BOXES = list(SCENE), SCENE.boxes


def keyframes(frames, boxes, scheduler):
    steps = pipeline(frames, boxes, scheduler=scheduler, interval=20).process(frames)
    return [step.index for step in steps if step.is_keyframe]


def test_the_heuristic_detects_sooner_when_trackers_fail():
    vanishing = FRAMES[:3] + [SCENE.background] * 21
    assert keyframes(FRAMES, BOXES, "heuristic") == [0, 20]
    assert 7 <= keyframes(vanishing, [*BOXES[:3], *[[]] * 21], "heuristic")[1] < 18


def test_the_policy_detects_sooner_when_something_comes_in():
    visited = [
        paste(frame.copy(), sprite(7), np.add([-70, 150, -20, 220], [8 * i, 0, 8 * i, 0]))
        for i, frame in enumerate(FRAMES)
    ]
    assert 7 <= keyframes(visited, BOXES, "rl")[1] < keyframes(FRAMES, BOXES, "rl")[1] <= 20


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
    monkeypatch.setattr(video_detector, "perf_counter", lambda: clock[0])
    knower = Knower(FRAMES, BOXES)

    def detect(frame):
        clock[0] += 0.3
        return knower(frame)

    for _ in VideoDetector(detect, fps=20).process([FRAMES[0]] * 200):
        clock[0] += 0.02
    assert 200 / clock[0] == pytest.approx(20, rel=0.07)
