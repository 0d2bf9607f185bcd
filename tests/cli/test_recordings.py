"""Footage as recorders make it: in many files, with gaps and damage, and for weeks."""

import csv
import os
import pty
import signal
import subprocess
import sys
import time
from datetime import datetime, timedelta, timezone
from itertools import pairwise
from pathlib import Path

import av
import numpy as np
import pytest

from fasttrack import Detections, ResultWriter, Step, VideoReader, read_cvat
from fasttrack.cli.detect import video as detecting
from fasttrack.keyframes import video_detector
from tests.io.clips import red_scene, tagged, write_video
from tests.io.damaging import damage
from tests.io.live.mocks import WAIT_S, endless, http_camera, wait_until
from tests.scenes import resize

FPS, PASSES, PASS_FRAMES = 25, 6, 60
NOON = datetime(2026, 5, 17, 12, tzinfo=timezone.utc)
COUNTING = ["--line", "80,0,80,120", "--zone", "60,0,100,120", "--events", "events.csv"]


def rows(path):
    with Path(path).open(newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def traffic():
    """Balls that cross the picture one after another, each in the middle of its 60 frames."""
    scene, grain = red_scene(1), np.random.default_rng(0)
    ball, frames = resize(scene.sprites[0], 28, 28), []
    for index in range(PASSES * PASS_FRAMES):
        number, age = divmod(index, PASS_FRAMES)
        frame = np.pad(scene.background, ((0, 0), (60, 60), (0, 0)))
        x, y = 4 * age + 6, (10, 80, 45)[number % 3]
        frame[y : y + 28, x : x + 28] = ball
        frames.append(frame[:, 60:-60].clip(0, 247) + grain.integers(0, 8, (120, 160, 1), np.uint8))
    return frames


def events_by_pass(path="events.csv"):
    events = [[] for _ in range(PASSES)]
    for row in rows(path):
        events[int(row["frame"]) // PASS_FRAMES].append((row["name"], row["event"]))
    return [sorted(each) for each in events]


@pytest.mark.parametrize(
    "seed", [*range(2), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(2, 16))]
)
def test_counts_outlast_cutting_damage_resizing_and_gaps(run, red, traffic, monkeypatch, seed):
    monkeypatch.setattr(video_detector, "SEGMENT_SECONDS", 4)
    random, detect = np.random.default_rng(seed), ["detect", "--detector", str(red.model)]
    run(*detect, write_video("clean.mp4", traffic, fps=FPS), *COUNTING)
    clean = events_by_pass()
    assert clean[0] == clean[-1] and len(clean[0]) == 3

    Path("in").mkdir()
    gaps = PASS_FRAMES * random.choice(range(1, PASSES), 2, replace=False)  # Between two balls.
    cuts = sorted({0, *gaps, *random.choice(range(15, len(traffic) - 15, 15), 5), len(traffic)})
    clock, spoilt = NOON, random.choice(len(cuts) - 1, 2)
    for number, (start, stop) in enumerate(pairwise(cuts)):
        scale = random.choice([0.5, 1, 2]) if number else 1
        frames = [resize(f, int(160 * scale), int(120 * scale)) for f in traffic[start:stop]]
        clock += timedelta(seconds=int(random.integers(60, 30_000)) * int(start in gaps))
        began = clock + timedelta(seconds=start / FPS)
        path = Path("in", f"{began:%Y%m%d_%H%M%S}Z_{number}.{random.choice(['mp4', 'mkv', 'ts'])}")
        write_video(path, frames, fps=FPS, times=random.integers(9) + np.arange(len(frames)) / FPS)
        if number in spoilt:
            how = random.choice(["change", "zero", "lose"])
            damage(path, random.integers(2, len(frames) - 4), how)
    out = run(*detect, "in", "--join", *COUNTING, "--review", "r.csv", "--overwrite").out

    assert f"{len(traffic)} frames" in out
    spans = [row for row in rows("r.csv") if row["reason"] == "damaged"]
    touched = {
        int(row[end]) // PASS_FRAMES for row in spans for end in ("first_frame", "last_frame")
    }
    assert len(touched) <= 4
    for number, events in enumerate(events_by_pass()):
        assert events == clean[number] or number in touched
    last = rows("events.csv")[-1]
    expected = clock + timedelta(seconds=int(last["frame"]) / FPS)
    if int(last["frame"]) >= max(gaps):
        assert abs(datetime.fromisoformat(last["wall_clock"]) - expected) < timedelta(seconds=1.1)


@pytest.fixture
def pieces(run, red):
    """The red clip as three files, of which the last begins an hour later."""
    Path("in").mkdir()
    for number, (name, late) in enumerate([("=9", 0), ("=10", 1), ("=11", 3600)]):
        path = write_video(Path("in", f"{name}.mp4"), list(red_scene(90))[30 * number :][:30])
        tagged(path, NOON + timedelta(seconds=late))
    return ["detect", "in", "--join", "--detector", str(red.model)]


def test_one_set_of_ids_and_tables_that_say_when_and_where(run, pieces):
    Path("in/=9b.mp4").write_text("cut off")
    printed = run(*pieces, "-o", "out/{name}.csv", "--objects", "objects.csv", status=1)
    assert "90 frames" in printed.out and "from 3 files" in printed.out
    assert "1 file could not be read in full, first of all in/=9b.mp4" in printed.err
    assert [rows("out/in.csv")[45][name] for name in ("wall_clock", "file", "file_frame")] == [
        "2026-05-17T12:00:01.500+00:00",
        "'=10.mp4",
        "15",
    ]
    objects = [(row["first_frame"], row["last_frame"], row["file"]) for row in rows("objects.csv")]
    assert objects == [("0", "59", "'=9.mp4"), ("60", "89", "'=11.mp4")]
    assert "also an input" in run(*pieces, "-o", "in/=10.mp4", "--overwrite", status=1).err


def test_track_joins_too_and_a_single_file_takes_a_clock(run, pieces, red):
    box = ",".join(map(str, red_scene(90).boxes[0, 0]))
    words = ["--xyxy", box, "--tracker", "kcf", "--start-time", "2026-01-01T02:00+02:00", "-o"]
    run("track", "in", "--join", *words, "a.csv")
    assert rows("a.csv")[60]["wall_clock"] == "2026-01-01T01:00:00.000+00:00"
    run("track", str(red.video), *words, "b.csv")
    assert list(rows("b.csv")[30].items())[-1] == ("wall_clock", "2026-01-01T00:00:01.000+00:00")
    assert "--join" in run("detect", "in", "--start-time", "2026-01-01", status=1).err


def test_a_file_for_each_hour(run, pieces, red):
    run(*pieces, "-o", "{day}/{hour}.mp4", "-o", "all.csv", "--objects", "objects-{hour}.csv")
    for late, count in [(0, 60), (1, 30)]:
        local = (NOON + timedelta(hours=late)).astimezone()
        assert VideoReader(f"{local:%Y-%m-%d/%Y-%m-%dT%H}.mp4").count_frames() == count
    assert sum(len(rows(path)) for path in Path().glob("objects-*T*.csv")) == 2
    assert not [path for path in Path().rglob("*") if "{" in path.name or "partial" in path.name]
    words = ["detect", str(red.video), "--detector", str(red.model), "-o", "{hour}.csv"]
    assert "pass --start-time" in run(*words, status=1).err


def test_a_camera_that_is_restarted_keeps_its_hour(run, red, monkeypatch):
    monkeypatch.setattr(VideoReader, "wall_clock", lambda _, time: NOON.timestamp() + time)
    with http_camera(endless(list(red_scene(5)), fps=200)) as url:
        for _ in range(2):
            words = ["--detector", str(red.model), "--stop", "3", "--overwrite"]
            run("detect", f"gate={url}", *words, "-o", "{name}-{hour}.csv")
    hour = f"gate-{NOON.astimezone():%Y-%m-%dT%H}"
    assert sorted(path.stem for path in Path().iterdir()) == [hour, f"{hour}-2"]


def test_an_endless_video_holds_no_index(tmp_path):
    with http_camera(endless(list(red_scene(5)), fps=200)) as url:
        reader = VideoReader(url, stop=5)
        with ResultWriter([tmp_path / "a.mp4", tmp_path / "{day}.mp4"], source=reader) as writer:
            for frame in reader:
                writer.write(Step(*frame, Detections.empty()))
    for path in tmp_path.iterdir():
        with av.open(path) as container:
            assert bool(container.streams.video[0].frames) == (path.name != "a.mp4")
            assert len(list(container.decode())) == 5


@pytest.mark.parametrize("jobs", ["1", pytest.param("2", marks=pytest.mark.slow)])
def test_damage_is_named_whoever_observed_it(run, red, monkeypatch, jobs):
    monkeypatch.setattr(video_detector, "SEGMENT_SECONDS", 0.5)
    path = damage(write_video(Path("a.mp4"), red_scene(72)), 36, "zero")
    words = ["detect", str(path), "--detector", str(red.model), "--review", "r.csv", "--jobs", jobs]
    write = detecting.DetectRecorder.write

    def interrupted(recorder, step):
        write(recorder, step)
        if step.index == 70:
            raise KeyboardInterrupt

    with monkeypatch.context() as patched:
        patched.setattr(detecting.DetectRecorder, "write", interrupted)
        run(*words, status=130)
    assert "damaged" in Path("r.partial.csv").read_text()
    assert "72 frames" in (out := run(*words).out) and "14 damaged frames (34-47)" in out
    [row] = [row for row in rows("r.csv") if row["reason"] == "damaged"]
    assert (row["first_frame"], row["last_frame"]) == ("34", "47")


def test_rows_to_review_are_on_disk_before_the_end(run, red, monkeypatch):
    path = damage(write_video(Path("a.mp4"), red_scene(72)), 12, "zero")
    write, seen = detecting.DetectRecorder.write, []

    def looking(recorder, step):
        write(recorder, step)
        seen.append("damaged" in Path("r.partial.csv").read_text())

    monkeypatch.setattr(detecting.DetectRecorder, "write", looking)
    run("detect", str(path), "--detector", str(red.model), "--review", "r.csv")
    assert seen.index(True) == 24


@pytest.mark.slow
def test_a_closed_terminal_completes_every_camera(red, tmp_path):
    ours, theirs = pty.openpty()
    play = endless([*red_scene(20), *list(red_scene(20))[::-1]], fps=100)
    with http_camera(play) as a, http_camera(play) as b:
        command = [sys.executable, "-m", "fasttrack", "detect", f"a={a}", f"b={b}"]
        command += ["--detector", red.model, "-o", tmp_path / "{name}.xml"]
        command += ["--objects", tmp_path / "{name}.csv"]
        # Under nohup, the child would inherit an ignored SIGHUP and rightly go on.
        inherited = signal.signal(signal.SIGHUP, signal.SIG_DFL)
        with subprocess.Popen(command, stdout=theirs, stderr=theirs) as process:
            signal.signal(signal.SIGHUP, inherited)
            try:
                wait_until(lambda: len(list(tmp_path.glob("[ab].partial.csv"))) == 2)
                time.sleep(1)
                os.close(ours)
                process.send_signal(signal.SIGHUP)
                assert process.wait(WAIT_S) == 0
            finally:
                process.kill()
                os.close(theirs)
    for name in "ab":
        assert read_cvat(tmp_path / f"{name}.xml") and rows(tmp_path / f"{name}.csv")
