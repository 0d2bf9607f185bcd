import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

from fasttrack import Detections, VideoDetector, box_iou
from fasttrack.core.boxes import paired_iou
from fasttrack.keyframes.aggregators import AGGREGATOR_NAMES
from fasttrack.keyframes.schedulers import SCHEDULER_NAMES
from tests.formats import FORMATS
from tests.keyframes.fakes import Knower, pipeline, results
from tests.scenes import Scene, paste, resize, sprite, texture

SCENE = Scene(frames=24, objects=3)
FRAMES, BOXES = list(SCENE), SCENE.boxes


@pytest.mark.parametrize("aggregator", AGGREGATOR_NAMES)
@pytest.mark.parametrize("scheduler", SCHEDULER_NAMES)
def test_every_object_is_followed_under_one_id(scheduler, aggregator):
    video = pipeline(FRAMES, BOXES, scheduler=scheduler, aggregator=aggregator)
    for frame, boxes in zip(FRAMES, BOXES, strict=True):
        found = video.update(frame)
        assert found.tracker_id.tolist() == [1, 2, 3]
        assert found.labels == ["thing"] * 3
        assert paired_iou(found.xyxy, boxes).min() > 0.7
        assert (found.detected == video.is_keyframe).all()
        assert ((found.tracking_score > 0.3) & (found.tracking_score <= 1)).all()
    assert np.diff(video.detector.calls).max() <= 5
    assert video.keyframe_count == len(video.detector.calls) <= len(FRAMES) / 2


def test_steps_and_stage_times():
    video = pipeline(FRAMES, BOXES)
    steps = list(video.process(iter(FRAMES)))
    assert [step.index for step in steps] == list(range(24))
    assert [step.index for step in steps if step.is_keyframe] == [0, 5, 10, 15, 20]
    assert all(step.frame is frame for step, frame in zip(steps, FRAMES, strict=True))
    assert steps[15].time == pytest.approx(0.5)
    assert video.frame_count == 24
    assert all(seconds > 0 for seconds in video.stage_seconds.values())


def test_process_reads_a_path_and_gives_what_update_gives(tmp_path):
    for index, frame in enumerate(FRAMES[:8]):
        Image.fromarray(frame[..., ::-1]).save(tmp_path / f"{index}.bmp")
    video = pipeline(FRAMES, BOXES)
    assert results(pipeline(FRAMES, BOXES, offline=False), tmp_path) == [
        video.update(f) for f in FRAMES[:8]
    ]


@pytest.mark.parametrize("aggregator", AGGREGATOR_NAMES)
@pytest.mark.parametrize("interval", [1, 5])
def test_an_object_missed_on_one_keyframe_keeps_its_id(aggregator, interval):
    video = pipeline(FRAMES, BOXES, [(10, 1)], aggregator=aggregator, interval=interval)
    found = results(video, FRAMES)
    assert found[10].detected.sum() == 2
    assert found[15].tracker_id.tolist() == [1, 2, 3]
    if aggregator != "none":
        assert found[10].tracker_id.tolist() == [1, 2, 3]
        assert found[10].confidence[1] < found[10].confidence[0]


@pytest.mark.parametrize("aggregator", AGGREGATOR_NAMES)
def test_an_object_that_is_no_longer_detected_ends(aggregator):
    scene = Scene(frames=40, objects=2)
    frames, misses = list(scene), [(index, 0) for index in range(6, 40)]
    found = results(pipeline(frames, scene.boxes, misses, aggregator=aggregator), frames)
    assert found[-1].tracker_id.tolist() == [2]


def test_an_object_that_leaves_the_frame_ends():
    boxes = [[[250 + 6 * i, 100, 290 + 6 * i, 140]] for i in range(20)]
    frames = [paste(texture(320, 240, contrast=0.5), sprite(), box[0]) for box in boxes]
    found = results(pipeline(frames, boxes), frames)
    assert len(found[3]) == 1
    assert all(len(late) == 0 for late in found[15:])
    assert all((each.xyxy[:, 2] <= 320).all() for each in found)


def test_an_object_that_was_hidden_gets_its_id_back():
    background = texture(320, 240, contrast=0.5)
    boxes = [[[20 + 4 * i, 100, 60 + 4 * i, 140]] if not 12 < i < 38 else [] for i in range(45)]
    frames = [paste(background.copy(), sprite(), b[0]) if b else background for b in boxes]
    found = results(pipeline(frames, boxes), frames)
    assert len(found[30]) == 0
    assert found[-1].tracker_id.tolist() == [1]


def test_a_cut_forces_a_keyframe_and_ends_old_ids():
    other = Scene(frames=24, objects=3)
    other.background = texture(320, 240, seed=9, colour=(40, 60, 200))
    frames = FRAMES[:7] + list(other)[7:12]
    steps = list(pipeline(frames, BOXES).process(frames))
    assert [step.index for step in steps if step.is_keyframe] == [0, 5, 7]
    assert steps[6].detections.tracker_id.tolist() == [1, 2, 3]
    assert steps[7].detections.tracker_id.tolist() == [4, 5, 6]


def test_a_keyframe_with_no_detections_differs_from_a_tracked_frame():
    video = pipeline(FRAMES, BOXES, [(5, k) for k in range(3)], aggregator="none")
    steps = list(video.process(FRAMES[:6]))
    assert (steps[4].is_keyframe, len(steps[4].detections)) == (False, 3)
    assert (steps[5].is_keyframe, len(steps[5].detections)) == (True, 0)
    empty = steps[5].detections
    assert (empty.xyxy.shape, empty.tracker_id.dtype) == ((0, 4), np.int64)


@pytest.mark.parametrize("offline", [False, True])
@pytest.mark.parametrize("scheduler", SCHEDULER_NAMES)
def test_a_video_with_no_objects(scheduler, offline):
    video = VideoDetector(lambda frame: Detections.empty(), scheduler=scheduler, offline=offline)
    assert [len(found) for found in results(video, FRAMES)] == [0] * 24
    assert results(video, []) == []


def test_ids_have_no_gaps_and_are_separate_for_each_pipeline():
    def detect(frame):
        return Detections(BOXES[0], [0.9, 0.05, 0.9])

    first, second = VideoDetector(detect), VideoDetector(detect)
    assert first.update(FRAMES[0]).tracker_id.tolist() == [1, 2]
    assert second.update(FRAMES[0]).tracker_id.tolist() == [1, 2]
    assert results(first, FRAMES[:1])[0].tracker_id.tolist() == [3, 4]
    first.reset()
    assert first.update(FRAMES[0]).tracker_id.tolist() == [1, 2]


def test_classes_are_filtered():
    def detect(frame):
        return Detections(BOXES[0], class_id=[0, 1, 2], class_names=["cat", "dog", "eel"])

    assert VideoDetector(detect, classes=["eel", "cat"]).update(FRAMES[0]).labels == ["cat", "eel"]


@pytest.mark.parametrize("name", [name for name in FORMATS if name != "float16"])
def test_every_form_of_frame_gives_the_same_result(name):
    expected = results(pipeline(FRAMES, BOXES), FRAMES[:7])
    found = results(pipeline(FRAMES, BOXES), map(FORMATS[name], FRAMES[:7]))
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours.xyxy, theirs.xyxy, atol=0.05)


@pytest.mark.parametrize("offline", [False, True])
@pytest.mark.parametrize("at", [7, 10])
def test_a_change_of_frame_size_keeps_the_objects(at, offline):
    frames = FRAMES[:at] + [resize(frame, 640, 360) for frame in FRAMES[at:]]
    boxes = np.concatenate([BOXES[:at], BOXES[at:] * (2, 1.5, 2, 1.5)])
    found = results(pipeline(frames, boxes, offline=offline), frames)
    for each, true in zip(found, boxes, strict=True):
        assert each.tracker_id.tolist() == [1, 2, 3]
        assert paired_iou(each.xyxy, true).min() > 0.6


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda v: pickle.loads(pickle.dumps(v))])
def test_a_copy_resumes_with_identical_results(duplicate):
    video = pipeline(
        FRAMES, BOXES, [(5, 0)], scheduler=SCHEDULER_NAMES[-1], aggregator=AGGREGATOR_NAMES[-1]
    )
    for frame in FRAMES[:7]:
        video.update(frame)
    twin = duplicate(video)
    assert [twin.update(f) for f in FRAMES[7:]] == [video.update(f) for f in FRAMES[7:]]


def test_state_of_another_version_is_refused():
    stored = pipeline(FRAMES, BOXES).__getstate__() | {"version": 99}
    with pytest.raises(ValueError, match="version 99"):
        VideoDetector.__new__(VideoDetector).__setstate__(stored)


def test_calls_from_several_threads_are_serialised():
    video, alone = pipeline(FRAMES, BOXES), pipeline(FRAMES, BOXES)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(video.update, [FRAMES[0]] * 40))
    for _ in range(40):
        alone.update(FRAMES[0])
    assert video.update(FRAMES[1]) == alone.update(FRAMES[1])


def test_changing_a_result_does_not_change_the_pipeline():
    video, expected = pipeline(FRAMES, BOXES), results(pipeline(FRAMES, BOXES), FRAMES)
    for frame, same in zip(FRAMES, expected, strict=True):
        found = video.update(frame)
        assert found == same
        found.xyxy[:] = found.confidence[:] = found.class_id[:] = found.tracking_score[:] = -1


@pytest.mark.parametrize("bad", [None, np.zeros(5), np.full((240, 320, 3), np.nan)])
def test_a_bad_frame_is_refused_and_spoils_nothing(bad):
    video, expected = pipeline(FRAMES, BOXES), results(pipeline(FRAMES, BOXES), FRAMES[:8])
    found = [video.update(frame) for frame in FRAMES[:3]]
    with pytest.raises((TypeError, ValueError)):
        video.update(bad)
    assert found + [video.update(frame) for frame in FRAMES[3:8]] == expected


@pytest.mark.parametrize(
    ("result", "message"),
    [
        (None, "must return Detections, got NoneType"),
        (Detections([[0, 0, np.nan, 9]]), "nan"),
        (Detections([[0, 0, 9, 9]], [87.0]), "87.0"),
        (Detections(np.tile([0, 0, 9, 9], (2001, 1))), "2001 boxes"),
    ],
)
def test_a_bad_result_is_refused_and_the_detector_is_asked_again(result, message):
    answers = iter([result, Detections(BOXES[1])])
    video = VideoDetector(lambda frame: next(answers))
    with pytest.raises((TypeError, ValueError), match=message):
        video.update(FRAMES[0])
    assert len(video.update(FRAMES[1])) == 3


def test_odd_boxes_are_tracked_and_impossible_ones_dropped():
    odd = [[-20, -20, 30, 30], [0, 0, 320, 240], [10, 200, 310, 203], [150, 20, 152, 22]]
    impossible = [[400, 0, 450, 50], [50, 50, 40, 40], [70, 70, 70, 90]]
    video = VideoDetector(lambda frame: Detections(odd + impossible), aggregator="rule")
    found = results(video, [FRAMES[0]] * 9)
    assert all(each.tracker_id.tolist() == [1, 2, 3, 4] for each in found)
    assert box_iou(found[-1].xyxy, [[0, 0, 30, 30]]).max() > 0.8


@pytest.mark.parametrize("offline", [False, True])
def test_random_detections_never_break_the_result(offline):
    random = np.random.default_rng(0)

    def detect(frame):
        corners = random.uniform(-40, 330, (random.integers(8), 2))
        xyxy = np.hstack([corners, corners + np.exp(random.uniform(-1, 6, corners.shape))])
        return Detections(xyxy, random.random(len(xyxy)), random.integers(-2, 3, len(xyxy)))

    video = VideoDetector(detect, interval=3, confidence=0.0, offline=offline)
    found = results(video, FRAMES * 4)
    for each in found:
        assert (each.xyxy[:, 2:] > each.xyxy[:, :2]).all()
        assert ((each.confidence >= 0) & (each.confidence <= 1)).all()
        assert len(set(each.tracker_id)) == len(each)
    ids = np.unique(np.concatenate([each.tracker_id for each in found]))
    assert ids.tolist() == list(range(1, len(ids) + 1))


def test_state_does_not_grow_with_the_number_of_objects_that_have_been():
    video = VideoDetector(lambda frame: Detections(BOXES[0]))
    for _ in range(150):
        found = results(video, FRAMES[:1])[0]
    assert found.tracker_id.tolist() == [448, 449, 450]
    assert len(video._driver.loop.linker.tracks) == 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"interval": 0}, "interval.*0"),
        ({"interval": 2.5}, "interval.*2.5"),
        ({"confidence": 40}, "confidence.*40"),
        ({"confidence": np.nan}, "confidence.*nan"),
        ({"fps": 0}, "fps.*0"),
        ({"effort": -1}, "effort.*-1"),
        ({"memory": np.nan}, "memory.*nan"),
        ({"crops": True}, "give size"),
        ({"fps": 9, "realtime": True}, "pick one"),
        ({"offline": True, "realtime": True}, "pick one"),
        ({"scheduler": "smart"}, "'smart'.*fixed, heuristic"),
        ({"scheduler": "smart", "fps": 9}, "'smart'"),
        ({"aggregator": "mean"}, "'mean'.*none, rule"),
        ({"tracker": "csrt"}, "'csrt'.*kcf"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        VideoDetector(Knower([], []), **options)


def test_process_refuses_one_frame_and_a_missing_file(tmp_path):
    video = pipeline(FRAMES, BOXES)
    with pytest.raises(TypeError, match="update"):
        video.process(FRAMES[0])
    with pytest.raises(TypeError, match="update"):
        video.process(FORMATS["bgra"](FRAMES[0]))
    with pytest.raises(FileNotFoundError, match="nowhere"):
        video.process(tmp_path / "nowhere.mp4")
    assert len(results(video, np.array(FRAMES[:3]))) == 3
