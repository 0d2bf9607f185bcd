"""The best keyframes for a clip whose labels are known: the ceiling for any scheduler.

A clip is played once for each phase of a long fixed interval. That gives the reward of every frame
under every earlier keyframe, and dynamic programming then picks the best chain of keyframes.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from fasttrack.core.arrays import Floats
from fasttrack.core.boxes import box_iou
from fasttrack.core.detections import Detections
from fasttrack.core.geometry import clip_xyxy
from fasttrack.evaluation.metrics.detection import MATCH_IOU
from fasttrack.io.step import Step
from fasttrack.keyframes.schedulers import Scheduler, Situation

Player = Callable[[Scheduler], Iterable[Step]]
"""Plays one clip from its start under a scheduler."""

PRICE_BISECTIONS = 20


class ScriptedScheduler:
    """Detects on the given frames of one clip. Frame 0 and cuts are keyframes in any case."""

    def __init__(self, keyframes: Iterable[int]) -> None:
        self.keyframes = frozenset(keyframes)
        self.index = -1

    def urgency(self, situation: Situation) -> float:
        self.index += 1
        return float(self.index in self.keyframes)

    def restart(self, situation: Situation, loss: float | None) -> None:
        """The script does not depend on what keyframes reveal."""


def frame_reward(found: Detections, truth: Detections, frame_shape: Sequence[int]) -> float:
    """What one frame adds to average precision, roughly: its Brier score's gain on saying nothing.

    A true box earns 1 - (1 - c)² for the most confident box on it, and any other box costs c².
    """
    on_truth = box_iou(clip_xyxy(truth.xyxy, frame_shape), found.xyxy) >= MATCH_IOU
    on_truth &= truth.class_id[:, None] == found.class_id
    if not on_truth.size:
        return -float(np.square(found.confidence).sum())
    best = (on_truth * found.confidence).argmax(axis=1)
    claimed, ignored = on_truth.any(axis=1), truth.data["ignored"]
    gain = -np.square(found.confidence)
    gain[best[claimed & ignored]] = 0.0
    right = best[claimed & ~ignored]
    gain[right] = 1 - np.square(1 - found.confidence[right])
    return float(gain.sum())


def reward_table(play: Player, truth: Sequence[Detections], horizon: int) -> Floats:
    """(frames, ages): each frame's reward when its keyframe was that many frames before it."""
    rewards = np.zeros((len(truth), horizon))
    for phase in range(horizon):
        for index, step in enumerate(play(ScriptedScheduler(range(phase, len(truth), horizon)))):
            reward = frame_reward(step.detections, truth[index], step.frame.shape)
            rewards[index, (index - phase) % horizon] = reward
    return rewards


def best_keyframes(rewards: Floats, price: float, longest_gap: int | None = None) -> list[int]:
    """The keyframes, from frame 0, with the greatest total reward less ``price`` for each."""
    count, horizon = rewards.shape
    # value[a]: the best total up to this frame, if its keyframe was a frames ago.
    value = np.full(min(longest_gap or horizon, horizon), -np.inf)
    value[0] = 0.0
    age_before = [0]
    for row in rewards[1:, : len(value)]:
        age_before.append(int(value.argmax()))
        value = np.concatenate([[value[age_before[-1]] - price], value[:-1]]) + row
    keyframes = [count - 1 - int(value.argmax())]
    while keyframes[-1] > 0:
        keyframes.append(keyframes[-1] - 1 - age_before[keyframes[-1]])
    return keyframes[::-1]


def oracle_keyframes(rewards: Floats, budget: int) -> list[int]:
    """The best keyframes that number at most ``budget``, or as few as the horizon allows."""
    low, high = 0.0, float(np.ptp(rewards, axis=1).sum()) + 1.0
    for _ in range(PRICE_BISECTIONS):
        middle = (low + high) / 2
        if len(best_keyframes(rewards, middle)) > budget:
            low = middle
        else:
            high = middle
    return best_keyframes(rewards, high)


def oracle_scheduler(play: Player, truth: Sequence[Detections], interval: int) -> Scheduler:
    """The oracle for one clip, with as many detector calls as a fixed ``interval`` makes."""
    budget = len(range(0, len(truth), interval))
    return ScriptedScheduler(oracle_keyframes(reward_table(play, truth, 2 * interval), budget))
