import functools
import http.server
import os
import shutil
import struct
import subprocess
import threading
from contextlib import suppress

import av
import numpy as np
import pytest
from PIL import Image

from fasttrack.io.decoding import decoder, pictures, recorded
from fasttrack.io.video import DamagedVideoError, VideoReader, read_frames, source_name
from tests.io.clips import difference, small_scene, write_video
from tests.scenes import resize

FRAMES = list(small_scene(90))


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return write_video(tmp_path_factory.mktemp("video") / "un été: 100%d.mp4", FRAMES)


def test_reads_every_frame_in_bgr_with_its_time(clip):
    reader = VideoReader(clip)
    assert (reader.fps, reader.frame_count, reader.is_live) == (30, 90, False)
    steps = list(reader)
    assert [step.index for step in steps] == list(range(90))
    assert [step.time for step in steps] == pytest.approx(np.arange(90) / 30)
    assert max(difference(s.frame, frame) for s, frame in zip(steps, FRAMES, strict=True)) < 5
    assert steps[0].frame.flags.writeable
    assert len(list(reader)) == 90


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("a.mp4", "libx264", {}),
        ("open-gop.mp4", "libx264", {"x264-params": "open-gop=1"}),
        ("a.mkv", "libx264", {}),
        ("a.ts", "libx264", {}),
        ("a.avi", "libx264", {}),
        ("b.avi", "mpeg4", {"bf": "2"}),
        ("a.flv", "libx264", {}),
        ("a.h264", "libx264", {}),
        ("open-gop.h264", "libx264", {"x264-params": "open-gop=1"}),
        ("open-gop.avi", "libx264", {"x264-params": "open-gop=1"}),
        ("a.m2ts", "libx264", {}),
        ("a.webm", "libvpx", {"g": "12", "cpu-used": "8"}),
    ],
)
def test_start_and_backwards_match_reading_in_order(tmp_path, monkeypatch, name, codec, options):
    monkeypatch.setattr(recorded, "BACKWARD_BUFFER_BYTES", 200_000)
    path = write_video(tmp_path / name, FRAMES, codec=codec, options=options)
    in_order = list(VideoReader(path))
    assert len(in_order) == 90
    assert [step.time for step in in_order] == pytest.approx(np.arange(90) / 30, abs=0.001)
    for start in (1, 35, 36, 47, 89):
        [step] = VideoReader(path, start, start + 1)
        assert step[:2] == in_order[start][:2]
        assert np.array_equal(step.frame, in_order[start].frame)
    backwards = list(VideoReader(path).backwards(3, 88))
    assert [step[:2] for step in backwards] == [step[:2] for step in in_order[3:88]][::-1]
    assert all(np.array_equal(step.frame, in_order[step.index].frame) for step in backwards)


@pytest.fixture
def decoded(monkeypatch):
    """Gains an entry for each frame that is decoded."""
    decoded, decode = [], decoder.Decoder._decode

    def counting(*arguments, **options):
        for frame in decode(*arguments, **options):
            decoded.append(frame.pts)
            yield frame

    monkeypatch.setattr(decoder.Decoder, "_decode", counting)
    return decoded


def test_a_late_start_seeks(clip, decoded):
    assert len(list(read_frames(clip, 88))) == 2
    assert len(decoded) <= decoder.CHECKED_FRAMES + 14


def test_joined_recordings_whose_clock_restarts(tmp_path):
    parts = [write_video(tmp_path / f"{n}.ts", FRAMES[n : n + 45]) for n in (0, 45)]
    (tmp_path / "both.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    [frame] = read_frames(tmp_path / "both.ts", 60, 61)
    assert difference(frame, FRAMES[60]) < 5
    reader = VideoReader(tmp_path / "both.ts")
    assert [step.time for step in reader] == pytest.approx(np.arange(90) / 30)
    assert [step.time for step in reader.backwards(70, 72)] == pytest.approx([71 / 30, 70 / 30])


@pytest.mark.parametrize("name", ["a.h264", "a.avi", "joined.ts"])
def test_reading_backwards_is_linear_without_timestamps(tmp_path, monkeypatch, decoded, name):
    monkeypatch.setattr(recorded, "BACKWARD_BUFFER_BYTES", 200_000)
    path = write_video(tmp_path / name, FRAMES * (1 if name == "joined.ts" else 4))
    if name == "joined.ts":
        others = (write_video(tmp_path / "b.ts", FRAMES[n:] + FRAMES[:n]) for n in (9, 40, 60))
        path.write_bytes(path.read_bytes() + b"".join(other.read_bytes() for other in others))
    in_order = list(read_frames(path))
    decoded.clear()
    backwards = [step.frame for step in VideoReader(path).backwards(0, 360)]
    assert np.array_equal(backwards, in_order[::-1])
    assert len(decoded) < 3 * 360


def test_frames_that_an_edit_list_hides_are_not_counted(tmp_path):
    reader = VideoReader(write_video(tmp_path / "a.mp4", FRAMES, times=(np.arange(90) - 7) / 25))
    assert reader.frame_count == reader.count_frames() == len(list(reader)) == 83


def test_counting_frames_does_not_trust_an_estimate(tmp_path):
    reader = VideoReader(write_video(tmp_path / "a.flv", FRAMES))
    assert (reader.is_count_exact, reader.count_frames()) == (False, 90)


@pytest.mark.parametrize(("aspect", "width"), [("3/2", 144), ("5/6", 80), ("127/128", 96)])
def test_pixels_are_made_square(tmp_path, aspect, width):
    path = write_video(tmp_path / "a.mp4", FRAMES[:1], options={"x264-params": f"sar={aspect}"})
    [frame] = read_frames(path)
    assert difference(frame, resize(FRAMES[0], width, 64)) < 5


def test_variable_frame_rate(tmp_path):
    times = np.cumsum(np.random.default_rng(0).choice([0.01, 0.04, 0.3], 90)).round(3)
    times -= times[0]
    path = write_video(tmp_path / "vfr.mp4", FRAMES, times=times)
    assert [step.time for step in VideoReader(path)] == pytest.approx(times)
    [step] = VideoReader(path, 70, 71)
    assert step.time == pytest.approx(times[70])
    assert np.array_equal(step.frame, list(read_frames(path))[70])
    assert [step.time for step in VideoReader(path, 0, 3, fps=10)] == pytest.approx([0, 0.1, 0.2])


@pytest.mark.parametrize(
    "matrix",
    [(1, 0, 0, 1), (-1, 0, 0, -1), (-1, 0, 0, 1), (1, 0, 0, -1)]
    + [(0, b, c, 0) for b in (1, -1) for c in (1, -1)],
)
def test_a_rotation_flag_turns_frames_upright(tmp_path, matrix):
    """MP4's track matrix shows the stored pixel (p, q) at (a p + c q, b p + d q)."""
    a, b, c, d = matrix
    data = bytearray(write_video(tmp_path / "phone.mp4", FRAMES[:3]).read_bytes())
    struct.pack_into(">5i", data, data.rindex(b"tkhd") + 44, *(n << 16 for n in (a, b, 0, c, d)))
    (tmp_path / "phone.mp4").write_bytes(data)
    q, p = np.indices(FRAMES[0].shape[:2])
    x, y = a * p + c * q, b * p + d * q
    for frame, stored in zip(read_frames(tmp_path / "phone.mp4"), FRAMES[:3], strict=True):
        assert difference(frame[y - y.min(), x - x.min()], stored) < 5


@pytest.mark.parametrize("pix_fmt", ["yuv420p10le", "yuv444p", "yuvj420p"])
def test_other_pixel_formats(tmp_path, pix_fmt):
    [frame] = read_frames(write_video(tmp_path / "a.mp4", FRAMES[:1], pix_fmt=pix_fmt))
    assert frame.dtype == np.uint8
    assert difference(frame, FRAMES[0]) < 5


@pytest.mark.parametrize("threads", ["1", "2"])
@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi"])
def test_a_truncated_video_gives_its_frames_then_an_error(tmp_path, monkeypatch, name, threads):
    monkeypatch.setenv("FASTTRACK_THREADS", threads)
    index_first = {"movflags": "faststart"} if name == "a.mp4" else {}
    path = write_video(tmp_path / name, FRAMES, container_options=index_first)
    whole = list(read_frames(path))
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 6 // 10])
    frames = []
    with pytest.raises(DamagedVideoError) as caught:
        frames.extend(read_frames(path))
    assert 20 < len(frames) < 70
    assert f"damaged at frame {len(frames)}" in str(caught.value)
    assert all(np.array_equal(a, b) for a, b in zip(frames, whole, strict=False))


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts"])
@pytest.mark.parametrize("lost", [1, 2, 3, 30])
def test_a_cut_near_a_frames_start_is_noticed_and_renumbers_nothing(tmp_path, name, lost):
    index_first = {"movflags": "faststart"} if name == "a.mp4" else {}
    path = write_video(tmp_path / name, FRAMES, container_options=index_first)
    whole = list(read_frames(path))
    with av.open(path) as container:
        place = [packet.pos for packet in container.demux() if packet.size][-lost]
    path.write_bytes(path.read_bytes()[: place + (name == "a.ts")])
    frames = []
    with pytest.raises(DamagedVideoError):
        frames.extend(read_frames(path))
    assert len(frames) > 80 - lost
    assert np.array_equal(frames, whole[: len(frames)])


def test_matroska_written_as_a_stream_is_whole(tmp_path):
    path = write_video(tmp_path / "a.mkv", FRAMES[:20], container_options={"live": "1"})
    assert len(list(read_frames(path))) == 20


def write_audio(container, seconds):
    stream = container.add_stream("aac", 8000, layout="mono")
    silence = av.AudioFrame.from_ndarray(np.zeros((1, 8000 * seconds), np.float32), "fltp", "mono")
    silence.sample_rate, silence.pts = 8000, 0
    return stream.encode(silence) + stream.encode(None)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_sound_that_outlasts_the_picture_is_not_damage(clip, tmp_path, name):
    with av.open(f"file:{clip}") as source, av.open(tmp_path / name, "w") as container:
        stream = container.add_stream_from_template(source.streams.video[0])
        sound = write_audio(container, 6)
        for packet in source.demux():
            if packet.size:
                packet.stream = stream
                container.mux(packet)
        container.mux(sound)
    assert len(list(read_frames(tmp_path / name))) == 90


def test_bad_sources_fail_before_the_first_frame(tmp_path):
    (tmp_path / "empty.mp4").touch()
    (tmp_path / "text.mp4").write_text("not a video")
    (tmp_path / "folder").mkdir()
    with av.open(tmp_path / "sound.mp4", "w") as container:
        container.mux(write_audio(container, 1))
    for name, error, message in [
        ("missing.mp4", FileNotFoundError, "no such video"),
        ("empty.mp4", ValueError, "is empty"),
        ("text.mp4", ValueError, "not a readable video"),
        ("sound.mp4", ValueError, "no video stream"),
        ("folder", ValueError, "holds no images"),
    ]:
        with pytest.raises(error, match=message) as caught:
            read_frames(tmp_path / name)
        assert name in str(caught.value)


def test_a_text_file_is_not_a_video(tmp_path):
    (tmp_path / "boxes.txt").write_text("1,2,3,4\n" * 500)
    with pytest.raises(ValueError, match="not a readable video"):
        read_frames(tmp_path / "boxes.txt")


def test_bad_ranges(clip):
    with pytest.raises(ValueError, match="start=5 and stop=2"):
        VideoReader(clip, 5, 2)
    with pytest.raises(ValueError, match="has no frame 90"):
        list(read_frames(clip, 90))
    assert len(list(read_frames(clip, 85, 1000))) == 5


def test_an_image_folder_is_read_in_numeric_order(tmp_path):
    numbers = [1, 2, 3, 7, 9, 10, 11, 12]
    for number in numbers:
        suffix = "PNG" if number % 2 else "png"
        Image.new("RGB", (8, 6), (number, 0, 0)).save(tmp_path / f"{number}.{suffix}")
    for stray in ("notes.txt", "Thumbs.db", "._1.png"):
        (tmp_path / stray).write_text("stray")
    assert [frame[0, 0, 2] for frame in read_frames(tmp_path)] == numbers
    assert [step.frame[0, 0, 2] for step in VideoReader(tmp_path).backwards(1, 4)] == [7, 3, 2]
    (tmp_path / "8.png").write_text("broken")
    with pytest.raises(DamagedVideoError, match=r"at frame 4.*8\.png"):
        list(read_frames(tmp_path))


def test_images_that_are_not_one_frame_each_are_refused(tmp_path):
    first, *others = (Image.fromarray(frame) for frame in FRAMES[:3])
    first.save(tmp_path / "1.tif", save_all=True, append_images=others)
    with pytest.raises(ValueError, match="holds 3 pictures"):
        read_frames(tmp_path / "1.tif")
    first.save(tmp_path / "1.png")
    with pytest.raises(ValueError, match=r"1\.png and 1\.tif are both frame 1"):
        read_frames(tmp_path)


def test_a_file_on_a_server(tmp_path):
    write_video(tmp_path / "live.h264", FRAMES[:20])
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        address = f"127.0.0.1:{server.server_port}"
        try:
            reader = VideoReader(f"http://{address}/live.h264")
            assert not reader.is_live  # The server states its size.
            assert len(list(reader)) == 20
            with pytest.raises(OSError, match="404") as caught:
                VideoReader(f"http://me:secret@{address}/gone.ts?token=secret")
            assert "secret" not in str(caught.value)
        finally:
            server.shutdown()


def test_a_number_is_a_camera(clip, monkeypatch):
    opened, real_open = [], av.open
    monkeypatch.setattr("sys.platform", "linux")
    monkeypatch.setattr(
        av, "open", lambda *args, **named: opened.append((args, named)) or real_open(f"file:{clip}")
    )
    assert len(list(read_frames("2", stop=3))) == 3
    assert opened == [(("/dev/video2",), {"format": "v4l2"})]
    assert source_name(2) == "camera 2"


def test_leaving_early_ends_the_decoding_thread(clip):
    before = threading.active_count()
    for _ in read_frames(clip):
        break
    assert threading.active_count() == before


def test_decoding_runs_ahead_of_the_caller(clip, monkeypatch):
    converted, to_bgr = threading.Semaphore(0), pictures.Converter.__call__
    monkeypatch.setattr(
        pictures.Converter, "__call__", lambda *a: converted.release() or to_bgr(*a)
    )
    frames = read_frames(clip)
    next(frames)
    assert all(converted.acquire(timeout=10) for _ in range(3))
    frames.close()


@pytest.mark.parametrize("name", ["a.mp4", "a.ts", "a.h264"])
def test_ranges_are_read_again_while_the_first_pass_goes_on(tmp_path, name):
    path = write_video(tmp_path / name, FRAMES)
    whole, reader = list(VideoReader(path)), VideoReader(path.as_uri())
    assert (reader.can_reread, reader.path) == (True, path)
    for index, _, frame in reader:
        assert np.array_equal(frame, whole[index].frame)
        if index % 10 == 9:
            for start in (index - 6, index // 2):
                again = list(reader.between(start, start + 4))
                assert [step[:2] for step in again] == [s[:2] for s in whole[start : start + 4]]
                assert all(np.array_equal(step.frame, whole[step.index].frame) for step in again)


@pytest.fixture(scope="module")
def one_keyframe(tmp_path_factory):
    options = {"g": "1000", "sc_threshold": "0"}
    return write_video(tmp_path_factory.mktemp("video") / "a.mp4", FRAMES * 4, options=options)


def test_ranges_in_order_decode_each_frame_once(one_keyframe, decoded):
    reader = VideoReader(one_keyframe)
    for start in range(0, 360, 30):
        assert [step.index for step in reader.between(start, start + 2)] == [start, start + 1]
    assert len(decoded) <= 360 + decoder.CHECKED_FRAMES


def test_reading_backwards_is_linear_from_one_keyframe(one_keyframe, monkeypatch, decoded):
    monkeypatch.setattr(recorded, "BACKWARD_BUFFER_BYTES", 100_000)
    backwards = list(VideoReader(one_keyframe).backwards(0, 360))[::-1]
    assert len(decoded) < 2.2 * 360
    for step, expected in zip(backwards, VideoReader(one_keyframe), strict=True):
        assert step[:2] == expected[:2]
        assert np.array_equal(step.frame, expected.frame)


def test_start_time_is_the_containers(tmp_path):
    path = write_video(tmp_path / "a.mkv", FRAMES[:10], times=5 + np.arange(10) / 10)
    assert VideoReader(path).start_time == pytest.approx(5)


def piped(path):
    def feed():
        with suppress(BrokenPipeError):
            pipe.write_bytes(path.read_bytes())

    os.mkfifo(pipe := path.with_name("pipe"))
    threading.Thread(target=feed, daemon=True).start()
    return pipe


@pytest.mark.parametrize("index_first", [True, False])
def test_an_mp4_through_a_pipe_is_read_or_the_cause_is_named(tmp_path, index_first):
    noise = np.random.default_rng(0).integers(0, 256, (30, 120, 160, 3), np.uint8)
    options = {"movflags": "faststart"} if index_first else {}
    reader = VideoReader(piped(write_video(tmp_path / "a.mp4", noise, container_options=options)))
    assert not reader.can_reread
    if index_first:
        assert len(list(reader)) == 30
    else:
        with pytest.raises(ValueError, match="index is at the end"):
            list(reader)


@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="PyAV has no Theora encoder")
def test_repeated_frames_in_theora_are_not_damage(tmp_path):
    source = write_video(tmp_path / "a.mp4", [FRAMES[0] * 0] * 5 + FRAMES[:3])
    subprocess.run(["ffmpeg", "-v", "error", "-i", source, tmp_path / "a.ogv"], check=True)
    *_, last = VideoReader(tmp_path / "a.ogv")
    assert last.time == pytest.approx(7 / 30)
