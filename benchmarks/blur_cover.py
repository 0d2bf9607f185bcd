"""How well `blur` covers labelled heads, and the sweep that its defaults were chosen from.

python -m benchmarks.blur_cover DATA/multi/train DETECTOR
"""

import sys
from copy import copy
from itertools import product
from typing import NamedTuple

import numpy as np

from fasttrack import Step, VideoDetector
from fasttrack.evaluation.datasets import load_dataset
from fasttrack.jobs.blurring import blur

# A head is the middle half of the top sixth of a person's box.
HEAD = np.array([0.25, 0, 0.75, 1 / 6])
# Larger frames are scored at this width, which is quicker.
MAX_WIDTH = 768
SWEEP_FRAMES = 450


class Cover(NamedTuple):
    """Frames with a head that is less than half covered; the shares of heads and of pixels."""

    open_frames: int
    open_heads: float
    hidden_area: float


def track_people(clip, detector, start=0):
    """The frames' shape, the steps of `detect --classes person`, and all that each frame shows."""
    video, steps, seen = VideoDetector(detector, classes=["person"]), [], []
    for step in video.process(clip.source, start, len(clip)):
        steps.append(Step(step.index, step.time, None, step.detections))
        seen.append(video.detector(step.frame))
    return step.frame.shape, steps, seen


def cover(clip, shape, steps, seen, **options):
    """Blur black frames, on which the mosaic is the only thing that is not 0, and score it."""
    scale = min(MAX_WIDTH / shape[1], 1)
    black = np.zeros((round(shape[0] * scale), round(shape[1] * scale), 3), np.uint8)
    truths = clip.truth.to_frames(len(clip))
    is_open, areas = [], []
    looks = (_scaled(found, scale) for found in seen)
    small = (s._replace(frame=black, detections=_scaled(s.detections, scale)) for s in steps)
    for step in blur(small, detector=lambda _: next(looks), **options):
        truth = truths[step.index]
        mask, xyxy = step.frame[:, :, 0], truth.xyxy[~truth.data["ignored"]] * scale
        heads = np.tile(xyxy[:, :2], 2) + HEAD * np.tile(xyxy[:, 2:] - xyxy[:, :2], 2)
        parts = [mask[y1:y2, x1:x2] for x1, y1, x2, y2 in np.rint(heads).clip(0).astype(int)]
        is_open.append([np.count_nonzero(part) < part.size / 2 for part in parts if part.size])
        areas.append(np.mean(mask[::8, ::8] > 0))
    return Cover(sum(map(any, is_open)), np.concatenate(is_open).mean(), np.mean(areas))


def _scaled(found, scale):
    found = copy(found)
    found.xyxy = found.xyxy * scale
    return found


def sweep(folder, detector):
    print("clip confidence padding extend: open frames, open heads, hidden area")
    clips = [clip.head(SWEEP_FRAMES) for clip in load_dataset(folder)]
    for clip in clips:
        tracked = track_people(clip, detector)
        for confidence, padding, extend in product((0.25, 0.1), (0.1, 0.2, 0.3), (0, 8, 15, 30)):
            scores = cover(clip, *tracked, confidence=confidence, padding=padding, extend=extend)
            figures = "{}, {:.3f}, {:.3f}".format(*scores)
            print(clip.name, confidence, padding, f"{extend}: {figures}")


if __name__ == "__main__":
    sweep(*sys.argv[1:])
