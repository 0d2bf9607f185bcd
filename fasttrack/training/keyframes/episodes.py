"""What a scheduler would see if it waited, and how far the tracks would stray from the reference.

The reference is a run that calls the detector on every frame, so no labels are needed.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from fasttrack.core.arrays import Array
from fasttrack.core.boxes import box_iou
from fasttrack.core.detections import Detections
from fasttrack.evaluation.detection.footage import ReplayClip
from fasttrack.keyframes.online import OnlineDriver
from fasttrack.keyframes.options import Options
from fasttrack.keyframes.schedulers import Situation
from fasttrack.keyframes.schedulers.policy import (
    FEATURES,
    LONGEST_BASE,
    FeatureScheduler,
    base_interval,
)
from fasttrack.keyframes.weights import FORMATS
from fasttrack.linking.assignment import assign

CONFIDENCE_THRESHOLD = 0.4
# A box that overlaps its object by less than this has lost it, which may well cost the object its
# id, and so spoils the frames after it too.
LOST_IOU, LOST_COST = 0.25, 1.5


class Episodes(NamedTuple):
    """E episodes. Ages count from 1 the frames on which something moves.

    Attributes:
        features: (E, `LONGEST_BASE`, `FEATURES`) what the policy sees at each age.
        regret: (E, `LONGEST_BASE`) the error of not detecting then, less that on keyframes.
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
    """The heuristic, which on every other gap notes the features and waits as long as it may."""

    noted: list[list[float]] | None = None
    base = 1

    def planned_urgency(self, situation: Situation) -> float:
        if self.noted is None:
            return super().planned_urgency(situation)
        self.noted.append(self.features(situation))
        return self.active_age / self.base

    def restart(self, situation: Situation, loss: float | None) -> None:
        super().restart(situation, loss)
        self.noted = [] if self.noted is None and loss is not None else None
        self.base = base_interval(self.planned_gap, FORMATS["scheduler"])


def frame_error(
    found: Detections, truth: Detections, owners: dict[int, int]
) -> tuple[float, dict[int, int]]:
    """How many boxes are wrong, counting a loose one in part, and the id on each true object.

    `owners` has the ids that were on the true objects on the last keyframe.
    """
    assert truth.tracker_id is not None and found.tracker_id is not None
    iou = box_iou(found.xyxy, truth.xyxy)
    rows, columns = np.array(np.nonzero(iou >= LOST_IOU))
    chosen = assign(rows, columns, iou[rows, columns])
    rows, columns = rows[chosen], columns[chosen]
    ids = dict(
        zip(truth.tracker_id[columns].tolist(), found.tracker_id[rows].tolist(), strict=True)
    )
    lost = sum(ids.get(key) != owners[key] for key in truth.tracker_id.tolist() if key in owners)
    return (len(found) + len(truth)) / 2 - iou[rows, columns].sum() + LOST_COST * lost, ids


def record_episodes(
    replay_clip: ReplayClip, effort: float, excerpt: int, tracker: str, aggregator: str
) -> list[Episodes]:
    """Play a clip, and make an episode of each gap in which the scheduler waited."""
    frames, truth = replay_clip.timed_frames(), replay_clip.true_boxes()
    options = Options(tracker, _Probe(effort=effort), aggregator, None, CONFIDENCE_THRESHOLD)
    driver = OnlineDriver(replay_clip.loop(frames, options))
    probe = driver.loop.scheduler
    assert isinstance(probe, _Probe)
    usual_count = max(sum(map(len, truth)) / len(truth), 1.0)
    episodes, first_error = [], 0.0
    owners: dict[int, int] = {}
    errors: list[tuple[int, float]] = []
    for position, time, image in frames:
        noted, base = probe.noted, probe.base
        found = driver.update(image, time)
        error, ids = frame_error(found, truth[position], {} if driver.is_keyframe else owners)
        if not driver.is_keyframe:
            errors.append((probe.active_age, error))
            continue
        if noted:
            regret, features = (
                np.zeros(LONGEST_BASE),
                np.zeros((LONGEST_BASE, FEATURES), np.float32),
            )
            for age, each in errors:
                regret[max(age - 1, 0)] += (each - (first_error + error) / 2) / usual_count
            features[: len(noted)] = noted
            columns = (features, regret, len(noted), base, effort, excerpt)
            episodes.append(Episodes(*(np.array([column]) for column in columns)))
        first_error, owners, errors = error, ids, []
    return episodes
