"""Examples from footage, in which trackers and descriptors add their evidence."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fasttrack.core.arrays import Image
from fasttrack.core.boxes import box_iou
from fasttrack.core.detections import Detections
from fasttrack.evaluation.detection.footage import Footage, ReplayClip, target_clip, whole_clip
from fasttrack.evaluation.detection.tables import BoxTable
from fasttrack.keyframes import following
from fasttrack.keyframes.offline.observer import Observer
from fasttrack.keyframes.options import Options
from fasttrack.linking.runs import link_offline
from fasttrack.training.keyframes.replay import ReplaySampler
from fasttrack.training.keyframes.staged import StagedClip, stage
from fasttrack.training.linker.examples import Recorder
from fasttrack.training.linker.sequences import shaken
from fasttrack.training.linker.train import Examples, Source, box_examples

EXCERPT_FRAMES = 110
INTERVALS = (1, 1, 2, 3, 4, 5, 6, 8, 10, 14, 20)
# The shares of the excerpts that have one labelled target, and that are staged.
TARGET_SHARE, STAGED_SHARE = 0.35, 0.3
# In this share the picture freezes for a while. Otherwise only false objects would stand still.
PAUSED_SHARE = 0.12
PERTURBED_SHARE = 0.25
# In this share the camera switches to infrared, after which no object looks as it did.
INFRARED_SHARE = 0.07
# In this share there are no paths, as a `BoxTracker` has none.
NO_PATH_SHARE = 0.1
# Real detectors' errors are rare in the data, so this share is also linked without its pictures.
BOXES_ALONE_SHARE = 0.5


def footage_source(footage: Sequence[Footage], detectors: Sequence[str]) -> Source:
    """Excerpts of the clips in which every object is labelled, or one that the detector knows."""
    whole = [whole_clip(each, name) for each in footage if each.clip for name in detectors]
    single = [clip for each in footage if (clip := target_clip(each, detectors[0]))]
    if not whole and not single:
        raise ValueError("none of these clips has a labelled object that the detector finds")

    def play(recorder: Recorder, random: np.random.Generator) -> Examples:
        is_single = bool(single) and (random.random() < TARGET_SHARE or not whole)
        clip = ReplaySampler(single if is_single else whole).draw(
            random, EXCERPT_FRAMES, PERTURBED_SHARE
        )
        if random.random() < PAUSED_SHARE:
            clip = _paused(clip, random)
        elif random.random() < STAGED_SHARE:
            clip, is_single = _unreliable(stage(clip, random, EXCERPT_FRAMES), random), False
        return _examples(clip, not is_single, recorder, random)

    return play


def _examples(
    clip: ReplayClip, is_complete: bool, recorder: Recorder, random: np.random.Generator
) -> Examples:
    frames = clip.timed_frames()
    if random.random() < INFRARED_SHARE:
        switch = random.integers(len(frames))
        frames[switch:] = [(index, time, _gray(image)) for index, time, image in frames[switch:]]
    interval = int(random.choice([each for each in INTERVALS if each <= max(0.7 * clip.fps, 1)]))
    loop = clip.loop(frames, Options("kcf", "fixed", "rule", interval, 0.4, linker=recorder))
    observer, has_paths = Observer(loop), random.random() >= NO_PATH_SHARE
    for frame in frames:
        keyframes = loop.totals.keyframe_count
        observer.push(*frame)
        if not has_paths:
            loop.follower.clear()
        elif keyframes == loop.totals.keyframe_count:
            loop.linker.estimate(following.points(loop.follower.paths))
    clip.detector.save()
    table, truth = observer.take(), BoxTable.from_frames(clip.true_boxes())
    examples = recorder.take(table, truth, random, is_complete)
    for _ in link_offline(table, recorder):
        pass
    examples += recorder.take(table, truth, random, is_complete)
    if is_complete and random.random() < BOXES_ALONE_SHARE:
        bare = table._replace(appearances=table.appearances[:, :0], paths=table.paths[:0])
        examples += box_examples(bare, truth, recorder, random)
    return examples


def _paused(clip: ReplayClip, random: np.random.Generator) -> ReplayClip:
    repeats = np.ones(len(clip), np.int64)
    repeats[random.integers(len(clip) // 2 + 1)] = random.integers(20, 70)
    return replace(clip, indices=np.repeat(clip.indices, repeats)[:EXCERPT_FRAMES].tolist())


def _unreliable(clip: StagedClip, random: np.random.Generator) -> StagedClip:
    """With a detector that has lapses and doubts, and now and then sees what is not there."""
    lapse, doubt, ghost = random.random(3) ** 2 * (0.4, 0.5, 0.15)
    moods, found = random.random((len(clip), 3)).repeat(random.integers(5, 35), axis=0), []
    for each, truth, mood in zip(clip.found, clip.truth, moods, strict=False):
        assert truth.tracker_id is not None
        is_its_box = box_iou(each.xyxy, truth.xyxy) >= 0.6
        is_weak = is_its_box @ (mood[truth.tracker_id % 3] > 1 - doubt)
        each = Detections(each.xyxy, each.confidence * np.where(is_weak, 0.2, 1))
        each = each[~(is_its_box @ (mood[truth.tracker_id % 3] < lapse))]
        ghosts = each[:1] if random.random() < ghost else each[:0]
        xyxy = np.vstack([each.xyxy, shaken(ghosts.xyxy, 3.0, random)])
        found.append(Detections(xyxy, np.append(each.confidence, ghosts.confidence)))
    return replace(clip, found=found)


def _gray(image: Image) -> Image:
    return (0.7 * image[:, :, 1:2] + 40).astype(np.uint8).repeat(3, axis=2)
