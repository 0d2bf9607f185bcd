import numpy as np
import pytest

from fasttrack import LineCounter
from fasttrack.jobs.counting.doubts import TrackEnds
from fasttrack.jobs.counting.stray_motion import StrayMotion
from tests.jobs.steps import steps_along, take_all
from tests.scenes import paste, texture

LINE = LineCounter((0, 100), (200, 100), "gate")
DOWN = [(100, 20 + 4 * n) for n in range(40)]
GROUND, CAR = texture(320, 200, contrast=0.3), texture(40, 40, seed=1) // 3


def test_tracks_that_break_on_a_line():
    before, after = DOWN[:20] + [None] * 20, [None] * 21 + DOWN[21:]
    parked, beside = [(50, 101)] * 9 + [None] * 31, [c and (300, c[1]) for c in before]
    doubts = take_all(TrackEnds(LINE), steps_along(before, after, DOWN, parked, beside))
    assert [(d.first_frame, d.tracker_id, d.reason) for d in doubts] == [
        (19, 1, "ends on a line"),
        (21, 2, "begins on a line"),
    ]


def stray(path, lines, is_tracked=False, light=lambda index: 1.0):
    steps = list(steps_along(path if is_tracked else [None] * len(path), side=40))
    for index, (x, y) in enumerate(path):
        frame = paste(GROUND.copy(), CAR, (x - 20, y - 20, x + 20, y + 20)) * light(index)
        steps[index] = steps[index]._replace(frame=frame.astype(np.uint8))
    return take_all(StrayMotion(lines, None), steps)


def test_motion_across_a_line_that_no_object_explains():
    [doubt] = stray(DOWN, [LINE])
    assert (doubt.name, doubt.reason) == ("gate", "unexplained motion")
    assert 12 <= doubt.first_frame < 20 < doubt.last_frame <= 28
    assert [doubt.name for doubt in stray(DOWN, [])] == [""]


@pytest.mark.parametrize(
    "case",
    [
        {"path": DOWN, "is_tracked": True},
        {"path": [(280, y) for _, y in DOWN]},
        {"path": [(20 + 4 * n, 100) for n in range(40)]},
        {"path": [(100, 100 + 3 * (n % 2)) for n in range(40)]},
        {"path": [(100, 100)] * 40, "light": lambda index: 1 - 0.1 * (index % 5)},
    ],
    ids=["tracked", "past its end", "along it", "shaking", "light"],
)
def test_what_is_no_doubt(case):
    assert stray(lines=[LINE], **case) == []
