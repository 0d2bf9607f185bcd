import av
import numpy as np
import pytest
from av.stream import Disposition

from fasttrack import Detections
from fasttrack.io.outputs import ResultWriter
from fasttrack.io.step import Step
from fasttrack.io.video import VideoReader, read_frames
from tests.io.clips import difference, write_video
from tests.io.writers.films import film
from tests.io.writers.steps import FOUND, FRAME, plain, write


@pytest.mark.parametrize("name", ["é t: 1.mp4", "a.MOV", "a.mkv"])
@pytest.mark.parametrize("size", [(96, 64), (95, 63)])
def test_video_is_browser_h264_with_true_colours_and_times(tmp_path, name, size):
    frame, times = FRAME[: size[1], : size[0]], [5.0, 5.04, 5.5, 5.52]
    write(tmp_path / name, plain([frame] * 4, times))
    with av.open(f"file:{tmp_path / name}") as container:
        codec = container.streams.video[0].codec_context
        assert (codec.name, codec.pix_fmt, codec.width, codec.height) == ("h264", "yuv420p", 96, 64)
    reader = VideoReader(tmp_path / name)
    steps = list(reader)
    assert [step.time + 5 for step in steps] == pytest.approx(times)
    assert difference(steps[-1].frame[: size[1], : size[0]], frame) < 6
    assert steps[-1].frame.mean(axis=(0, 1)) == pytest.approx(frame.mean(axis=(0, 1)), abs=3)


def test_video_survives_a_change_of_size_type_and_clock(tmp_path):
    frames = [FRAME, np.repeat(FRAME, 2, axis=0), FRAME[:, :, 0], FRAME / 255]
    write(tmp_path / "a.mp4", plain(frames, [0, 1, 0, 0]))
    assert [frame.shape for frame in read_frames(tmp_path / "a.mp4")] == [FRAME.shape] * 4


def test_drawing_leaves_the_callers_frame_alone(tmp_path):
    frame = FRAME.copy()
    write(tmp_path / "a.mp4", [(0, 0.0, frame, FOUND, True)])
    assert np.array_equal(frame, FRAME)
    assert difference(next(read_frames(tmp_path / "a.mp4")), FRAME) > 10


def test_a_caller_may_reuse_its_arrays(tmp_path):
    def steps():
        frame, found = np.empty_like(FRAME), Detections([[0, 0, 1, 1]])
        for index in range(60):
            frame[:], found.xyxy[:] = 4 * index, index
            yield Step(index, index / 30, frame, found, painter=remember)

    def remember(canvas, step):
        seen.append(step.detections.xyxy[0, 0])
        return canvas

    seen = []
    with ResultWriter([tmp_path / "a.mp4", tmp_path / "a.mot"]) as writer:
        for step in steps():
            writer.write(step)
    assert seen == list(range(60))
    for source in ("a.mp4", "a.mot/img1"):
        levels = [frame.mean() for frame in read_frames(tmp_path / source)]
        assert np.diff(levels, prepend=-4) == pytest.approx([4] * 60, abs=3)


def test_a_painter_may_give_a_picture_of_another_size(tmp_path):
    with ResultWriter(tmp_path / "a.mp4") as writer:
        writer.write(Step(0, 0.0, FRAME, FOUND, painter=lambda canvas, _: canvas[8:40, 16:64]))
    assert difference(next(read_frames(tmp_path / "a.mp4")), FRAME[8:40, 16:64]) < 6


def test_no_frames_give_no_video(tmp_path):
    write(tmp_path / "a.mp4", [])
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("hours", "repeats"), [(7, 0), (60, 3)])
def test_frames_keep_their_spacing_after_a_long_gap(tmp_path, hours, repeats):
    times = [0, 0.04, *(3600 * hours + 0.04 * np.arange(3))]
    write(tmp_path / "a.mp4", plain([FRAME] * 5, times))
    found = [frame.time for frame in VideoReader(tmp_path / "a.mp4")]
    assert found[:2] + found[2 + repeats :] == pytest.approx(times, abs=0.001)


@pytest.mark.parametrize(
    ("size", "tags", "expected"),
    [
        ((1280, 720), "", (1, 1, 1)),
        ((96, 64), "", (6, 1, 1)),
        ((96, 64), "colormatrix=bt709", (1, 1, 1)),
        ((96, 64), "colormatrix=bt2020nc:colorprim=bt2020:transfer=arib-std-b67", (6, 9, 18)),
    ],
)
def test_colours_are_those_that_a_player_shows_of_the_source(tmp_path, size, tags, expected):
    def played(path):
        with av.open(path) as container:
            frame = next(container.decode(video=0))
        if frame.colorspace == 2:
            frame.colorspace = 1 if frame.width >= 1280 else 6
        seen = frame.colorspace, frame.color_primaries, frame.color_trc
        frame.color_primaries = frame.color_trc = 2
        return frame.to_ndarray(format="bgr24"), seen

    green = np.full((*size[::-1], 3), (60, 190, 70), np.uint8)
    source = write_video(tmp_path / "in.mp4", [green], options={"x264-params": tags})
    with ResultWriter(tmp_path / "out.mp4", source=source) as writer:
        writer.write(Step(*next(iter(VideoReader(source))), Detections.empty()))
    pixels, seen = played(tmp_path / "out.mp4")
    assert seen == expected
    assert difference(pixels, played(source)[0]) < 2.5


@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
def test_the_default_sound_track_stays_the_default(tmp_path, suffix):
    source = film(tmp_path / "in.mkv", tracks=2, default=1)
    write(tmp_path / f"a.{suffix}", plain([FRAME] * 5, np.arange(5) / 25), source=source)
    with av.open(tmp_path / f"a.{suffix}") as container:
        flags = [stream.disposition & Disposition.default for stream in container.streams.audio]
    assert list(map(bool, flags)) == [False, True]
