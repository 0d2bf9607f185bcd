import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fasttrack.core.frames import to_bgr8
from fasttrack.core.resample import crop
from tests.formats import FORMATS
from tests.scenes import texture


def axis_weights(low, high, count, size, antialias, replicate):
    """(count, size): the share of each pixel in each sample."""
    step = (high - low) / count
    width = max(step, 1) if antialias else 1
    centres = low + (np.arange(count)[:, None] + 0.5) * step
    edges = np.arange(size + 1.0)
    if replicate:
        edges[[0, -1]] = -np.inf, np.inf
    return np.diff(np.clip(edges, centres - width / 2, centres + width / 2)) / width


def reference_crop(frame, box, size, fill, antialias):
    columns = axis_weights(box[0], box[2], size[0], frame.shape[1], antialias, fill is None)
    rows = axis_weights(box[1], box[3], size[1], frame.shape[0], antialias, fill is None)
    colour = np.reshape(fill or (0, 0, 0), (3, 1, 1))
    return rows @ (frame.transpose(2, 0, 1).astype(float) - colour) @ columns.T + colour


sides = st.integers(1, 70)
places = st.floats(-80, 80)
lengths = st.floats(0.5, 200)


@given(
    sides, sides, st.tuples(places, places, lengths, lengths), st.tuples(sides, sides), st.data()
)
def test_crop_matches_numpy(simd, height, width, xywh, size, data):
    frame = np.random.default_rng(height).integers(0, 256, (height, width, 3), np.uint8)
    box = (*xywh[:2], xywh[0] + xywh[2], xywh[1] + xywh[3])
    fill = data.draw(st.sampled_from([None, (10, 114, 250)]))
    antialias = data.draw(st.booleans())
    stored = FORMATS[data.draw(st.sampled_from(sorted(FORMATS)))](frame)
    result = crop(stored, box, size, fill=fill, antialias=antialias)
    # Each axis rounds its weights to eight bits and its result to a gray level.
    np.testing.assert_allclose(result, reference_crop(frame, box, size, fill, antialias), atol=2)


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_gives_the_same_pixels(simd, name):
    frame = texture(300, 21)
    np.testing.assert_array_equal(to_bgr8(FORMATS[name](frame)), frame)
    whole = crop(FORMATS[name](frame), (0, 0, 300, 21), (300, 21))
    np.testing.assert_array_equal(whole, frame.transpose(2, 0, 1))


@pytest.mark.parametrize("antialias", [False, True])
def test_order_and_normalisation_of_planes(simd, antialias):
    frame = np.full((9, 9, 3), (10, 20, 30), np.uint8)
    options = {"rgb": True, "scale": (1, 2, 3), "offset": -1, "antialias": antialias}
    planes = crop(frame, [[0, 0, 9, 9], [1, 1, 5, 5]], 2, **options)
    assert planes.shape == (2, 3, 2, 2)
    np.testing.assert_allclose(planes[:, :, 0, 0], [[29, 39, 29]] * 2, rtol=1e-5)


def test_a_box_far_larger_than_the_frame():
    frame = np.full((4, 4, 3), 7, np.uint8)
    for antialias in (False, True):
        result = crop(frame, (-1e12, -1e12, 1e12, 1e12), 3, antialias=antialias)
        np.testing.assert_allclose(result, 7, rtol=1e-5)


@pytest.mark.parametrize("value", [np.nan, -0.1, 1.1, 200.0])
def test_only_sampled_float_pixels_must_be_valid(simd, value):
    frame = np.zeros((20, 20, 3), np.float32)
    frame[15, 15, 1] = value
    assert not crop(frame, (0, 0, 10, 10), 10).any()
    with pytest.raises(ValueError, match=r"NaN or outside 0\.\.1"):
        crop(frame, (10, 10, 20, 20), 10)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"xyxy": (4, 0, 2, 2)}, "inverted"),
        ({"xyxy": (0, 0, np.nan, 2)}, "nan"),
        ({"size": 0}, "sides must be within"),
        ({"size": 30_000}, "past the limit"),
        ({"fill": (0, 0, 300)}, "fill must be within"),
        ({"scale": (1, 2)}, "each of 3 channels"),
        ({"out": np.empty((3, 4, 5), np.float32)}, "out must be"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        crop(np.zeros((8, 8), np.uint8), **{"xyxy": (0, 0, 2, 2), "size": 4} | arguments)
