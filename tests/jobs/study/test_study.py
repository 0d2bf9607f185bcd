import csv
import json
from pathlib import Path

import numpy as np
import pytest

from fasttrack import Detections, ObjectLog, ResultWriter, Scene, Step, Study
from fasttrack.jobs.counting.doubts import TrackEnds
from fasttrack.jobs.counting.objects import summarise
from tests.jobs.steps import steps_along, take_all

SCENE = Scene(
    lines={"west": [(100, 0), (100, 300)], "east": [(300, 250), (290, 20)]},
    zones={
        "yard": [(150, 0), (250, 0), (250, 200), (200, 90), (150, 200)],
        "slit": [(50, 0), (54, 0), (54, 300)],
    },
)


def crowd(seed):
    """Walks with jitter, holes, riders, changes of class, jolts and a long gap."""
    rng, names = np.random.default_rng(seed), ["person", "bicycle", "=car, big"]
    speeds = rng.normal(0, 1, (200, 12, 2)).cumsum(axis=0) + rng.normal(0, 3, (200, 12, 2))
    places = np.abs((speeds.cumsum(axis=0) + rng.uniform(0, 700, (12, 2))) % 700 - 350)
    places[:120, 0] = places[:120, 1] - (0, 12)
    shift = np.zeros((200, 2))
    shift[rng.integers(1, 200, 9)] = rng.normal(0, 20, (9, 2))
    for index, centres in enumerate(places + shift[:, None]):
        class_id = np.array([0, 1, 0, 1, *[2] * 7, index // 50 % 3])
        xyxy = np.hstack([centres - 15, centres + 15])
        found = Detections(xyxy, None, class_id, range(12), class_names=names)
        found.data["is_rider"] = (np.arange(12) == 2) & (index < 60)
        camera = 1.0, 1.0, *(shift[index] - shift[max(index - 1, 0)]).round(3)
        time = index / 7 + 900 * (index >= 150)
        yield Step(index, time, None, found[rng.random(12) < 0.9], camera=camera)


def saved(steps, path):
    with ResultWriter(path) as writer:
        for step in steps:
            writer.write(step)
    return path


@pytest.mark.parametrize("seed", range(6))
def test_a_saved_result_gives_the_events_of_its_steps(seed, tmp_path):
    steps, min_dwell = list(crowd(seed)), seed % 2
    counters = SCENE.counters(min_dwell=min_dwell)
    events = sorted(event for counter in counters for event in take_all(counter, steps))
    doubts = sorted(doubt for line in counters[:2] for doubt in take_all(TrackEnds(line), steps))
    assert len(events) > 40
    for results in (steps, saved(steps, tmp_path / "a.csv")):
        study = Study(results, SCENE, min_dwell=min_dwell)
        assert (study.events, study.doubts) == (events, doubts)
        assert sorted(summarise(study.table, 600)) == sorted(take_all(ObjectLog(), steps))
    people = Study(steps, SCENE, min_dwell=min_dwell, classes="person").events
    assert [e for e in people if e.tracker_id < 11] == [
        e for e in events if e.label == "person" and e.tracker_id < 11
    ]


def two_vehicles():
    """A car goes east at 10 pixels a frame, and from 1 s on a bus goes west at 5."""
    car = [(5 + 10 * n, 40) if n < 40 else None for n in range(80)]
    bus = [(402.5 - 5 * n, 40) if n >= 10 else None for n in range(80)]
    return steps_along(car, bus, class_id=[0, 1])


def test_the_tables():
    tables = Study(two_vehicles(), SCENE, bin_seconds=4).tables

    def values(table, *columns, **where):
        rows = (row for row in tables[table] if where.items() <= row.items())
        return [tuple(row[column] for column in columns) for row in rows]

    assert values("counts", "start", "direction", "label", "count", name="west") == [
        (0, "right", "car", 1),
        (0, "left", "bus", 0),
        (4, "right", "car", 0),
        (4, "left", "bus", 1),
    ]
    assert values("movements", "from", "label", "count", "median_seconds", to="east") == [
        ("slit", "car", 1, pytest.approx(2.4)),
        ("west", "car", 1, pytest.approx(1.9)),
        ("yard", "car", 1, pytest.approx(1.4)),
    ]
    assert values("dwell", "label", "dwell", name="yard") == [("car", 0.9), ("bus", 1.9)]
    occupancy = values("occupancy", "mean", "max", name="yard")
    assert occupancy == [(pytest.approx(1.9 / 4), 1), (pytest.approx(1.1 / 4), 1)]


def test_bins_begin_at_round_times_of_day(tmp_path):
    rows = saved(two_vehicles(), tmp_path / "a.csv").read_text().splitlines()
    lines = [f"{rows[0]},wall_clock", *(f"{row},2026-05-17T08:14:57+00:00" for row in rows[1:])]
    (tmp_path / "a.csv").write_text("\n".join(lines))
    bins = Study(tmp_path / "a.csv", SCENE, bin_seconds=900).tables["occupancy"][:2]
    assert [row["end"] for row in bins] == pytest.approx([3, 8])
    assert bins[1]["wall_clock"][14:19] in ("00:00", "15:00", "30:00", "45:00")


def test_a_file_that_a_spreadsheet_saved(tmp_path):
    path = saved(crowd(0), tmp_path / "a.csv")
    expected = Study(path, SCENE).events
    header, *rows = csv.reader(path.read_text().splitlines())
    rows = [[cell.replace(".", ",") for cell in row] for row in sorted(rows, key=lambda r: r[2])]
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file, delimiter=";").writerows([["Monday"], header, *rows])
    assert Study(path, SCENE).events == expected


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("\n3,0.300000,1,0,car,25.00", "\n3,0.300000,1,0,car,x", "line 5: 'x' is not a number"),
        ("\n3,0.300000,1,0,car,25.00", "\n3,0.300000,1,0,car,95", "line 5: expected x1 <= x2"),
        ("\n3,0.300000", "\n3,0.000000", "line 5: each frame has one time"),
        ("\n3,0.300000", "\n2,0.200000", "line 5: an id is twice"),
        ("\n3,0.300000,1,0,car", "\n3,0.300000,1,0,van", "line 5: this class_id had another"),
        ("tracker_id", "name", "no column tracker_id"),
    ],
)
def test_faulty_results(tmp_path, old, new, message):
    path = saved(two_vehicles(), tmp_path / "a.csv")
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(ValueError, match=message):
        Study(path, SCENE)


def test_a_report_of_nothing_and_one_that_exists(tmp_path):
    study = Study(saved([], tmp_path / "a.csv"), SCENE)
    study.write_report(tmp_path / "r.html")
    assert (tmp_path / "r-counts.csv").read_text() == "start,end,name,event,direction,label,count\n"
    (tmp_path / "r.html").unlink()
    with pytest.raises(FileExistsError, match=r"r-counts\.csv"):
        study.write_report(tmp_path / "r.html")


SQUARE = [[0, 0], [90, 0], [90, 90], [0, 90]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"version": 2}, "version is 2"),
        ({"line": []}, "expected the keys"),
        ([1], "expected the keys"),
        ({"lines": [{"name": "a", "points": SQUARE}]}, "two ends"),
        ({"zones": [{"name": "a", "points": SQUARE}] * 2}, "named 'a'"),
        ({"zones": [{"points": SQUARE}]}, "name is text"),
        ({"size": [5]}, "width and a height"),
        ({"ground": {"points": SQUARE, "distances": [3]}}, "AB and BC"),
        ({"ground": {"points": SQUARE, "distances": [3, 3, 3, 3, 7]}}, "no such four-sided"),
        ({"ground": {"points": sorted(SQUARE), "distances": [3, 3]}}, "in order"),
    ],
)
def test_faulty_scenes(tmp_path, content, message):
    Path(tmp_path, "s.json").write_text(json.dumps(content))
    with pytest.raises(ValueError, match=f"s.json is no scene .*{message}"):
        Scene.read(tmp_path / "s.json")
