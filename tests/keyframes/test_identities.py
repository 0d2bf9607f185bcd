"""One id for each object, under the default settings."""

import numpy as np
import pytest

from fasttrack import Detections, LineCounter, VideoDetector
from fasttrack.core.boxes import paired_iou
from tests.keyframes.fakes import Knower, film, ids_of, results
from tests.scenes import Scene, paste, resize, sprite, texture

SCENE = Scene(frames=60, objects=3)
FRAMES, BOXES = list(SCENE), SCENE.boxes
MODES = pytest.mark.parametrize("offline", [False, True], ids=["online", "offline"])


def run(frames, boxes, **options):
    return results(VideoDetector(Knower(frames, boxes), **options), frames)


def half_flashed(frame):
    return np.vstack([np.full_like(frame[:120], 255), frame[120:]])


@MODES
@pytest.mark.parametrize("interval", [None, 1])
@pytest.mark.parametrize(
    "spoil",
    [np.zeros_like, lambda f: np.minimum(4.0 * f, 255).astype(np.uint8), half_flashed],
    ids=["black", "bright", "half flashed"],
)
def test_ids_outlast_a_spoilt_frame(spoil, interval, offline):
    frames, boxes = [*FRAMES[:15], spoil(FRAMES[15]), *FRAMES[16:30]], list(BOXES)
    boxes[15] = []
    found = run(frames, boxes, interval=interval, offline=offline)
    assert ids_of(found) == {1, 2, 3} == ids_of(found[-1:])


@MODES
def test_ids_outlast_a_switch_to_infrared(offline):
    gray = [
        (0.7 * f.mean(axis=2, keepdims=True) + 40).astype(np.uint8).repeat(3, 2) for f in FRAMES
    ]
    found = run(FRAMES[:20] + gray[20:], BOXES, offline=offline)
    assert ids_of(found) == {1, 2, 3} == ids_of(found[-1:])


@MODES
@pytest.mark.parametrize("length", [10, 30])
def test_no_id_crosses_a_dissolve(length, offline):
    other = Scene(frames=60, objects=3)
    other.background = texture(320, 240, seed=9, colour=(90, 110, 160))
    shares = np.clip((np.arange(60) - 14) / length, 0, 1)
    frames = [
        ((1 - s) * a + s * b).astype(np.uint8)
        for s, a, b in zip(shares, FRAMES, other, strict=True)
    ]
    found = run(frames, BOXES, offline=offline)
    assert len(found[10]) == len(found[-1]) == 3
    assert not ids_of(found[:14]) & ids_of(found[-10:])


@MODES
@pytest.mark.parametrize("hidden_seconds", [3, 150])
def test_a_parked_object_keeps_its_id_while_it_is_hidden(hidden_seconds, offline):
    van = [130, 90, 190, 140]
    parked = paste(SCENE.background.copy(), sprite(), van)
    covered = paste(parked.copy(), sprite(4), [110, 70, 210, 160])
    frames = [parked] * 20 + [covered] * 30 + [parked] * 20
    times = np.cumsum([0.1] * 20 + [hidden_seconds / 30] * 30 + [0.1] * 20)
    video = VideoDetector(Knower([parked, covered], [[van], []]), offline=offline)
    found = results(video, list(zip(range(70), times, frames, strict=True)))
    assert ids_of(found) == {1} == ids_of(found[-1:])


@MODES
@pytest.mark.parametrize(("memory", "ids"), [(3.0, {1, 2}), (0.5, {1, 2, 3})])
def test_memory_is_in_seconds(memory, ids, offline):
    boxes = [[[10 + 4 * i, top, 50 + 4 * i, top + 40] for top in (20, 150)] for i in range(70)]
    boxes[12:55] = [each[:1] for each in boxes[12:55]]
    frames = film(boxes)
    timed = [(i, i / 20, frame) for i, frame in enumerate(frames)]
    video = VideoDetector(Knower(frames, boxes), memory=memory, offline=offline)
    assert ids_of(results(video, timed)) == ids


@MODES
@pytest.mark.parametrize("interval", [None, 1])
@pytest.mark.parametrize("empty_frames", [0, 40])
def test_a_ball_whose_boxes_never_overlap_has_one_id(empty_frames, interval, offline):
    folded = np.abs((np.arange(40)[:, None] * (54, 26) + (0, 90)) % (1200, 640) - (600, 320)) + 8
    boxes = [[]] * empty_frames + [[[*corner, *corner + 24]] for corner in folded]
    found = run(film(boxes, size=(640, 360)), boxes, interval=interval, offline=offline)
    assert ids_of(found) == {1}
    if interval == 1:
        for each, (box,) in list(zip(found, boxes, strict=True))[empty_frames:]:
            assert paired_iou(each.xyxy[each.detected], [box]) > 0.75


@MODES
def test_a_false_detection_shows_briefly_live_and_never_in_a_file(offline):
    knower = Knower(FRAMES, BOXES)

    def detect(frame):
        found = knower(frame)
        ghost = [[140, 190, 180, 230]] * (len(knower.calls) == 4)
        return Detections([*found.xyxy, *ghost], [0.9] * (3 + len(ghost)))

    found = results(VideoDetector(detect, offline=offline), FRAMES)
    shown = sum(len(each) > 3 for each in found)
    assert shown == 0 if offline else 1 <= shown <= 2


@MODES
def test_a_van_is_not_both_a_car_and_a_truck(offline):
    knower, random = Knower(FRAMES, BOXES), np.random.default_rng(0)

    def detect(frame):
        van = knower(frame).xyxy[0]
        return Detections(
            [van, van + 1], random.uniform(0.5, 0.9, 2), [0, 1], class_names=["car", "truck"]
        )

    found = results(VideoDetector(detect, offline=offline), FRAMES)
    assert [each.tracker_id.tolist() for each in found] == [[1]] * 60
    assert not offline or len({each.labels[0] for each in found}) == 1


def test_a_file_has_no_holes():
    misses = [(index, 1) for index in range(12, 45)]
    found = results(VideoDetector(Knower(FRAMES, BOXES, misses), offline=True), FRAMES)
    assert [each.tracker_id.tolist() for each in found] == [[1, 2, 3]] * 60
    assert min(each.confidence.min() for each in found) >= 0.4


@MODES
def test_boxes_follow_a_camera_that_shakes_and_zooms(offline):
    random, world = np.random.default_rng(0), texture(900, 700, seed=3, grain=12)
    places = np.array([[380, 280, 400, 320], [470, 340, 490, 380]], float)
    for seed, place in enumerate(places):
        paste(world, sprite(seed), place)
    frames, boxes = [], []
    for index in range(40):
        half = np.round(np.array([200, 150]) * 0.985**index).astype(int)
        left, top = corner = (440, 330) - half + random.integers(-14, 15, 2)
        frames.append(resize(world[top : top + 2 * half[1], left : left + 2 * half[0]], 400, 300))
        boxes.append((places - np.tile(corner, 2)) * np.tile((200, 150) / half, 2))
    found = run(frames, boxes, scheduler="fixed", interval=13, offline=offline)
    for each, true in zip(found, boxes, strict=True):
        assert each.tracker_id.tolist() == [1, 2]
        assert paired_iou(each.xyxy, true).min() > 0.7


@MODES
def test_neighbours_that_meet_and_turn_back_are_told_apart(offline):
    gaps = np.abs(np.arange(-24, 25)) * 4
    boxes = [[[140 - gap, 100, 180 - gap, 150], [144 + gap, 100, 184 + gap, 150]] for gap in gaps]
    frames = film(boxes, seeds=(1, 2))
    misses = [(index, 0) for index, gap in enumerate(gaps) if gap < 14]
    found = results(VideoDetector(Knower(frames, boxes, misses), offline=offline), frames)
    assert found[-1].tracker_id.tolist() == [1, 2]
    assert paired_iou(found[-1].xyxy, boxes[-1]).min() > 0.6


def test_two_runs_at_once_are_separate():
    backwards = FRAMES[::-1]
    video = VideoDetector(Knower(FRAMES, BOXES))
    pairs = list(zip(video.process(FRAMES), video.process(backwards), strict=True))
    assert ids_of(first.detections for first, _ in pairs) == {1, 2, 3}
    assert ids_of(second.detections for _, second in pairs) == {4, 5, 6}


def timed(frames, fps):
    return [(index, index / fps, frame) for index, frame in enumerate(frames)]


def crossings(steps):
    line = LineCounter((160, 0), (160, 240))
    for step in steps:
        line.update(step)
    line.finish()
    return sorted([line.in_count, line.out_count])


def passing_cars(count, frames_in_view, pause):
    """Each frame's box of one of several cars that cross from left to right in turn, or none."""
    lefts = np.linspace(-60, 320, frames_in_view + 2)[1:-1]
    return ([[]] * pause + [[[left, 170, left + 60, 205]] for left in lefts.round()]) * count


@MODES
def test_no_moving_object_keeps_its_id_over_a_gap_in_the_recording(offline):
    frames = [(i, i / 30 + 7 * (i >= 30), frame) for i, frame in enumerate(FRAMES)]
    found = results(VideoDetector(Knower(FRAMES, BOXES), offline=offline), frames)
    assert (ids_of(found[:30]), ids_of(found[30:])) == ({1, 2, 3}, {4, 5, 6})


@MODES
@pytest.mark.parametrize(("fps", "frames_in_view"), [(5, 6), (25, 12), (25, 25)])
def test_like_cars_that_pass_quickly_are_each_counted_once(fps, frames_in_view, offline):
    cars = passing_cars(6, frames_in_view, pause=fps * 3 // 5) + [[]] * 3
    walk = np.abs(np.arange(len(cars)) % 400 - 200) + 30
    boxes = [[[x, 20, x + 25, 90], *car] for x, car in zip(walk * 0.4, cars, strict=True)]
    frames = film(boxes)
    video = VideoDetector(Knower(frames, boxes), offline=offline)
    assert crossings(video.process(timed(frames, fps))) == [0, 6]


@MODES
def test_a_parked_object_that_is_slowly_covered_keeps_its_id(offline):
    car, frames, boxes = [130, 100, 190, 140], [], []
    for right in [0] * 45 + [*range(100, 210, 3)] + [210] * 120 + [*range(210, 100, -3)] + [0] * 20:
        frames.append(paste(SCENE.background.copy(), sprite(), car))
        if right:
            paste(frames[-1], sprite(4), [right - 100, 80, right, 160])
        boxes.append([[max(right, 130), 100, 190, 140]] if right < 165 else [])
    found = results(VideoDetector(Knower(frames, boxes), offline=offline), frames)
    assert ids_of(found) == {1} == ids_of(found[-1:])


@MODES
def test_ids_go_on_when_the_scene_comes_back_from_behind_a_cover(offline):
    frames, boxes = [frame.copy() for frame in FRAMES], list(BOXES)
    for index in (15, 16, 35, 36):
        frames[index][:, :230], boxes[index] = texture(230, 240, seed=index // 30 + 7), []
    found = run(frames, boxes, offline=offline)
    assert ids_of(found) == {1, 2, 3} == ids_of(found[-1:])


@MODES
def test_a_jolt_of_the_camera_is_no_crossing(offline):
    world = paste(texture(400, 300, seed=3, grain=12), sprite(), [125, 100, 165, 140])
    jolts = [(25, 30) if index % 20 in (10, 11) else (0, 0) for index in range(70)]
    frames = [np.roll(world, jolt, (1, 0))[:240, :320].copy() for jolt in jolts]
    boxes = [[np.add([125, 100, 165, 140], jolt * 2)] for jolt in jolts]
    steps = list(VideoDetector(Knower(frames, boxes), offline=offline).process(frames))
    assert ids_of(step.detections for step in steps) == {1} and crossings(steps) == [0, 0]


@MODES
def test_a_sure_track_lives_through_weak_boxes_of_another_class(offline):
    knower = Knower(FRAMES, BOXES)

    def detect(frame):
        xyxy, is_weak = knower(frame).xyxy, 15 <= knower.calls[-1] < 45
        return Detections(xyxy, [0.15 if is_weak else 0.9, 0.9, 0.9], [int(is_weak), 0, 0])

    found = results(VideoDetector(detect, offline=offline), FRAMES)
    assert [each.tracker_id.tolist() for each in found] == [[1, 2, 3]] * 60


@MODES
def test_masks_and_data_stay_with_their_objects(offline):
    sv, knower = pytest.importorskip("supervision"), Knower(FRAMES, BOXES)

    def detect(frame):
        order = np.roll(np.arange(3), len(knower.calls))
        mask = np.arange(240)[:, None].repeat(320, 1) == order[:, None, None]
        return sv.Detections(knower(frame).xyxy[order], mask, data={"number": order})

    for each in results(VideoDetector(detect, offline=offline), FRAMES):
        assert each.data["number"].tolist() == [0, 1, 2]
        assert each.data["mask"][:, :, 0].argmax(axis=1).tolist() == [0, 1, 2]


@MODES
@pytest.mark.parametrize(("name", "count"), [("bus", 1), ("person", 3)])
def test_the_halves_of_a_long_vehicle_are_no_further_objects(name, count, offline):
    boxes = [[[20 + 2 * index, 80, 160 + 2 * index, 130]] for index in range(50)]
    frames, random = film(boxes), np.random.default_rng(0)
    knower = Knower(frames, boxes)

    def detect(frame):
        xyxy = knower(frame).xyxy + np.array([(0, 0, 0, 0), (0, 0, -75, 0), (75, 0, 0, 0)])
        return Detections(xyxy, random.uniform(0.6, 0.9, 3), class_names=[name])

    assert len(ids_of(results(VideoDetector(detect, offline=offline), frames))) == count
