"""Tells one target from its own surroundings, by ridge regression on a network's features."""

from __future__ import annotations

import numpy as np

from fasttrack.core.arrays import Floats32
from fasttrack.models.siamese import KERNEL_CELLS
from fasttrack.trackers.cpd.stored import Stored

# These bound the memory. More examples of either kind gain nothing.
MAX_POSITIVES, MAX_DISTRACTORS = 12, 24
# The rim of a template is background, so cells count by a Gaussian of this deviation.
FOCUS_CELLS = 1.65
RIDGE = 0.07

_FROM_CENTRE = np.arange(KERNEL_CELLS) - KERNEL_CELLS // 2
_FOCUS = np.exp(-(_FROM_CENTRE**2 + _FROM_CENTRE[:, None] ** 2) / (2 * FOCUS_CELLS**2))
_FOCUS = _FOCUS.astype(np.float32)


class Classifier(Stored):
    """Scores a (1, C, 8, 8) template: about 1 for the target, and 0 for what was seen beside it.

    A Siamese network asks whether two things are alike in general. This learns which features
    set this target apart from the things that the network confuses it with.
    """

    STORED = ("_examples", "_cosines")

    def __init__(self) -> None:
        self._weights: Floats32 | None = None

    def start(self, first: Floats32) -> None:
        """Begin with the target's first template, which is never replaced."""
        rows = MAX_POSITIVES + MAX_DISTRACTORS
        # The positives come first. A row that is still zero has no effect on the fit.
        self._examples = np.zeros((rows, first.size), np.float32)
        self._cosines = np.zeros((rows, rows))
        self._store(first, 0, 1)

    def add_positive(self, template: Floats32) -> None:
        """Learn a template of the target."""
        self._store(template, 1, MAX_POSITIVES)

    def add_distractor(self, template: Floats32) -> None:
        """Learn a template of something else."""
        self._store(template, MAX_POSITIVES, len(self._examples))

    def forget_positives(self) -> None:
        """Keep only the first template of the target."""
        later = slice(1, MAX_POSITIVES)
        self._examples[later] = self._cosines[later] = self._cosines[:, later] = 0
        self._weights = None

    def score(self, template: Floats32) -> float:
        """The regression's value for a template."""
        if self._weights is None:
            # w = X' (X X' + lambda I)^-1 y
            rows = len(self._examples)
            labels = (np.arange(rows) < MAX_POSITIVES).astype(float)
            duals = np.linalg.solve(self._cosines + RIDGE * np.eye(rows), labels)
            self._weights = duals.astype(np.float32) @ self._examples
        return float(self._weights @ _features(template))

    def _store(self, template: Floats32, start: int, stop: int) -> None:
        """Fill an empty one of these rows, or else the nearest, which keeps the examples varied."""
        example = _features(template)
        cosines = self._examples @ example
        is_empty = self._cosines.diagonal() == 0
        row = start + int(np.where(is_empty, np.inf, cosines)[start:stop].argmax())
        cosines[row] = 1
        self._examples[row] = example
        self._cosines[row] = self._cosines[:, row] = cosines
        self._weights = None


def _features(template: Floats32) -> Floats32:
    focused: Floats32 = (template * _FOCUS).ravel()
    return focused / (float(focused @ focused) ** 0.5 + 1e-6)
