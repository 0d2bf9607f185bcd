"""Staged clips: cut-outs of real objects cross a still picture.

Fixed cameras are the commonest use and are rare in tracking datasets, so a scheduler would
otherwise hardly ever see an object walk into a quiet scene.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from fasttrack.core.arrays import Floats, Image
from fasttrack.core.detections import Detections
from fasttrack.core.geometry import clip_xyxy, cxcywh_to_xyxy, xyxy_to_cxcywh
from fasttrack.core.resample import crop
from fasttrack.evaluation.detection.footage import ReplayClip
from fasttrack.keyframes.crops.merging import coverage
from fasttrack.training.linker.sequences import shaken

# The ranges that a clip draws from: objects in view, and their size over the frame's height.
CROWD, SIDE_SHARE = (2.0, 8.0), (0.07, 0.22)
# Sides a frame, from a walk at 30 frames a second to one at 7; and radians a frame of turning.
SPEED, TURNING = (0.02, 0.2), 0.04
# A clip's chance a frame that an object turns round, and the share of fast clips with bounces.
REVERSALS, BOUNCING_SHARE = (0.0, 0.015, 0.04), 0.5
# In this share of the clips there are only one or two objects, and they are far faster or stand.
ODD_SHARE, ODD_SPEEDS = 0.25, (0.0, 0.5, 1.0, 2.0)
# This share of the objects stands still.
STANDING_SHARE = 0.15
# This share of the movers is of no class that the detector knows.
DISTRACTOR_SHARE = 0.15
# The simulated detector needs to see this much of an object, and is this far off, in sizes.
DETECTED_SHARE, DETECTOR_NOISE = 0.5, 0.03
# An object is labelled once this much of it is in the frame.
LABELLED_SHARE = 0.3


@dataclass(frozen=True)
class StagedClip(ReplayClip):
    """A clip whose pictures and detections are made up."""

    pictures: Sequence[Image]
    found: Sequence[Detections]

    def detections(self, position: int) -> Detections:
        return self.found[self.indices[position]]

    def frames(self) -> Iterator[Image]:
        return (self.pictures[index] for index in self.indices)


def stage(source: ReplayClip, random: np.random.Generator, frame_count: int) -> StagedClip:
    """A clip on the first frame of ``source``, with objects cut from its other frames."""
    originals, labels = list(source.frames()), source.true_boxes()
    background = originals[0]
    side = random.uniform(*SIDE_SHARE) * background.shape[0]
    centres = _walks(random, background.shape[1::-1], side, frame_count)
    sprites = [
        _cut_out(originals[index], labels[index], side * random.uniform(0.7, 1.4), random)
        for index in random.integers(len(originals), size=centres.shape[1:2])
    ]
    sizes = np.broadcast_to([sprite.shape[1::-1] for sprite in sprites], centres.shape)
    boxes = cxcywh_to_xyxy(np.concatenate([centres, sizes], axis=2))
    is_known = random.random(len(sprites)) >= DISTRACTOR_SHARE
    pictures = [_draw(background, sprites, xyxy) for xyxy in boxes]
    truth, found = zip(
        *(_observe(xyxy[is_known], background.shape, random) for xyxy in boxes), strict=True
    )
    return StagedClip(source.detector, truth, ["object"], range(frame_count), pictures, found)


def _walks(
    random: np.random.Generator, frame_size: Sequence[int], side: float, frame_count: int
) -> Floats:
    """(frames, objects, 2) centres of gently turning walks, each in view at some time."""
    speed = random.uniform(*SPEED) * side
    crowd = random.uniform(*CROWD)
    if random.random() < ODD_SHARE:
        speed, crowd = random.choice(ODD_SPEEDS) * side, random.uniform(0.6, 1.2)
    crossings = frame_count * speed / np.mean(frame_size)
    count = round(crowd * (1 + crossings))
    turns = random.normal(0, TURNING, (frame_count, count)).cumsum(axis=0)
    # In some clips, objects also turn round, or bounce off the picture's edges.
    turns += np.pi * (random.random(turns.shape) < random.choice(REVERSALS)).cumsum(axis=0)
    heading = random.uniform(0, 2 * np.pi, count) + turns
    steps = np.stack([np.cos(heading), np.sin(heading)], axis=2)
    paces = random.uniform(0.4, 1.4, (count, 1)) * (random.random((count, 1)) >= STANDING_SHARE)
    paths = (steps * speed * paces).cumsum(axis=0)
    in_view = paths[random.integers(frame_count, size=count), np.arange(count)]
    paths += random.random((count, 2)) * frame_size - in_view
    if crossings > 1 and random.random() < BOUNCING_SHARE:
        room = np.subtract(frame_size, 1.5 * side).clip(1)
        return np.abs(paths[:, : round(crowd)] % (2 * room) - room) + 0.75 * side
    return paths


def _cut_out(frame: Image, truth: Detections, side: float, random: np.random.Generator) -> Image:
    """One of the frame's objects, or the whole frame if it has none, at an area of side²."""
    whole = np.array([0.0, 0.0, *frame.shape[1::-1]])
    xyxy = random.choice(truth.xyxy) if len(truth) else whole
    width, height = np.maximum(xyxy[2:] - xyxy[:2], 1)
    stretch = np.sqrt(np.clip(width / height, 1 / 3, 3))
    size = max(round(side * stretch), 2), max(round(side / stretch), 2)
    return crop(frame, xyxy, size, antialias=True).transpose(1, 2, 0).astype(np.uint8)


def _draw(background: Image, sprites: Sequence[Image], xyxy: Floats) -> Image:
    picture = background.copy()
    for sprite, (x, y) in zip(sprites, xyxy[:, :2].round().astype(int), strict=True):
        part = sprite[max(-y, 0) :, max(-x, 0) :]
        place = picture[max(y, 0) :, max(x, 0) :][: part.shape[0], : part.shape[1]]
        place[:] = part[: place.shape[0], : place.shape[1]]
    return picture


def _observe(
    xyxy: Floats, frame_shape: Sequence[int], random: np.random.Generator
) -> tuple[Detections, Detections]:
    """The labels and the detections of one frame. Later boxes are drawn over earlier ones."""
    clipped = clip_xyxy(xyxy, frame_shape)
    box = xyxy_to_cxcywh(xyxy)
    inside = xyxy_to_cxcywh(clipped)[:, 2:].prod(axis=1) / box[:, 2:].prod(axis=1)
    covered = np.triu(coverage(xyxy, xyxy), 1).max(axis=1, initial=0.0)
    seen = inside * (1 - covered)
    ids = np.flatnonzero(inside >= LABELLED_SHARE)
    truth = Detections(clipped[ids], tracker_id=ids, data={"ignored": np.zeros(len(ids), bool)})
    confidence = seen * random.uniform(0.75, 0.95, len(seen))
    return truth, Detections(shaken(clipped, DETECTOR_NOISE, random), confidence)[
        seen >= DETECTED_SHARE
    ]
