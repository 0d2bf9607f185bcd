import numpy as np
import pytest
from scipy import ndimage

from fasttrack.core._native import subtract_background
from tests.scenes import texture


def median(values):
    return np.sort(values)[len(values) // 2]


def exposure(old, new):
    picks = np.arange(min(old.size, 200)) * 7919 % old.size
    x, y = old.ravel()[picks], new.ravel()[picks]
    error = np.abs(y - x - median(y - x))
    u, v = (each[error <= 3 * median(error) + 1] for each in (x, y))
    gain = (np.mean(u * v) - u.mean() * v.mean() + 100) / (u.var() + 100)
    offset = v.mean() - gain * u.mean()
    return gain, offset, median(np.abs(y - gain * x - offset))


def warped(old, new, scale, dx, dy):
    y, x = (np.indices(old.shape) + 0.5 - np.reshape((dy, dx), (2, 1, 1))) / scale - 0.5
    is_seen = (x >= 0) & (x < old.shape[1] - 1) & (y >= 0) & (y < old.shape[0] - 1)
    return np.where(is_seen, ndimage.map_coordinates(old, (y, x), order=1), new)


def reference(new, old, flicker, is_free, transform):
    moved = transform != (1, 0, 0)
    old = warped(old, new, *transform) if moved else old
    gain, offset, noise = exposure(old, new)
    around = np.pad(old, 1, "edge")
    contrast = np.abs([around[1:-1, 2:] - old, around[1:-1, :-2] - old]).max(axis=0)
    contrast += np.abs([around[2:, 1:-1] - old, around[:-2, 1:-1] - old]).max(axis=0)
    expected = gain * old + offset
    limit = max(10, 6 * noise) + (0.6 if moved else 0.3) * contrast + 4 * flicker
    differs = np.abs(new - expected) > limit
    differs[:, [0, -1]] = False
    mask = differs & (ndimage.convolve(differs * 1, np.ones((3, 3)), mode="constant") > 1)
    drifted = expected + (new - expected) / 64
    flicker = flicker * 127 / 128 + mask * is_free * np.abs(new - drifted) / 128
    return mask, np.where(mask | moved, new, drifted), flicker


@pytest.mark.parametrize("transform", [(1, 0, 0), (1, 0.3, -0.2), (1.004, -0.4, 0.1), (0.8, 9, 3)])
@pytest.mark.parametrize("size", [(1, 1), (2, 5), (30, 20), (213, 120)])
def test_the_kernel_matches_numpy(simd, size, transform):
    rng = np.random.default_rng(0)
    old = texture(*size, grain=20).mean(axis=2, dtype=np.float32)
    new = 0.95 * old + rng.normal(3, 1, old.shape) + 60 * (rng.random(old.shape) < 0.1)
    new, flicker = np.float32(new), rng.random(old.shape, np.float32)
    is_free = rng.integers(0, 2, old.shape, np.uint8)
    expected = reference(*(np.float64(each) for each in (new, old, flicker, is_free)), transform)
    assert np.array_equal(subtract_background(new, old, flicker, is_free, transform), expected[0])
    assert np.allclose(old, expected[1], atol=0.01) and np.allclose(flicker, expected[2], atol=1e-3)


def test_planes_of_different_shapes_are_refused():
    one, other = np.zeros((4, 4), np.float32), np.zeros((4, 5), np.float32)
    with pytest.raises(ValueError, match="shape"):
        subtract_background(one, other, one, np.ones((4, 4), np.uint8), (1, 0, 0))
