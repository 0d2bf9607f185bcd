import pytest

from fasttrack.jobs.counting.zones import ZoneCounter
from tests.jobs.steps import steps_along, take_all

SQUARE = [(100, 0), (200, 0), (200, 100), (100, 100)]


def visits(*xs, **options):
    path = [None if x is None else (x, 50) for x in xs]
    events = take_all(ZoneCounter(SQUARE, **options), steps_along(path, fps=1))
    return [(event.event, event.frame, event.dwell) for event in events]


def test_dwell_runs_from_the_first_frame_inside_to_the_last():
    assert visits(50, 120, 150, 180, 250) == [("enter", 1, None), ("exit", 3, 2.0)]
    assert visits(150, 150) == [("enter", 0, None), ("exit", 1, 1.0)]


def test_jitter_on_the_edge_and_hiding_make_one_visit():
    assert visits(50, *[103, 97] * 9, 50) == [("enter", 1, None), ("exit", 17, 16.0)]
    assert visits(150, None, None, 150, None) == [("enter", 0, None), ("exit", 3, 3.0)]


def test_leaving_and_returning_make_two():
    assert [kind for kind, *_ in visits(150, 50, 150)] == ["enter", "exit"] * 2
    assert len(visits(150, None, None, None, 150, memory=2)) == 4


def test_a_concave_zone_and_the_anchor():
    u_shape = [(0, 0), (30, 0), (30, 70), (70, 70), (70, 0), (100, 0), (100, 100), (0, 100)]
    places = [[(15, 20)], [(50, 20)], [(50, 65)], [(50, 90)], [(120, 60)]]
    for anchor, inside in [("bottom_center", [1, 3, 4]), ("CENTER", [1, 4])]:
        zone = ZoneCounter(u_shape, anchor=anchor)
        assert [event.tracker_id for event in zone.update(next(steps_along(*places)))] == inside
        assert zone.current_count == zone.counts["car"] == len(inside)


def test_bad_zones():
    with pytest.raises(ValueError, match="one line"):
        ZoneCounter([(0, 0), (5, 5), (9, 9)])
    with pytest.raises(ValueError, match="bottom_center"):
        ZoneCounter(SQUARE, anchor="feet")


def test_a_fast_car_visits_a_narrow_zone():
    cars = [[(start + 38 * n, 50) for n in range(8)] for start in range(0, 40, 4)]
    beside = [(38 * n, 150) for n in range(8)]
    zone = ZoneCounter([(100, 0), (120, 0), (120, 100), (100, 100)])
    events = take_all(zone, steps_along(*cars, beside))
    assert sorted((e.tracker_id, e.event) for e in events) == [
        (number, kind) for number in range(1, 11) for kind in ("enter", "exit")
    ]


def test_a_visit_shorter_than_min_dwell_does_not_count():
    assert visits(150, 150, 50, 150, 150, 150, min_dwell=2) == [
        ("enter", 3, None),
        ("exit", 5, 2.0),
    ]
