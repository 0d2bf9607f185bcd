"""Score `fasttrack track` on files, and its review, as means over jittered first boxes.

python -m benchmarks.long_term.on_file DATA/lookalikes/train DATA/long/train --runs 3 --keep OUT

With --keep, the tracker's output is recorded, and a later call scores the recordings. So the
review's constants can be tuned in seconds.
"""

import argparse
import time
from pathlib import Path

import numpy as np

import fasttrack as ft
from benchmarks.jitter import jittered, mean_and_range
from benchmarks.long_term.reliability import ASTRAY_IOU, JITTER_PIXELS
from fasttrack.evaluation.datasets import load_dataset
from fasttrack.evaluation.metrics.single import overlaps
from fasttrack.evaluation.protocols import score_trajectories
from fasttrack.evaluation.runner import Trajectory

# A box is wrong below the usual overlap for a true detection.
RIGHT_IOU = 0.5


def record(clip, run):
    """(frames, 9): xyxy, score, visible, `is_cut`, `is_unsure`, and CPU seconds."""
    first, started = clip.first_frame, time.process_time()
    annotator = ft.Annotator([ft.Mark(first, 1, jittered(clip.xyxy[0], run, JITTER_PIXELS))])
    steps = annotator.process(clip.source, first + len(clip))
    columns = ["x1", "y1", "x2", "y2", "tracking_score", "visible", "is_cut", "is_unsure"]
    rows = steps.to_pandas()[columns].to_numpy(float)
    return np.column_stack([rows, np.full(len(rows), (time.process_time() - started) / len(rows))])


def listed_frames(rows):
    """Which frames of a recording the review lists."""

    def step(index, row):
        found = ft.Detections(
            row[None, :4],
            tracker_id=[1],
            tracking_score=row[4:5],
            visible=row[5:6],
            detected=[index == 0],
            data={"is_cut": row[6:7], "is_unsure": row[7:8] > 0},
        )
        return ft.Step(index, index / 30, None, found)

    listed = np.zeros(len(rows), bool)
    for span in ft.review(step(*pair) for pair in enumerate(rows)):
        listed[span.first_frame : span.last_frame + 1] = True
    return listed


def wrong_frames(clip, rows, least_iou):
    """Where the target is missed, or a box is shown that is not on it."""
    is_on_target = clip.visible & (overlaps(rows[:, :4], clip.xyxy) >= least_iou)
    return np.where(rows[:, 5] > 0, ~is_on_target, clip.visible)


def score(recordings):
    """The scores of one run's (clip, rows) pairs. The review's shares are over all their frames."""
    trajectories = [
        (clip, Trajectory(rows[:, :4], rows[:, 4], rows[:, 5] > 0, rows[:, 8]))
        for clip, rows in recordings
    ]
    overall = score_trajectories(trajectories).overall
    listed = np.concatenate([listed_frames(rows) for _, rows in recordings])
    scores = {name: overall.get(name, np.nan) for name in ("success", "f", "false_alarms", "ms")}
    for name, iou in [("wrong", RIGHT_IOU), ("astray", ASTRAY_IOU)]:
        wrong = np.concatenate([wrong_frames(*pair, iou) for pair in recordings])
        scores[name] = wrong.mean()
        scores[f"{name} listed"] = listed[wrong].mean() if wrong.any() else np.nan
    right = [(rows[:, 5] > 0) & ~wrong_frames(c, rows, RIGHT_IOU) for c, rows in recordings]
    return scores | {"right listed": listed[np.concatenate(right)].mean(), "listed": listed.mean()}


def summary(runs):
    """One line from the `score` of each run."""
    names = [name for name, value in runs[0].items() if np.isfinite(value)]
    return ", ".join(f"{name} {mean_and_range([run[name] for run in runs])}" for name in names)


def kept_recording(clip, run, folder):
    path = folder / f"{clip.name}-{run}.npy"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        np.save(path, record(clip, run))
    return np.load(path)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folders", type=Path, nargs="+", help="Suites of labelled clips.")
    parser.add_argument("--runs", type=int, default=1)
    parser.add_argument("--keep", type=Path, help="A folder for the recordings.")
    arguments = parser.parse_args()
    for folder in arguments.folders:
        kept = arguments.keep and arguments.keep / "-".join(folder.resolve().parts[-2:])
        clips, runs = list(load_dataset(folder)), []
        for run in range(arguments.runs):
            rows = [kept_recording(c, run, kept) if kept else record(c, run) for c in clips]
            runs.append(score(list(zip(clips, rows, strict=True))))
        print(f"{folder}\n  {summary(runs)}", flush=True)


if __name__ == "__main__":
    main()
