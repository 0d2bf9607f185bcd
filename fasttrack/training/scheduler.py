"""Train the keyframe policy: imitate the oracle, then improve by policy gradient.

Episodes are played on surveys, the tables that the oracle also uses, so a step of an episode is a
look-up and hundreds of episodes run side by side.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from fasttrack.core.arrays import Floats, Ints
from fasttrack.keyframes.learned import format_metadata
from fasttrack.keyframes.policy import DETECT, KEEP, SHORTEN, SIGNS
from fasttrack.training.export import export_onnx
from fasttrack.training.loop import TrainingRun, fit, print_report
from fasttrack.evaluation.oracle import Survey, best_keyframes, survey
from fasttrack.training.takes import TakeSampler

HORIZON = 32
EXCERPT_FRAMES = 150
BASE_INTERVALS = (3, 5, 7, 10, 14, 18, 22, 27, 32)
# A detection is priced so that a fixed schedule would best wait this share of the base interval.
USUAL_GAP_SHARE = 0.65
HIDDEN = 50
EPISODES, EPISODE_FRAMES = 192, 60
DISCOUNT = 0.97
# Advantages mix the critic's view with the rewards that followed, by this factor a frame.
ADVANTAGE_DECAY = 0.9
# This share of the budget goes to imitating the oracle.
PRETRAINING_SHARE = 0.15
# Signs are blurred by this many deviations in training, so that the policy cannot tell clips apart.
SIGN_NOISE = 0.3
SIGN_LIMIT = 4.0


class Policy(nn.Module):
    """The actor and the critic: state → 50 → 50 → output, with ReLU6.

    A state is the age, D, D_base and the lookout's signs.
    """

    mean: Tensor
    deviation: Tensor

    def __init__(self, signs: Tensor) -> None:
        super().__init__()
        self.register_buffer("mean", signs.mean(dim=0))
        self.register_buffer("deviation", signs.std(dim=0) + 1e-3)
        self.actor, self.critic = _perceptron(3), _perceptron(1)

    def features(self, state: Tensor) -> Tensor:
        """The state, scaled for the layers."""
        age, interval, base, signs = state.split([1, 1, 1, SIGNS], dim=-1)
        scaled = ((signs - self.mean) / self.deviation).clamp(-SIGN_LIMIT, SIGN_LIMIT)
        length = base.clamp(max=HORIZON).log() - 2.5
        return torch.cat([4 * age / base - 2, 4 * interval / base - 3, length, scaled], dim=-1)

    def forward(self, state: Tensor) -> Tensor:
        """A logit for each action."""
        return self.actor(self.features(state))

    def export(self, path: Path) -> Path:
        """Write the file that ``VideoDetector(scheduler=path)`` runs."""
        inputs = {"state": torch.ones(1, 3 + SIGNS)}
        return export_onnx(self, path, inputs, ["logits"], metadata=format_metadata("scheduler"))


def _perceptron(outputs: int) -> nn.Sequential:
    hidden = [nn.Linear(3 + SIGNS, HIDDEN), nn.ReLU6(), nn.Linear(HIDDEN, HIDDEN), nn.ReLU6()]
    return nn.Sequential(*hidden, nn.Linear(HIDDEN, outputs))


def survey_excerpts(sampler: TakeSampler, excerpts: int, seed: int, **options: Any) -> list[Survey]:
    """Surveys of random excerpts. Options go to `Take.play`."""
    random = np.random.default_rng(seed)
    surveys = []
    for _ in range(excerpts):
        take = sampler.draw(random, EXCERPT_FRAMES)
        surveys.append(survey(take.player(**options), take.true_boxes(), HORIZON))
    return surveys


def oracle_action(frames_to_keyframe: Tensor, frames_left: Tensor) -> Tensor:
    """The supplement's label: keep D if the oracle waits past it, halve it if past D/2."""
    sooner = torch.where(frames_to_keyframe > frames_left / 2, SHORTEN, DETECT)
    return torch.where(frames_to_keyframe >= frames_left, KEEP, sooner)


def detection_price(surveys: Sequence[Survey], base_interval: int) -> float:
    """The price at which the usual gap g is the best fixed one: g·(mean worth - worth at g)."""
    worth = np.concatenate([s.worth for s in surveys]).mean(axis=0)
    ages = np.arange(len(worth))
    # A smooth fit, because the price is a difference of close numbers.
    worth = np.polyval(np.polyfit(ages, worth, 2), ages)
    gap = max(round(USUAL_GAP_SHARE * base_interval), 1)
    return max(float(gap * (worth[:gap].mean() - worth[gap])), 1e-3)


def _frames_to_keyframe(worth: Floats, price: float, base_interval: int) -> Ints:
    keyframes = np.array([*best_keyframes(worth, price, base_interval), len(worth) + HORIZON])
    frames = np.arange(len(worth))
    return keyframes[keyframes.searchsorted(frames)] - frames


class _Episodes(NamedTuple):
    """Each is (frames, episodes, ...). An action is free unless the keyframe was due anyway."""

    features: Tensor
    action: Tensor
    is_free: Tensor
    reward: Tensor
    label: Tensor


class _Arena:
    """Plays the scheduler's loop on surveys laid end to end."""

    def __init__(self, surveys: Sequence[Survey], device: torch.device) -> None:
        prices = [detection_price(surveys, base) for base in BASE_INTERVALS]
        waits = [
            np.concatenate([_frames_to_keyframe(s.worth, price, base) for s in surveys])
            for price, base in zip(prices, BASE_INTERVALS, strict=True)
        ]
        worth = np.concatenate([s.worth for s in surveys])
        # Against a fresh keyframe's worth, which no action changes, so that rewards vary less.
        self.regret = torch.tensor(worth[:, :1] - worth, device=device).float()
        self.signs = torch.tensor(np.concatenate([s.signs for s in surveys]), device=device)
        self.prices = torch.tensor(prices, device=device)
        self.bases = torch.tensor(BASE_INTERVALS, device=device).float()
        self.oracle_wait = torch.tensor(np.array(waits), device=device)
        firsts = np.cumsum([0] + [len(s.worth) for s in surveys[:-1]])
        self.is_first = torch.zeros(len(worth), dtype=torch.bool, device=device)
        self.is_first[firsts] = True

    @torch.no_grad()
    def play(self, policy: Policy) -> _Episodes:
        """Episodes from random keyframes, with actions drawn from the policy."""
        device = self.regret.device
        frame = torch.randint(len(self.regret), (EPISODES,), device=device)
        level = torch.randint(len(self.bases), (EPISODES,), device=device)
        base, price = self.bases[level], self.prices[level]
        age, interval = torch.zeros_like(frame), base
        blur = SIGN_NOISE * policy.deviation * torch.randn(EPISODES, SIGNS, device=device)
        steps = []
        for _ in range(EPISODE_FRAMES + 1):
            frame, age = (frame + 1) % len(self.regret), age + 1
            clock = torch.stack([age.float(), interval, base], dim=1)
            signs = self.signs[frame, age % HORIZON] + blur
            features = policy.features(torch.cat([clock, signs], dim=1))
            action = torch.multinomial(policy.actor(features).softmax(dim=1), 1)[:, 0]
            is_free = (age < interval) & ~self.is_first[frame]
            label = oracle_action(self.oracle_wait[level, frame], interval - age)
            interval = torch.where(action == SHORTEN, interval / 2, interval)
            detects = ~is_free | (action == DETECT) | (age >= interval)
            age, interval = age * ~detects, torch.where(detects, base, interval)
            reward = -(self.regret[frame, age] + price * detects) / price
            steps.append((features, action, is_free, reward, label))
        return _Episodes(*map(torch.stack, zip(*steps, strict=True)))


def _losses(policy: Policy, episodes: _Episodes, progress: Tensor) -> dict[str, Tensor]:
    features, action, is_free, reward, label = episodes
    value = policy.critic(features)[..., 0] * 5
    with torch.no_grad():
        # δ_t = r_t + discount·V(s_t+1) - V(s_t);  A_t = δ_t + discount·decay·A_t+1
        advantage = reward[:-1] + DISCOUNT * value[1:] - value[:-1]
        for t in reversed(range(len(advantage) - 1)):
            advantage[t] += DISCOUNT * ADVANTAGE_DECAY * advantage[t + 1]
    critic = functional.mse_loss(value[:-1], value[:-1].detach() + advantage)
    log_chances = policy.actor(features[:-1]).log_softmax(dim=-1)
    if progress < PRETRAINING_SHARE:
        taught, weight = label[:-1], torch.ones_like(advantage)
    else:
        taught, weight = action[:-1], advantage
    actor = -(log_chances.gather(-1, taught[..., None])[..., 0] * weight * is_free[:-1]).mean()
    return {"loss": actor + critic, "critic": critic, "reward": reward.mean()}


def train_scheduler(
    surveys: Sequence[Survey], run: TrainingRun, report: Callable[[str], None] = print_report
) -> Policy:
    """Fit a new policy, or go on from ``run.checkpoint``."""
    device = run.start()
    arena = _Arena(surveys, device)
    policy = Policy(arena.signs.flatten(0, 1)).to(device)
    fit(policy, lambda progress: _losses(policy, arena.play(policy), progress), run, report=report)
    return policy
