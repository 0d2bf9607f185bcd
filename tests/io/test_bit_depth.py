import av
import numpy as np
import pytest
from PIL import Image

from fasttrack.io.images import read_image
from fasttrack.io.video import read_frames
from tests.io.clips import difference
from tests.scenes import texture

GRAY = texture(96, 64, 3)[:, :, 0].copy()
GRAY[:4, :8], GRAY[-4:, :8] = 0, 255
# It fades, so a scale for each frame would undo the fade.
CLIP = [(GRAY * share).astype(np.uint16) for share in (0.3, 0.5, 1, 0.8, 0.6)]
STORAGE = {
    "8-bit": lambda gray: gray,
    "10-bit": lambda gray: gray * 4,
    "12-bit": lambda gray: gray * 16 + 7,
    "16-bit": lambda gray: gray * 257,
    "thermal": lambda gray: 29500 + 2 * gray,
}


def encode(path, pictures, codec, pix_fmt):
    with av.open(path, "w") as container:
        stream = container.add_stream(codec, 10)
        stream.codec_context.height, stream.codec_context.width = pictures[0].shape[:2]
        stream.codec_context.pix_fmt = pix_fmt
        for picture in pictures:
            layout = "gray16le" if picture.ndim == 2 else "rgb48le"
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, layout)))
        container.mux(stream.encode(None))
    return path


@pytest.mark.parametrize("kind", STORAGE)
@pytest.mark.parametrize("is_video", [False, True])
def test_a_clip_has_one_scale_that_fits_its_data(tmp_path, kind, is_video):
    stored, source = [STORAGE[kind](gray) for gray in CLIP], tmp_path
    if is_video:
        source = encode(tmp_path / "a.mkv", stored, "ffv1", "gray16le")
    else:
        for number, picture in enumerate(stored):
            Image.fromarray(picture).save(tmp_path / f"{number}.png")
    frames = list(read_frames(source))
    assert max(difference(a, np.dstack([b] * 3)) for a, b in zip(frames, CLIP, strict=True)) < 1.1
    assert np.array_equal(next(read_frames(source, 4)), frames[4])


def test_dead_pixels_and_a_shut_shutter_do_not_set_the_scale(tmp_path):
    thermal = STORAGE["thermal"](CLIP[2])
    thermal[10, 10], thermal[20, 20] = 0, 65535
    for number, picture in enumerate([0 * thermal, thermal, thermal, thermal]):
        Image.fromarray(picture).save(tmp_path / f"{number}.tif")
    assert difference(list(read_frames(tmp_path))[1][:, :, 0], GRAY) < 1


def test_noise_is_not_enlarged(tmp_path):
    noise = np.random.default_rng(0).integers(30000, 30005, (32, 32), np.uint16)
    Image.fromarray(noise).save(tmp_path / "a.png")
    assert np.ptp(read_image(tmp_path / "a.png")) == 4


@pytest.mark.parametrize(
    ("name", "codec", "pix_fmt"), [("a.png", "png", "rgb48be"), ("a.tif", "tiff", "rgb48le")]
)
def test_twelve_bits_in_colour(tmp_path, name, codec, pix_fmt):
    rgb = np.dstack([GRAY, GRAY[::-1], GRAY // 2])
    encode(tmp_path / name, [rgb.astype(np.uint16) * 16], codec, pix_fmt)
    assert difference(read_image(tmp_path / name), rgb[:, :, ::-1]) < 1
