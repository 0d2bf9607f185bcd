import pickle

import numpy as np
import pytest

import fasttrack as ft
from fasttrack.core.boxes import paired_iou
from fasttrack.trackers.annotate import Annotator, Mark
from tests.io.clips import write_video
from tests.scenes import Scene, paste, sprite
from tests.trackers.annotate.clips import Clip, annotate, visible


def test_objects_with_marks_of_their_own():
    scene = Scene(40, objects=2)
    marked = [(25, 0), (10, 0), (18, 0), (30, 1)]
    annotator = Annotator([Mark(f, k + 5, scene.boxes[f, k]) for f, k in marked], "kcf", back_to=3)
    clip, prepared, indices = Clip(scene), [], []
    for index, _, _, found, _ in annotator.process(clip, on_prepare=lambda: prepared.append(1)):
        indices.append(index)
        assert found.tracker_id.tolist() == [5, 6]
        assert found.detected.tolist() == [(index, k) in marked for k in (0, 1)]
        assert found.visible.all()
        assert paired_iou(found.xyxy, scene.boxes[index]).min() > 0.7
        assert np.array_equal(found.xyxy[found.detected], scene.boxes[index][found.detected])
    assert indices == list(range(3, 40))
    assert len(prepared) == annotator.frames_to_prepare
    assert clip.most_alive <= 4


def test_a_jump_is_covered_from_the_other_side():
    scene = Scene(30, speed=0.5, side=30)
    scene.boxes[:15] -= (100, 0, 100, 0)
    marks = [Mark(f, 1, scene.boxes[f, 0]) for f in (0, 29)]
    boxes = [found.xyxy[0] for *_, found, _ in Annotator(marks, "kcf").process(Clip(scene))]
    assert paired_iou(boxes, scene.boxes[:, 0]).min() > 0.7


def test_bad_marks():
    with pytest.raises(ValueError, match="no box"):
        Annotator([])
    with pytest.raises(ValueError, match="frame -1"):
        Annotator([Mark(-1, 1, [0, 0, 9, 9])])
    with pytest.raises(ValueError, match="frame 9"):
        list(Annotator([Mark(f, 1, [0, 0, 9, 9]) for f in (0, 9)], "kcf").process(Clip(Scene(5))))
    with pytest.raises(ValueError, match="object 2 has no box"):
        Annotator([Mark(0, 1, [0, 0, 9, 9]), Mark.absent(3, 2)])
    with pytest.raises(ValueError, match="twice"):
        Annotator([Mark(0, 1, [0, 0, 9, 9]), Mark.absent(0, 1)])


def test_steps_are_the_one_record(tmp_path, monkeypatch):
    monkeypatch.setattr("fasttrack.trackers.annotate.results.MAX_HELD_BYTES", 0)
    scene = Scene(8)
    video = write_video(tmp_path / "a.mp4", scene)
    annotator = Annotator([Mark(f, 3, scene.boxes[f, 0], label="dog") for f in (0, 5)], "kcf")
    reader = ft.VideoReader(video)
    steps = list(annotator.process(reader))
    assert not steps[2].is_loaded
    for step, picture in zip(steps, ft.read_frames(video), strict=True):
        index, _, frame, found, _ = step
        assert type(step) is ft.Step
        assert (index, found.labels, step.source) == (step.index, ["dog"], reader)
        assert np.array_equal(frame, picture)
    assert pickle.loads(pickle.dumps(steps[1])).detections == steps[1].detections
    assert annotator.process(video).to_pandas().frame.tolist() == list(range(8))


@pytest.mark.parametrize("tracker", ["kcf", "cpd"])
def test_an_object_is_absent_from_its_mark_to_its_next_box(tracker):
    scene = Scene(16)
    marks = [Mark(f, 1, scene.boxes[f, 0]) for f in (2, 9)]
    marks += [Mark.absent(f, 1) for f in (5, 12, 99)]
    boxes = annotate(scene, marks, tracker, back_to=0)[1]
    assert visible(boxes) == [0, 1, 2, 3, 4, 9, 10, 11]


def test_a_keyframe_keeps_the_object_in_view_until_its_next_mark():
    scene = Scene(20, speed=0.5)
    frames = [scene.background if 5 <= n < 12 else scene[n] for n in range(20)]
    for kind, expected in [("box", False), ("keyframe", True)]:
        marks = [Mark(f, 1, scene.boxes[f, 0], kind) for f in (0, 19)]
        assert (8 in visible(annotate(frames, marks, "kcf")[1])) is expected


@pytest.mark.parametrize("tracker", ["kcf", "cpd"])
def test_twins_never_share_an_object(tracker):
    """One slides behind the other and stays there."""
    background, front = Scene(1, 0).background, np.array([100.0, 90, 148, 138])
    behind = [front + np.tile([max(70 - 4 * n, 0), 0], 2) for n in range(36)]
    frames = [paste(paste(background.copy(), sprite(), box), sprite(), front) for box in behind]
    boxes = annotate(frames, [Mark(0, 1, front), Mark(0, 2, behind[0])], tracker)
    both = sorted(set(visible(boxes[1])) & set(visible(boxes[2])))
    assert both[:5] == list(range(5))
    assert paired_iou(boxes[1][both], boxes[2][both]).max() < 0.5
    assert paired_iou(np.fmax(boxes[1][-1], boxes[2][-1]), front) > 0.6


def test_objects_marked_on_top_of_each_other_may_stay_so():
    scene = Scene(10)
    box = scene.boxes[0, 0]
    boxes = annotate(scene, [Mark(0, 1, box), Mark(0, 2, box + 3)])
    assert visible(boxes[1]) == visible(boxes[2]) == list(range(10))


def test_a_plain_tracker_stops_at_a_distractor():
    scene = Scene(10)
    marks = [Mark(0, 1, scene.boxes[0, 0]), Mark.distractor(6, 1, scene.boxes[6, 0])]
    assert visible(annotate(scene, marks, "kcf")[1]) == list(range(6))
