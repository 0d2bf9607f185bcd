import numpy as np
import pytest

import fasttrack as ft
from fasttrack.trackers.views import central_region


@pytest.mark.parametrize(
    ("share", "expected"), [(0.005, 0.418), (0.1, 0.424), (0.25, 0.457), (0.5, 0.577), (1, 1.003)]
)
def test_the_crop_follows_the_papers_formula(share, expected):
    x1, y1, x2, y2 = central_region([100, 50, 100 + 2000 * share, 150], (2000, 1000))
    assert (x2 - x1) / 2000 == pytest.approx(expected, abs=1e-3)
    assert (y2 - y1) / 1000 == pytest.approx(0.424, abs=1e-3)
    assert ((x1 + x2) / 2, (y1 + y2) / 2) == pytest.approx((100 + 1000 * share, 100))


def test_tiny_boxes_count_as_ten_pixels_and_span_scales_the_crop():
    tiny = central_region([-1, -1, 1, 1], (40, 40))
    np.testing.assert_allclose(tiny, central_region([-5, -5, 5, 5], (40, 40)))
    np.testing.assert_allclose(central_region([-1, -1, 1, 1], (40, 40), span=2), 2 * tiny)


@pytest.mark.parametrize("antialias", [True, False])
def test_boxes_map_to_the_pixels_that_show_them_and_back(antialias):
    frame, box = np.zeros((360, 640, 3), np.uint8), [20, 200, 100, 260]
    frame[200:260, 20:100] = 255
    for view in (
        ft.central_view(frame, box, (128, 96), antialias=antialias),
        ft.peripheral_view(frame, (128, 96), antialias=antialias),
    ):
        assert (view.pixels.shape, view.pixels.dtype) == ((3, 96, 128), np.float32)
        rows, columns = np.nonzero(view.pixels[0] > 127)
        bright = [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
        np.testing.assert_allclose(view.from_frame(box), bright, atol=0.6)
        np.testing.assert_allclose(view.to_frame(view.from_frame([box, box])), [box, box])


def test_views_are_anti_aliased_by_default():
    stripes = np.tile(np.uint8([0, 255]), (300, 451))
    assert ft.peripheral_view(stripes, 50).pixels.std() < 10
    assert ft.peripheral_view(stripes, 50, antialias=False).pixels.std() > 40


def test_a_view_can_be_normalised_and_padded_for_a_network():
    frame = np.full((100, 100, 3), (0, 51, 255), np.uint8)
    view = ft.central_view(frame, [0, 0, 10, 10], 32, rgb=True, scale=1 / 255, fill=0)
    np.testing.assert_allclose(view.pixels[:, -1, -1], [1, 0.2, 0], atol=1e-5)
    assert not view.pixels[:, 0, 0].any()


def test_bad_input_is_named():
    frame = np.zeros((100, 200, 3), np.uint8)
    with pytest.raises(ValueError, match=r"inverted.*200x100"):
        ft.central_view(frame, [50, 50, 10, 10], 32)
    with pytest.raises(ValueError, match="span must be positive, got 0"):
        ft.central_view(frame, [10, 10, 50, 50], 32, span=0)
    with pytest.raises(ValueError, match="got 0"):
        ft.peripheral_view(frame, 0)
