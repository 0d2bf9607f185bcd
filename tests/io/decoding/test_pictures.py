import gc
import sys

import av
import numpy as np
import pytest

from fasttrack.io.decoding.pictures import Converter
from tests.io.clips import resident_megabytes
from tests.scenes import texture


def stored(pix_fmt, size=(70, 38), seed=0):
    return av.VideoFrame.from_ndarray(texture(*size, seed), "bgr24").reformat(format=pix_fmt)


@pytest.mark.parametrize(
    "pix_fmt", ["yuv420p", "yuvj422p", "yuv444p10le", "nv12", "yuva420p", "gray", "bgra", "rgb8"]
)
def test_pixels_are_ffmpegs_own_whatever_the_tags(pix_fmt):
    convert = Converter(1, None)
    is_rgb = av.VideoFormat(pix_fmt).is_rgb
    # Unspecified, BT.709, BT.2020 with PQ, and reserved primaries and transfer.
    for colorspace, color_range, primaries, trc in [
        (2, 0, 2, 2),
        (1, 2, 1, 1),
        (9, 1, 9, 16),
        (1, 1, 0, 0),
    ]:
        frame = stored(pix_fmt)
        if not is_rgb:
            frame.colorspace, frame.color_range = colorspace, color_range
        expected = frame.to_ndarray(format="bgr24")
        frame.color_primaries, frame.color_trc = primaries, trc
        assert np.array_equal(convert(frame), expected)


def test_memory_is_reused_but_never_that_of_a_picture_still_held():
    convert, frames = Converter(1, None), [stored("yuv420p", seed=seed) for seed in range(3)]
    held = convert(frames[0])[5:]
    expected = held.copy()
    addresses = {convert(frame).ctypes.data for frame in frames[1:] * 5}
    assert len(addresses) == 1
    del convert
    assert np.array_equal(held, expected)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_finished_pass_gives_its_memory_back_without_a_collection():
    frame = stored("yuv420p").reformat(1280, 720)
    gc.disable()
    try:
        sizes = [
            len(list(map(Converter(1, None), [frame] * 4))) and resident_megabytes()
            for _ in range(12)
        ]
    finally:
        gc.enable()
    assert sizes[-1] - sizes[1] < 40  # Each pass holds 11 MB.
