import numpy as np
import pytest
from PIL import Image

from fasttrack import Detections, VideoDetector
from fasttrack.core.boxes import paired_iou
from fasttrack.keyframes.offline import frame_store
from fasttrack.keyframes.schedulers import HeuristicScheduler
from tests.io.clips import write_video
from tests.keyframes.fakes import film, pipeline, results
from tests.scenes import Scene, texture

SCENE = Scene(frames=24, objects=3)
FRAMES, BOXES = list(SCENE), SCENE.boxes


def test_every_frame_comes_in_order_for_the_same_detector_calls():
    video = pipeline(FRAMES, BOXES, offline=True)
    steps = list(video.process(FRAMES))
    assert [step.index for step in steps] == list(range(24))
    assert [s.index for s in steps if s.is_keyframe] == video.detector.calls == [0, 5, 10, 15, 20]
    for step, boxes in zip(steps, BOXES, strict=True):
        assert step.detections.tracker_id.tolist() == [1, 2, 3]
        assert (step.detections.detected == step.is_keyframe).all()
        assert paired_iou(step.detections.xyxy, boxes).min() > 0.75


def test_an_object_is_found_before_its_first_detection():
    misses = [(0, 2), (5, 2)]
    assert len(results(pipeline(FRAMES, BOXES, misses), FRAMES)[8]) == 2
    found = results(pipeline(FRAMES, BOXES, misses, offline=True), FRAMES)[8]
    assert found.tracker_id.tolist() == [1, 2, 3]
    assert paired_iou(found.xyxy, BOXES[8]).min() > 0.75


def test_nothing_is_carried_back_over_a_cut():
    other = Scene(frames=24, objects=3)
    other.background = texture(320, 240, seed=9, colour=(40, 60, 200))
    frames = FRAMES[:8] + list(other)[8:15]
    found = results(pipeline(frames, BOXES, offline=True), frames)
    assert [each.tracker_id.tolist() for each in found] == [[1, 2, 3]] * 8 + [[4, 5, 6]] * 7


def test_a_reused_buffer_gives_the_same_result():
    def reusing():
        buffer = np.empty_like(FRAMES[0])
        for frame in FRAMES:
            buffer[:] = frame
            yield buffer

    expected = results(pipeline(FRAMES, BOXES, offline=True), FRAMES)
    assert results(pipeline(FRAMES, BOXES, offline=True), reusing()) == expected


def test_held_frames_come_out_before_a_read_error():
    def damaged():
        yield from FRAMES[:8]
        raise OSError("damaged")

    seen = []
    with pytest.raises(OSError, match="damaged"):
        for step in pipeline(FRAMES, BOXES, offline=True).process(damaged()):
            seen.append(step.index)
    assert seen == list(range(8))


@pytest.mark.parametrize("interval", [5, 1000])
def test_frames_that_cannot_be_read_again_are_bounded_in_bytes(interval, monkeypatch):
    monkeypatch.setattr(frame_store, "MAX_STORED_BYTES", 10 * FRAMES[0].nbytes)
    video = pipeline(FRAMES, BOXES, offline=True, interval=interval)
    for step in video.process(iter(FRAMES)):
        assert video.frame_count - step.index <= 11
        assert step.detections.tracker_id.tolist() == [1, 2, 3]
        assert paired_iou(step.detections.xyxy, BOXES[step.index]).min() > 0.7
    assert step.index == 23


def test_held_frames_come_out_before_an_error_of_the_detector():
    video, seen = pipeline(FRAMES, BOXES[:10], offline=True), []
    with pytest.raises(IndexError):
        seen.extend(video.process(FRAMES))
    assert [step.index for step in seen] == list(range(10))
    assert paired_iou(seen[9].detections.xyxy, BOXES[9]).min() > 0.75


def test_a_reused_buffer_in_timed_items_gives_each_step_its_own_picture():
    buffer = np.empty_like(FRAMES[0])
    items = ((i, i / 30, np.copyto(buffer, frame) or buffer) for i, frame in enumerate(FRAMES))
    steps = list(pipeline(FRAMES, BOXES, offline=True).process(items))
    np.testing.assert_array_equal([step.frame for step in steps], FRAMES)


def test_a_file_is_offline_by_default_and_its_pictures_are_read_again_on_demand(tmp_path):
    for index, frame in enumerate(FRAMES):
        Image.fromarray(frame[..., ::-1]).save(tmp_path / f"{index}.bmp")
    steps = list(pipeline(FRAMES, BOXES).process(tmp_path, start=2, stop=20))
    expected = results(pipeline(FRAMES, BOXES, offline=True), FRAMES[2:20])
    assert [step.detections for step in steps] == expected
    assert not any(step.is_loaded for step in steps)
    for step in (steps[5], steps[6], steps[17], steps[0]):
        np.testing.assert_array_equal(step.frame, FRAMES[step.index])


def test_the_wait_and_the_ids_hold_over_a_long_video():
    video, there_and_back = pipeline(FRAMES, BOXES, offline=True), FRAMES + FRAMES[-2:0:-1]
    for step in video.process(there_and_back * 12):
        assert video.frame_count - step.index < 400
        assert step.detections.tracker_id.tolist() == [1, 2, 3]
    assert video.update(FRAMES[0]).tracker_id.tolist() == [1, 2, 3]


def test_unrelated_photographs_each_get_their_own_objects(tmp_path):
    scenes = [Scene(frames=1, objects=1 + seed % 3, seed=seed) for seed in range(6)]
    for index, scene in enumerate(scenes):
        Image.fromarray(scene[0][..., ::-1]).save(tmp_path / f"photo{index}.png")
    video = pipeline([scene[0] for scene in scenes], [scene.boxes[0] for scene in scenes])
    for found, scene in zip(results(video, tmp_path), scenes, strict=True):
        np.testing.assert_allclose(found.xyxy, scene.boxes[0])


def test_an_object_that_returns_after_the_horizon_has_one_box_a_frame():
    still = [FRAMES[0].copy(), FRAMES[0].copy()]
    still[1][0, 0] ^= 1
    video = pipeline(still, [BOXES[0], BOXES[0, 1:]], offline=True, interval=450)
    found = results(video, [still[0]] * 451 + [still[1]] * 899 + [still[0]] * 9)
    assert all(len(set(each.tracker_id)) == len(each) for each in found)
    assert found[-1].tracker_id.tolist() == [1, 2, 3]


@pytest.mark.parametrize("count", [61, 62, 63, 64])
def test_a_quiet_file_is_looked_at_less_often_and_still_gives_every_frame(tmp_path, count):
    still, looked_at = film([[[40, 40, 90, 90]]])[0], []

    class Watched(HeuristicScheduler):
        def urgency(self, situation):
            looked_at.append(situation.frames)
            return super().urgency(situation)

    path = write_video(tmp_path / "still.mp4", [still] * count, fps=30, options={"bf": "0"})
    video = VideoDetector(lambda _: Detections([[40, 40, 90, 90]]), scheduler=Watched())
    steps = list(video.process(path))
    assert [(step.index, len(step.detections)) for step in steps] == [(i, 1) for i in range(count)]
    assert sum(looked_at) == count > 2 * len(looked_at)


@pytest.mark.parametrize("cut", [40, 41, 42, 43])
def test_a_cut_in_a_quiet_file_is_found_on_its_own_frame(tmp_path, cut):
    box = [40, 40, 90, 90]
    shots = film([[box]])[0], texture(320, 240, seed=9, colour=(200, 60, 40))
    path = write_video(tmp_path / "a.mp4", [shots[index >= cut] for index in range(70)], fps=30)

    def detect(frame):
        return Detections([box] * int(np.abs(frame - shots[0].astype(int)).mean() < 10))

    counts = [len(step.detections) for step in VideoDetector(detect).process(path)]
    assert counts == [1] * cut + [0] * (70 - cut)
