from types import SimpleNamespace

import pytest

from benchmarks.harness import Compare, Row
from benchmarks.suites import load_suite


def test_the_ratio_is_to_the_fastest_peer():
    row = Row("feature", 2.0, {"slow": 20.0, "fast": 6.0})
    assert (row.peer, row.ratio) == ("fast", 3.0)


def test_trackers_on_generated_clips_with_a_missing_peer(tmp_path):
    def missing():
        raise ImportError("not installed")

    benchmark = SimpleNamespace(extra_info={}, pedantic=lambda function, **rounds: function())
    rows, notes = [], set()
    clips = load_suite("cuts", tmp_path, generated=True)[:1]
    results = Compare(benchmark, rows, notes, 0).trackers("cuts", ["kcf"], {"gone": missing}, clips)
    assert clips[0].shot_cuts.sum() == 2 and clips[0].absent.sum() == 20
    assert rows[0].seconds == pytest.approx(results["kcf"]["ms"] / 1000)
    assert (rows[0].ratio, notes) == (None, {"gone was left out: not installed"})
