import numpy as np
import pytest

from fasttrack.trackers.annotate.fusion import fuse


def rows(x, score=0.9, visible=1):
    x = np.asarray(x, float)
    return np.column_stack(np.broadcast_arrays(x, 0, x + 20, 20, score, visible)).astype(float)


def test_opposite_drifts_cancel():
    frames = np.arange(21)
    fused = fuse(rows(frames + 0.2 * frames), rows(frames - 0.2 * frames[::-1]))
    assert fused[:, 0] == pytest.approx(frames, abs=0.2)


def test_a_track_that_reaches_the_other_mark_beats_a_confident_one_that_does_not():
    wrong = rows([0, 0, 90, 90, 90, 90, 90], score=1)
    assert fuse(wrong, rows([0] * 7, score=0.3))[:, 0].tolist() == [0] * 7
    assert fuse(rows([0] * 7, score=0.3), wrong[::-1])[:, 0].tolist() == [0] * 7


def test_frames_that_neither_sees_are_interpolated_and_not_visible():
    seen = np.array([1, 1, 0, 0, 0, 0])
    fused = fuse(rows([0] * 6, visible=seen), rows([90] * 6, visible=seen[::-1]))
    assert fused[:, 0] == pytest.approx([0, 0, 30, 60, 90, 90], abs=3)  # It may ease in and out.
    assert fused[:, 5].tolist() == [1, 1, 0, 0, 1, 1]
