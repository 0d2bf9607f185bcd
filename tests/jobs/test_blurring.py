import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fasttrack import Detections, Step
from fasttrack.jobs.blurring import Blur, blur
from fasttrack.jobs.mosaic import hide
from tests.jobs.steps import steps_along

NOISE = np.random.default_rng(0).integers(0, 256, (120, 320, 3), np.uint8)


def is_hidden(step, x, y, side=20):
    part = np.s_[y - side // 2 : y + side // 2, x - side // 2 : x + side // 2]
    return (step.frame[part] != NOISE[part]).any(axis=2).mean() > 0.99


def test_only_the_padded_box_changes_and_nothing_is_drawn():
    step = next(steps_along([(100, 60)], side=40, frame=NOISE))._replace(is_keyframe=True)
    [result] = blur([step], padding=0.25)
    rows, columns = (result.plot() != NOISE).any(axis=2).nonzero()
    assert (columns.min(), rows.min(), columns.max(), rows.max()) == (70, 30, 129, 89)
    assert np.array_equal(result.plot(), result.frame)
    assert step.frame is NOISE
    assert result.detections == step.detections


@pytest.mark.parametrize("size", [(9, 9), (48, 60), (100, 300), (900, 1000)])
def test_detail_is_destroyed_at_every_size(size):
    # Stripes of a twelfth of the box are coarser than an eye or a letter.
    width, height = size
    stripes = (np.arange(width) * 12 // width % 2 * 160 + 40).astype(np.uint8)
    picture = np.tile(stripes[:, None], (height, 1, 3))
    hidden = hide(picture.copy(), [(0, 0, width, height)])
    assert hidden.std() < 0.15 * picture.std()
    noise = np.random.default_rng(0).integers(0, 256, picture.shape, np.uint8)
    colours = hide(noise, [(0, 0, width, height)]).view("V3")
    assert len(np.unique(colours)) <= 18


def test_holes_are_filled_and_ends_carried_on():
    truth = [(20 + 6 * n, 60) for n in range(45)]
    seen = [c if 10 <= n < 18 or 22 <= n < 30 else None for n, c in enumerate(truth)]
    steps = list(blur(steps_along(seen, frame=NOISE), extend=6))
    assert [n for n, step in enumerate(steps) if is_hidden(step, *truth[n])] == list(range(4, 36))
    assert np.array_equal(steps[3].frame, NOISE)
    assert np.array_equal(steps[36].frame, NOISE)


def test_an_object_stays_hidden_when_its_track_strays():
    truth = [(20 + 6 * n, 60) for n in range(40)]
    # The box drifts off after frame 10, and the detector has the object again on frame 30.
    reported = [(80, 15) if 10 < n < 30 else centre for n, centre in enumerate(truth)]
    steps = list(steps_along(reported, frame=NOISE))
    for step in steps:
        step.detections.detected = np.array([step.index in (0, 10, 30)])
    for step in blur(steps, extend=10):
        assert is_hidden(step, *truth[step.index])
        assert is_hidden(step, *reported[step.index])


def test_a_lost_box_is_hidden_for_a_while_and_a_guessed_one_always():
    steps = list(steps_along([(50, 60)] * 9, [(150 + n, 60) for n in range(9)], frame=NOISE))
    for step in steps:
        step.detections.visible = np.array([step.index == 0] * 2)
    steps = list(blur(steps, extend=3))
    assert [is_hidden(step, 50, 60) for step in steps] == [True] * 4 + [False] * 5
    assert is_hidden(steps[-1], 158, 60)


def test_a_reused_buffer_and_a_lazy_frame():
    def reused():
        buffer = np.empty((8, 8), np.uint8)
        for index in range(5):
            buffer[:] = index
            yield Step(index, 0.0, buffer, Detections.empty())

    assert [step.frame.max() for step in blur(reused())] == list(range(5))
    [step] = blur(steps_along([(50, 60)], frame=lambda: NOISE))
    assert not step.is_loaded
    assert is_hidden(step, 50, 60)


def test_steps_before_an_error_come_out_hidden():
    def damaged():
        yield from steps_along([(50, 60)] * 3, frame=NOISE)
        raise OSError("damaged")

    steps = []
    with pytest.raises(OSError, match="damaged"):
        steps.extend(blur(damaged()))
    assert [is_hidden(step, 50, 60) for step in steps] == [True] * 3


def test_memory_is_flat():
    job, sizes = Blur(), []
    for index in range(400):
        found = Detections([[0, 0, 2, 2]] * 2, tracker_id=[1, 1000 + index])
        job.push(Step(index, 0.0, NOISE[:2, :2], found))
        if index in (300, 399):
            sizes.append(len(pickle.dumps(job)))
    assert sizes[1] < 1.05 * sizes[0]


@given(st.lists(st.lists(st.floats(), min_size=4, max_size=4), min_size=1, max_size=4))
def test_any_boxes(boxes):
    found = [Detections([box], tracker_id=[1]) for box in boxes] + [Detections.empty()]
    steps = [Step(index, 0.0, NOISE, each) for index, each in enumerate(found)]
    assert len(list(blur(steps))) == len(steps)


@pytest.mark.parametrize("option", [{"padding": -1}, {"extend": 121}, {"extend": 0.5}])
def test_bad_options_are_refused_at_once(option):
    with pytest.raises(ValueError, match=str(*option.values())):
        blur([], **option)
