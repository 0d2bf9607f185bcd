import pickle
import threading

import pytest

from fasttrack import VideoDetector
from fasttrack.core.boxes import paired_iou
from fasttrack.keyframes.realtime import MAX_BACKLOG_FRAMES, LateDetection
from tests.keyframes.fakes import Knower
from tests.scenes import Scene, texture

SCENE = Scene(frames=24, objects=3, speed=4.0)
FRAMES, BOXES = list(SCENE), SCENE.boxes


class Gated(Knower):
    """Answers only once the test lets it."""

    gate = threading.Event()

    def __call__(self, frame):
        assert self.gate.wait(30)
        return super().__call__(frame)


@pytest.fixture
def video():
    Gated.gate.clear()
    yield VideoDetector(Gated(FRAMES, BOXES), realtime=True, scheduler="fixed", interval=100)
    Gated.gate.set()


def let_the_detector_finish():
    Gated.gate.set()
    for thread in threading.enumerate():
        if thread.name == "detector":
            thread.join()


def test_no_frame_waits_and_late_boxes_are_carried_to_the_present(video):
    buffer = FRAMES[0].copy()
    for frame in FRAMES[:15]:
        buffer[:] = frame
        assert len(video.update(buffer)) == 0
    let_the_detector_finish()
    found = video.update(FRAMES[15])
    assert video.is_keyframe and video.detector.calls == [0]
    assert paired_iou(BOXES[0], BOXES[15]).max() < 0.2
    assert paired_iou(found.xyxy, BOXES[15]).min() > 0.7


def test_a_result_from_before_a_cut_is_dropped(video):
    other = texture(320, 240, seed=9, colour=(40, 60, 200))
    video.update(FRAMES[0])
    video.update(other)
    let_the_detector_finish()
    assert len(video.update(other)) == 0
    assert not video.is_keyframe


def test_a_copy_asks_for_the_running_detection_again(video):
    video.update(FRAMES[0])
    twin = pickle.loads(pickle.dumps(video))
    twin.update(FRAMES[1])
    let_the_detector_finish()
    assert len(twin.update(FRAMES[2])) == 3
    assert twin.detector.calls == [1]


def test_the_detectors_error_reaches_the_caller():
    video = VideoDetector(lambda frame: 1 / 0, realtime=True)
    video.update(FRAMES[0])
    let_the_detector_finish()
    with pytest.raises(ZeroDivisionError):
        video.update(FRAMES[1])


def test_the_backlog_is_bounded(video):
    late = LateDetection(video.detector, "kcf", FRAMES[0])
    for _ in range(500):
        late.pass_frame(FRAMES[0])
        assert len(late._backlog) < MAX_BACKLOG_FRAMES
