import pytest

from fasttrack import VideoDetector
from fasttrack.keyframes import video_detector
from fasttrack.keyframes.schedulers import LONGEST_PACED_INTERVAL, PacedScheduler
from tests.keyframes.fakes import Knower, pipeline, results
from tests.scenes import Scene

SCENE = Scene(frames=24, objects=3, speed=1.0)
FRAMES, BOXES = list(SCENE), SCENE.boxes


@pytest.mark.parametrize("scheduler", ["heuristic", "rl"])
def test_lost_objects_bring_the_keyframe_forward(scheduler):
    def second_keyframe(frames, boxes):
        video = pipeline(frames, boxes, scheduler=scheduler, interval=20)
        results(video, frames)
        return video.detector.calls[1] if frames is FRAMES else video.keyframe_count

    vanishing = FRAMES[:3] + [SCENE.background] * 11
    assert second_keyframe(FRAMES, BOXES) >= 14
    assert second_keyframe(vanishing, [*BOXES[:3], *[[]] * 11]) == 2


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
