"""Varied clips from a few clips: other speeds, both directions, and spoilt detections."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fasttrack.core.detections import Detections
from fasttrack.core.geometry import cxcywh_to_xyxy
from fasttrack.evaluation.detection.footage import Footage, ReplayClip, whole_clip
from fasttrack.keyframes.follower import create_group
from fasttrack.training.linker.sequences import shaken

# Skipping frames stands in for faster objects and for lower frame rates.
STRIDES = (1, 2, 3, 4)
# An excerpt is not sped up to fewer frames than this.
MIN_EXCERPT_FRAMES = 45
# Labelled clips get this share of the excerpts, however few they are: their labels are right.
LABELLED_SHARE = 0.6
# The worst that a perturbed detector does: box noise in sizes, then each box's chances of being
# dropped, of changing class and of casting a ghost.
WORST_FAULTS = (0.08, 0.25, 0.25, 0.08)
# A ghost is a copy of a box, about this many sizes away from it.
GHOST_SCATTER = 2.0
# Confidences are raised to a power between this and its inverse, as detectors differ in boldness.
MAX_BOLDNESS = 1.6
# Real detectors keep taking some post or bush for an object. Without such decoys in training, the
# LSTM learns that whatever is detected steadily is real.
MAX_DECOYS = 3
DECOY_CONFIDENCE, DECOY_SHARE, DECOY_JITTER = (0.15, 0.7), (0.04, 0.25), 0.02


@dataclass(frozen=True)
class PerturbedClip(ReplayClip):
    """A clip whose detector is worse in ways drawn from ``seed``."""

    seed: int

    def detections(self, position: int) -> Detections:
        found, decoys = super().detections(position), self._decoys[position]
        *levels, boldness = np.random.default_rng(self.seed).random(5)
        # Squared, so that most clips are spoilt only a little in any one way.
        jitter, drop, confusion, ghost = np.square(levels) * WORST_FAULTS
        random = np.random.default_rng((self.seed, position))
        ghosts = found[random.random(len(found)) < ghost]
        parts = [
            (found, jitter, found.confidence),
            (decoys, jitter + DECOY_JITTER * random.random(), decoys.confidence),
            (ghosts, GHOST_SCATTER, ghosts.confidence * random.random(len(ghosts))),
        ]
        xyxy = np.concatenate([shaken(part.xyxy, noise, random) for part, noise, _ in parts])
        confidence = np.concatenate([confidence for _, _, confidence in parts])
        class_id = np.concatenate([part.class_id for part, _, _ in parts])
        class_id += random.random(len(xyxy)) < confusion
        spoilt = Detections(xyxy, confidence ** (MAX_BOLDNESS ** (2 * boldness - 1)), class_id)
        return spoilt[random.random(len(xyxy)) >= drop]

    @cached_property
    def _decoys(self) -> list[Detections]:
        """For each frame, false detections that stay on the same bits of background."""
        random = np.random.default_rng([self.seed, len(self), 1])
        count = random.integers(1, MAX_DECOYS + 1)
        level, flicker = random.uniform(*DECOY_CONFIDENCE, count), random.uniform(0, 0.3, count)
        trackers = create_group("kcf")
        decoys: list[Detections] = []
        for frame in self.frames():
            if not decoys:
                size = random.uniform(*DECOY_SHARE, (count, 2)) * min(frame.shape[:2])
                centre = random.uniform(0.05, 0.95, (count, 2)) * frame.shape[1::-1]
                trackers.add(frame, cxcywh_to_xyxy(np.hstack([centre, size])))
            tracks = trackers.update(frame)
            confidence = np.minimum(level * np.exp(random.normal(0, flicker)), DECOY_CONFIDENCE[1])
            decoys.append(Detections(tracks[:, :4], confidence)[tracks[:, 5] > 0])
        return decoys


@dataclass(frozen=True)
class ReplaySampler:
    """Draws excerpts of clips, of which those with true labels get a fixed share."""

    labelled: Sequence[ReplayClip]
    model_labelled: Sequence[ReplayClip] = ()

    def __post_init__(self) -> None:
        if not self.labelled and not self.model_labelled:
            raise ValueError("training needs at least one clip and one detector")

    @classmethod
    def with_labels(
        cls, footage: Iterable[Footage], detectors: Sequence[str], teacher: str
    ) -> ReplaySampler:
        """Each clip as each detector sees it. The teacher labels those that need it."""
        # A detector scored against itself is never wrong, so the teacher is a last resort.
        students = [detector for detector in detectors if detector != teacher] or [teacher]
        labelled, model_labelled = [], []
        for each in footage:
            if each.clip is not None:
                labelled += [whole_clip(each, detector) for detector in detectors]
            else:
                model_labelled += [whole_clip(each, name, teacher) for name in students]
        return cls(labelled, model_labelled)

    def draw(
        self, random: np.random.Generator, frame_count: int, perturbed_share: float
    ) -> ReplayClip:
        """An excerpt of up to ``frame_count`` frames, with that chance of spoilt detections."""
        wants_labelled = random.random() < LABELLED_SHARE or not self.model_labelled
        pool = self.labelled if wants_labelled and self.labelled else self.model_labelled
        # Long clips hold more, but not in proportion: they repeat themselves.
        weights = np.sqrt([len(replay_clip) for replay_clip in pool])
        replay_clip = pool[random.choice(len(pool), p=weights / weights.sum())]
        stride = random.choice(
            [s for s in STRIDES if s == 1 or len(replay_clip) >= s * MIN_EXCERPT_FRAMES]
        )
        replay_clip = replay_clip[random.integers(stride) :: stride][:: random.choice((1, -1))]
        start = random.integers(max(len(replay_clip) - frame_count, 0) + 1)
        replay_clip = replay_clip[start : start + frame_count]
        if random.random() < perturbed_share:
            seed = int(random.integers(2**31))
            parts = (
                replay_clip.detector,
                replay_clip.truth,
                replay_clip.class_names,
                replay_clip.indices,
            )
            return PerturbedClip(*parts, seed, fps=replay_clip.fps)
        return replay_clip
