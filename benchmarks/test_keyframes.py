"""Keyframe detection against detecting on every frame: average precision, and our own time."""

import numpy as np
import pytest

from benchmarks.identities import Replay, scores, spread, whole_clips
from fasttrack import Detections, VideoDetector
from fasttrack.detectors import DEFAULT_DETECTOR
from fasttrack.evaluation.metrics import ap50
from fasttrack.keyframes.aggregators import AGGREGATOR_NAMES
from tests.scenes import Scene

FRAMES = 300


@pytest.fixture(params=["yolox-nano", DEFAULT_DETECTOR])
def detector(request, yolox, quick):
    if request.param != "yolox-nano" and quick:
        pytest.skip("DETR is too slow for a quick run")
    return request.param, yolox if request.param == "yolox-nano" else request.param


def every_frame(replay_clip):
    found = [replay_clip.detections(position) for position in range(len(replay_clip))]
    replay_clip.detector.save()
    return found


@pytest.mark.parametrize(
    "options",
    [
        *({"aggregator": name, "scheduler": "fixed"} for name in AGGREGATOR_NAMES),
        *({"offline": offline} for offline in (False, True)),
    ],
    ids=[*AGGREGATOR_NAMES, "online", "offline"],
)
def test_average_precision(request, compare, data, suite, detector, footage_cache, options):
    clips = whole_clips(detector[1], footage_cache, None, suite("multi"))
    replay_clips, replay = (
        [replay_clip[:FRAMES] for replay_clip in clips.values()],
        Replay(confidence=0.1, **options),
    )
    baseline = scores(replay_clips, every_frame, ap50).mean()
    accuracy = f"AP50 {spread(scores(replay_clips, replay, ap50))} / {baseline:.3f}"
    replay.record(compare, request.node.callspec.id, accuracy)


@pytest.mark.parametrize("objects", [1, 100])
def test_own_time_by_number_of_objects(compare, objects):
    scene = Scene(frames=28, objects=objects, size=(1280, 720))
    frames = list(scene)
    video = VideoDetector(lambda _: Detections(scene.boxes[(video.frame_count - 1) % len(frames)]))
    compare(f"{objects} objects at 720p", lambda: list(video.process(frames)), per=len(frames))


def test_growth_with_new_boxes(compare):
    """Every keyframe has boxes that no earlier one had. The cost should be linear in them."""
    frames, random = list(Scene(frames=28, size=(1280, 720))), np.random.default_rng(0)

    def job(count):
        def detect(frame):
            corners = random.uniform(0, (1250, 690), (count, 2))
            return Detections(np.hstack([corners, corners + 24]), np.full(count, 0.9))

        video = VideoDetector(detect, scheduler="fixed", offline=True)
        return lambda: list(video.process(frames))

    compare("100 new boxes a keyframe", job(100), {"1,000": job(1000)}, per=len(frames))
