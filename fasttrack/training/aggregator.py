"""Train the LSTM aggregator on recordings of the rule."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from fasttrack.core.arrays import Array, Floats32
from fasttrack.core.boxes import box_iou
from fasttrack.core.detections import Detections
from fasttrack.core.geometry import clip_xyxy
from fasttrack.keyframes.aggregators import RuleAggregator
from fasttrack.keyframes.association import assign
from fasttrack.keyframes.lstm import EVIDENCE, evidence
from fasttrack.keyframes.objects import LSTM_CHANNELS, Estimate, Objects
from fasttrack.training.aggregator_network import BottleneckLstm, Correction
from fasttrack.training.footage import Take
from fasttrack.training.loop import TrainingRun, fit, print_report
from fasttrack.training.takes import TakeSampler

INTERVALS = (1, 1, 2, 3, 4, 5, 6, 7, 7, 10, 15, 15, 25)
EXCERPT_FRAMES = 100
# Users' thresholds decide which objects are followed, and so what neighbours an object has.
CONFIDENCES = (0.1, 0.1, 0.25, 0.4)
# An estimate that overlaps a true box by this much is trained towards it.
TARGET_IOU = 0.3
# Between two estimates of one true box, the more confident gets it, as in average precision.
CONFIDENCE_PRIORITY = 0.5
# The confidence's target climbs from 0 to 1 between these IoUs, around the 0.5 that is scored.
CORRECT_IOU = (0.4, 0.6)
STREAMS, UNROLLED_FRAMES = 256, 24
BOX_WEIGHT = 8.0
# Box errors below this share of the size are mostly the labels' own noise.
BOX_NOISE = 0.1


class Recording(NamedTuple):
    """A row for each object on each frame, ordered by object and then by time.

    Attributes:
        evidence: (R, F) the network's input.
        target: (R, 7) the true xyxy; 1 if there is one; 1 if the row counts; and 1 if the true
            class leads, -1 if it is the rival, else 0.
        is_new: (R,) true on each object's first row.
    """

    evidence: Array
    target: Array
    is_new: Array


class _Recorder(RuleAggregator):
    """The rule, keeping what the LSTM would see on each frame."""

    def __init__(self, truth: Sequence[Detections]) -> None:
        self.truth = iter(truth)
        self.rows: list[tuple[Array, Array, Array]] = []

    def estimate(self, objects: Objects, frame_shape: Sequence[int]) -> Estimate:
        estimate, truth = super().estimate(objects, frame_shape), next(self.truth)
        if len(objects):
            target = _targets(estimate, objects.classes, truth, frame_shape)
            self.rows.append((evidence(objects, frame_shape), target, objects.key))
        return estimate


def _targets(
    estimate: Estimate, classes: Array, truth: Detections, frame_shape: Sequence[int]
) -> Floats32:
    true_xyxy = clip_xyxy(truth.xyxy, frame_shape)
    iou = box_iou(clip_xyxy(estimate.xyxy, frame_shape), true_xyxy)
    priority = CONFIDENCE_PRIORITY * estimate.confidence[:, None] * (iou >= CORRECT_IOU[0])
    rows, columns = assign((iou + priority) * (iou >= TARGET_IOU))
    target = np.zeros((len(iou), 7), np.float32)
    target[:, :4], target[:, 5] = estimate.xyxy, 1
    target[rows, :4], target[rows, 4] = true_xyxy[columns], 1
    target[rows, 5] = ~truth.data["ignored"][columns]
    target[rows, 6] = (classes[rows] == truth.class_id[columns, None]) @ np.array([1, -1])
    return target


def record(take: Take, **options: object) -> Recording | None:
    """Play a take under the rule; None if it has no objects. Options go to `Take.play`."""
    recorder = _Recorder(take.true_boxes())
    for _ in take.play(scheduler="fixed", aggregator=recorder, **options):  # type: ignore[arg-type]
        pass
    if not recorder.rows:
        return None
    facts, target, keys = (np.concatenate(column) for column in zip(*recorder.rows, strict=True))
    order = keys.argsort(kind="stable")
    return Recording(facts[order], target[order], np.diff(keys[order], prepend=-1) != 0)


def record_excerpts(
    sampler: TakeSampler, excerpts: int, seed: int, trackers: Sequence[str] = ("kcf",)
) -> Recording:
    """Recordings of random excerpts at random intervals, end to end."""
    random = np.random.default_rng(seed)
    parts = [
        record(
            sampler.draw(random, EXCERPT_FRAMES),
            tracker=str(random.choice(trackers)),
            interval=random.choice(INTERVALS),
            confidence=random.choice(CONFIDENCES),
        )
        for _ in range(excerpts)
    ]
    if not any(parts):
        raise ValueError("the detectors found no objects in these clips")
    return Recording(*map(np.concatenate, zip(*filter(None, parts), strict=True)))


class _Streams(nn.Module):
    """Readers that each go on through the recording, so that memory outlasts the unrolling.

    Their places and memories are buffers, and so part of a checkpoint.
    """

    places: Tensor
    memory: Tensor

    def __init__(self, recording: Recording, device: torch.device) -> None:
        super().__init__()
        self.network = BottleneckLstm()
        self.evidence, self.target, self.is_new = (
            torch.from_numpy(c).to(device) for c in recording
        )
        self.register_buffer("places", torch.randint(len(self.evidence), (STREAMS,)))
        self.register_buffer("memory", torch.zeros(STREAMS, 2 * LSTM_CHANNELS))

    def forward(self, progress: Tensor) -> dict[str, Tensor]:
        steps = torch.arange(UNROLLED_FRAMES, device=self.places.device)
        rows = (self.places + steps[:, None]) % len(self.evidence)
        facts = self.evidence[rows]
        correction, memory = self.network.unroll(facts, self.memory, self.is_new[rows][:, :, None])
        self.places, self.memory = rows[-1] + 1, memory.detach()
        return losses(correction, facts.flatten(0, 1), self.target[rows.flatten()])


def losses(correction: Correction, facts: Tensor, target: Tensor) -> dict[str, Tensor]:
    """Smooth-L1 on the box, and cross-entropies on the confidence and the class."""
    columns = dict(zip(EVIDENCE, facts.split(list(EVIDENCE.values()), dim=1), strict=True))
    true_xyxy, is_real, counts, lead = target.split([4, 1, 1, 1], dim=1)
    xyxy = torch.minimum(correction.xyxy.clamp(min=0), columns["frame_size"].repeat(1, 2))
    true_size = (true_xyxy[:, 2:] - true_xyxy[:, :2]).clamp(min=1)
    error = (xyxy - true_xyxy) / true_size.repeat(1, 2)
    box = functional.smooth_l1_loss(error, error * 0, reduction="none", beta=BOX_NOISE)
    low, high = CORRECT_IOU
    is_right = is_real * ((_iou(xyxy.detach(), true_xyxy) - low) / (high - low)).clamp(0, 1)
    entropy = functional.binary_cross_entropy_with_logits
    parts = {
        "box": BOX_WEIGHT * (box * is_real * counts).mean(),
        "confidence": entropy(correction.confidence, is_right, counts),
        "class": entropy(correction.lead, (lead > 0).float(), lead.abs() * counts),
    }
    return {"loss": parts["box"] + parts["confidence"] + parts["class"], **parts}


def _iou(a: Tensor, b: Tensor) -> Tensor:
    from fasttrack.core.boxes import paired_iou

    return torch.from_numpy(paired_iou(a.cpu().numpy(), b.cpu().numpy())).to(a)[:, None]


def train_aggregator(
    recording: Recording, run: TrainingRun, report: Callable[[str], None] = print_report
) -> BottleneckLstm:
    """Fit a new network, or go on from ``run.checkpoint``."""
    device = run.start()
    streams = _Streams(recording, device).to(device)
    fit(streams, streams, run, report=report)
    return streams.network
