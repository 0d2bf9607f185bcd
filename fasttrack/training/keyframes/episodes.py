"""What a scheduler would see and lose if it waited: one episode from each keyframe of a clip."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fasttrack.core.arrays import Array, Floats
from fasttrack.core.boxes import box_iou
from fasttrack.core.detections import Detections
from fasttrack.core.geometry import clip_xyxy
from fasttrack.detectors import merge_classes
from fasttrack.evaluation.detection.footage import ReplayClip
from fasttrack.keyframes.aggregators import Aggregator
from fasttrack.keyframes.analysis import Frame
from fasttrack.keyframes.crops import CropDetector
from fasttrack.keyframes.loop import KeyframeLoop, Totals
from fasttrack.keyframes.schedulers.policy import (
    FEATURES,
    LONGEST_BASE,
    FeatureScheduler,
    base_interval,
)
from fasttrack.keyframes.tracks.association import assign_table
from fasttrack.keyframes.tracks.manager import TrackManager
from fasttrack.keyframes.tracks.table import CONFIDENCE, XYXY, Tracks
from fasttrack.keyframes.weights import FORMATS

CONFIDENCE_THRESHOLD, MEMORY_SECONDS = 0.4, 3.0
# A box on another object than the one that it began on also spoils the frames after it.
SWITCH_COST = 1.5
# The detector's own error is averaged over this many frames, as it flickers.
BASELINE_FRAMES = 7


class Episodes(NamedTuple):
    """E episodes. Ages count from 1 the frames on which something moves.

    Attributes:
        features: (E, `LONGEST_BASE`, `FEATURES`) what the policy sees at each age.
        regret: (E, `LONGEST_BASE`) the error of not detecting then, less the detector's own.
        last_age: A keyframe comes at this age whatever the policy does.
        base: The paper's D_base.
        excerpt: Which excerpt the episode comes from.
    """

    features: Array
    regret: Array
    last_age: Array
    base: Array
    effort: Array
    excerpt: Array


class _Probe(FeatureScheduler):
    """The heuristic; or, once it has a list to fill, one that notes the features and waits."""

    noted: list[list[float]] | None = None

    def planned_urgency(self, manager: TrackManager, frame: Frame) -> float:
        if self.noted is None:
            return super().planned_urgency(manager, frame)
        self.noted.append(self.features(manager, frame))
        return self.active_age / base_interval(self.planned_gap, FORMATS["scheduler"])


class _Start(NamedTuple):
    position: int
    tracks: Tracks
    estimate: Floats
    scheduler: _Probe


def frame_error(xyxy: Floats, owners: Array | None, truth: Detections) -> tuple[float, Array]:
    """How many boxes are wrong, counting a loose one in part, and the true id under each box.

    Args:
        xyxy: The boxes that are shown.
        owners: The true id that each of them should be on, or -1 if that is unknown.
        truth: The labels of the frame.
    """
    assert truth.tracker_id is not None
    iou, counts = box_iou(xyxy, truth.xyxy), ~truth.data["ignored"]
    rows, columns = assign_table(iou - 0.2)
    ids = np.full(len(xyxy), -1)
    ids[rows] = truth.tracker_id[columns]
    quality = np.where(counts[columns], 2 * iou[rows, columns], 1.0)
    error = (len(xyxy) + counts.sum() - quality.sum()) / 2
    if owners is not None:
        error += SWITCH_COST * np.count_nonzero((owners >= 0) & (ids >= 0) & (ids != owners))
    return float(error), ids


def record_episodes(
    replay_clip: ReplayClip, effort: float, excerpt: int, tracker: str, aggregator: Aggregator
) -> list[Episodes]:
    """Play a clip under the heuristic, and from each keyframe play on without the detector."""
    manager = TrackManager(tracker, aggregator, CONFIDENCE_THRESHOLD, MEMORY_SECONDS)
    probe = _Probe(effort=effort)
    frames, starts = _play(replay_clip, manager, probe)
    truth = replay_clip.true_boxes()
    usual_count = max(np.mean([np.count_nonzero(~each.data["ignored"]) for each in truth]), 1.0)
    own_error = np.array(
        [_detector_error(replay_clip, position, truth) for position in range(len(replay_clip))]
    )
    window = np.ones(min(BASELINE_FRAMES, len(replay_clip)))
    own_error = np.convolve(own_error, window, "same") / np.convolve(
        own_error * 0 + 1, window, "same"
    )
    episodes = []
    for start in starts:
        features, errors = _wait(start, manager, frames, truth)
        if features is None:
            continue
        regret = np.zeros(LONGEST_BASE)
        for position, age, error in errors:
            regret[max(age - 1, 0)] += (error - own_error[position]) / usual_count
        padded = np.zeros((LONGEST_BASE, FEATURES), np.float32)
        padded[: len(features)] = features
        base = base_interval(start.scheduler.planned_gap, FORMATS["scheduler"])
        columns = (padded, regret, len(features), base, effort, excerpt)
        episodes.append(Episodes(*(np.array([column]) for column in columns)))
    return episodes


def _play(
    replay_clip: ReplayClip, manager: TrackManager, probe: _Probe
) -> tuple[list[Frame], list[_Start]]:
    timed = replay_clip.timed_frames()
    replay = replay_clip.replay(timed)
    detector = CropDetector(lambda image: merge_classes(replay(image)))
    loop = KeyframeLoop(detector, manager, probe, Totals())
    frames, starts = [], []
    for position, time, image in timed:
        frames.append(frame := loop.analyze(image, time))
        if is_keyframe := loop.follow(frame):
            loop.merge(frame, loop.detect(image))
        estimate = loop.estimate()
        if is_keyframe:
            starts.append(_Start(position, manager.tracks.copy(), estimate, copy.copy(probe)))
    return frames, starts


def _wait(
    start: _Start, manager: TrackManager, frames: Sequence[Frame], truth: Sequence[Detections]
) -> tuple[list[list[float]] | None, list[tuple[int, int, float]]]:
    """The features at each age, and each frame's position, age and error, up to a keyframe."""
    probe, image = start.scheduler, frames[start.position].image
    probe.noted = []
    manager.restart_from(start.tracks, image, len(start.estimate))
    manager.latest = start.estimate
    owners = frame_error(start.estimate[:, XYXY], None, truth[start.position])[1]
    errors: list[tuple[int, int, float]] = []
    for position in range(start.position + 1, len(frames)):
        if frames[position].is_cut:
            break
        manager.follow(frames[position])
        if probe.urgency(manager, frames[position]) >= 1:
            return probe.noted or None, errors
        rows = manager.estimate()
        is_shown = rows[:, CONFIDENCE] >= CONFIDENCE_THRESHOLD
        xyxy = clip_xyxy(rows[is_shown, XYXY], image.shape)
        errors.append(
            (position, probe.active_age, frame_error(xyxy, owners[is_shown], truth[position])[0])
        )
    return None, errors


def _detector_error(replay_clip: ReplayClip, position: int, truth: Sequence[Detections]) -> float:
    found = replay_clip.detections(position)
    return frame_error(found.xyxy[found.confidence >= CONFIDENCE_THRESHOLD], None, truth[position])[
        0
    ]
