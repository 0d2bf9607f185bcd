"""Offline mode: hold frames until the next keyframe, track back from it, and fuse both ways."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from fasttrack.core.arrays import Array, Floats, Ints
from fasttrack.keyframes.objects import Estimate
from fasttrack.keyframes.scene import Scene

# No more frames than this are held, however long the interval.
MAX_HELD_FRAMES = 60
# Drift is a mean squared error in box sides. This much is the detector's own noise.
DRIFT_FLOOR = 0.01
# A keyframe's box is as uncertain as this many frames of good tracking.
KEYFRAME_ERROR_FRAMES = 2.0
# The straight line between keyframes always has this weight, and half of the rest at this drift.
LINE_WEIGHT, LINE_DRIFT = 0.2, 0.1
# An object that reaches the far keyframe undetected keeps this share of its confidence there.
UNSEEN_FACTOR = 0.6

_CONFIDENCE, _SCORE = 4, 5


def track_backwards(scene: Scene, frames: Sequence[Array]) -> list[Estimate]:
    """Estimates for ``frames``, which lead up to the keyframe that a reversed scene starts on."""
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
    ahead, back, last = _table(forward, keys), _table(backward, keys), _table([end], keys)[0]
    has_ahead, has_back = ~np.isnan(ahead[0, :, 0]), ~np.isnan(back[0, :, 0])
    ahead[:, ~has_ahead], back[:, ~has_back] = back[:, ~has_ahead], ahead[:, ~has_back]
    share = np.arange(len(forward))[:, None] / len(forward)

    fused, both = ahead.copy(), has_ahead & has_back
    fused[:, both] = _blend(ahead[:, both], back[:, both], last[both], share)
    first_confidence = ahead[0, :, _CONFIDENCE] * np.where(has_ahead, 1.0, UNSEEN_FACTOR)
    last_confidence = np.where(
        np.isnan(last[:, 0]), UNSEEN_FACTOR * ahead[-1, :, _CONFIDENCE], last[:, _CONFIDENCE]
    )
    confidence = first_confidence + share * (last_confidence - first_confidence)

    class_id, detected = np.zeros(len(keys), np.int64), np.zeros(confidence.shape, np.bool_)
    class_id[has_ahead], detected[0, has_ahead] = forward[0].class_id, forward[0].detected
    class_id[has_back] = backward[0].class_id
    return [
        Estimate(keys, values[:, :4], confidence[t], class_id, values[:, _SCORE], detected[t])
        for t, values in enumerate(fused)
    ]


def _blend(ahead: Floats, back: Floats, last: Floats, share: Floats) -> Floats:
    """The mean of two (T, N, 6) tracks, each weighted by the inverse of its variance."""
    # Each direction's drift shows where it reaches the other's keyframe.
    side = np.sqrt((ahead[0, :, 2:4] - ahead[0, :, :2]).prod(axis=1))
    drift = np.square((back - ahead)[[-1, 0], :, :4] / side[:, None]).mean(axis=2)
    floor = DRIFT_FLOOR * KEYFRAME_ERROR_FRAMES / len(ahead)
    ahead_variance = (drift[0] + DRIFT_FLOOR) * share + floor
    back_variance = (drift[1] + DRIFT_FLOOR) * (1 - share) + floor
    blend = ahead + (ahead_variance / (ahead_variance + back_variance))[:, :, None] * (back - ahead)

    # When both drift, a straight line between the keyframes is the better guess.
    line = ahead[0, :, :4] + share[:, :, None] * (last - ahead[0])[:, :4]
    least = drift.min(axis=0)
    pull = LINE_WEIGHT + (1 - LINE_WEIGHT) * least / (least + LINE_DRIFT)
    blend[:, :, :4] += pull[:, None] * (line - blend[:, :, :4])
    return blend


def _table(estimates: list[Estimate], keys: Ints) -> Floats:
    """(T, keys, 6): xyxy, confidence and score; NaN for keys that the estimates lack."""
    table = np.full((len(estimates), len(keys), 6), np.nan)
    _, rows, columns = np.intersect1d(estimates[0].key, keys, True, return_indices=True)
    table[:, columns, :4] = np.array([each.xyxy for each in estimates])[:, rows]
    table[:, columns, _CONFIDENCE] = np.array([each.confidence for each in estimates])[:, rows]
    table[:, columns, _SCORE] = np.array([each.score for each in estimates])[:, rows]
    return table
