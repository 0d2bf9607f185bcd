"""Many RTSP cameras on one core. The server and the senders run on the other cores."""

import multiprocessing
import os
import threading
import time
from collections import defaultdict
from contextlib import closing, contextmanager

import numpy as np
import pytest

from fasttrack import read_frames
from fasttrack.keyframes.cameras import CameraGroup
from tests.io.clips import write_video
from tests.io.live import mocks
from tests.scenes import resize

FEEDS, BUSY, FPS, SIZE = 32, 8, 15, (640, 360)
SENSOR_NOISE = 2.0
# As a camera encodes: no B-frames, and a keyframe every two seconds.
ENCODING = {"bf": "0", "g": "30", "crf": "25", "sc_threshold": "0"}


@pytest.fixture(scope="module")
def clips(data, tmp_path_factory, quick):
    """A clip for each feed: crowds and traffic there and back, then rooms where nothing moves."""
    folder, rng = tmp_path_factory.mktemp("cameras"), np.random.default_rng(0)
    busy, idle = [], []
    for path in (data / "unlabelled/junction.mp4", min(data.glob("multi/test/*/video.mp4"))):
        frames = [resize(frame, *SIZE) for frame in read_frames(path, stop=30 if quick else 120)]
        busy.append(frames + frames[::-1])
    for name in ("car-park", "one-by-one"):
        still = resize(next(read_frames(data / f"unlabelled/{name}.mp4")), *SIZE)
        noise = (rng.normal(0, SENSOR_NOISE, (*still.shape[:2], 1)) for _ in range(30))
        idle.append([(still + grain).clip(0, 255).astype(np.uint8) for grain in noise])
    paths = [
        write_video(folder / f"{number}.mp4", frames, fps=FPS, options=ENCODING)
        for number, frames in enumerate(busy + idle)
    ]
    return [paths[2 * (number >= BUSY) + number % 2] for number in range(FEEDS)]


def send(clips, urls):
    for number, (clip, url) in enumerate(zip(clips, urls, strict=True)):
        # Cameras are not in step, neither in their frames nor in their keyframes.
        options = {"epoch": time.time() - 0.127 * number}
        threading.Thread(None, mocks.publish, None, (clip, url, threading.Event()), options).start()


@contextmanager
def on_cores(cores):
    """Threads and processes that start inside keep to these cores."""
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cores)
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


@pytest.fixture
def urls(clips, tmp_path):
    if not mocks.find_mediamtx():
        pytest.skip("mediamtx is not installed")
    cores = sorted(os.sched_getaffinity(0))
    server = mocks.RtspServer(tmp_path)
    urls = [server.url(f"camera{number}") for number in range(FEEDS)]
    sender = multiprocessing.get_context("fork").Process(target=send, args=(clips, urls))
    with on_cores(cores[1:] or cores):
        server.start()
        sender.start()
    time.sleep(1)
    yield urls
    sender.kill()
    sender.join()
    server.kill()


def test_many_cameras(compare, urls, models, quick):
    """One more camera accepts the connection and then says nothing."""
    seconds, delays, is_over = 12 if quick else 30, defaultdict(list), threading.Event()
    with mocks.http_camera(lambda number: is_over.wait() and None) as dead:
        with on_cores([min(os.sched_getaffinity(0))]):
            cameras = CameraGroup([*urls, dead], models / "yolox_nano_reexport.onnx")
            began, cpu_began = time.monotonic(), time.process_time()
            with closing(iter(cameras)) as steps:
                for feed, step in steps:
                    delays[feed.position].append((now := time.monotonic()) - step.time)
                    if now - began > seconds:
                        break
            cpu_seconds = time.process_time() - cpu_began
        is_over.set()
    feeds = cameras.feeds[:FEEDS]
    assert len(delays) == FEEDS
    assert not any(feed.reader.reconnections for feed in feeds)
    # Times are the senders' timestamps, so this is the lag over each feed's promptest frame.
    lags = np.concatenate([np.subtract(delay, min(delay)) for delay in delays.values()])
    busy, idle = (
        sum(len(delays[f.position]) for f in part)
        / max(sum(f.video.keyframe_count for f in part), 1)
        for part in (feeds[:BUSY], feeds[BUSY:])
    )
    compare.record(
        f"{FEEDS} cameras on one core, CPU time a frame",
        cpu_seconds / len(lags),
        accuracy=f"lag: median {np.median(lags):.3f} s, worst {lags.max():.3f} s;"
        f" {sum(feed.reader.dropped_frames for feed in feeds)} frames dropped, {len(lags)} not;"
        f" frames a call: busy {busy:.1f}, idle {idle:.0f}; core {cpu_seconds / seconds:.0%} used",
    )
