"""The life of objects within one shot: opened, followed, missed, lost, found again, ended."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from fasttrack.core.arrays import Array, Bools, Floats, Floats32, Ints
from fasttrack.core.boxes import box_iou
from fasttrack.core.detections import Detections
from fasttrack.core.geometry import clip_xyxy, cxcywh_to_xyxy, xyxy_to_cxcywh
from fasttrack.keyframes.aggregators import Aggregator
from fasttrack.keyframes.association import LOOK_LENGTH, affinity, assign, describe
from fasttrack.keyframes.objects import Estimate, Objects, coverage
from fasttrack.trackers.multi import MultiTracker

# A missed object is followed for a second of video, and its id is kept for two.
MISSED_FRAMES, LOST_FRAMES = 30, 60
# Lost objects are matched on every keyframe, so only the latest are kept.
MAX_LOST = 500
# A missed object is not worth a tracker below this share of the reported confidence.
FOLLOWED_SHARE = 0.5
# A missed object with less than this share in the frame has left.
INSIDE_SHARE = 0.3
# A missed object that overlaps a detected one so much is its double, or is wholly behind it.
DOUBLE_IOU, HIDDEN_DOUBLE_IOU = 0.6, 0.85
# An object this well attested is more likely hidden than false when it is missed.
SURE_CONFIDENCE, SURE_HITS = 0.5, 3
# Look and usual size average over about three confident detections, outlasting an occlusion.
LOOK_RATE = USUAL_SIZE_RATE = 0.3
# The velocity between detections averages over about this many frames.
ANCHOR_VELOCITY_FRAMES = 6
# A detection needs this many pixels each way inside the frame for a tracker to start on it.
MIN_SIDE_PIXELS = 1.0
# Assignment weighs every pair of an object and a detection. Crowd scenes have a few hundred.
MAX_DETECTIONS = 2000


class Scene:
    """Objects that each have a tracker, and lost ones that only wait to be detected again."""

    def __init__(self, tracker: Any, aggregator: Aggregator, min_confidence: float) -> None:
        self.tracker, self.aggregator, self.min_confidence = tracker, aggregator, min_confidence
        self.next_key = 0
        assign(np.empty((0, 0)))  # Imports SciPy now, so that no frame waits for it.
        self.clear()

    def clear(self) -> None:
        """End every object."""
        self.objects = Objects.open(Detections.empty(), np.empty((0, LOOK_LENGTH), np.float32), 0)
        self.lost = self.objects[self.objects.key]
        self.trackers = MultiTracker(self.tracker)
        self.frame_shape: tuple[int, ...] = ()
        self.age_frames = 0
        self.latest = Aggregator().estimate(self.objects, self.frame_shape)

    def follow(self, frame: Array) -> None:
        """Move every object to the next frame."""
        objects = self.objects
        tracks = self.trackers.update(frame) if len(objects) else None
        self._fit(frame.shape[:2])
        self.age_frames += 1
        if tracks is None:
            return
        assert tracks.tracker_id is not None and tracks.tracking_score is not None
        assert tracks.visible is not None
        order = tracks.tracker_id.argsort()
        objects.tracked_box = xyxy_to_cxcywh(tracks.xyxy[order])
        objects.score = tracks.tracking_score[order]
        objects.unseen_frames += 1
        self.aggregator.follow(objects, tracks.visible[order])

    def merge(self, frame: Array, found: Detections) -> None:
        """Take in the detections on the frame that the objects were last moved to."""
        look = describe(frame, found.xyxy)
        self.lost.unseen_frames += self.age_frames
        self.lost.box = self.lost.coasted_box()
        known = self.objects + self.lost
        rows, columns = assign(affinity(known, found, look))
        self._confirm(known, rows, found[columns], look[columns])
        missed = np.ones(len(known), np.bool_)
        missed[rows] = False
        known.misses[missed] += 1
        known.hidden = _hidden_share(known)
        self.aggregator.miss(known, np.flatnonzero(missed), self.age_frames)

        is_new = found.confidence >= self.min_confidence
        is_new[columns] = False
        if is_new.any():
            known += Objects.open(found[is_new], look[is_new], self.next_key)
            self.next_key += int(is_new.sum())
        followed = self._worth_following(known)
        self._restart_trackers(frame, known, followed)
        lost = np.flatnonzero(~followed & _is_recent(known, LOST_FRAMES))
        self.lost = known[lost[:MAX_LOST]]
        kept = np.flatnonzero(followed)
        self.objects = known[kept[known.key[kept].argsort()]]
        self.age_frames = 0

    def estimate(self) -> Estimate:
        """The result for the present frame; call it once a frame."""
        self.latest = self.aggregator.estimate(self.objects, self.frame_shape)
        return self.latest

    def reversed(self, frame: Array) -> Scene:
        """A scene that runs back in time from the objects detected on this keyframe."""
        scene = Scene(self.tracker, self.aggregator, self.min_confidence)
        scene.frame_shape = self.frame_shape
        scene.objects = objects = self.objects[self.objects.misses == 0]
        objects.velocity *= -1
        objects.anchor_velocity *= -1
        for key, xyxy in zip(objects.key.tolist(), cxcywh_to_xyxy(objects.box), strict=True):
            scene.trackers.add(frame, xyxy, key)
        return scene

    def _fit(self, frame_shape: tuple[int, ...]) -> None:
        if self.frame_shape and frame_shape != self.frame_shape:
            for table in (self.objects, self.lost):
                table.rescale(
                    frame_shape[1] / self.frame_shape[1], frame_shape[0] / self.frame_shape[0]
                )
        self.frame_shape = frame_shape

    def _confirm(self, known: Objects, rows: Ints, found: Detections, look: Floats32) -> None:
        box = xyxy_to_cxcywh(found.xyxy)
        known.surprise[rows] = box - known.box[rows]
        self.aggregator.fuse(known, rows, found)
        hits, unseen = known.hits[rows], known.unseen_frames[rows]
        # c̄ ← (n·c̄ + c_d) / (n + 1); n ← n + 1
        known.mean_confidence[rows] += (found.confidence - known.mean_confidence[rows]) / (hits + 1)
        known.hits[rows] = hits + 1
        travel = known.box[rows, :2] - known.coasted_box()[rows, :2]
        rate = np.maximum(1 / hits, unseen / (unseen + ANCHOR_VELOCITY_FRAMES))
        known.anchor_velocity[rows] += travel * (rate / np.maximum(unseen, 1))[:, None]
        known.anchor[rows] = known.box[rows]
        weight = found.confidence[:, None]
        known.usual_size[rows] += USUAL_SIZE_RATE * weight * (box[:, 2:] - known.usual_size[rows])
        known.likeness[rows] = (known.look[rows] * look).sum(axis=1)
        blend = known.look[rows] + LOOK_RATE * weight * look
        known.look[rows] = blend / np.sqrt(np.square(blend).sum(axis=1, keepdims=True))
        known.last_confidence[rows] = found.confidence
        known.misses[rows] = known.unseen_frames[rows] = 0
        known.trust[rows] = 1.0

    def _worth_following(self, known: Objects) -> Bools:
        """Detected objects, and recently missed ones that are in view and not another's double."""
        detected = known.misses == 0
        if not self.aggregator.tracks_missed:
            return detected
        xyxy = cxcywh_to_xyxy(known.box)
        hopeful = _is_recent(known, MISSED_FRAMES)
        hopeful[len(self.objects) :] = False
        hopeful &= known.confidence * known.trust >= FOLLOWED_SHARE * self.min_confidence
        hopeful &= _inside_share(xyxy, self.frame_shape) >= INSIDE_SHARE
        overlap = box_iou(xyxy, xyxy[detected]).max(axis=1, initial=0.0)
        hopeful &= overlap < np.where(known.hidden > 0, HIDDEN_DOUBLE_IOU, DOUBLE_IOU)
        return detected | hopeful

    def _restart_trackers(self, frame: Array, known: Objects, followed: Bools) -> None:
        xyxy = cxcywh_to_xyxy(known.box)
        detected = known.misses == 0
        for row, key in enumerate(known.key.tolist()):
            has_tracker = row < len(self.objects)
            if detected[row]:
                start = self.trackers.correct if has_tracker else self.trackers.add
                start(frame, xyxy[row], key)
            elif has_tracker and not followed[row]:
                self.trackers.remove(key)
        known.tracked_box[detected] = known.box[detected]


def _is_recent(known: Objects, frames: int) -> Bools:
    """Detected within so many frames, or, however long the interval, on the keyframe before."""
    return (known.unseen_frames <= frames) | (known.misses < 2)


def _hidden_share(known: Objects) -> Floats:
    """For each well-established object that was missed, how much of it a sure one covers."""
    xyxy, missed = cxcywh_to_xyxy(known.box), known.misses > 0
    hides = ~missed & (known.confidence >= SURE_CONFIDENCE)
    is_established = (known.mean_confidence >= SURE_CONFIDENCE) & (known.hits >= SURE_HITS)
    cover = coverage(box_iou(xyxy, xyxy), known.box) * hides
    return cover.max(axis=1, initial=0.0) * (missed & is_established)


def _inside_share(xyxy: Floats, frame_shape: Sequence[int]) -> Floats:
    """The share of each box's area that is in the frame."""
    clipped = clip_xyxy(xyxy, frame_shape)
    shares = (clipped[:, 2:] - clipped[:, :2]) / (xyxy[:, 2:] - xyxy[:, :2])
    return shares[:, 0] * shares[:, 1]


def trackable(found: Detections, frame_shape: Sequence[int]) -> Detections:
    """A detector's result, checked, without the boxes that no tracker can start on."""
    if not isinstance(found, Detections):
        raise TypeError(f"a detector must return Detections, got {type(found).__name__}")
    if len(found) > MAX_DETECTIONS:
        raise ValueError(f"the detector gave {len(found)} boxes; the limit is {MAX_DETECTIONS}")
    sound = np.isfinite(found.xyxy).all(axis=1) & (found.confidence >= 0) & (found.confidence <= 1)
    if not sound.all():
        row = sound.argmin()
        raise ValueError(
            f"the detector gave box {found.xyxy[row].tolist()} with confidence"
            f" {found.confidence[row]}; boxes must be finite and confidences in 0..1"
        )
    xyxy = clip_xyxy(found.xyxy, frame_shape)
    usable = (xyxy[:, 2:] - xyxy[:, :2] >= MIN_SIDE_PIXELS).all(axis=1) & (found.confidence > 0)
    return Detections(
        xyxy[usable],
        found.confidence[usable],
        found.class_id[usable],
        class_names=found.class_names,
    )
