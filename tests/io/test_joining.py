import pickle
from datetime import datetime, timedelta, timezone
from itertools import pairwise

import av
import numpy as np
import pytest

from fasttrack import Detections, ResultWriter, Step, VideoDetector, VideoReader
from fasttrack.io.clock import named_time, unix_time
from tests.io.clips import difference, small_scene, tagged, write_video
from tests.io.writers.films import film
from tests.scenes import resize

FRAMES = list(small_scene(90))
NOON = datetime(2026, 5, 17, 12, tzinfo=timezone.utc)


def pieces(folder, names, starts=(None,) * 3, **options):
    """Three files of a second each. `starts` are their tags' seconds after noon."""
    for number, (name, start) in enumerate(zip(names, starts, strict=True)):
        path = write_video(folder / name, FRAMES[30 * number : 30 * number + 30], **options)
        if start is not None:
            tagged(path, NOON + timedelta(seconds=start))
    return folder


def test_files_are_read_as_one_in_natural_order(tmp_path):
    pieces(tmp_path, ["9.mp4", "10.ts", "11.h264"])
    write_video(tmp_path / "10.ts", [resize(frame, 192, 128) for frame in FRAMES[30:60]])
    reader = VideoReader(sorted(tmp_path.iterdir()), join=True)
    frames = list(reader)
    assert (reader.frame_count, reader.wall_clock_start) == (90, None)
    assert [frame.index for frame in frames] == list(range(90))
    assert [frame.time for frame in frames] == pytest.approx(np.arange(90) / 30)
    assert max(difference(frame, FRAMES[index]) for index, _, frame in frames) < 5
    assert [reader.file_of(index) for index in (29, 30)] == [("9.mp4", 29), ("10.ts", 0)]
    for again in (reader.between(25, 65), list(reader.backwards(25, 65))[::-1]):
        for one, other in zip(again, frames[25:65], strict=True):
            assert one[:2] == other[:2] and np.array_equal(one.frame, other.frame)
    for seconds, start, stop in [(0.3, 0, None), (1.5, 0, None), (0.3, 29, 61)]:
        segments = pickle.loads(pickle.dumps(reader.segments(seconds, start, stop)))
        assert len(segments) > 1
        assert (segments[0].start, segments[-1].stop) == (start, stop)
        assert all(one.stop == other.start + 1 for one, other in pairwise(segments))
        for segment in segments:
            scan = pickle.loads(pickle.dumps(reader.opener()))().scan(segment)
            scan.skips = True
            for one, other in zip(scan, frames[segment.start : segment.stop], strict=True):
                assert one[:2] == other[:2]
                assert one.picture is None or np.array_equal(one.picture, other.frame)


@pytest.mark.parametrize(
    ("names", "starts", "times", "clocks"),
    [
        ("abc", (0, 1, 3600), [0, 1, 3600], [0, 1, 3600]),
        ("abc", (0, 2, 2), [0, 1, 2], [0, 1, 2]),  # Whole seconds are no gaps.
        ("abc", (0, 0, 0), [0, 1, 2], [0, 1, 2]),  # A tag that was copied.
        ("abc", (None, 1, 60), [0, 1, 60], [0, 1, 60]),
        ("abc", (0, -3600, -3590), [0, 1, 11], [0, -3600, -3590]),  # The clock was put back.
        ([f"20260517_12{n}Z" for n in ("0000", "0001", "3000")], (0,) * 3, *[[0, 1, 1800]] * 2),
    ],
)
def test_stated_times_are_used(tmp_path, names, starts, times, clocks):
    pieces(tmp_path, [f"{name}.mp4" for name in names], starts)
    reader = VideoReader(tmp_path, join=True)
    assert [frame.time for frame in reader][::30] == pytest.approx(times)
    assert [reader.wall_clock(time) - NOON.timestamp() for time in times] == pytest.approx(clocks)
    reader = VideoReader(tmp_path, join=True, wall_clock_start="1970-01-02T00:00:00Z")
    assert [reader.wall_clock(time) - 86400 for time in times] == pytest.approx(clocks)


def test_the_pieces_of_one_stream_keep_its_gaps(tmp_path):
    for number, start in enumerate((5, 6, 900)):
        write_video(
            tmp_path / f"{number}.ts", FRAMES[:25], times=start + np.arange(25) / 25, fps=25
        )
    reader = VideoReader(tmp_path, join=True)
    assert [frame.time for frame in reader][::25] == pytest.approx([0, 1, 895])
    assert reader.wall_clock_start is None


@pytest.mark.parametrize(
    "name",
    [
        "ch01_20260517083005",
        "2026-05-17_08-30-05",
        "2026-05-17 08.30.05",
        "2026-05-17/08.30.05-08.31.00",
    ],
)
def test_times_in_names_are_local(tmp_path, name):
    assert named_time(tmp_path / f"{name}.mp4") == unix_time("2026-05-17 08:30:05")
    assert named_time(tmp_path / "20261317083005.mp4") is None


def test_a_file_that_cannot_be_read_is_named_and_the_rest_go_on(tmp_path, caplog):
    pieces(tmp_path, ["1.mp4", "3.mkv", "5.mp4"])
    (tmp_path / "0.mp4").touch()
    (tmp_path / "2.mp4").write_text("no index")
    data = (tmp_path / "3.mkv").read_bytes()
    (tmp_path / "3.mkv").write_bytes(data[: len(data) * 2 // 3])
    reader = VideoReader(tmp_path, join=True)
    frames = list(reader)
    assert [path.name for path in reader.faults] == ["0.mp4", "2.mp4", "3.mkv"]
    assert all(message in caplog.text for message in reader.faults.values())
    assert 65 < len(frames) == reader.frame_count < 90
    assert difference(frames[-30].frame, FRAMES[60]) < 5
    assert [frame[:2] for frame in reader.scan(0)] == [frame[:2] for frame in frames]
    assert len(list(reader.backwards(0, len(frames)))) == len(frames)


def test_what_cannot_be_joined(tmp_path):
    (tmp_path / "a.mp4").touch()
    for sources, error, message in [
        (["rtsp://me:pw@cam.example/a"], ValueError, "only files.* rtsp://cam.example/a"),
        ([tmp_path / "b.mp4"], FileNotFoundError, "no such video"),
        (tmp_path, ValueError, "none of the 1 files"),
        ([], ValueError, "no files"),
    ]:
        with pytest.raises(error, match=message):
            VideoReader(sources, join=True)
    with pytest.raises(TypeError, match="join=True"):
        VideoReader([tmp_path / "a.mp4"])
    with pytest.raises(ValueError, match="a start time looks like"):
        VideoReader(tmp_path, wall_clock_start="17/05/26")


def test_a_table_has_the_clock_and_the_file(tmp_path):
    pytest.importorskip("pandas")
    reader = VideoReader(pieces(tmp_path, ["a.mp4", "b.mp4", "c.mp4"], (0, 1, 60)), join=True)
    table = VideoDetector(lambda _: Detections([[8, 8, 40, 40]])).process(reader).to_pandas()
    row = table[table.frame == 75].iloc[0]
    assert (row.file, row.file_frame) == ("c.mp4", 15)
    assert row.wall_clock == NOON + timedelta(seconds=60.5)


def test_each_files_sound_is_in_its_place(tmp_path):
    for name in ("20260517_120000.mp4", "20260517_120005.mkv"):
        film(tmp_path / name)
    reader = VideoReader(tmp_path, join=True)
    with ResultWriter(tmp_path / "out.mov", source=reader) as writer:
        for frame in reader:
            writer.write(Step(*frame, Detections.empty()))
    with av.open(tmp_path / "out.mov") as container:
        sound = np.hstack([frame.to_ndarray()[0] for frame in container.decode(audio=0)])
    loud = np.flatnonzero(np.abs(sound) > 0.4) / 48000
    assert loud[np.diff(loud, prepend=0) > 0.5] == pytest.approx([1, 2, 6, 7], abs=0.03)
