import av
import numpy as np
import pytest

from fasttrack.core._native import YuvPlanes
from fasttrack.core.yuv import yuv_matrix
from fasttrack.io.decoding.pictures import Converter
from tests.scenes import texture

BT709 = yuv_matrix(0.2126, 0.0722, False)


def random_picture(width, height):
    rng = np.random.default_rng(0)
    y, u, v = (rng.integers(0, 256, (height // k, width // k + 5), np.uint8) for k in (1, 2, 2))
    planes = YuvPlanes((y, u, v), [each.shape[1] for each in (y, u, v)], width, height, BT709)
    luma = (y[:, :width] - 16.0) * 255 / 219
    cb, cr = (
        (each[:, : width // 2].repeat(2, 0).repeat(2, 1) - 128.0) * 255 / 224 for each in (u, v)
    )
    blue, red = luma + 1.8556 * cb, luma + 1.5748 * cr
    green = (luma - 0.2126 * red - 0.0722 * blue) / 0.7152
    return planes, luma, np.dstack([blue, green, red]).clip(0, 255)


def converted(planes, shape, xyxy=((0, 0, np.inf, np.inf),)):
    out = np.zeros(shape, np.uint8)
    planes.convert(np.array(xyxy, float), out)
    return out


@pytest.mark.parametrize("size", [(2, 2), (70, 38), (642, 100)])
def test_the_kernels_match_numpy(simd, size):
    planes, luma, bgr = random_picture(*size)
    whole = converted(planes, bgr.shape)
    assert np.abs(whole - bgr).max() < 3.1  # Each of three products is rounded down.
    for stride in range(1, 12):
        gray, samples = planes.thumbnails(stride, (64, 36))
        ys, xs = (np.arange(max(n // stride, 1)) * stride + (stride - 1) // 2 for n in luma.shape)
        padded = np.pad(luma, (0, stride), "edge")
        expected = sum(padded[np.ix_(ys + j, xs + i)] for i in (0, 1) for j in (0, 1)) / 4
        assert np.allclose(gray, expected, atol=0.02)
    xs, ys = (
        (2 * np.arange(n) + 1) * side // (2 * n) for n, side in zip((64, 36), size, strict=True)
    )
    assert np.array_equal(samples, whole[np.ix_(ys, xs)])


def test_only_the_surroundings_of_the_boxes_are_converted():
    planes, _, bgr = random_picture(642, 100)
    boxes = [(-9, -9, 70.5, 20.5), (600, 90, 1e30, 1e30), (300, 60, 200, 40), (np.nan,) * 4]
    whole, parts = converted(planes, bgr.shape), converted(planes, bgr.shape, boxes)
    for part in (np.s_[:21, :71], np.s_[90:, 600:]):
        assert np.array_equal(parts[part], whole[part])
    assert not parts[30:80].any() and not parts[:, 150:550].any()


@pytest.mark.parametrize("colorspace", [1, 2, 6, 9])
@pytest.mark.parametrize("color_range", [0, 1, 2])
def test_parts_have_ffmpegs_colours(colorspace, color_range):
    frame = av.VideoFrame.from_ndarray(texture(128, 38, contrast=2), "bgr24")
    frame = frame.reformat(format="yuv420p")
    frame.colorspace, frame.color_range = colorspace, color_range
    picture = Converter(1, None).lazily(frame)
    assert np.abs(converted(picture.planes, picture.shape) - np.asarray(picture, int)).max() <= 3


def test_planes_that_are_too_small_are_refused():
    plane = np.zeros((4, 4), np.uint8)
    for strides, width, height in [((4, 4, 4), 4, 6), ((2, 4, 4), 4, 4), ((4, 4, 4), 3, 4)]:
        with pytest.raises(ValueError, match="picture"):
            YuvPlanes((plane,) * 3, strides, width, height, BT709)
