import shutil
from fractions import Fraction

import av
import numpy as np
import pytest

from fasttrack import DamagedSpan, Detections, VideoDetector, VideoReader, blur, review
from tests.io.clips import difference, small_scene, write_video
from tests.io.damaging import damage
from tests.scenes import resize

FRAMES = list(small_scene(72, size=(160, 120)))


@pytest.fixture(scope="module", params=["mp4", "mkv", "ts"])
def clip(request, tmp_path_factory):
    return write_video(tmp_path_factory.mktemp("damage") / f"a.{request.param}", FRAMES)


def damaged(clip, folder, number, how):
    return damage(shutil.copy(clip, folder / clip.name), number, how)


@pytest.mark.parametrize("how", ["change", "zero", "lose"])
@pytest.mark.parametrize(("number", "threads"), [(24, "1"), (37, "3"), (69, "2")])
def test_frames_keep_their_numbers_and_the_spoilt_ones_are_named(
    clip, tmp_path, monkeypatch, number, threads, how
):
    monkeypatch.setenv("FASTTRACK_THREADS", threads)
    path, clean = damaged(clip, tmp_path, number, how), list(VideoReader(clip))
    reader = VideoReader(path)
    frames = list(reader)
    assert [f.time for f in frames] == pytest.approx([f.time for f in clean], abs=0.002)
    for frame, whole in zip(frames, clean, strict=True):
        assert frame.index in reader.damage or np.array_equal(frame.frame, whole.frame)
    spans = reader.damage.spans()
    assert spans and sum(last - first + 1 for first, last in spans) <= 28
    for start in (40, 71):
        assert next(iter(VideoReader(path, start)))[:2] == frames[start][:2]
    segments = VideoReader(path).segments(0.5)
    assert len(segments) > 1
    for segment in segments:
        scan = VideoReader(path).scan(segment)
        scan.skips = True
        assert [f[:2] for f in scan] == [f[:2] for f in frames[segment.start : segment.stop]]


def test_a_damaged_first_frame_of_an_mp4_keeps_its_number(tmp_path):
    reader = VideoReader(damage(write_video(tmp_path / "a.mp4", FRAMES), 0, "zero"))
    assert len(list(reader)) == 72
    assert reader.damage.spans() == [DamagedSpan(0, 11)]


@pytest.mark.parametrize("name", ["a.mkv", "a.ts"])
def test_pauses_and_seams_are_no_damage(tmp_path, name):
    times = np.cumsum([0.04 * (1 + 5 * (index % 9 == 8)) for index in range(72)])
    path = write_video(tmp_path / name, FRAMES, times=times)
    copies = 2 if name == "a.ts" else 1
    path.write_bytes(path.read_bytes() * copies)
    reader = VideoReader(path)
    assert len(list(reader)) == 72 * copies
    assert not reader.damage.spans()


def test_timestamps_that_only_count_the_packets_are_no_damage(tmp_path):
    clip = write_video(tmp_path / "a.mp4", FRAMES)
    with av.open(clip) as source, av.open(tmp_path / "b.mp4", "w") as copy:
        stream = copy.add_stream_from_template(source.streams.video[0])
        for number, packet in enumerate(p for p in source.demux() if p.size):
            packet.stream, packet.time_base = stream, Fraction(1, 30)
            packet.pts, packet.dts, packet.duration = number, number, 1
            copy.mux(packet)
    reader = VideoReader(tmp_path / "b.mp4")
    assert max(difference(frame, FRAMES[index]) for index, _, frame in reader) < 5
    assert not reader.damage.spans()


@pytest.mark.parametrize("offline", [True, False])
def test_a_damaged_frame_is_hidden_whole_and_reviewed(tmp_path, offline):
    noise = np.random.default_rng(0).integers(0, 256, (120, 160, 3), np.uint8)
    path = write_video(tmp_path / "a.mp4", [np.roll(noise, n, 1) for n in range(48)])
    reader = VideoReader(damage(path, 25, "zero"))
    video = VideoDetector(lambda _: Detections.empty(), offline=offline)
    steps = list(blur(video.process(reader)))
    hidden = [step.index for step in steps if len(np.unique(step.frame)) <= 16]
    assert hidden == list(range(25, 36))
    [span] = review(steps)
    assert (*span[:2], span.tracker_id, span.reason) == (25, 35, -1, "damaged")


def test_frames_keep_the_first_ones_size(tmp_path):
    data = b""
    for part, size in enumerate([(160, 120), (80, 60), (320, 240)]):
        frames = [resize(frame, *size) for frame in FRAMES[24 * part : 24 * part + 24]]
        times = np.arange(24 * part, 24 * part + 24) / 25 + 1
        data += write_video(tmp_path / "part.ts", frames, fps=25, times=times).read_bytes()
    (path := tmp_path / "a.ts").write_bytes(data)
    assert max(difference(frame, FRAMES[index]) for index, _, frame in VideoReader(path)) < 9
    assert next(iter(VideoReader(path, 60))).frame.shape == (120, 160, 3)
    *_, last = VideoReader(path).segments(0.4)
    assert last.start > 48
    assert {np.shape(frame.picture) for frame in VideoReader(path).scan(last)} == {(120, 160, 3)}
