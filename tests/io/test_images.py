import numpy as np
import pytest
from PIL import Image

from fasttrack.io.images import read_image, write_image
from tests.io.clips import difference
from tests.scenes import texture

PICTURE = texture(48, 32)


def test_round_trip(tmp_path):
    write_image(tmp_path / "é a.png", PICTURE)
    assert np.array_equal(read_image(tmp_path / "é a.png"), PICTURE)
    assert Image.open(tmp_path / "é a.png").getpixel((0, 0)) == tuple(PICTURE[0, 0, ::-1])


@pytest.mark.parametrize(("orientation", "turns"), [(3, 2), (6, -1), (8, 1)])
def test_exif_orientation(tmp_path, orientation, turns):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(PICTURE[:, :, ::-1]).save(tmp_path / "a.jpg", exif=exif, quality=98)
    assert difference(read_image(tmp_path / "a.jpg"), np.rot90(PICTURE, turns)) < 5


def test_sixteen_bits_are_scaled_or_kept(tmp_path):
    deep = PICTURE[:, :, 0].astype(np.uint16) * 257
    Image.fromarray(deep).save(tmp_path / "a.png")
    assert np.array_equal(read_image(tmp_path / "a.png"), PICTURE[:, :, [0, 0, 0]])
    assert np.array_equal(read_image(tmp_path / "a.png", unchanged=True), deep)


def test_alpha_is_dropped_or_kept(tmp_path):
    Image.new("RGBA", (2, 2), (1, 2, 3, 4)).save(tmp_path / "a.png")
    assert read_image(tmp_path / "a.png")[0, 0].tolist() == [3, 2, 1]
    assert read_image(tmp_path / "a.png", unchanged=True)[0, 0].tolist() == [3, 2, 1, 4]


def test_broken_images(tmp_path):
    write_image(tmp_path / "a.png", PICTURE)
    (tmp_path / "cut.png").write_bytes((tmp_path / "a.png").read_bytes()[:500])
    (tmp_path / "text.png").write_text("hello")
    for name in ("cut.png", "text.png"):
        with pytest.raises(ValueError, match=name):
            read_image(tmp_path / name)
    with pytest.raises(FileNotFoundError):
        read_image(tmp_path / "missing.png")


@pytest.mark.parametrize("value", [-1, 70_000])
def test_integers_past_16_bits_are_refused_not_wrapped(tmp_path, value):
    Image.fromarray(np.array([[5, value]], np.int32)).save(tmp_path / "deep.tif")
    with pytest.raises(ValueError, match=rf"deep\.tif.*{value}"):
        read_image(tmp_path / "deep.tif", unchanged=True)
