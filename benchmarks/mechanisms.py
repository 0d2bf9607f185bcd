"""What each mechanism is worth: ``python -m benchmarks.mechanisms CACHE [WORD...]``.

Each is taken out in turn, on training clips only. Words choose among the mechanisms.
"""

import sys
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np

from benchmarks import boxes
from benchmarks.identities import Replay, one_id, scores, single_object_clips
from benchmarks.street import FRAMES, VEHICLE_CLASSES
from benchmarks.suites import data_folder, models_folder
from fasttrack.evaluation.datasets import load_dataset
from fasttrack.evaluation.detection.footage import clip_footage, whole_clip
from fasttrack.evaluation.metrics import hota
from fasttrack.keyframes import following, loop
from fasttrack.keyframes.follower import Follower
from fasttrack.keyframes.schedulers import heuristic
from fasttrack.linking import model, offline, online, pairs, rounds, smoother
from fasttrack.linking.scene import Scene

# With the first frame of each. The track model was fitted to the first half of MOT16-11.
CLIPS = {"vehicles/train/kitti-0001": 0, "multi/train/KITTI-17": 0, "multi/train/MOT16-11": 500}
SETTLE, PLAN = model.TrackModel.settle, following.plan
LINE = 3  # The straight line's place among the smoother's guesses.


def straight_lines(self, places):
    outputs = np.zeros((len(places), smoother.OUTPUTS), np.float32)
    outputs[:, 1 + LINE :: places["guesses"].shape[1]] = 50
    return np.hstack([smoother.settle(places, outputs)[:, :4], SETTLE(self, places)[:, 4:]])


def every_track(self, places):
    """Whatever is detected, and every hole, but nothing beyond a track's ends."""
    quality = np.maximum(places["is_detected"], places["is_bridged"])
    return np.column_stack([SETTLE(self, places)[:, :4], np.maximum(quality, places["score"] > 0)])


def by_overlap(self, candidates):
    return 10 * candidates.features[:, pairs.PREDICTED_OVERLAP].astype(np.float64) - 2.5


def no_descriptors(image, xyxy, is_wanted):
    return np.zeros((len(xyxy), 128), np.float32)


class SceneWithoutParts(Scene):
    def observe(self, *columns):
        seen = super().observe(*columns)
        seen["is_part"] = 0
        return seen


def constant(module, **values):
    return [patch.object(module, name, value) for name, value in values.items()]


# For each: whether it needs pictures, and the patches that take it out.
MECHANISMS = {
    "nothing": (False, []),
    "the fitted link, for overlap": (False, constant(model.TrackModel, log_odds=by_overlap)),
    "the fitted quality": (False, constant(model.TrackModel, settle=every_track)),
    "the smoother, for lines": (False, constant(model.TrackModel, settle=straight_lines)),
    "doubtful links waiting": (
        False,
        constant(rounds, ROUNDS=[(looks, 0.0, trim) for looks, _, trim in rounds.ROUNDS]),
    ),
    "trimming tracklets": (False, constant(rounds, ROUNDS=[(*r[:2], 0) for r in rounds.ROUNDS])),
    "leaving parts out": (
        False,
        constant(online, Scene=SceneWithoutParts) + constant(offline, Scene=SceneWithoutParts),
    ),
    "the online bonus": (False, constant(model, ONLINE_BONUS=0.0)),
    "the trackers": (True, constant(Follower, restart=lambda *arguments: None)),
    "the descriptor": (True, constant(loop, describe=no_descriptors)),
    "steady trackers resting": (True, constant(following, plan=lambda p, c, _: PLAN(p, c, True))),
    "the check of newcomers": (True, constant(heuristic, CHECK_FRAMES=-1)),
    "the alert on stray motion": (
        True,
        constant(heuristic, ALERT_FRAMES=np.inf, ALERT_SECONDS=np.inf),
    ),
}


def street_clips(detector, cache):
    for name, first in CLIPS.items():
        clip = whole_clip(clip_footage(load_dataset(data_folder() / name)[0], cache), detector)
        if name.startswith("vehicles"):
            clip = replace(clip, class_names=VEHICLE_CLASSES)
        yield clip[first : first + FRAMES]


def main(cache, *words):
    detector = str(next(models_folder().glob("yolox_nano*.onnx"), "yolox-nano"))
    streets, sequences = list(street_clips(detector, Path(cache))), boxes.sequences("train")
    singles = single_object_clips(detector, Path(cache), "train").values()
    print("Boxes: offline, sparse, online. Pictures: offline, online, every frame. One id. Gap.")
    for name, (needs_pictures, patches) in MECHANISMS.items():
        if words and not any(word in name for word in words):
            continue
        with ExitStack() as stack:
            for each in patches:
                stack.enter_context(each)
            cells = [
                "" if needs_pictures else boxes.describe(boxes.hota_by_kind(sequences, mode))[:5]
                for mode in (boxes.offline, boxes.sparse, boxes.online)
            ]
            usual, dense = Replay(offline=True), Replay(offline=True, scheduler="fixed", interval=1)
            for replay, runs in ((usual, 4), (Replay(offline=False), 4), (dense, 2)):
                cells.append(f"{scores(streets, replay, hota, runs).mean():.3f}")
            cells.append(f"{scores(singles, Replay(offline=True), one_id, 2).mean():.3f}")
        print(
            f"| {name} | {' | '.join(cells)} | {usual.frames / usual.keyframes:.1f} |", flush=True
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
