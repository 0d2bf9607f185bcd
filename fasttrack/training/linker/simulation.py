"""A made-up detector whose errors come from occlusion and last a while, as real ones do."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.special import expit

from fasttrack.core.arrays import Floats, Ints
from fasttrack.core.boxes import nms
from fasttrack.evaluation.detection.tables import BoxTable
from fasttrack.evaluation.metrics.box_pairs import overlapping

LOWEST_CONFIDENCE = 0.1
# Shifts each frame's boxes clear of every other frame's, so that one NMS serves them all.
FRAME_SHIFT = 1e4


def simulate_detector(
    truth: BoxTable, seconds: float, random: np.random.Generator
) -> tuple[BoxTable, BoxTable]:
    """The objects that count as real, and what a random detector finds, `seconds` apart.

    The others are look-alikes, such as reflections: they move as real ones do, but are weak.

    The more an object is hidden, the weaker and the less exact its box is. Each object also has a
    second, weaker box, on its visible part or around it and its neighbour, which may take over.
    """
    truth = truth[truth.frame.argsort(kind="stable")]
    tracks = np.unique(truth.tracker_id, return_inverse=True)[1]
    hidden, neighbour = _occlusion(truth, _obstacles(truth, random))
    spell = random.uniform(0.1, 0.6) / seconds

    def lasting(width: int = 1, frames: float = spell) -> Floats:
        return _lasting_noise(tracks, truth.frame / frames, width, random)

    size = np.tile(truth.xyxy[:, 2:] - truth.xyxy[:, :2], 2)
    ease = random.normal(random.uniform(1.5, 5), random.uniform(0.3, 1.8), tracks.max() + 1)
    is_real = random.random(len(ease)) >= random.uniform(0, 0.45)
    ease = np.where(is_real, ease, random.normal(-1.3, 0.9, len(ease)))
    ease = ease[tracks, None] - random.uniform(3.5, 11) * hidden ** random.uniform(1, 3)
    ease += random.uniform(0.2, 1) * lasting(1, 4 * spell)
    wobble, noise = random.uniform(0.3, 1.2), np.exp(random.uniform(np.log(0.008), np.log(0.045)))
    visible, both = _visible_part(truth.xyxy, neighbour), _union(truth.xyxy, neighbour)
    # Some detectors box whole objects, and others only what shows of them.
    whole = truth.xyxy + np.clip(random.uniform(-0.5, 1.3), 0, 1) * (visible - truth.xyxy)
    whole += random.uniform(0, 0.6) * hidden**2 * (neighbour - whole).clip(-size, size)
    part = truth.xyxy + size * (1, 1, -1, -1) * 0.5 * expit(2 * lasting(4, 20 * spell) - 2)
    other = np.where(hidden > 0.1, np.where(lasting(1, 6 * spell) > 0.5, both, visible), part)
    handicap = random.uniform(2, 9) * (1 - 0.8 * np.sqrt(hidden)) + 1.5 * lasting(1, 2 * spell)

    parts = []
    for xyxy, logit in ((whole, ease), (other, np.minimum(ease, 2) - handicap)):
        logit = logit + wobble * (lasting() + 0.6 * random.normal(size=logit.shape))
        confidence = expit(logit)
        errors = lasting(4) + 0.5 * random.normal(size=xyxy.shape)
        errors *= noise * size * (1 + 1.5 * hidden + 1.5 * (1 - confidence))
        parts.append(BoxTable.of(truth.frame, xyxy + errors, confidence[:, 0]))
    found = BoxTable.concatenate(parts, [0, 0])
    found = replace(found, confidence=found.confidence * random.uniform(0.88, 1))
    found = found[found.confidence >= LOWEST_CONFIDENCE]
    found = found[np.flatnonzero((found.xyxy[:, 2:] > found.xyxy[:, :2]).all(axis=1))]
    apart = found.xyxy + FRAME_SHIFT * found.frame[:, None]
    kept = np.sort(nms(apart, found.confidence, random.uniform(0.45, 0.85)))
    return truth[is_real[tracks]], found[kept]


def _lasting_noise(tracks: Ints, phase: Floats, width: int, random: np.random.Generator) -> Floats:
    """(N, width) noise for each track, which changes smoothly over one unit of `phase`."""
    phase = phase + random.random(tracks.max() + 1)[tracks]
    knots = random.normal(size=(tracks.max() + 1, int(phase.max()) + 2, width))
    before, share = phase.astype(np.int64), phase[:, None] % 1
    return knots[tracks, before] * (1 - share) + knots[tracks, before + 1] * share


def _obstacles(truth: BoxTable, random: np.random.Generator) -> BoxTable:
    """Things that stand in front of objects' paths, and that no detector reports."""
    xyxy = truth.xyxy[random.integers(len(truth), size=random.integers(0, 4))]
    xyxy = xyxy + np.tile(xyxy[:, 2:] - xyxy[:, :2], 2) * (-1, -1, 1, 1) * random.random(xyxy.shape)
    frames = np.unique(truth.frame)
    return BoxTable.of(frames.repeat(len(xyxy)), np.tile(xyxy, (len(frames), 1)))


def _occlusion(truth: BoxTable, obstacles: BoxTable) -> tuple[Floats, Floats]:
    """(N, 1) the share of each box that is hidden, and the box that hides most of it, or its own.

    Of two boxes, the one that reaches lower in the picture is in front.
    """
    things = BoxTable.concatenate([truth, obstacles], [0, 0])
    things = things[things.frame.argsort(kind="stable")]
    rows, fronts, _ = overlapping(truth, things)
    is_behind = truth.xyxy[rows, 3] < things.xyxy[fronts, 3]
    rows, front = rows[is_behind], things.xyxy[fronts[is_behind]]
    box = truth.xyxy[rows]
    common = np.minimum(box[:, 2:], front[:, 2:]) - np.maximum(box[:, :2], front[:, :2])
    share = (common / (box[:, 2:] - box[:, :2])).prod(axis=1)
    shown, neighbour, order = np.ones(len(truth)), truth.xyxy.copy(), share.argsort()
    np.multiply.at(shown, rows, 1 - share)
    neighbour[rows[order]] = front[order]
    return 1 - shown[:, None].clip(0, 1), neighbour


def _visible_part(xyxy: Floats, front: Floats) -> Floats:
    """The largest strip of each box that lies beside or above the one in front, if there is one."""
    strips = np.repeat(xyxy[None], 3, axis=0)
    strips[0, :, 2], strips[1, :, 0], strips[2, :, 3] = front[:, 0], front[:, 2], front[:, 1]
    areas = (strips[..., 2:] - strips[..., :2]).clip(0).prod(axis=2)
    strip = strips[areas.argmax(axis=0), np.arange(len(xyxy))]
    # An object does not fill its box, so some of what is behind it shows.
    return np.where(areas.max(axis=0)[:, None] > 0, 0.75 * strip + 0.25 * xyxy, xyxy)


def _union(a: Floats, b: Floats) -> Floats:
    return np.hstack([np.minimum(a[:, :2], b[:, :2]), np.maximum(a[:, 2:], b[:, 2:])])
