"""Aggregation: how an object's past and its latest detection become one estimate."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from fasttrack.core.arrays import Bools, Ints
from fasttrack.core.boxes import paired_iou
from fasttrack.core.detections import Detections
from fasttrack.core.geometry import cxcywh_to_xyxy, xyxy_to_cxcywh
from fasttrack.keyframes.objects import Estimate, Objects

# At the lower score a tracker is wrong half of the time, and above the higher one hardly ever.
SCORE_LOW, SCORE_HIGH = 0.1, 0.4
# The velocity averages over about four frames, which removes the tracker's jitter.
VELOCITY_RATE = 0.25
# Trust fades on every frame, and loses this much more on a frame that the tracker fails.
TRUST_FADE, TRUST_LOSS = 0.995, 0.1
# The track's weight against an equally confident detection; it halves after so many frames.
BOX_MEMORY, DRIFT_FRAMES = 0.75, 8.0
# The share of a keyframe's surprise that is blamed on the velocity.
VELOCITY_CORRECTION = 0.5
# Below 1, so that one lucky detection does not keep a false object confident for ever.
CONFIDENCE_MEMORY = 0.8
# Larger bonuses promote steady false detections as much as true ones.
CONFIDENCE_BONUS = 0.1
# A miss halves the confidence. Misses this few frames apart count half, as they share a cause.
MISS_FACTOR, MISS_FRAMES = 0.5, 2.0
# The share of a miss that is forgiven when another object is in the way.
HIDDEN_EXCUSE = 0.7
# Old votes fade so that three detections in a row can change a class.
VOTE_MEMORY = 0.75


class Aggregator:
    """No aggregation: a keyframe shows its detections, and other frames show the trackers."""

    tracks_missed = False

    def follow(self, objects: Objects, visible: Bools) -> None:
        """Take in the trackers' new boxes and scores."""
        objects.box = objects.tracked_box.copy()

    def fuse(self, objects: Objects, rows: Ints, found: Detections) -> None:
        """Take in a detection for each of ``rows``."""
        objects.box[rows] = xyxy_to_cxcywh(found.xyxy)
        objects.confidence[rows] = found.confidence
        objects.classes[rows, 0] = found.class_id

    def miss(self, objects: Objects, rows: Ints, gap_frames: int) -> None:
        """Take in that a keyframe, ``gap_frames`` after the last, did not detect ``rows``."""

    def estimate(self, objects: Objects, frame_shape: Sequence[int]) -> Estimate:
        """The result for this frame. Called once a frame, after the methods above."""
        return Estimate(
            objects.key,
            cxcywh_to_xyxy(objects.box),
            objects.confidence * objects.trust,
            objects.classes[:, 0].copy(),
            objects.score.copy(),
            objects.unseen_frames == 0,
        )


class RuleAggregator(Aggregator):
    """The paper's confidence-weighted means, with a velocity filter between keyframes."""

    tracks_missed = True

    def follow(self, objects: Objects, visible: Bools) -> None:
        # An alpha-beta filter whose gain is the faith in the tracker: without any, objects coast.
        gain = (objects.score - SCORE_LOW) * (visible / (SCORE_HIGH - SCORE_LOW))
        gain = np.minimum(np.maximum(gain, 0.0), 1.0)
        objects.box[:, :2] += objects.velocity
        step = gain[:, None] * (objects.tracked_box - objects.box)
        objects.box += step
        objects.velocity += VELOCITY_RATE * step[:, :2]
        objects.trust *= TRUST_FADE - TRUST_LOSS * (1 - gain)

    def fuse(self, objects: Objects, rows: Ints, found: Detections) -> None:
        c_d, c_t = found.confidence, (objects.confidence * objects.trust)[rows]
        unseen = objects.unseen_frames[rows]
        surprise = objects.surprise[rows]
        # b = (c_d·b_d + c_t·b_t) / (c_d + c_t), with c_t discounted as the tracker drifts.
        agreement = paired_iou(cxcywh_to_xyxy(objects.box[rows]), found.xyxy)
        weight = (c_t * agreement / (1 + unseen / DRIFT_FRAMES))[:, None] * BOX_MEMORY
        objects.box[rows] += surprise * (c_d[:, None] / (c_d[:, None] + weight))
        objects.velocity[rows] += VELOCITY_CORRECTION * surprise[:, :2] / (unseen + 2)[:, None]
        # c = max(c_d, c_t), with a little less of c_t and a little more for their agreement.
        strongest = np.maximum(c_d, CONFIDENCE_MEMORY * c_t)
        objects.confidence[rows] = strongest + CONFIDENCE_BONUS * (1 - strongest) * c_d * c_t
        _vote(objects, rows, found)

    def miss(self, objects: Objects, rows: Ints, gap_frames: int) -> None:
        blame = gap_frames / (gap_frames + MISS_FRAMES) * (1 - HIDDEN_EXCUSE * objects.hidden[rows])
        objects.confidence[rows] *= MISS_FACTOR**blame


def _vote(objects: Objects, rows: Ints, found: Detections) -> None:
    """p = (c_d·p_d + n·c̄·p_t) / (c_d + n·c̄) for one-hot p_d, kept for the two leading classes."""
    classes, votes = objects.classes[rows], objects.votes[rows] * VOTE_MEMORY
    dissent = found.class_id != classes[:, 0]
    votes[dissent & (found.class_id != classes[:, 1]), 1] = 0.0
    classes[dissent, 1] = found.class_id[dissent]
    votes[np.arange(len(rows)), dissent.astype(np.intp)] += found.confidence
    overtaken = votes[:, 1] > votes[:, 0]
    classes[overtaken], votes[overtaken] = classes[overtaken, ::-1], votes[overtaken, ::-1]
    objects.classes[rows], objects.votes[rows] = classes, votes
