import pickle
from itertools import pairwise

import av
import numpy as np
import pytest

from fasttrack.core.yuv import YuvPicture
from fasttrack.io.decoding.decoder import Decoder
from fasttrack.io.images import write_image
from fasttrack.io.scan import SKIP_LAG
from fasttrack.io.video import DamagedVideoError, VideoReader
from tests.io.clips import small_scene, write_video

FRAMES = list(small_scene(90))
PYRAMID = {"x264-params": "b-adapt=0:bframes=3"}
HEVC = {"codec": "libx265", "options": {"x265-params": "keyint=12:log-level=none:pools=none"}}
# Each file's options, and whether frames can be skipped in it.
FILES = {
    "a.mp4": ({"options": PYRAMID}, True),
    "a.mkv": ({"options": PYRAMID, "times": np.cumsum([0, *[0.02, 0.05, 0.03] * 30])}, True),
    "a.ts": ({"options": PYRAMID}, True),
    "open-gop.mp4": ({"options": {"x264-params": "b-adapt=0:open-gop=1"}}, True),
    "deep.mp4": ({"options": PYRAMID, "pix_fmt": "yuv420p10le"}, True),
    "wide.mp4": ({"options": {"x264-params": "b-adapt=0:sar=3/2"}}, True),
    "hevc.mp4": (HEVC, True),
    "hevc.ts": (HEVC, True),
    "no-b.mp4": ({"options": {"bf": "0"}}, False),
    "a.h264": ({}, False),
    "a.avi": ({}, False),
    "mpeg4.mp4": ({"codec": "mpeg4"}, False),
}


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return write_video(tmp_path_factory.mktemp("scan") / "a.mp4", FRAMES, options=PYRAMID)


def scanned(scan, skips=lambda count: True):
    frames = []
    scan.skips = skips(0)
    for frame in scan:
        frames.append(frame)
        scan.skips = skips(len(frames))
    return frames


def skipped(frames):
    return [index for index, _, picture in frames if picture is None]


def assert_alike(frames, expected):
    assert [frame[:2] for frame in frames] == [frame[:2] for frame in expected]
    assert frames[0].picture is not None and frames[-1].picture is not None
    for (*_, picture), (*_, pixels) in zip(frames, expected, strict=True):
        assert picture is None or np.array_equal(picture, pixels)


@pytest.mark.parametrize("name", FILES)
def test_a_scan_gives_the_frames_of_iteration(tmp_path, name):
    options, can_skip = FILES[name]
    path = write_video(tmp_path / name, FRAMES, **options)
    expected, reader = list(VideoReader(path)), VideoReader(path)
    for start, stop in [(0, None), (0, 14), (1, 20), (37, 62), (49, 500)]:
        frames = scanned(reader.scan(start, stop))
        assert_alike(frames, expected[start:stop])
        assert bool(skipped(frames)) == can_skip
    assert not skipped(reader.scan(0)) and not list(reader.scan(5, 5))
    segments = pickle.loads(pickle.dumps(reader.segments(0.7)))
    assert (len(segments) > 1) == (name not in ("a.h264", "a.avi"))
    assert (segments[0].start, segments[-1].stop) == (0, None)
    assert all(one.stop == other.start + 1 for one, other in pairwise(segments))
    for segment in segments:
        frames = scanned(VideoReader(path).scan(segment))
        assert_alike(frames, expected[segment.start : segment.stop])


@pytest.mark.parametrize("threads", ["1", "2", "3"])
def test_a_wish_takes_effect_after_a_fixed_lag(clip, monkeypatch, threads):
    disposable = skipped(scanned(VideoReader(clip).scan(0)))
    assert len(disposable) > 35
    monkeypatch.setenv("FASTTRACK_THREADS", threads)
    wishes = np.random.default_rng(0).random(91) < 0.6
    frames = scanned(VideoReader(clip).scan(0), wishes.__getitem__)
    assert skipped(frames) == [index for index in disposable if wishes[max(index - SKIP_LAG, 0)]]
    assert_alike(frames, list(VideoReader(clip)))


def test_skipped_frames_are_not_decoded_and_a_segment_lists_nothing(clip, monkeypatch):
    monkeypatch.setenv("FASTTRACK_THREADS", "1")
    segment, decode, decoded = VideoReader(clip).segments(0.8)[2], Decoder._decode, []

    def counting(*arguments, **options):
        for frame in decode(*arguments, **options):
            decoded.append(frame)
            yield frame

    monkeypatch.setattr(Decoder, "_decode", counting)
    monkeypatch.delattr(Decoder, "_list_packets")
    frames = scanned(VideoReader(clip).scan(segment))
    assert len(decoded) == len(frames) - len(skipped(frames)) < 0.7 * len(frames)
    assert isinstance(frames[0].picture, YuvPicture)


def test_segments_keep_to_the_range_and_the_length(clip):
    def ranges(seconds, *limits, **options):
        return [(s.start, s.stop) for s in VideoReader(clip, *limits, **options).segments(seconds)]

    assert ranges(0.8) == [(0, 25), (24, 49), (48, None)]
    assert ranges(0.5, 5, 70) == [(5, 25), (24, 49), (48, 70)]
    assert ranges(2) == ranges(np.inf) == [(0, None)]
    assert ranges(3, fps=10) == [(0, 37), (36, None)]
    with pytest.raises(ValueError, match="positive"):
        ranges(0)
    with pytest.raises(ValueError, match="no frame 90"):
        list(VideoReader(clip).scan(90))


def test_recordings_that_are_joined_or_begin_between_keyframes(tmp_path):
    data = write_video(tmp_path / "a.ts", FRAMES, options=PYRAMID).read_bytes()
    for name, changed in [("joined.ts", data * 2), ("late.ts", data[len(data) // 1880 * 188 :])]:
        (path := tmp_path / name).write_bytes(changed)
        assert_alike(scanned(VideoReader(path).scan(0)), list(VideoReader(path)))
        assert len(VideoReader(path).segments(0.5)) == 1


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts"])
def test_a_truncated_file_gives_true_frames_and_then_an_error(tmp_path, name):
    first = {"movflags": "faststart"} if name == "a.mp4" else {}
    path = write_video(tmp_path / name, FRAMES, options=PYRAMID, container_options=first)
    expected = list(VideoReader(path))
    with av.open(path) as container:
        place = [packet.pos for packet in container.demux()][66]
    path.write_bytes(path.read_bytes()[: place + 20])
    scan, frames = VideoReader(path).scan(0), []
    scan.skips = True
    with pytest.raises(DamagedVideoError, match="damaged at frame"):
        frames.extend(scan)
    assert len(frames) > 50
    assert [frame[:2] for frame in frames] == [frame[:2] for frame in expected[: len(frames)]]


def test_a_folder_is_scanned_in_segments_and_never_skips(tmp_path):
    for index, frame in enumerate(FRAMES[:10]):
        write_image(tmp_path / f"{index}.png", frame)
    reader = VideoReader(tmp_path, 1, fps=10)
    segments = reader.segments(0.3)
    assert [(each.start, each.stop) for each in segments] == [(1, 5), (4, 8), (7, None)]
    frames = scanned(reader.scan(segments[1]))
    assert_alike(frames, list(reader.between(4, 8)))
    assert not skipped(frames)
