"""Labelled motion staged anew: at a video's frame rate, in a denser crowd, with a moving camera."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.ndimage import gaussian_filter1d

from fasttrack.core.arrays import Array
from fasttrack.evaluation.detection.tables import BoxTable
from fasttrack.linking.table import STILL_CAMERA

# The chance of each change.
LARGER, MIRRORED, STANDING, HAND_HELD = 0.6, 0.4, 0.4, 0.35


def restage(
    frames: Array, truth: BoxTable, longest: int, random: np.random.Generator
) -> tuple[Array, BoxTable]:
    """At most `longest` frames, and their true boxes, which may reach past the picture's edge."""
    if (factor := round(random.uniform(15, 35) * frames["seconds"][-1])) > 1:
        frames, truth = _upsampled(frames, truth, factor, longest)
    if not len(truth):
        return frames, truth
    if random.random() < LARGER:
        size = (truth.xyxy[:, 2:] - truth.xyxy[:, :2]) * random.uniform(0, 1) ** 2
        truth = replace(truth, xyxy=truth.xyxy + np.tile(size, 2) * (-0.5, -1, 0.5, 0))
    if (frames["camera"] == STILL_CAMERA).all():
        if random.random() < MIRRORED:
            xyxy = truth.xyxy[:, [2, 1, 0, 3]] * (-1, 1, -1, 1)
            xyxy[:, ::2] += truth.xyxy[:, ::2].max() + truth.xyxy[:, ::2].min()
            truth = _with_more(
                truth, replace(truth, frame=truth.frame.max() - truth.frame, xyxy=xyxy)
            )
        if random.random() < STANDING:
            truth = _with_more(truth, _standing(truth, len(frames), random))
        if random.random() < HAND_HELD:
            truth = _hand_held(frames, truth, random)
    return frames, truth


def _upsampled(frames: Array, truth: BoxTable, factor: int, longest: int) -> tuple[Array, BoxTable]:
    """`factor` frames for each, along straight lines."""
    frames = frames.repeat(factor)[:longest]
    frames["seconds"] /= factor
    frames["camera"] = STILL_CAMERA + (frames["camera"] - STILL_CAMERA) / factor
    truth = truth[np.lexsort([truth.frame, truth.tracker_id])]
    rows = np.flatnonzero((np.diff(truth.frame) == 1) & (np.diff(truth.tracker_id) == 0))
    rows, steps = rows.repeat(factor), np.tile(np.arange(factor), len(rows))
    xyxy = truth.xyxy[rows] + steps[:, None] / factor * (truth.xyxy[rows + 1] - truth.xyxy[rows])
    truth = replace(truth[rows], frame=truth.frame[rows] * factor + steps, xyxy=xyxy)
    return frames, truth[truth.frame < len(frames)]


def _with_more(truth: BoxTable, more: BoxTable) -> BoxTable:
    more = replace(more, tracker_id=more.tracker_id + truth.tracker_id.max() + 1)
    return BoxTable.concatenate([truth, more], [0, 0])


def _standing(truth: BoxTable, count: int, random: np.random.Generator) -> BoxTable:
    """Objects that stay, and sway a little, where others pass."""
    xyxy = truth.xyxy[random.integers(len(truth), size=random.integers(1, 9))]
    sway = gaussian_filter1d(random.normal(size=(count, len(xyxy), 2)), 25, axis=0) * (1, 0.15)
    shift = (sway * random.random() + random.normal(0, (0.7, 0.1), (len(xyxy), 2))) * (
        xyxy[:, 2:] - xyxy[:, :2]
    )
    frame, ids = np.divmod(np.arange(count * len(xyxy)), len(xyxy))
    return BoxTable.of(frame, (xyxy + np.tile(shift, 2)).reshape(-1, 4), tracker_id=ids)


def _hand_held(frames: Array, truth: BoxTable, random: np.random.Generator) -> BoxTable:
    """The camera sways. Its motion, which is written into `frames`, is known only roughly, and
    near objects shift more than the scene behind them."""
    heights = truth.xyxy[:, 3] - truth.xyxy[:, 1]
    way = gaussian_filter1d(random.normal(size=(len(frames), 2)), random.uniform(3, 20), axis=0)
    way *= np.median(heights) * random.uniform(0.05, 0.5) / way.std() * np.array([1, 0.3])
    frames["camera"][:, 2::3] = np.diff(way, axis=0, prepend=way[:1]) * random.uniform(0.7, 1.05)
    nearness = (heights / np.median(heights)) ** random.uniform(0, 0.3)
    return replace(truth, xyxy=truth.xyxy + np.tile(way[truth.frame] * nearness[:, None], 2))
