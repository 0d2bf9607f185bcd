import numpy as np
import pytest

from fasttrack import Detections, Reviewer, Step, review
from fasttrack.jobs.review import FOUND_FRAMES
from tests.jobs.steps import steps_along, unread
from tests.scenes import texture

BOX = [[10, 10, 30, 30]]


def listed(steps):
    return [(s.tracker_id, s.first_frame, s.last_frame, s.reason) for s in review(steps)]


def one_object(frames=None, **columns):
    rows = list(zip(*columns.values(), strict=True))
    for index, row in enumerate(rows):
        values = {name: [value] for name, value in zip(columns, row, strict=True)}
        found = Detections(BOX, tracker_id=[1], **values)
        yield Step(index, index / 10, frames[index] if frames else unread, found)


def test_steady_tracks_that_come_and_go_need_no_review():
    assert listed(steps_along([(20, 20)] * 9 + [None], [None] * 3 + [(90, 20)] * 7)) == []


def test_a_hole_and_the_find_after_it():
    steps = list(steps_along([(20, 20)] * 3 + [None] * 4 + [(20, 20)] * 200))
    assert listed(steps) == [(1, 3, 6, "hole"), (1, 7, 6 + FOUND_FRAMES, "found after a loss")]
    assert review(steps)[0][2:] == (0.3, 0.6, 1, "car", "hole")


def test_a_crossing_lists_both():
    path = [(x, 20) for x in range(0, 100, 5)]
    assert listed(steps_along(path, [(50, 20)] * 20)) == [(n, 8, 12, "crossing") for n in (1, 2)]


@pytest.mark.parametrize("usual", [0.5, 0.95])
def test_weak_scores_are_judged_against_the_objects_own(usual):
    scores = [usual] * 20 + [0.6 * usual] * 5 + [usual] * 40
    [(_, first, last, reason)] = listed(one_object(tracking_score=scores))
    assert (first, reason) == (20, "weak")
    assert 24 <= last < 50


def test_a_box_is_listed_for_as_long_as_its_tracker_is_unsure():
    steps = list(one_object(tracking_score=[0.99] * 10 + [0.7] * 400))
    for step in steps:
        step.detections.data["is_unsure"] = np.array([step.index >= 10])
    assert listed(steps) == [(1, 10, 409, "weak")]


@pytest.mark.parametrize(("is_detected", "reasons"), [(False, ["resized"]), (True, [])])
def test_a_sudden_size_needs_a_detection(is_detected, reasons):
    boxes = [
        Detections([[0, 0, side, 20]], tracker_id=[1], detected=[is_detected]) for side in (20, 40)
    ]
    steps = [Step(n, n / 10, unread, found, is_detected) for n, found in enumerate(boxes)]
    assert [span.reason for span in review(steps)] == reasons


def test_a_cut_is_seen_in_the_pictures():
    frames = [texture(160, 120, 0)] * 5 + [texture(160, 120, 1, colour=(40, 90, 200))] * 3
    assert listed(one_object(frames, visible=[True] * 8)) == [(1, 5, 7, "found after a cut")]


def test_what_the_user_marked_is_not_in_question():
    assert listed(one_object(visible=[1, 0, 1, 1], detected=[1, 1, 1, 0])) == []
    assert listed(one_object(visible=[1, 0, 1, 1], detected=[1, 0, 1, 0])) == [(1, 1, 1, "lost")]


def test_objects_that_are_long_gone_are_forgotten():
    reviewer = Reviewer(memory=1)
    steps = steps_along([(20, 20)] + [None] * 30 + [(20, 20)])
    assert [span for step in steps for span in reviewer.update(step)] + reviewer.finish() == []


def test_ids_are_needed():
    with pytest.raises(ValueError, match="tracker_id"):
        review([Step(0, 0.0, np.zeros((8, 8, 3), np.uint8), Detections(BOX))])
