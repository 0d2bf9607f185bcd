"""From the file to the ids: against the shortcut and against decoding, and on more cores."""

import os
import subprocess
import sys
import time

import av
import numpy as np
import pytest

from benchmarks import street
from benchmarks.boxes import tracked_boxes, with_holes_filled
from benchmarks.harness import peer_module
from benchmarks.identities import PEER_THRESHOLDS
from benchmarks.shortcut import Shortcut, decoded
from fasttrack import VideoDetector, read_frames
from fasttrack.detectors import DEFAULT_DETECTOR
from tests.io.clips import write_video
from tests.scenes import resize

CLIPS = {
    "junction": ("vehicles/test/junction/video.mp4", None),
    "PETS09-S2L1": ("multi/test/PETS09-S2L1/video.mp4", 300),
    "MOT16-11": ("multi/train/MOT16-11/video.mp4", 300),
    "one-by-one": ("unlabelled/one-by-one.mp4", 600),
}
COCO_IDS = {"multi": [0], "vehicles": [2, 5, 7]}
ROUNDS = 3
# Prints the process's own CPU seconds and peak memory in kB once the command has run.
MEASURED = """
import resource, sys, time
from fasttrack.cli.app import main
assert main(sys.argv[1:]) == 0
print(time.process_time(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
"""


def cpu_seconds(*jobs):
    """Each job's least CPU time a frame. They take turns, so that a drift favours none."""
    times = []
    for job in jobs * ROUNDS:
        started, frames = time.process_time(), sum(1 for _ in job())
        times.append((time.process_time() - started) / frames)
    return np.reshape(times, (ROUNDS, -1)).min(axis=0)


def describe(video):
    stages = (f"{k} {1000 * s / video.frame_count:.2f}" for k, s in video.stage_seconds.items())
    return f"1 keyframe in {video.frame_count / video.keyframe_count:.1f}; ms: {', '.join(stages)}"


@pytest.mark.parametrize("name", CLIPS)
def test_against_the_shortcut(compare, data, yolox, name):
    peer_module("cv2").setNumThreads(1)
    path, stop = data / CLIPS[name][0], CLIPS[name][1]
    video, shortcut = VideoDetector(yolox), Shortcut(yolox)
    ours, theirs, decoding = cpu_seconds(
        lambda: video.process(path, stop=stop),
        lambda: shortcut(path, stop=stop),
        lambda: decoded(path, stop=stop),
    )
    note = f"decoding alone {1000 * decoding:.2f} ms; {describe(video)}"
    compare.record(f"whole job, {name}", ours, {"shortcut": theirs}, note)


def test_the_shortcuts_accuracy(compare, data, yolox):
    """With its holes filled, at the best threshold for each clip."""
    scores, started = {}, time.process_time()
    for name in street.SCORED:
        clip, classes = street.Street(name, yolox), COCO_IDS[name.partition("/")[0]]

        def score(threshold, start, clip=clip, classes=classes):
            results = Shortcut(yolox, classes, threshold)(clip.clip.source, start, clip.stop)
            filled = with_holes_filled(tracked_boxes(results), 30)
            return clip.hota(filled.to_frames(len(results)), start)

        scores[clip.name] = max(np.mean([score(t, s) for s in (0, 1)]) for t in PEER_THRESHOLDS)
    clips = ", ".join(f"{name} {score:.3f}" for name, score in scores.items())
    accuracy = f"HOTA {clips}, mean {np.mean(list(scores.values())):.3f}"
    compare.record("the shortcut's tuning runs", time.process_time() - started, {}, accuracy)


@pytest.mark.parametrize("b_frames", ["3", "0"])
def test_an_idle_recording(compare, data, yolox, tmp_path, b_frames):
    """A car park at 1080p with a sensor's noise. Many cameras use no B-frames."""
    still = resize(next(read_frames(data / "unlabelled/car-park.mp4")), 1920, 1080)
    noise = np.random.default_rng(0).normal(0, 2, (7, 1080, 1920, 1))
    pictures = [(still + grain).clip(0, 255).astype(np.uint8) for grain in noise]
    options = {"g": "60", "crf": "23", "bf": b_frames}
    part = write_video(tmp_path / "part.mp4", (pictures * 9)[:60], options=options)
    path, video = repeated(part, 20, tmp_path / "idle.mp4"), VideoDetector(yolox)
    ours, decoding = cpu_seconds(lambda: video.process(path), lambda: decoded(path))
    name = f"idle 1080p, {b_frames} B-frames"
    compare.record(name, ours, {"decoding every frame": decoding}, describe(video))


def repeated(source, times, path):
    """A file that plays `source` so many times, without encoding it again."""
    with av.open(str(path), "w") as output:
        stream, shift = None, 0
        for _ in range(times):
            with av.open(str(source)) as clip:
                video = clip.streams.video[0]
                stream = stream or output.add_stream_from_template(video)
                for packet in filter(lambda packet: packet.size, clip.demux(video)):
                    packet.pts, packet.dts = packet.pts + shift, packet.dts + shift
                    packet.stream = stream
                    output.mux(packet)
                shift += video.duration
    return path


def run_command(path, yolox, cores):
    """The seconds, and the main process's CPU seconds and peak MB, of `detect` to a CSV."""
    words = ["detect", path, "--detector", yolox, "-o", path.with_suffix(".csv"), "--overwrite"]
    started = time.perf_counter()
    output = subprocess.check_output(
        [sys.executable, "-c", MEASURED, *words],
        env=os.environ | {"FASTTRACK_THREADS": str(len(cores))},
        preexec_fn=lambda: os.sched_setaffinity(0, cores),
    )
    cpu_seconds, peak = map(float, output.split()[-2:])
    return time.perf_counter() - started, cpu_seconds, peak / 1024


def test_ten_minutes_on_two_cores(compare, data, yolox, tmp_path, quick):
    cores = sorted(os.sched_getaffinity(0))
    if len(cores) < 2:
        pytest.skip("needs two cores")
    path = repeated(data / CLIPS["junction"][0], 12 if quick else 60, tmp_path / "long.mp4")
    one, _, _ = run_command(path, yolox, cores[:1])
    rows = path.with_suffix(".csv").read_bytes()
    two, serial, _ = run_command(path, yolox, cores[:2])
    assert path.with_suffix(".csv").read_bytes() == rows
    note = f"the main process, which nothing shares, took {serial / one:.1%} of one core's time"
    compare.record("ten minutes on two cores, start-up included", two, {"one core": one}, note)


def test_memory_at_ten_times_the_length(compare, data, yolox, tmp_path):
    core = [min(os.sched_getaffinity(0))]
    (_, _, short), (seconds, _, long) = (
        run_command(repeated(data / CLIPS["MOT16-11"][0], n, tmp_path / f"{n}.mp4"), yolox, core)
        for n in (1, 10)
    )
    compare.record(
        "five minutes of 1080p", seconds, {}, f"peak {long:.0f} MB; 30 s: {short:.0f} MB"
    )


@pytest.mark.parametrize("is_default", [False, True], ids=["yolox-nano", DEFAULT_DETECTOR])
def test_an_hour_of_1080p(request, compare, data, yolox, is_default):
    """From half a minute of a busy street, with a camera that moves."""
    video = VideoDetector(DEFAULT_DETECTOR if is_default else yolox)
    started = time.process_time()
    frames = sum(1 for _ in video.process(data / CLIPS["MOT16-11"][0]))
    seconds = (time.process_time() - started) / frames
    note = f"{seconds * 30 * 60:.1f} minutes of one core an hour; {describe(video)}"
    compare.record(f"1080p, {request.node.callspec.id}", seconds, {}, note)


@pytest.mark.parametrize("name", ["detect", "track"])
@pytest.mark.parametrize("frames", [60, 750])
def test_each_output(compare, data, yolox, tmp_path, name, frames):
    """Whole processes on PETS09-S2L1. The short run is mostly start-up."""
    how = ["--detector", yolox] if name == "detect" else ["--xyxy", "499,158,530,233"]
    words = [name, data / CLIPS["PETS09-S2L1"][0], *how, "--stop", frames, "--overwrite"]
    outputs = {f".{kind}": ["-o", f"a.{kind}"] for kind in ("csv", "txt", "json", "xml", "mp4")}
    outputs[".yolo"] = ["-o", "a.yolo"]
    outputs["--line"] = ["--line", "384,0,384,576", "--events", "events.csv"]
    outputs["--report"] = ["--line", "384,0,384,576", "--report", "a.html"]
    outputs["--blur"] = ["--blur", "-o", "a.mp4"]
    for label, output in outputs.items():
        command, started = [sys.executable, "-m", "fasttrack", *words, *output], time.perf_counter()
        subprocess.run(list(map(str, command)), cwd=tmp_path, check=True, capture_output=True)
        compare.record(f"{name} {label}, {frames} frames", time.perf_counter() - started, {})
