"""Counting, blurring and cropping through `detect` and `track`."""

import base64
import csv
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

from fasttrack.io.images import read_image
from fasttrack.io.video import read_frames
from tests.io.clips import write_video
from tests.scenes import paste, texture

# A red object with dark stripes, which rises by two pixels a frame past y = 60.
BOXES = [(60, 86 - 2 * n, 92, 118 - 2 * n) for n in range(40)]
LINE = "gate=0,60,160,60"


@pytest.fixture(scope="module")
def rising(tmp_path_factory):
    background = texture(160, 120, contrast=0.4)
    ball = np.full((32, 32, 3), (20, 20, 250), np.uint8)
    ball[:, np.arange(32) % 4 < 2] = (0, 0, 170)
    frames = [paste(background.copy(), ball, box) for box in BOXES]
    return write_video(tmp_path_factory.mktemp("rising") / "rising.mp4", frames)


@pytest.fixture(params=["detect", "track"])
def job(request, run, red, rising):
    how = {
        "detect": ["--detector", red.model],
        "track": ["--tracker", "kcf", "--xyxy", "ball=" + ",".join(map(str, BOXES[0]))],
    }
    return lambda *words, **named: run(request.param, rising, *how[request.param], *words, **named)


def rows(path):
    return list(csv.DictReader(Path(path).read_text().splitlines()))


def detail(frame, box):
    x1, y1, x2, y2 = box
    return np.abs(np.diff(frame[y1:y2, x1:x2, 2].astype(int), axis=1)).mean()


def test_counts_are_printed_written_and_drawn(job):
    words = ["--line", LINE, "--zone", "0,60,160,90", "--events", "e.csv", "--objects", "o.csv"]
    out = job(*words, "-o", "a.mp4").out
    assert "gate: 1 up (in): 1 ball; 0 down (out)" in out
    assert "zone: 1 entered: 1 ball; mean dwell 0." in out
    events = {row["event"]: row for row in rows("e.csv")}
    assert [int(events[kind]["frame"]) for kind in ("enter", "in", "exit")] == pytest.approx(
        [14, 22, 29], abs=3
    )
    assert (events["in"]["direction"], events["in"]["dwell"]) == ("up", "")
    assert float(events["exit"]["dwell"]) == pytest.approx(0.5, abs=0.11)
    [ball] = rows("o.csv")
    assert (ball["label"], ball["first_frame"], ball["last_frame"]) == ("ball", "0", "39")
    assert float(ball["distance"]) == pytest.approx(78, abs=8)
    assert next(read_frames("a.mp4"))[60, 100:].mean() > 220


def test_blur_hides_the_object_and_draws_nothing(job, rising):
    assert "gate: 1 up" in job("--blur", "--line", LINE, "-o", "a.mp4").out
    for before, after, box in zip(read_frames(rising), read_frames("a.mp4"), BOXES, strict=True):
        assert detail(after, box) < 0.25 * detail(before, box)
        for side in (np.s_[:, :40], np.s_[:, 112:]):
            assert np.abs(before[side].astype(int) - after[side]).max() < 45


def test_crop_follows_and_leaves_the_table_alone(run, rising, read_csv):
    box = ",".join(map(str, BOXES[0]))
    words = ["track", rising, "--tracker", "kcf", "--xyxy", box, "-o", "a.mp4", "-o", "a.csv"]
    assert "does not fit in the 160x120" in run(*words, "--crop", "200x50", status=1).err
    assert "WxH" in run(*words, "--crop", "64", status=1).err
    assert list(Path().iterdir()) == []
    run(*words, "--crop", "64x36")
    frames = np.array(list(read_frames("a.mp4")), int)
    assert frames.shape == (40, 36, 64, 3)
    is_red = frames[..., 2] - frames[..., 0] > 120
    assert is_red[:, 4:32, 18:46].mean() > 0.97
    assert read_csv("a.csv").xyxy == pytest.approx(np.array(BOXES), abs=3)
    run(*words, "--crop", "9:16", "--crop-size", "180x320", "--overwrite")
    assert next(read_frames("a.mp4")).shape == (320, 180, 3)


def test_mistakes_leave_no_files(job):
    for words, message in [
        (["--line", "1,2,3"], "--line takes"),
        (["--line", "0,0.5,1,0.5"], "pixels"),
        (["--line", "0,300,960,300", "-o", "a.mp4"], "outside the 160x120"),
        (["--line", LINE, "--zone", "gate=0,0,9,9"], "named 'gate'"),
        (["--zone", "0,0,9,9,5"], "--zone takes"),
        (["--line", LINE, "--anchor", "feet"], "bottom_center"),
        (["--events", "e.csv"], "--line"),
        (["--objects", "o.json"], ".csv"),
        (["--objects", "a.csv", "-o", "a.csv"], "twice"),
        (["--report", "r.pdf"], ".html"),
        (["--report", "r.html", "--bin", "soon"], "--bin takes"),
        (["--report", "r.html", "--bin", "0.1"], "at least 1 s"),
        (["--line", LINE, "--min-dwell", "2"], "needs a --zone"),
        (["--scene", "none.json"], "none.json"),
        (["--blur", "-o", "a.csv"], "needs a video"),
    ]:
        assert message in job(*words, status=1).err
    assert list(Path().iterdir()) == []


def test_a_name_stays_text(job):
    job("--line", '=A1,"x"=0,60,160,60', "--events", "e.csv")
    assert [row["name"] for row in rows("e.csv")] == ['\'=A1,"x"']


def test_a_batch_counts_each_video_apart_and_redoes_what_is_missing(run, red, rising):
    for name in "ab":
        shutil.copy(rising, f"{name}.mp4")
    words = ["detect", "a.mp4", "b.mp4", "--detector", red.model, "--line", LINE]
    assert "{name}" in run(*words, "--events", "e.csv", status=1).err
    words += ["--events", "out/{name}-e.csv", "--objects", "out/{name}-o.csv"]
    words += ["--report", "out/{name}.html"]
    assert run(*words).out.count("gate: 1 up") == 2
    Path("out/b-o.csv").unlink()
    assert "1 video done, 0 failed, 1 skipped" in run(*words).out
    assert rows("out/a-o.csv") == rows("out/b-o.csv")
    assert len(rows("out/b-e.csv")) == 1
    assert rows("out/a-counts.csv") == rows("out/b-counts.csv") != []


def test_a_damaged_video_keeps_its_held_frames_and_objects(run, red):
    data = red.video.read_bytes()
    Path("cut.mp4").write_bytes(data[: len(data) * 2 // 3])
    words = ["--detector", red.model, "--blur", "-o", "a.mp4", "--objects", "o.csv"]
    words += ["--line", LINE, "--report", "r.html"]
    error = run("detect", "cut.mp4", *words, status=1).err
    kept = len(list(read_frames("a.partial.mp4")))
    assert f"damaged at frame {kept}" in error
    assert rows("o.partial.csv")[0]["frames"] == str(kept)
    assert Path("r.partial.html").read_text().endswith("</html>\n")


def test_a_plain_run_leaves_nothing_to_review(job):
    job("--review", "r.csv")
    assert "reason" in Path("r.csv").read_text()
    assert rows("r.csv") == []


def test_count_gives_the_study_of_the_run_without_the_video(job, run):
    zone = {"name": "bay", "points": [[0, 60], [160, 60], [160, 90], [0, 90]]}
    Path("s.json").write_text(json.dumps({"version": 1, "size": [160, 120], "zones": [zone]}))
    words = ["--scene", "s.json", "--line", LINE, "--bin", "1s"]
    first = job(
        *words,
        "--start-time",
        "2026-05-17T08:30:00Z",
        "-o",
        "a.csv",
        "--events",
        "e1.csv",
        "--report",
        "r1.html",
    )
    again = run("count", "a.csv", *words, "--events", "e2.csv", "--report", "r2.html")
    assert first.out.splitlines()[-2:] == again.out.splitlines()[1:]
    assert len(rows("e1.csv")) == 3
    for name in ("e{}.csv", "r{}-counts.csv", "r{}-movements.csv", "r{}-occupancy.csv"):
        assert rows(name.format(1)) == rows(name.format(2))
    assert "also an input" in run("count", "a.csv", *words[:4], "--events", "a.csv", status=1).err
    assert "also an input" in job(*words[:2], "-o", "s.json", "--overwrite", status=1).err
    Path("s.json").write_text(json.dumps({"size": [320, 240], "zones": [zone]}))
    assert "drawn on 320x240" in job("--scene", "s.json", status=1).err


def test_blur_changes_no_count_and_hides_the_thumbnails(job):
    def detail_of_thumbnail(page):
        [data] = re.findall(r'<img src="data:image/jpeg;base64,([^"]+)', Path(page).read_text())
        Path("t.jpg").write_bytes(base64.b64decode(data))
        return detail(read_image("t.jpg"), (44, 44, 84, 84))

    job("--line", LINE, "-o", "a.csv", "--report", "a.html")
    job("--line", LINE, "-o", "b.csv", "--report", "b.html", "--blur", "-o", "b.mp4")
    assert rows("a.csv") == rows("b.csv")
    assert detail_of_thumbnail("b.html") < 0.1 * detail_of_thumbnail("a.html")


def test_keep_leaves_an_object_visible(run, red, rising):
    words = ["detect", rising, "--detector", red.model, "--blur", "-o", "a.mp4", "--overwrite"]
    assert "kept #1: frames 10-39" in run(*words, "--keep", "55,60,97,103@10").out
    pairs = zip(read_frames(rising), read_frames("a.mp4"), BOXES, strict=True)
    shares = [detail(after, box) / detail(before, box) for before, after, box in pairs]
    assert max(shares[:10]) < 0.25 < 0.8 < min(shares[32:])
    assert "kept #7: on no frame" in run(*words, "--keep", "7").out
    assert "--keep takes" in run(*words, "--keep", "1,2@x", status=1).err


def test_what_no_object_explains_is_said(run, red):
    ground, thing = (np.repeat(texture(160, 120, seed=n)[..., :1], 3, axis=2) for n in (0, 1))
    frames = [paste(ground // 2 + 120, thing // 3, box) for box in BOXES]
    words = ["detect", write_video(Path("gray.mp4"), frames), "--detector", red.model]
    assert "doubtful: something large moved that no object explains, once" in run(*words).out
    assert "doubtful" not in run(*words, "--region", "120,0,160,120").out
    out = run(*words, "--line", LINE, "--review", "r.csv", "--report", "r.html", "-o", "a.csv").out
    assert "  doubtful: something moved across it that no object explains, once" in out
    assert [(row["label"], row["reason"]) for row in rows("r.csv")] == [
        ("gate", "unexplained motion")
    ]
    assert "unexplained motion" in Path("r.html").read_text()
    again = run("count", "a.csv", "--line", LINE, "--video", "gray.mp4").out
    assert again.splitlines()[1:] == out.splitlines()[1:]


@pytest.mark.slow
def test_eight_vehicles_go_up_at_the_junction(run, shared):
    video, model = (
        shared / "data/unlabelled/junction.mp4",
        shared / "models/yolox_nano_reexport.onnx",
    )
    assert "line: 8 up" in run("detect", video, "--detector", model, "--line", "0,300,960,300").out
