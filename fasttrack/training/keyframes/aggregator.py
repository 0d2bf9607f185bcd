"""Train the LSTM aggregator on recordings of the rule."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from fasttrack.core.arrays import Array, Floats, Floats32
from fasttrack.core.boxes import box_iou, paired_iou
from fasttrack.core.detections import Detections
from fasttrack.core.geometry import clip_xyxy, cxcywh_to_xyxy
from fasttrack.evaluation.detection.footage import ReplayClip
from fasttrack.evaluation.metrics.detection import MATCH_IOU
from fasttrack.keyframes.aggregators import Evidence, RuleAggregator
from fasttrack.keyframes.aggregators.view import LSTM_CHANNELS
from fasttrack.linking.assignment import assign
from fasttrack.training.keyframes.aggregator_network import BottleneckLstm, Correction, columns_of
from fasttrack.training.keyframes.replay import ReplaySampler
from fasttrack.training.loop import TrainingRun, fit, print_report

# Intervals to record at; the usual ones come twice.
INTERVALS = (1, 2, 3, 4, 4, 5, 6, 7, 7, 10, 10, 15, 25)
EXCERPT_FRAMES = 100
PERTURBED_SHARE = 0.5
# Users' thresholds decide which objects are followed, and so what neighbours an object has.
CONFIDENCES = (0.1, 0.1, 0.25, 0.4)
# An estimate that overlaps a true box by this much is trained towards it.
TARGET_IOU = 0.3
# The confidence's target climbs from 0 to 1 between these IoUs, around the 0.5 that is scored.
CORRECT_IOU = (0.4, 0.6)
# A step reads this many objects for this many keyframes.
STREAMS, UNROLLED_KEYFRAMES = 256, 10
# A row weighs 1 in an excerpt of the usual size, and more in a smaller one.
USUAL_ROWS, MAX_ROW_WEIGHT = 200, 2.0
# Holds each excerpt's calibration near the identity, and so the result near the detector's scale.
CALIBRATION_PENALTY = 0.001
# Calibrations must settle before the network does, or it takes on their job.
CALIBRATION_RATE_FACTOR = 5.0
# Holds the confidence near the rule's. Left free, it fits the few clips and loses on others.
CHANGE_PENALTY = 0.03
# A track that keeps this much trust, and shows no other sign of trouble, is held this much harder.
PLAIN_TRUST, PLAIN_FACTOR = 0.9, 15.0
# Past this many logits the penalty grows only linearly, so a clear case can still move far.
SMALL_CHANGE = 0.5
# Confidences are centred on boxes that little else covers, around where thresholds are set.
LONE_COVER, USUAL_THRESHOLD_REACH = 0.1, 0.2
# Makes the box's loss about as large as the confidence's.
BOX_WEIGHT = 8.0
# Box errors below this share of the size are mostly the labels' own noise.
BOX_NOISE = 0.1


class Recording(NamedTuple):
    """A row for each object on each keyframe, ordered by object and then by time.

    Attributes:
        evidence: (R, F) the network's input.
        target: (R, 7) the true xyxy; 1 if there is one; the row's weight; and 1 if the true
            class leads, -1 if it is the rival, else 0.
        is_new: (R,) true on each object's first row.
        excerpt: (R,) which excerpt the row comes from.
    """

    evidence: Array
    target: Array
    is_new: Array
    excerpt: Array


class _Recorder(RuleAggregator):
    """The rule, keeping what the LSTM would see. The caller says which labels it goes with."""

    def __init__(self) -> None:
        self.latest: Evidence | None = None
        self._objects = 0

    def fuse(self, evidence: Evidence) -> Floats:
        keys, self.latest = evidence.memory[:, 0], evidence
        for row in np.flatnonzero(keys == 0):
            keys[row] = self._objects = self._objects + 1
        return super().fuse(evidence)

    def rows(self, truth: Detections) -> list[tuple[Array, Array, Array]]:
        """The evidence, targets and keys of the last frame, if it was a keyframe with objects."""
        evidence, self.latest = self.latest, None
        if evidence is None:
            return []
        return [(evidence.values, _targets(evidence, truth), evidence.memory[:, 0])]


def _targets(evidence: Evidence, truth: Detections) -> Floats32:
    xyxy, frame_shape = cxcywh_to_xyxy(evidence["box"]), evidence["frame_size"][0, ::-1].tolist()
    confidence, classes = (evidence["confidence"] * evidence["trust"])[:, 0], evidence.classes
    true_xyxy = clip_xyxy(truth.xyxy, frame_shape)
    iou = box_iou(clip_xyxy(xyxy, frame_shape), true_xyxy)
    # As in average precision, the most confident of the estimates on a true box gets it. The
    # assignment cannot know how little more confident, so it is given their ranks.
    rank = confidence.argsort(kind="stable").argsort()[:, None] + 1
    rows, columns = np.array(np.nonzero(iou >= TARGET_IOU))
    chosen = assign(rows, columns, (iou + rank * (iou >= MATCH_IOU))[rows, columns])
    rows, columns = rows[chosen], columns[chosen]
    target = np.zeros((len(iou), 7), np.float32)
    target[:, :4], target[:, 5] = xyxy, 1
    target[rows, :4], target[rows, 4] = true_xyxy[columns], 1
    target[rows, 5] = ~truth.data["ignored"][columns]
    target[rows, 6] = (classes[rows] == truth.class_id[columns, None]) @ np.array([1, -1])
    return target


def record(replay_clip: ReplayClip, excerpt: int, **options: object) -> Recording | None:
    """Play a clip under the rule; None if it has no objects. Options go to `ReplayClip.play`."""
    recorder, truth = _Recorder(), replay_clip.true_boxes()
    steps = replay_clip.play(scheduler="fixed", aggregator=recorder, **options)  # type: ignore[arg-type]
    rows = [row for step in steps for row in recorder.rows(truth[step.index])]
    if not rows:
        return None
    facts, target, keys = (np.concatenate(column) for column in zip(*rows, strict=True))
    order = keys.argsort(kind="stable")
    # Otherwise the few crowded excerpts would outweigh all the others.
    target[:, 5] *= min(np.sqrt(USUAL_ROWS / len(keys)), MAX_ROW_WEIGHT)
    is_new = np.diff(keys[order], prepend=-1) != 0
    return Recording(facts[order], target[order], is_new, np.full(len(keys), excerpt))


def record_excerpts(
    sampler: ReplaySampler, excerpts: int, seed: int, trackers: Sequence[str] = ("kcf",)
) -> Recording:
    """Recordings of random excerpts at random intervals, end to end."""
    random = np.random.default_rng(seed)
    parts = [
        record(
            sampler.draw(random, EXCERPT_FRAMES, PERTURBED_SHARE),
            excerpt,
            tracker=str(random.choice(trackers)),
            interval=random.choice(INTERVALS),
            confidence=random.choice(CONFIDENCES),
        )
        for excerpt in range(excerpts)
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
        columns = (torch.from_numpy(column).to(device) for column in recording)
        self.evidence, self.target, self.is_new, self.excerpt = columns
        # One detector's 0.9 is sure and another's is junk. Each excerpt therefore has a scale and
        # an offset of its own for the logit, and the network is left to learn only the ranking.
        self.calibration = nn.Parameter(torch.zeros(int(self.excerpt.max()) + 1, 2))
        self.register_buffer("places", torch.randint(len(self.evidence), (STREAMS,)))
        self.register_buffer("memory", torch.zeros(STREAMS, 2 * LSTM_CHANNELS))

    def forward(self, progress: Tensor) -> dict[str, Tensor]:
        steps = torch.arange(UNROLLED_KEYFRAMES, device=self.places.device)
        rows = (self.places + steps[:, None]) % len(self.evidence)
        is_new = self.is_new[rows][:, :, None]
        correction, memory = self.network.unroll(self.evidence[rows], self.memory, is_new)
        self.places, self.memory, rows = rows[-1] + 1, memory.detach(), rows.flatten()
        log_scale, offset = self.calibration[self.excerpt[rows]].split(1, dim=1)
        correction = correction._replace(
            confidence=correction.confidence * log_scale.exp() + offset
        )
        parts = losses(correction, self.evidence[rows], self.target[rows])
        penalty = CALIBRATION_PENALTY * (4 * log_scale.square() + offset.square()).mean()
        change = correction.change
        changes = functional.smooth_l1_loss(change, change * 0, beta=SMALL_CHANGE, reduction="none")
        holding = 1 + PLAIN_FACTOR * _is_plain(columns_of(self.evidence[rows]))
        penalty += CHANGE_PENALTY * (changes * holding).mean()
        return parts | {"loss": parts["loss"] + penalty}


def _is_plain(facts: dict[str, Tensor]) -> Tensor:
    """Lone, well tracked and not missed: nothing speaks against the detector's word."""
    is_lone = torch.maximum(facts["stronger_cover"], facts["nearer_cover"]) < LONE_COVER
    return is_lone & (facts["misses"] == 0) & (facts["trust"] > PLAIN_TRUST)


def losses(correction: Correction, facts: Tensor, target: Tensor) -> dict[str, Tensor]:
    """Smooth-L1 on the box, and cross-entropies on the confidence and the class."""
    columns = columns_of(facts)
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
    return torch.from_numpy(paired_iou(a.cpu().numpy(), b.cpu().numpy())).to(a)[:, None]


def train_aggregator(
    recording: Recording, run: TrainingRun, report: Callable[[str], None] = print_report
) -> BottleneckLstm:
    """Fit a new network, or go on from ``run.checkpoint``."""
    device = run.start()
    streams = _Streams(recording, device).to(device)
    fit(streams, streams, run, rate_factors={"calibration": CALIBRATION_RATE_FACTOR}, report=report)
    _centre(streams.network, streams.evidence[streams.is_new])
    return streams.network


@torch.no_grad()
def _centre(network: BottleneckLstm, first_rows: Tensor) -> None:
    """Shift all confidence logits so that a new, lone object typically keeps its detector's.

    No ranking changes, and a user's threshold then means what it means for the detector.
    """
    facts = columns_of(first_rows)
    is_plain = (facts["last_confidence"] - 0.5).abs() < USUAL_THRESHOLD_REACH
    plain = first_rows[(is_plain & (facts["stronger_cover"] < LONE_COVER))[:, 0]]
    if len(plain):
        memory = plain.new_zeros(len(plain), 2 * LSTM_CHANNELS)
        correction, _ = network.unroll(plain[None], memory, memory[None, :, :1])
        network.shift_confidence(-correction.change.median())
