"""Train the keyframe policy: imitate hindsight, then improve by policy gradient.

An episode runs from one keyframe to the next. Its few states can all be listed, so the gradient of
the expected cost is exact and needs no critic.
"""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from fasttrack.keyframes.schedulers.policy import (
    CLOCK_INPUTS,
    DETECT,
    FEATURES,
    KEEP,
    LONGEST_BASE,
    SHORTEN,
    SHORTEST_SHARE,
    STRETCH,
)
from fasttrack.keyframes.weights import FORMATS
from fasttrack.models.formats import format_metadata
from fasttrack.training.export import export_onnx
from fasttrack.training.keyframes.episodes import Episodes, record_episodes
from fasttrack.training.keyframes.replay import ReplaySampler
from fasttrack.training.keyframes.staged import stage
from fasttrack.training.loop import TrainingRun, fit, print_report, read_checkpoint

VERSION = FORMATS["scheduler"]
EXCERPT_FRAMES = 100
# This share of the excerpts is staged for a fixed camera.
STAGED_SHARE = 0.35
EFFORTS = (0.5, 0.7, 1.0, 1.0, 1.4)
HIDDEN = 50
# D is D_base, its half or its quarter.
HALVINGS = 3
# A step takes this many excerpts, with all their episodes.
BATCH_EXCERPTS = 24
# This share of the budget goes to imitating the best choices in hindsight.
PRETRAINING_SHARE = 0.05
# Features are blurred by this many deviations in training, so that clips cannot be told apart.
FEATURE_NOISE = 0.4
FEATURE_LIMIT = 4.0
# In use the likeliest action is taken, so training ends with logits this many times as sharp.
FINAL_SHARPNESS = 4.0
LEAST_PRICE = 0.01


class Policy(nn.Module):
    """State → 50 → 50 → three logits, with ReLU6. A state is age, D, D_base and the features."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, features: Tensor) -> None:
        super().__init__()
        self.register_buffer("mean", features.mean(dim=0))
        self.register_buffer("deviation", features.std(dim=0, correction=0) + 1e-3)
        self.width = CLOCK_INPUTS + features.shape[1]
        hidden = [nn.Linear(self.width, HIDDEN), nn.ReLU6(), nn.Linear(HIDDEN, HIDDEN), nn.ReLU6()]
        self.layers = nn.Sequential(*hidden, nn.Linear(HIDDEN, 3))

    def forward(self, state: Tensor) -> Tensor:
        age, interval, base, features = state.split([1, 1, 1, self.width - CLOCK_INPUTS], dim=-1)
        clock = [8 * age / base - 4, 4 * interval / base - 3, base.log() - 2.5]
        scaled = ((features - self.mean) / self.deviation).clamp(-FEATURE_LIMIT, FEATURE_LIMIT)
        return self.layers(torch.cat([*clock, scaled], dim=-1))

    def export(self, path: Path) -> Path:
        """Write the file that ``VideoDetector(scheduler=path)`` runs."""
        inputs, metadata = (
            {"state": torch.ones(1, self.width)},
            format_metadata("scheduler", VERSION),
        )
        return export_onnx(self, path, inputs, ["logits"], metadata=metadata)


def record_excerpts(
    sampler: ReplaySampler, excerpts: int, seed: int, tracker: str = "kcf", aggregator: str = "lstm"
) -> Episodes:
    """The episodes of random excerpts, each at a random effort."""
    random, episodes = np.random.default_rng(seed), []
    for excerpt in range(excerpts):
        replay_clip = sampler.draw(random, EXCERPT_FRAMES, perturbed_share=0.0)
        if random.random() < STAGED_SHARE:
            replay_clip = stage(replay_clip, random, EXCERPT_FRAMES)
        effort = float(random.choice(EFFORTS))
        episodes += record_episodes(replay_clip, effort, excerpt, tracker, aggregator)
        replay_clip.detector.save()
    if not episodes:
        raise ValueError("training a scheduler needs clips of a few seconds in which things move")
    return Episodes(*map(np.concatenate, zip(*episodes, strict=True)))


def oracle_action(frames_to_keyframe: Tensor, frames_left: Tensor) -> Tensor:
    """The supplement's label: keep D if the oracle waits that long, halve it if past D/2."""
    sooner = torch.where(frames_to_keyframe > frames_left / 2, SHORTEN, DETECT)
    return torch.where(frames_to_keyframe >= frames_left, KEEP, sooner)


def detection_price(episodes: Episodes) -> float:
    """The price of a call at the usual effort, at which the heuristic's gaps are right on average.

    One price holds for all footage, so the policy also learns which clips deserve the calls.
    """
    gap = np.round(episodes.base / STRETCH[VERSION]).astype(int).clip(1)
    is_open = gap < episodes.last_age
    if not is_open.any():
        return LEAST_PRICE
    regret, gap = episodes.regret[is_open], gap[is_open]
    rows = np.arange(len(gap))
    # At the best gap g, the regret of one more frame equals the mean cost a frame so far.
    prices = (gap + 1) * regret[rows, gap - 1] - regret.cumsum(axis=1)[rows, gap - 1]
    return max(float(np.mean(prices * episodes.effort[is_open] ** 2)), LEAST_PRICE)


def survival(chances: Tensor, is_open: Tensor) -> Tensor:
    """How likely it is that each frame of an episode passes without a detection.

    Args:
        chances: (ages, episodes, halvings, 3) of each action.
        is_open: (ages, episodes, halvings) true where the age is below that D.

    Returns:
        (ages, episodes).
    """
    alive = torch.zeros_like(chances[0, :, :, 0])
    alive[:, 0] = 1
    totals = []
    for keep, shorten, allowed in zip(
        chances[..., KEEP], chances[..., SHORTEN], is_open, strict=True
    ):
        halved = nn.functional.pad((alive * shorten)[:, :-1], (1, 0))
        alive = (alive * keep + halved) * allowed
        totals.append(alive.sum(dim=1))
    return torch.stack(totals)


class _Objective:
    """The cost a frame of a policy on random excerpts: the price of its calls, and its regret."""

    def __init__(self, episodes: Episodes, feature_count: int, device: torch.device) -> None:
        self.features, self.regret, self.last_age, self.base, effort, _ = (
            torch.tensor(column, device=device).float() for column in episodes
        )
        self.features = self.features[:, :, :feature_count]
        self.excerpt = torch.tensor(
            np.unique(episodes.excerpt, return_inverse=True)[1], device=device
        )
        self.price = detection_price(episodes) / effort**2
        self.ages = torch.arange(1, LONGEST_BASE + 1, device=device).float()
        spent = self.price[:, None] + self.regret.cumsum(dim=1) - self.regret
        is_possible = self.ages <= self.last_age[:, None]
        self.best_gap = (spent / self.ages).masked_fill(~is_possible, torch.inf).argmin(dim=1) + 1

    def seen_features(self) -> Tensor:
        return self.features[self.ages <= self.last_age[:, None]]

    def losses(self, policy: Policy, progress: Tensor) -> dict[str, Tensor]:
        chosen = torch.randperm(int(self.excerpt.max()) + 1)[:BATCH_EXCERPTS].to(self.excerpt)
        groups = (self.excerpt == chosen[:, None]).float()
        rows = groups.sum(dim=0).nonzero()[:, 0]
        groups, base, last_age = groups[:, rows], self.base[rows, None], self.last_age[rows, None]
        ages = self.ages[: int(last_age.max()), None, None]
        intervals = base / 2 ** torch.arange(HALVINGS, device=base.device)
        features = self.features[rows, : len(ages)].transpose(0, 1)
        features = features + FEATURE_NOISE * policy.deviation * torch.randn_like(features[0])
        clock = torch.stack(torch.broadcast_tensors(ages, intervals, base), dim=-1)
        logits = policy(
            torch.cat([clock, features[:, :, None].expand(-1, -1, HALVINGS, -1)], dim=-1)
        )

        chances = (logits * FINAL_SHARPNESS**progress).softmax(dim=-1)
        is_asked = ages >= SHORTEST_SHARE[VERSION] * base
        is_open = ages < torch.minimum(intervals, last_age)
        keep = torch.eye(3, device=base.device)[KEEP]
        waits = survival(torch.where(is_asked[..., None], chances, keep), is_open)
        # cost a frame = (price + Σ P(wait)·regret) / (1 + Σ P(wait)), within each excerpt
        spent = self.price[rows] + (waits * self.regret[rows, : len(ages)].T).sum(dim=0)
        gap = 1 + waits.sum(dim=0)
        cost = ((groups @ spent) / (groups @ gap)).mean()

        label = oracle_action(self.best_gap[rows, None] - ages, intervals - ages)
        errors = nn.functional.cross_entropy(logits.movedim(-1, 1), label, reduction="none")
        loss = (errors * is_open).mean() if progress < PRETRAINING_SHARE else cost
        return {"loss": loss, "cost": cost, "gap share": (gap / base[:, 0]).mean()}


def train_scheduler(
    episodes: Episodes, run: TrainingRun, report: Callable[[str], None] = print_report
) -> Policy:
    """Fit a new policy, or go on from ``run.checkpoint`` with the features that it was begun on."""
    device, feature_count = run.start(), FEATURES
    if run.checkpoint is not None and run.checkpoint.exists():
        feature_count = len(read_checkpoint(run.checkpoint)["model"].get("mean", range(FEATURES)))
    objective = _Objective(episodes, feature_count, device)
    policy = Policy(objective.seen_features()).to(device)
    fit(policy, lambda progress: objective.losses(policy, progress), run, report=report)
    return policy
