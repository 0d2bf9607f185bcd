"""What counting, blurring and cropping add to a run that writes a video, and what blur misses."""

import statistics
import time
from itertools import product

import numpy as np
import pytest

from benchmarks.blur_cover import cover, track_people
from benchmarks.test_command_line import command
from fasttrack.io.writers.table import CAMERA_COLUMNS, CSV_COLUMNS

FRAMES, WARM_UP_FRAMES, ROUNDS = 300, 30, 3


@pytest.fixture(scope="module")
def pets(data, suite):
    return max(suite("multi"), key=len)


def added_time(compare, name, base, jobs, frames, rounds):
    """Add rows of wall and CPU time. The runs take turns, so a drift in speed favours none."""
    runs = {None: []} | jobs
    command(*base, "--stop", WARM_UP_FRAMES)
    times = {job: [] for job in runs}
    for _ in range(rounds):
        for job, words in runs.items():
            wall, cpu = time.perf_counter(), time.process_time()
            command(*base, "--stop", frames, *words)
            times[job].append((time.perf_counter() - wall, time.process_time() - cpu))
    medians = {job: list(map(statistics.median, zip(*times[job], strict=True))) for job in runs}
    base_wall, base_cpu = medians.pop(None)
    for job, (wall, cpu) in medians.items():
        added = f"adds {wall / base_wall - 1:+.1%} wall, {cpu / base_cpu - 1:+.1%} CPU"
        compare.record(f"{name} {job}", wall / frames, {"without it": base_wall / frames}, added)


@pytest.mark.parametrize("name", ["detect", "track"])
def test_added_time(compare, pets, models, tmp_path, quick, name):
    counting = ["--line", "384,0,384,576", "--zone", "200,200,600,200,700,500,100,500"]
    counting += ["--objects", tmp_path / "o.csv", "--events", tmp_path / "e.csv"]
    jobs = {"counting": counting, "--blur": ["--blur"]}
    if name == "detect":
        how = ["--detector", models / "yolox_nano_reexport.onnx", "--classes", "person"]
    else:
        how = ["--xyxy", ",".join(map(str, pets.truth.to_frames(len(pets))[0].xyxy[0]))]
        jobs |= {"--crop 640x480": ["--crop", "640x480"]}
    base = [name, pets.source, *how, "-o", tmp_path / "a.mp4", "--overwrite"]
    frames, rounds = min(FRAMES, len(pets)), 1 if quick else ROUNDS
    compare.once(lambda: added_time(compare, name, base, jobs, frames, rounds))


def test_blur_covers_heads(compare, suite, data, models, runs):
    """Each of ``--runs`` starts three frames later, which moves the keyframes."""
    detector = models / "yolox_nano_reexport.onnx"
    for clip, start in product(suite("multi"), range(0, 3 * runs, 3)):
        began = time.perf_counter()
        scores = cover(clip, *track_people(clip, detector, start))
        frames = len(clip) - start
        accuracy = (
            f"a head is open on {scores.open_frames} of {frames} frames;"
            f" {scores.open_heads:.2%} of heads; {scores.hidden_area:.0%} of the picture hidden"
        )
        seconds = (time.perf_counter() - began) / frames
        compare.record(f"blur, {clip.name} from frame {start}", seconds, {}, accuracy)


def write_results(path, rows, at_once):
    """So many objects at a time cross a 1080p picture in 8 s each. A tenth ride a bicycle."""
    rng, frames = np.random.default_rng(0), rows // at_once
    lanes = np.arange(at_once)
    ages = np.arange(frames)[:, None] + lanes // 2 * 37
    ids, frame = (ages // 240 * at_once + lanes).ravel(), np.arange(frames).repeat(at_once)
    is_rider, is_cycle = (np.tile(lanes % 20 == n, frames) for n in (4, 5))
    x = (ages % 240 * 8).ravel() + rng.normal(0, 1, rows)
    y = np.tile(100 + lanes // 2 * 311 % 900, frames) - 30 * is_rider + rng.normal(0, 1, rows)
    kinds = np.where(is_rider, "0,person", np.where(is_cycle, "1,bicycle", "2,car"))
    with path.open("w") as file:
        print(CSV_COLUMNS, "is_rider", *CAMERA_COLUMNS, sep=",", file=file)
        for n, number, kind, u, v in zip(
            *(a.tolist() for a in (frame, ids, kinds, x, y)), strict=True
        ):
            box = f"{u:.2f},{v:.2f},{u + 60:.2f},{v + 50:.2f}"
            file.write(f"{n},{n / 30:.6f},{number},{kind},{box},0.9000,0.9000,0,,,,,\n")


@pytest.mark.parametrize("at_once", [1, 20])
def test_count(compare, tmp_path, quick, at_once):
    """Four lines, two zones, the events and a report, on a million rows."""
    rows, results = 20_000 if quick else 1_000_000, tmp_path / "results.csv"
    write_results(results, rows, at_once)
    words = [word for x in (300, 700, 1100, 1500) for word in ("--line", f"{x},0,{x},1080")]
    words += ["--zone", "400,0,600,1080", "--zone", "800,50,1400,50,1300,900,900,900"]
    words += ["--events", tmp_path / "events.csv", "--report", tmp_path / "report.html"]
    began = time.process_time()
    command("count", results, *words)
    seconds, events = time.process_time() - began, (tmp_path / "events.csv").read_text().count("\n")
    compare.record(f"count, {rows} rows, {at_once} a frame", seconds, {}, f"{events - 1} events")
