import numpy as np
import pytest
from PIL import Image

from fasttrack.core.frames import as_frame, to_bgr8


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32, np.float64])
def test_arrays_are_not_copied(dtype):
    picture = np.zeros((8, 6, 4), dtype)
    for view in (picture, picture[::-2, :, 2::-1], picture[..., 0]):
        assert np.shares_memory(as_frame(view), picture)


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "P", "CMYK"])
def test_pil_colours_become_bgr(mode):
    image = Image.new("RGB", (2, 2), (255, 102, 0)).convert(mode)
    assert to_bgr8(image)[0, 0].tolist() == [0, 102, 255]


def test_pil_gray_of_either_depth():
    assert (to_bgr8(Image.new("L", (2, 2), 40)) == 40).all()
    assert (to_bgr8(Image.new("I;16", (2, 2), 40 * 257)) == 40).all()


@pytest.mark.parametrize(
    ("frame", "error", "message"),
    [
        (None, TypeError, "got NoneType"),
        ("photo.jpg", TypeError, "got str"),
        (np.zeros((4, 4), np.int64), TypeError, "got int64"),
        (Image.new("I", (2, 2), 999), TypeError, "got int32"),
        (np.zeros(4, np.uint8), ValueError, r"got \(4,\)"),
        (np.zeros((3, 8, 8), np.uint8), ValueError, r"got \(3, 8, 8\)"),
        (np.zeros((0, 8, 3), np.uint8), ValueError, r"got \(0, 8, 3\)"),
        (np.broadcast_to(np.uint8(0), (1, 40_000)), ValueError, "40000x1 frame is past the limit"),
        (np.broadcast_to(np.uint8(0), (20_000, 20_000)), ValueError, "past the limit"),
    ],
)
def test_bad_frames_are_named(frame, error, message):
    with pytest.raises(error, match=message):
        as_frame(frame)
