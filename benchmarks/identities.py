"""The clips, scores and peers by which identities are judged."""

import time
from collections import Counter

import numpy as np

from benchmarks.harness import peer_module
from benchmarks.suites import load_suite
from fasttrack import Detections, box_iou, nms
from fasttrack.evaluation.detection.footage import clip_footage, target_clip, whole_clip

STARTS = (0, 3, 8, 12)
PEERS = ("ByteTrackTracker", "OCSORTTracker", "BoTSORTTracker")
# The peers' defaults suit stronger detectors, so each gets the best of these.
PEER_THRESHOLDS = (0.3, 0.45, 0.6)


def whole_clips(detector, cache, split, clips=None):
    """The clips of the "multi" suite, by name."""
    clips = load_suite("multi", split=split) if clips is None else clips
    return {c.name: whole_clip(clip_footage(c, cache), detector) for c in clips}


def single_object_clips(detector, cache, split, clips=None):
    """The starts of the "short" clips whose target the detector knows; only it is labelled."""
    replay_clips = {}
    for clip in load_suite("short", split=split) if clips is None else clips:
        if replay_clip := target_clip(clip_footage(clip, cache), detector):
            replay_clips[clip.name] = replay_clip
    return replay_clips


def one_id(found, truth):
    """The share of frames on which the one target is covered (IoU 0.5) by its usual id."""
    covers = Counter()
    for boxes, target in zip(found, truth, strict=True):
        covers.update(
            boxes.tracker_id[(box_iou(target.xyxy, boxes.xyxy) >= 0.5).any(axis=0)].tolist()
        )
    return max(covers.values(), default=0) / sum(map(len, truth))


def variants(replay_clip, count=4, turn=-1):
    """The clip from several starts, every other one backwards unless `turn` is 1."""
    return [replay_clip[:: turn**k][start:] for k, start in enumerate(STARTS[:count])]


def spread(table):
    """The mean of (runs, clips) scores, and the deviation of that mean between runs."""
    return f"{np.mean(table):.3f} +- {np.mean(table, axis=1).std():.3f}"


class Replay:
    """Plays clips with cached detections, and adds up its CPU time, frames and keyframes."""

    def __init__(self, **options):
        self.options = {"confidence": 0.4} | options
        self.seconds = self.frames = self.keyframes = 0

    def __call__(self, replay_clip):
        started = time.process_time()
        steps = list(replay_clip.play(**self.options))
        self.seconds += time.process_time() - started
        self.frames += len(steps)
        self.keyframes += sum(step.is_keyframe for step in steps)
        return [step.detections for step in steps]

    def record(self, compare, feature, accuracy):
        accuracy += f", 1 call in {self.frames / self.keyframes:.1f}"
        compare.record(f"{feature} (detector aside)", self.seconds / self.frames, {}, accuracy)


def scores(replay_clips, method, metric, runs=4, turn=-1):
    """(runs, clips) scores of `method(clip)`, which gives a `Detections` a frame."""
    by_clip = [
        [metric(method(v), v.true_boxes()) for v in variants(replay_clip, runs, turn)]
        for replay_clip in replay_clips
    ]
    return np.transpose(by_clip)


def peer_tracks(replay_clip, name, threshold):
    """A tracker of the `trackers` package on every frame's detections, after NMS across classes."""
    supervision = peer_module("supervision")
    tracker = getattr(peer_module("trackers"), name)(
        high_conf_det_threshold=threshold,
        **({} if name == "OCSORTTracker" else {"track_activation_threshold": threshold + 0.05}),
    )
    results = []
    for position, frame in enumerate(replay_clip.frames()):
        found = replay_clip.detections(position)
        found = found[nms(found.xyxy, found.confidence, 0.7)]
        boxes = supervision.Detections(found.xyxy, None, found.confidence, found.class_id)
        tracks = tracker.update(boxes, frame) if name == "BoTSORTTracker" else tracker.update(boxes)
        tracks = tracks[tracks.tracker_id >= 0]
        results.append(Detections(tracks.xyxy, tracker_id=tracks.tracker_id))
    replay_clip.detector.save()
    return results
