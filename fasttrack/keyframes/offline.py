"""Offline mode: hold frames until the next keyframe, track back from it, and fuse both ways."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from fasttrack.core.arrays import Array, Floats, Ints
from fasttrack.keyframes.objects import Estimate
from fasttrack.keyframes.scene import Scene

# No more frames than this are held, however long the interval.
MAX_HELD_FRAMES = 60
END_VARIANCE = 2.0
GAP_FLOOR = 0.01
LINE_BASE = 0.3
LINE_GAP = 0.1
UNSEEN_FACTOR = 0.3
BOTH_BONUS = 0.5
FADE_POWER = 1.0


def track_backwards(scene: Scene, frames: Sequence[Array]) -> list[Estimate]:
    """Estimates for ``frames``, which lead up to the scene's keyframe, from that keyframe."""
    estimates = []
    for frame in reversed(frames):
        scene.follow(frame)
        estimates.append(scene.estimate())
    return estimates[::-1]


def fuse(forward: list[Estimate], backward: list[Estimate], end: Estimate) -> list[Estimate]:
    """One estimate for each of T frames: a keyframe, and those before the next one, ``end``.

    Within each direction, every frame has the same objects.
    """
    keys = np.union1d(forward[0].key, backward[0].key)
    count = len(forward)
    ahead, back = _table(forward, keys), _table(backward, keys)
    first, last = ahead[0], _table([end], keys)[0]
    has_ahead, has_back = ~np.isnan(first[:, 0]), ~np.isnan(back[0, :, 0])
    ahead[:, ~has_ahead], back[:, ~has_back] = back[:, ~has_ahead], ahead[:, ~has_back]
    steps = np.arange(count, dtype=np.float64)[:, None]
    share = steps / count

    # Each direction's drift shows where it meets the other's keyframe.
    side = np.sqrt((ahead[0, :, 2:4] - ahead[0, :, :2]).prod(axis=1))
    gaps = np.square((back - ahead)[[-1, 0], :, :4] / side[:, None]).mean(axis=2) + GAP_FLOOR
    ahead_variance = gaps[0] * steps + GAP_FLOOR * END_VARIANCE
    back_variance = gaps[1] * (count - steps) + GAP_FLOOR * END_VARIANCE
    weight = ahead_variance / (ahead_variance + back_variance)
    fused = ahead + weight[:, :, None] * (back - ahead)

    # When both drift, a straight line between the keyframes is the better guess.
    both = has_ahead & has_back
    line = first[both, :4] + share[:, :, None] * (last[both, :4] - first[both, :4])
    least_gap = gaps[:, both].min(axis=0) - GAP_FLOOR
    pull = LINE_BASE + (1 - LINE_BASE) * least_gap / (least_gap + LINE_GAP)
    fused[:, both, :4] += pull[:, None] * (line - fused[:, both, :4])

    start_c = np.where(has_ahead, first[:, 4], UNSEEN_FACTOR * back[0, :, 4])
    end_c = np.where(np.isnan(last[:, 4]), UNSEEN_FACTOR * ahead[-1, :, 4], last[:, 4])
    confidence = start_c + share * (end_c - start_c)
    confidence += BOTH_BONUS * both * (1 - confidence) * np.sqrt(start_c * end_c)
    one_way = np.where(has_ahead, ahead[:, :, 4] / ahead[0, :, 4], back[:, :, 4] / back[-1, :, 4])
    confidence = np.where(both, confidence, confidence * np.minimum(one_way, 1.0) ** FADE_POWER)

    class_id = np.zeros(len(keys), np.int64)
    detected = np.zeros((count, len(keys)), np.bool_)
    class_id[keys.searchsorted(forward[0].key)] = forward[0].class_id
    class_id[keys.searchsorted(backward[0].key)] = backward[0].class_id
    detected[0, keys.searchsorted(forward[0].key)] = forward[0].detected
    return [
        Estimate(keys, fused[t, :, :4], confidence[t], class_id, fused[t, :, 5], detected[t])
        for t in range(count)
    ]


def _table(estimates: list[Estimate], keys: Ints) -> Floats:
    """(T, keys, 6): xyxy, confidence and score; NaN for keys that the estimates lack."""
    table = np.full((len(estimates), len(keys), 6), np.nan)
    _, rows, columns = np.intersect1d(estimates[0].key, keys, True, return_indices=True)
    for values, estimate in zip(table, estimates, strict=True):
        values[columns, :4] = estimate.xyxy[rows]
        values[columns, 4] = estimate.confidence[rows]
        values[columns, 5] = estimate.score[rows]
    return table
