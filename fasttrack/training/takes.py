"""Varied takes from a few clips: other speeds, both directions, and spoilt detections."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fasttrack.core.detections import Detections
from fasttrack.core.geometry import cxcywh_to_xyxy, xyxy_to_cxcywh
from fasttrack.training.footage import Take, load_footage, whole_take

# Skipping frames stands in for faster objects and for lower frame rates.
STRIDES = (1, 2, 3, 4)
# An excerpt is not sped up to fewer frames than this.
MIN_EXCERPT_FRAMES = 45
# Labelled clips get this share of the excerpts, however few they are: their labels are right.
LABELLED_SHARE = 0.6
PERTURBED_SHARE = 0.4
# The worst that a perturbed detector does: box noise in sizes, and chances for each box.
MAX_JITTER, MAX_DROP, MAX_CONFUSION, MAX_GHOST = 0.08, 0.25, 0.25, 0.08
# Confidences are raised to a power between this and its inverse, as detectors differ in boldness.
MAX_CONFIDENCE_POWER = 1.6


@dataclass(frozen=True)
class PerturbedTake(Take):
    """A take whose detector is worse in ways drawn from ``seed``."""

    seed: int

    def detections(self, position: int) -> Detections:
        found = super().detections(position)
        *levels, boldness = np.random.default_rng(self.seed).random(5)
        jitter, drop, confusion, ghost = np.multiply(
            levels, (MAX_JITTER, MAX_DROP, MAX_CONFUSION, MAX_GHOST)
        )
        random = np.random.default_rng((self.seed, position))
        real = np.flatnonzero(random.random(len(found)) >= drop)
        ghosts = np.flatnonzero(random.random(len(found)) < ghost)
        found = found[np.concatenate([real, ghosts])]
        box = xyxy_to_cxcywh(found.xyxy)
        box[len(real) :, :2] += random.normal(0, 2, (len(ghosts), 2)) * box[len(real) :, 2:]
        noise = random.normal(0, jitter, box.shape)
        box[:, :2] += noise[:, :2] * box[:, 2:]
        box[:, 2:] *= np.exp(noise[:, 2:])
        confidence = found.confidence ** (MAX_CONFIDENCE_POWER ** (2 * boldness - 1))
        confidence[len(real) :] *= random.random(len(ghosts))
        class_id = found.class_id + (random.random(len(found)) < confusion)
        return Detections(cxcywh_to_xyxy(box), confidence, class_id)


class TakeSampler:
    """Draws excerpts of datasets and videos, each as seen by one of the detectors.

    Args:
        paths: Datasets and video files.
        teacher: Labels the clips that lack a label for every object.
        cache: A folder for decoded frames and detections.
    """

    def __init__(
        self,
        paths: Iterable[str | os.PathLike[str]],
        detectors: Sequence[str],
        teacher: str,
        cache: Path,
    ) -> None:
        self.labelled: list[Take] = []
        self.model_labelled: list[Take] = []
        for footage in load_footage(paths, cache, split="train"):
            if footage.clip is not None:
                self.labelled += [whole_take(footage, detector) for detector in detectors]
                continue
            # A detector scored against itself is never wrong, so the teacher is a last resort.
            students = [detector for detector in detectors if detector != teacher] or [teacher]
            self.model_labelled += [whole_take(footage, name, teacher) for name in students]
        if not self.labelled and not self.model_labelled:
            raise ValueError("training needs at least one clip and one detector")

    def draw(self, random: np.random.Generator, frame_count: int) -> Take:
        """An excerpt of up to ``frame_count`` frames."""
        wants_labelled = random.random() < LABELLED_SHARE or not self.model_labelled
        pool = self.labelled if wants_labelled and self.labelled else self.model_labelled
        # Long clips hold more, but not in proportion: they repeat themselves.
        weights = np.sqrt([len(take) for take in pool])
        take = pool[random.choice(len(pool), p=weights / weights.sum())]
        stride = random.choice(
            [s for s in STRIDES if s == 1 or len(take) >= s * MIN_EXCERPT_FRAMES]
        )
        take = take[random.integers(stride) :: stride][:: random.choice((1, -1))]
        start = random.integers(max(len(take) - frame_count, 0) + 1)
        take = take[start : start + frame_count]
        if random.random() < PERTURBED_SHARE:
            seed = int(random.integers(2**31))
            return PerturbedTake(take.detector, take.truth, take.class_names, take.indices, seed)
        return take
