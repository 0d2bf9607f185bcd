"""The Bottleneck-LSTM that corrects the rule's estimate of one object."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor, nn

from fasttrack.keyframes.aggregators.view import COLUMNS, LSTM_CHANNELS
from fasttrack.keyframes.weights import FORMATS
from fasttrack.models.formats import format_metadata
from fasttrack.training.export import export_onnx

# The box moves along these many directions; see `_offsets`.
OFFSETS = 5
FEATURES = 4 * OFFSETS + 21
CELL_LIMIT = 6.0
# No correction changes a size by more than this share, so a box cannot turn inside out.
MAX_SHIFT = 0.6
# Corrections halve at this many sizes a frame. Training has few faster objects to learn from.
FAST_SIZES = 0.4
# Keeps the logit of a confidence of 0 or 1 finite.
CONFIDENCE_MARGIN = 1e-4
# A detection within this share of its size from the frame's edge is probably cut by it.
EDGE_SHARE = 0.05

# Features are alarms: they tell bad from normal, but not normal from perfect. A false detection
# on a still background is tracked perfectly, and would otherwise be the surest object of all.
QUIET_OFFSET = 0.06
SHARE_CAPS = {
    "score": 0.5,
    "similarity": 0.9,
    "trust": 1.0,
    "hidden": 1.0,
    "stronger_overlap": 1.0,
    "stronger_cover": 1.0,
    "nearer_cover": 1.0,
    "weaker_support": 1.0,
}
COUNT_CAPS = {"hits": 5.0, "misses": 20.0, "unseen_frames": 40.0}
# Speed is no alarm either, so the velocity's two columns of the offsets are masked.
_ALARMING = torch.ones(4 * OFFSETS).index_fill(0, torch.tensor([12, 13]), 0.0)


class Correction(NamedTuple):
    """The corrected box, confidence logit, and logit of the leading class against its rival.

    ``change`` is what was added to the rule's confidence logit.
    """

    xyxy: Tensor
    confidence: Tensor
    lead: Tensor
    change: Tensor


class BottleneckLstm(nn.Module):
    """Liu and Zhu's cell with dense layers, and heads that start as the identity on the rule."""

    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Linear(FEATURES, LSTM_CHANNELS)
        self.bottleneck = nn.Linear(2 * LSTM_CHANNELS, LSTM_CHANNELS)
        self.gates = nn.Linear(LSTM_CHANNELS, 4 * LSTM_CHANNELS)
        self.mix = nn.Linear(2 * LSTM_CHANNELS, LSTM_CHANNELS)
        self.heads = nn.Linear(LSTM_CHANNELS, 4 * OFFSETS + 2)
        nn.init.zeros_(self.heads.weight)
        nn.init.zeros_(self.heads.bias)

    def forward(self, evidence: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        """One keyframe: (N, F) and (N, 64) to (N, 6) xyxy, confidence and lead, and new memory."""
        view = _View.of(evidence)
        x = self.embed(view.features).relu()
        h, m = self._cell(x, *memory.split(LSTM_CHANNELS, dim=1))
        xyxy, confidence, lead, _ = self._correct(view, x, h)
        return torch.cat([xyxy, confidence.sigmoid(), lead], dim=1), torch.cat([h, m], dim=1)

    def unroll(self, evidence: Tensor, memory: Tensor, is_new: Tensor) -> tuple[Correction, Tensor]:
        """T keyframes at once: (T, N, F), (N, 64), and (T, N, 1) true where an object begins."""
        view = _View.of(evidence.flatten(0, 1))
        x = self.embed(view.features).relu()
        h, m = memory.split(LSTM_CHANNELS, dim=1)
        outputs = []
        for x_t, goes_on in zip(x.split(len(memory)), 1 - is_new.float(), strict=True):
            h, m = self._cell(x_t, h * goes_on, m * goes_on)
            outputs.append(h)
        return self._correct(view, x, torch.cat(outputs)), torch.cat([h, m], dim=1)

    def shift_confidence(self, logits: Tensor) -> None:
        """Add to every confidence logit from now on."""
        self.heads.bias.data[4 * OFFSETS] += logits

    def export(self, path: Path) -> Path:
        """Write the file that ``VideoDetector(aggregator=path)`` runs."""
        inputs = {
            "evidence": torch.ones(2, sum(COLUMNS.values())),
            "memory": torch.zeros(2, 2 * LSTM_CHANNELS),
        }
        outputs = ["result", "new_memory"]
        axes = {name: {0: "objects"} for name in [*inputs, *outputs]}
        metadata = format_metadata("aggregator", FORMATS["aggregator"])
        return export_onnx(self, path, inputs, outputs, dynamic_axes=axes, metadata=metadata)

    def _cell(self, x: Tensor, h: Tensor, m: Tensor) -> tuple[Tensor, Tensor]:
        z = self.bottleneck(torch.cat([x, h], dim=1)).tanh()  # z = φ(W_z[x, h])
        i, j, f, o = self.gates(z).split(LSTM_CHANNELS, dim=1)  # (i, j, f, o) = W_g·z
        m = (f + 1).sigmoid() * m + i.sigmoid() * j.tanh()  # m' = s(f + 1)⊙m + s(i)⊙φ(j)
        m = m.clamp(-CELL_LIMIT, CELL_LIMIT)
        return o.sigmoid() * m.tanh(), m  # h' = s(o)⊙φ(m')

    def _correct(self, view: _View, x: Tensor, h: Tensor) -> Correction:
        heads = self.heads(self.mix(torch.cat([x, h], dim=1)).relu())
        gains, confidence, lead = heads.split([4 * OFFSETS, 1, 1], dim=1)
        # Gains on observed offsets, not free offsets: the network then cannot learn one
        # dataset's habit of drawing boxes, and a mirrored video gets mirrored boxes.
        shift = (gains * view.offsets).reshape(-1, OFFSETS, 4).sum(dim=1)
        box = view.box + shift.clamp(-MAX_SHIFT, MAX_SHIFT) * view.reach
        centre, size = box.split(2, dim=1)
        xyxy = torch.cat([centre - size / 2, centre + size / 2], dim=1)
        return Correction(xyxy, view.confidence + confidence, view.lead + lead, confidence)


class _View(NamedTuple):
    """The evidence as the layers see it, and the rule's estimate that they correct."""

    features: Tensor
    offsets: Tensor
    box: Tensor
    reach: Tensor
    confidence: Tensor
    lead: Tensor

    @classmethod
    def of(cls, evidence: Tensor) -> _View:
        e = columns_of(evidence)
        centre, size = e["box"].split(2, dim=1)
        margin = _edge_margin(centre, size, e["frame_size"])
        offsets = (_offsets(e, centre, size) / size.repeat(1, 2 * OFFSETS)).clamp(-1, 1)
        chances = [e["confidence"] * e["trust"], e["last_confidence"], e["mean_confidence"]]
        odds = torch.cat(chances, dim=1).clamp(CONFIDENCE_MARGIN, 1 - CONFIDENCE_MARGIN)
        logits = (odds / (1 - odds)).log()
        counts = _capped(e, COUNT_CAPS)
        lead_votes, rival_votes = (e["votes"] + 0.01).split(1, dim=1)
        speed = (e["velocity"] / size).abs().sum(dim=1, keepdim=True)
        rivalry = rival_votes / lead_votes
        features = [
            5 * (offsets.abs() * _ALARMING.to(offsets) - QUIET_OFFSET).clamp(0, 0.4),
            logits / 3,
            (counts + 1).log() - 1,
            counts.clamp(max=1)[:, 1:],
            3 * _capped(e, SHARE_CAPS) - 1.5,
            4 * margin.clamp(-1, 0.25),
            e["last_confidence"] - e["mean_confidence"],
            e["confidence"],
            rivalry,
        ]
        return cls(
            torch.cat(features, dim=1),
            offsets,
            e["box"],
            size.repeat(1, 2) / (1 + (speed / FAST_SIZES).square().square()),
            logits[:, :1],
            -rivalry.log(),
        )


def columns_of(evidence: Tensor) -> dict[str, Tensor]:
    """(N, F) evidence as (N, width) columns by name."""
    return dict(zip(COLUMNS, evidence.split(list(COLUMNS.values()), dim=1), strict=True))


def _capped(e: dict[str, Tensor], caps: dict[str, float]) -> Tensor:
    return torch.cat([e[name].clamp(max=cap) for name, cap in caps.items()], dim=1)


def _edge_margin(centre: Tensor, size: Tensor, frame_size: Tensor) -> Tensor:
    """The gap to the nearer edge along x and y, in box sizes; negative past the edge."""
    return torch.minimum(centre, frame_size - centre) / size - 0.5


def _offsets(e: dict[str, Tensor], centre: Tensor, size: Tensor) -> Tensor:
    """Five changes of cxcywh, in pixels, that the evidence suggests."""
    anchor_centre, anchor_size = e["anchor"].split(2, dim=1)
    travel = centre - anchor_centre
    # An object that was cut by the edge grows as it comes in, which trackers do not follow.
    is_cut = _edge_margin(anchor_centre, anchor_size, e["frame_size"]) < EDGE_SHARE
    entered = travel * is_cut.float()
    parts = [
        e["tracked_box"] - e["box"],
        *(e["anchor_velocity"] * e["unseen_frames"] - travel, anchor_size - size),
        e["innovation"],
        *(e["velocity"], e["usual_size"] - size),
        *(entered, entered.abs()),
    ]
    return torch.cat(parts, dim=1)
