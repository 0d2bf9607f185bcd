"""The track model's two networks, and their losses."""

from __future__ import annotations

from pathlib import Path

import torch
from safetensors.numpy import save
from torch import Tensor, nn
from torch.nn import functional

from fasttrack.core.files import atomic_path
from fasttrack.linking import pairs, smoother
from fasttrack.linking.model import FORMAT
from fasttrack.models.formats import format_metadata

HIDDEN = (96, 48)
# Features are of the order of one, and many are shares. This spreads them for the first layer.
INPUT_GAIN = 3.0


def _layers(inputs: int, outputs: int, picture_features: slice) -> nn.Sequential:
    first = nn.Linear(inputs, HIDDEN[0])
    # What pictures say starts without effect, so a model fitted on boxes alone can be given them.
    first.weight.data[:, picture_features] = 0
    first.weight.data *= INPUT_GAIN
    return nn.Sequential(
        first, nn.ReLU(), nn.Linear(*HIDDEN), nn.ReLU(), nn.Linear(HIDDEN[1], outputs)
    )


class TrackNetwork(nn.Module):
    """One perceptron weighs pairs of tracklets, and another settles places."""

    def __init__(self) -> None:
        super().__init__()
        self.link = _layers(pairs.FEATURES, 1, pairs.PICTURE_FEATURES)
        self.settle = _layers(smoother.FEATURES, smoother.OUTPUTS, smoother.PICTURE_FEATURES)

    def export(self, path: Path) -> Path:
        """Write the file that `TrackModel` runs."""
        weights = {name: values.cpu().numpy() for name, values in self.state_dict().items()}
        with atomic_path(path) as partial:
            partial.write_bytes(save(weights, format_metadata(FORMAT)))
        return path

    def link_loss(self, features: Tensor, options: Tensor, answer: Tensor) -> Tensor:
        """The cross-entropy of each choice, in which no link has the logit 0."""
        is_there = options >= 0
        logits = torch.full(options.shape, -1e4, device=options.device)
        logits = logits.masked_scatter(is_there, self.link(features[options[is_there]]))
        return functional.cross_entropy(functional.pad(logits, (0, 1)), answer, reduction="none")

    def place_losses(
        self, features: Tensor, guesses: Tensor, limits: Tensor, is_real: Tensor
    ) -> tuple[Tensor, Tensor]:
        """One less each mixed box's IoU, and the cross-entropy of the quality against that IoU."""
        outputs = self.settle(features)
        shares = outputs[:, 1:].reshape(len(outputs), 3, -1).softmax(dim=2)[:, [0, 1, 2, 2]]
        centre, log_size = (shares * guesses.transpose(1, 2)).sum(dim=2).split(2, dim=1)
        half = log_size.clamp(-4, 4).exp() / 2
        low, high = (centre - half).maximum(limits[:, :2]), (centre + half).minimum(limits[:, 2:])
        common, size = (high.clamp(max=0.5) - low.clamp(min=-0.5)).relu(), (high - low).relu()
        shared = common[:, 0] * common[:, 1]
        iou = is_real * shared / (1 + size[:, 0] * size[:, 1] - shared)
        entropy = functional.binary_cross_entropy_with_logits
        return is_real - iou, entropy(outputs[:, 0], iou.detach(), reduction="none")
