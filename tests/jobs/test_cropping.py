import numpy as np
import pytest

from fasttrack.jobs.cropping import follow
from tests.jobs.steps import steps_along

# Each pixel holds its own x and y.
RULER = np.dstack([*np.meshgrid(np.arange(256), np.arange(200)), np.zeros((200, 256))]).astype("u1")


def centres(*paths, size=(60, 50), **options):
    pictures = [step.plot() for step in follow(steps_along(*paths, frame=RULER), size, **options)]
    assert {picture.shape for picture in pictures} == {(size[1], size[0], 3)}
    for picture in pictures:
        x, y = map(int, picture[0, 0, :2])
        assert np.array_equal(picture, RULER[y : y + size[1], x : x + size[0]])
    return np.array([picture[0, 0, :2] for picture in pictures]) + np.divide(size, 2)


def test_no_lag_and_no_jitter():
    truth = np.arange(80)[:, None] * (2, 1) + (40, 50)
    assert np.array_equal(centres(truth), truth)
    jittery = centres(truth + np.random.default_rng(0).uniform(-4, 4, truth.shape))
    assert np.abs(jittery - truth).max() <= 2
    assert np.abs(np.diff(jittery - truth, axis=0)).mean() < 0.25


def test_the_window_stays_in_the_frame_and_waits_for_the_object():
    assert centres([(2, 198)]).tolist() == [[30, 175]]
    assert centres([None] * 2 + [(90, 80)] + [None] * 40).tolist() == [[90, 80]] * 43
    assert centres([None]).tolist() == [[128, 100]]


def test_it_cuts_where_the_object_leaps():
    path = [(50, 50)] * 20 + [(200, 150)] * 20
    assert np.array_equal(centres(path), path)


def test_a_darting_object_stays_in_view():
    path = np.stack([128 + 70 * np.sin(np.arange(60) / 3), np.full(60, 100)], axis=1)
    assert np.abs(centres(path) - path).max() <= 20.5


def test_one_object_among_several():
    assert centres([(50, 50)], [(150, 90)]).tolist() == [[50, 50]]
    assert centres([(50, 50)], [(150, 90)], tracker_id=2).tolist() == [[150, 90]]


def test_bad_sizes():
    with pytest.raises(ValueError, match="width and a height"):
        follow([], (0, 5))
    with pytest.raises(ValueError, match="300x50 crop does not fit in the 256x200"):
        centres([(50, 50)], size=(300, 50))


@pytest.mark.parametrize("jump", [12, 25])
def test_it_jumps_on_a_cut_that_moves_the_object_a_little(jump):
    path = [(60 + n + jump * (n >= 20), 100) for n in range(40)]
    assert np.array_equal(centres(path), path)


def test_it_jumps_on_a_reported_cut_though_the_object_is_found_later():
    truth = [(60, 100)] * 20 + [(80, 100)] * 20
    steps = list(steps_along(truth, frame=RULER))
    for step in steps:
        step.detections.visible = np.array([not 20 <= step.index < 25])
        step.detections.data["is_cut"] = np.array([step.index == 20])
    assert [step.plot()[25, 30, 0] for step in follow(steps, (60, 50))] == [x for x, _ in truth]


def test_an_aspect_and_an_output_size():
    def picture(**options):
        return next(follow(steps_along([(100, 60)], frame=RULER), **options)).plot()

    assert np.array_equal(picture(aspect=(9, 16)), RULER[:, 44:156])
    assert picture(aspect=(16, 9)).shape == (144, 256, 3)
    large = picture(aspect=(9, 16), output_size=(225, 400))
    assert large.shape == (400, 225, 3)
    assert large[[0, -1], [0, -1], :2] == pytest.approx(np.array([[44, 0], [155, 199]]), abs=1)
    with pytest.raises(ValueError, match="9:16 window would be stretched at 640x360"):
        picture(aspect=(9, 16), output_size=(640, 360))
    with pytest.raises(ValueError, match="two positive numbers"):
        picture(aspect=(0, 16))
