import numpy as np
import pytest

from fasttrack.trackers.annotate.best_path import Option, best_path

HERE, THERE = np.array([0.0, 0, 10, 10]), np.array([50.0, 0, 60, 10])


def seen(start, odds):
    path = best_path(start, [[] if each is None else [Option(HERE, each)] for each in odds])
    return [option is not None for option in path]


def test_a_brief_doubt_does_not_break_a_track_and_a_long_one_does():
    assert all(seen(HERE, [3] * 5 + [-1] * 3 + [3] * 5))
    assert seen(HERE, [3] * 9 + [-2] * 40 + [3] * 9) == [True] * 9 + [False] * 40 + [True] * 9


@pytest.mark.parametrize("sign", [1, -1])
def test_a_shot_is_decided_by_all_its_frames(sign):
    assert seen(None, sign * np.array([-0.5] * 3 + [1] * 20)) == [sign > 0] * 23


def test_a_frame_without_a_candidate_is_absent_however_sure_its_neighbours():
    assert seen(HERE, [7] * 5 + [None] + [7] * 5) == [True] * 5 + [False] + [True] * 5


def test_the_path_does_not_leap_for_one_likelier_frame():
    frames = [[Option(HERE, 2), Option(THERE, 3 if n == 4 else 1)] for n in range(9)]
    assert all(option.xyxy is HERE for option in best_path(HERE, frames))
