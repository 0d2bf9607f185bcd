"""Evaluation folders and a Turing study that the first release wrote, with their datasets."""

import json
import os
import sys
from pathlib import Path

import pytest

from fasttrack.cli.app import main
from tests.stored import VERSION_1, unpack_evaluation


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    unpack_evaluation(VERSION_1, tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "matplotlib", None)


def report(folder, key="methods"):
    return json.loads(Path(folder, "report.json").read_text())[key]


def contents(folder):
    files = filter(Path.is_file, Path(folder).rglob("*"))
    return {path.relative_to(folder): path.read_bytes() for path in files}


@pytest.mark.parametrize("data", ["single", "cube", "multi"])
def test_stored_results_give_their_scores(data, capsys):
    for name, before in report(f"{data}-out").items():
        assert main(["evaluate", data, "--results", f"{data}-out/{name}", "--json"]) == 0
        now = json.loads(capsys.readouterr().out)["methods"][name]["overall"]
        of_the_run = {"ms", "keyframe_share", "gain", "speed_up"} if data == "multi" else set()
        expected = {key: value for key, value in before["overall"].items() if key not in of_the_run}
        assert {key: now[key] for key in expected} == pytest.approx(expected)


def test_a_rerun_resumes_the_users_tracker_and_keeps_what_it_must_redo(capsys):
    before, files = report("single-out"), contents("single-out/kcf")
    words = ["evaluate", "single", "--tracker", "kcf", "--tracker", "mine.py:Still"]
    assert main([*words, "-o", "single-out"]) == 0
    said = capsys.readouterr().err
    assert "already finished: 3" in said and "kept in single-out/kcf.version-1" in said
    assert report("single-out")["Still"]["overall"] == pytest.approx(before["Still"]["overall"])
    assert contents("single-out/kcf.version-1") == files != contents("single-out/kcf")
    assert main([*words, "-o", "single-out"]) == 0
    assert "already finished: 6" in capsys.readouterr().err


def test_a_run_that_is_older_than_its_footage_is_redone(capsys):
    os.utime("single-out/.runs/Still/a.json", (0, 0))
    assert main(["evaluate", "single", "--tracker", "mine.py:Still", "-o", "single-out"]) == 0
    assert "Still ran again" in capsys.readouterr().err


def test_a_detection_folder_takes_a_rerun():
    files = contents("multi-out/find")
    words = ["--detector", "finder.py:find", "--interval", "4", "-o", "multi-out"]
    assert main(["evaluate", "multi", *words]) == 0
    assert contents("multi-out/find.version-1") == files
    assert report("multi-out")["find"]["overall"]["ap50"] == 0.75


def test_a_study_reports_as_before_and_carries_on():
    from fasttrack.evaluation.datasets import load_dataset
    from fasttrack.evaluation.turing.study import Study, read_plan

    before, files = report("study/report", "observers"), contents("study/participants")
    assert main(["turing", "single", "-o", "study", "--report", "--tracker", "kcf"]) == 0
    for old, new in zip(before, report("study/report", "observers"), strict=True):
        assert all(new[key] == value for key, value in old.items() if key != "kappa")
    assert before[0]["answers"]["remarks"] == "Written by a script."
    assert contents("study/participants") == files
    study = Study(Path("study"), load_dataset("single"), read_plan(Path("study")))
    assert (study.remaining("p1"), study.remaining("p2"), study.claim("p2")) == ([], ["b"], False)
