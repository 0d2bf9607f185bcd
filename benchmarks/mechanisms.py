"""What each mechanism is worth: ``python -m benchmarks.mechanisms CACHE [WORD...]``.

Each is taken out in turn, on training clips only. Words choose among the mechanisms.
"""

import sys
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import patch

import numpy as np

from benchmarks import boxes, street
from benchmarks.identities import Replay, one_id, scores, single_object_clips
from benchmarks.suites import models_folder
from fasttrack.keyframes import following, loop
from fasttrack.keyframes.follower import Follower
from fasttrack.keyframes.schedulers import heuristic
from fasttrack.linking import model, pairs, rounds, smoother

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
        constant(rounds, ROUNDS=[(looks, 0.0) for looks in (1, 3, 8, 25, np.inf)]),
    ),
    "leaving weak boxes out": (False, constant(model, LINKED_LEVEL=0.0)),
    "the online bonus": (False, constant(model, ONLINE_BONUS=0.0)),
    "the trackers": (True, constant(Follower, restart=lambda *arguments: None)),
    "the descriptor": (True, constant(loop, describe=no_descriptors)),
    "steady trackers resting": (True, constant(following, plan=lambda p, c, _: PLAN(p, c, True))),
    "undecoded frames": (True, constant(heuristic, SPARING_GAP=np.inf)),
    "the limit on travel": (True, constant(heuristic, LONGEST_TRAVEL=np.inf)),
    "the check of newcomers": (True, constant(heuristic, CHECK_FRAMES=-1)),
    "the alert on stray motion": (
        True,
        constant(heuristic, ALERT_FRAMES=np.inf, ALERT_SECONDS=np.inf),
    ),
}


def main(cache, *words):
    detector = str(next(models_folder().glob("yolox_nano*.onnx"), "yolox-nano"))
    streets = [street.Street(name, detector, first) for name, first in CLIPS.items()]
    singles = single_object_clips(detector, Path(cache), "train").values()
    sequences = boxes.sequences("train")
    print(
        "| Taken out | Boxes, offline | Sparse | Online | Pictures, offline | Online | One id |",
        end="",
    )
    print(" Frames a call | ms |")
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
            runs = [street.run_all(streets, offline=offline) for offline in (True, False)]
            cells += [f"{each[..., 0].mean():.3f}" for each in runs]
            cells.append(f"{scores(singles, Replay(offline=True), one_id, 2).mean():.3f}")
        seconds = np.mean(runs[0][..., 3] / runs[0][..., 1])
        cost = f"{street.frames_a_call(runs[0]):.1f} | {1000 * seconds:.1f}"
        print(f"| {name} | {' | '.join(cells)} | {cost} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
