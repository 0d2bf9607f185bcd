"""Jolts of the camera, gaps in time and riders change no count."""

import numpy as np
import pytest

from fasttrack import Detections, LineCounter, ObjectLog, Step, ZoneCounter, load_detector
from tests.jobs.steps import steps_along, take_all

FRAMES = 60
# One stands just above the line and the zone, one just inside it, and one drives through both.
PATHS = np.array([[(50, 85), (150, 185), (100, 20 + 4 * n)] for n in range(FRAMES)], float)


def line():
    return LineCounter((0, 100), (300, 100))


def zone():
    return ZoneCounter([(0, 100), (300, 100), (300, 200), (0, 200)], anchor="center")


def filmed(offsets, is_known=True, error=0.0):
    """The steps of `PATHS` when the picture is moved by these offsets."""
    steps = list(steps_along(*(PATHS + offsets[:, None]).swapaxes(0, 1), fps=25))
    for step, shift in zip(steps, np.diff(offsets, axis=0, prepend=offsets[:1]), strict=True):
        step.camera = (1.0, 1.0, *(shift + error * shift.any()).tolist()) if is_known else None
    return steps


@pytest.mark.parametrize("counter", [line, zone])
@pytest.mark.parametrize("jolt", [[1], [1, 1], [0.4, 1, 0.7, -0.6, 0.3], [1] * 8, [1, 0, -1]])
def test_a_jolt_changes_no_event(counter, jolt):
    offsets = np.zeros((FRAMES, 2))
    expected = take_all(counter(), filmed(offsets))
    for start in (3, 30):
        offsets[start : start + len(jolt)] = np.outer(jolt, (25, 30))
    assert take_all(counter(), filmed(offsets, error=0.7)) == expected
    assert len(take_all(counter(), filmed(offsets, is_known=False))) > len(expected)


def test_a_crossing_during_a_jolt_counts_when_it_ends():
    offsets = np.zeros((FRAMES, 2))
    offsets[19:23] = 25, 30
    assert [(e.tracker_id, e.frame) for e in take_all(line(), filmed(offsets))] == [(3, 23)]


@pytest.mark.parametrize("counter", [line, zone])
@pytest.mark.parametrize("start", [5, FRAMES - 6])
@pytest.mark.parametrize("reach", [30, 999], ids=["knock", "pan"])
def test_lines_stay_in_the_picture_when_the_camera_turns(counter, start, reach):
    offsets = np.outer(np.clip(10.0 * (np.arange(FRAMES) - start), 0, reach), (0, 1))
    assert take_all(counter(), filmed(offsets)) == take_all(counter(), filmed(offsets, False))


def test_a_steady_pan_delays_nothing():
    counter = line()
    for step in filmed(np.outer(np.arange(FRAMES), (3, -1))):
        assert all(event.frame == step.index for event in counter.update(step))
    assert counter.out_count == 1


def recordings(*pieces):
    """Pieces of one path, stamped an hour apart."""
    for hour, piece in enumerate(pieces):
        for step in steps_along(piece):
            yield step._replace(time=step.time + 3600 * hour)


def test_nothing_lasts_over_a_gap_longer_than_memory():
    pieces = [[(50, 150)] * 21, [(50, 150)] * 21, [(50, 50)] * 21]
    events = take_all(counter := zone(), recordings(*pieces))
    assert [event.event for event in events] == ["enter", "exit"] * 2
    assert counter.mean_dwell == pytest.approx(2)
    assert take_all(line(), recordings(*pieces)) == []
    assert [each.frames for each in take_all(ObjectLog(), recordings(*pieces))] == [21] * 3
    assert len(take_all(ObjectLog(memory=4000), recordings(*pieces))) == 1


def test_frames_that_are_always_further_apart_than_memory_are_no_gap():
    assert len(take_all(ObjectLog(memory=0), steps_along([(5, 5)] * 9))) == 1


def street(index):
    """A rider whose cycle is often missed, a walker, and one who passes a parked cycle."""
    y = 3.0 * index
    rows = [
        (0, 20, y - 20, 40, y + 20),
        (0, 100, y - 20, 120, y + 30),
        (0, 200, y - 20, 220, y + 30),
    ]
    rows += [(1, 190, 95, 235, 130)] + [(2, 10, y, 50, y + 35)] * (index % 3 != 2)
    class_id, *xyxy = np.transpose(rows)
    names = ["person", "bicycle", "motorcycle"]
    return Detections(np.transpose(xyxy), None, class_id, range(len(rows)), class_names=names)


@pytest.mark.parametrize("counter", [line, zone])
@pytest.mark.parametrize("classes", [None, "person", "person,bicycle"])
def test_a_rider_is_no_pedestrian_but_keeps_a_box(counter, classes):
    detect = load_detector(street, classes)
    steps = [Step(index, index / 25, None, detect(index)) for index in range(FRAMES)]
    assert all((step.detections.labels == "person").sum() == 3 for step in steps)
    events = take_all(counter(), steps)
    assert {event.tracker_id for event in events if event.label == "person"} == {1, 2}
    assert any(event.label == "motorcycle" for event in events) == (classes is None)
