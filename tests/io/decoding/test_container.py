import base64

import av
import numpy as np
import pytest
from PIL import Image

from fasttrack.io.video import VideoReader, read_frames
from tests.io.clips import difference, small_scene, write_video
from tests.scenes import resize

FRAMES = list(small_scene(12))
PICTURES = [Image.fromarray(frame[:, :, ::-1]) for frame in FRAMES[:4]]


@pytest.mark.parametrize(
    ("count", "width", "codec"), [(1, 192, "mjpeg"), (3, 96, "libx264"), (12, 48, "libx264")]
)
def test_a_preview_that_comes_first_is_passed_over(tmp_path, count, width, codec):
    preview = [resize(255 - frame, width, width * 2 // 3) for frame in FRAMES[:count]]
    clips = [
        av.open(write_video(tmp_path / "preview.mkv", preview, codec=codec, pix_fmt="yuvj420p")),
        av.open(write_video(tmp_path / "film.mkv", FRAMES)),
    ]
    with av.open(tmp_path / "both.mkv", "w") as container:
        streams = [container.add_stream_from_template(clip.streams[0]) for clip in clips]
        for clip, stream in zip(clips, streams, strict=True):
            for packet in filter(lambda packet: packet.size, clip.demux()):
                packet.stream = stream
                container.mux(packet)
    reader = VideoReader(tmp_path / "both.mkv")
    assert reader.stream_index == 1
    assert difference(np.array([timed.frame for timed in reader]), np.array(FRAMES)) < 5


@pytest.mark.parametrize("name", ["a.avif", "a.gif"])
def test_animations_are_films(tmp_path, name):
    PICTURES[0].save(
        tmp_path / name, save_all=True, append_images=PICTURES[1:], duration=50, speed=10
    )
    steps = list(VideoReader(tmp_path / name))
    assert [step.time for step in steps] == pytest.approx([0, 0.05, 0.1, 0.15])
    assert difference(steps[3].frame, FRAMES[3]) < 8


def test_a_gif_without_times_is_not_taken_for_one_frame(tmp_path):
    PICTURES[0].save(tmp_path / "a.gif", save_all=True, append_images=PICTURES[1:], optimize=False)
    with pytest.raises(ValueError, match="without frame times"):
        read_frames(tmp_path / "a.gif")


def test_a_picture_in_tiles_is_refused(tmp_path):
    (tmp_path / "a.heic").write_bytes(base64.b64decode(TILED_HEIC))
    with pytest.raises(ValueError, match=r"a\.heic is a picture in tiles"):
        read_frames(tmp_path / "a.heic")


# A gray ramp of 128x128 pixels in four tiles, as libheif encodes it.
TILED_HEIC = """
AAAAHGZ0eXBoZWljAAAAAG1pZjFoZWljbWlhZgAAAlttZXRhAAAAAAAAACFoZGxyAAAAAAAAAABwaWN0AAAAAAAAAAAAAAAA
AAAAABBpZGF0AAABAQCAAIAAAAB0aWxvYwEAAABEQAAFAAEAAQAAAAAAAAABAAAAAAAAAAgAAgAAAAAAAAJ/AAEAAAAAAAAA
GgADAAAAAAAAApkAAQAAAAAAAAAaAAQAAAAAAAACswABAAAAAAAAABoABQAAAAAAAALNAAEAAAAAAAAAGQAAAHdpaW5mAAAA
AAAFAAAAFWluZmUCAAAAAAEAAGdyaWQAAAAAFWluZmUCAAABAAIAAGh2YzEAAAAAFWluZmUCAAABAAMAAGh2YzEAAAAAFWlu
ZmUCAAABAAQAAGh2YzEAAAAAFWluZmUCAAABAAUAAGh2YzEAAAAADnBpdG0AAAAAAAEAAAEFaXBycAAAAMtpcGNvAAAAFGlz
cGUAAAAAAAAAgAAAAIAAAAB4aHZjQwEDcAAAAJAAAAAAAB7wAPz9+PgAAA8DYAABABhAAQwB//8DcAAAAwCQAAADAAADAB66
AkBhAAEAK0IBAQNwAAADAJAAAAMAAAMAHqAggQWW6kkprm4CGgwIAAADAMgAAAMACEBiAAEAB0QBwXKwIkAAAAATY29scm5j
bHgAAQANAAaAAAAAFGlzcGUAAAAAAAAAQAAAAEAAAAAQcGl4aQAAAAADCAgIAAAAMmlwbWEAAAAAAAAABQABAwGFAwACBIID
BAUAAwSCAwQFAAQEggMEBQAFBIIDBAUAAAAgaXJlZgAAAAAAAAAUZGltZwABAAQAAgADAAQABQAAAG9tZGF0AAAAFigBrwQY
/DCdudx5g1x5yZ8dnOS8F/QAAAAWKAGvBBj8MJ252t41x5yZ8dnOS8F/QAAAABYoAa8EGPwwnbna3jXHnJnx2c5LwX9AAAAA
FSgBrwQY/DCdsLq5tcebc8dnOS8F/Q==
"""


def test_tags_that_are_not_utf8_do_not_matter(tmp_path):
    plain = write_video(tmp_path / "plain.mkv", FRAMES)
    with av.open(plain) as clip, av.open(tmp_path / "a.mp4", "w") as container:
        container.metadata["title"] = "caf@@"
        stream = container.add_stream_from_template(clip.streams[0])
        for packet in filter(lambda packet: packet.size, clip.demux()):
            packet.stream = stream
            container.mux(packet)
    data = (tmp_path / "a.mp4").read_bytes()
    assert data.count(b"caf@@") == 1
    (tmp_path / "a.mp4").write_bytes(data.replace(b"caf@@", "caféé".encode("latin-1")))
    assert len(list(read_frames(tmp_path / "a.mp4"))) == len(FRAMES)
