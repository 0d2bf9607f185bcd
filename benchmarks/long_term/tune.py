"""Compare settings of the long-term tracker, as means over jittered first boxes.

python -m benchmarks.long_term.tune DATA/cuts/train DATA/long/train --runs 3 \\
    --set "" --set "local='nano'; intervals=(5, 3, 2)" --set "state_machine.ASPECT_SHARE=0"

A name with a dot is a constant of that module in `fasttrack.trackers.cpd`. To learn what a rule is
worth, give its constant the value that turns it off. With --factorial, each run makes half of the
changes, in an orthogonal design, so every run informs on every change.
"""

import argparse
import ast
import time
from contextlib import ExitStack
from itertools import compress, islice
from pathlib import Path
from unittest import mock

import numpy as np
from scipy.linalg import hadamard

from benchmarks.jitter import jittered, mean_and_range
from benchmarks.long_term.plays import drifted, hurried
from benchmarks.long_term.reliability import JITTER_PIXELS, reliability, sure_and_wrong
from fasttrack.evaluation.datasets import load_dataset
from fasttrack.evaluation.metrics.single import overlaps
from fasttrack.evaluation.protocols import score_trajectories
from fasttrack.evaluation.runner import Trajectory
from fasttrack.trackers.cpd import CPDParameters, CPDTracker

CHUNK_FRAMES = 100


class Setting:
    """A tracker's options and constants, from text such as "local='nano'; judge.TRACK_RATE=1"."""

    def __init__(self, text):
        lines = ast.parse(text).body
        values = {ast.unparse(line.targets[0]): ast.literal_eval(line.value) for line in lines}
        self._patches = [
            mock.patch(f"fasttrack.trackers.cpd.{name}", values.pop(name))
            for name in list(values)
            if "." in name
        ]
        self._options = {n: values.pop(n) for n in ("local", "model", "descriptor") if n in values}
        self._parameters = CPDParameters(**values)

    def tracker(self):
        return CPDTracker(**self._options, parameters=self._parameters)

    def applied(self):
        """A context in which the constants have their values."""
        stack = ExitStack()
        for patch in self._patches:
            stack.enter_context(patch)
        return stack


def run_together(settings, boxes, clip, frames):
    """A trajectory for each setting, timed in CPU seconds. The clip is decoded only once."""
    trackers, frames = [setting.tracker() for setting in settings], enumerate(frames)
    rows = np.zeros((len(trackers), len(clip), 7))
    rows[:, 0, :4], rows[:, 0, 4:6] = boxes, 1
    while chunk := list(islice(frames, CHUNK_FRAMES)):
        for setting, tracker, box, own in zip(settings, trackers, boxes, rows, strict=True):
            with setting.applied():
                for index, frame in chunk:
                    started = time.process_time()
                    track = tracker.update(frame) if index else tracker.init(frame, box)
                    own[index, 6] = time.process_time() - started
                    if track:
                        own[index, :6] = *track.xyxy, track.score, track.visible
    return [Trajectory(own[:, :4], own[:, 4], own[:, 5] > 0, own[:, 6]) for own in rows]


def footage(folder, seed):
    """The labels and frames of each clip, or with a seed, of two altered plays of each."""
    rng = np.random.default_rng(seed)
    for clip in load_dataset(folder):
        if seed is None:
            yield clip, clip.frames()
        else:
            yield from (play(clip, rng) for play in (drifted, hurried))


def track(plays, keys):
    """For each key, which is a setting's text and a run's number, its (clip, trajectory) pairs."""
    settings, results = [Setting(text) for text, _ in keys], [[] for _ in keys]
    _sessions_stay_open = CPDTracker()
    for clip, frames in plays:
        boxes = [jittered(clip.xyxy[0], run, JITTER_PIXELS) for _, run in keys]
        for own, found in zip(results, run_together(settings, boxes, clip, frames), strict=True):
            own.append((clip, found))
    return results


def compare(plays, texts, runs):
    """By setting, the (clip, trajectory) pairs of each run."""
    results = iter(track(plays, [(text, run) for text in texts for run in range(runs)]))
    return {text: list(islice(results, runs)) for text in texts}


def effects(plays, texts):
    """A line for each change: what it adds to the scores, and the standard error over the clips."""
    design = hadamard(2 ** len(texts).bit_length())[:, 1 : len(texts) + 1]
    keys = [("\n".join(compress(texts, row < 0)), run) for run, row in enumerate(design)]
    scores = np.array([[clip_scores(*pair) for pair in run] for run in track(plays, keys)])
    changes = np.tensordot(design, scores, (0, 0)) * -2 / len(design)
    for text, own in zip(["mean", *texts], [scores.mean(axis=0), *changes], strict=True):
        means, errors = own.mean(axis=0), own.std(axis=0) / np.sqrt(len(own))
        named = zip(("success", "f", "sure and wrong", "ms"), means, errors, strict=True)
        yield f"  {text:48}" + "  ".join(f"{n} {mean:+.4f} ±{e:.4f}" for n, mean, e in named)


def clip_scores(clip, trajectory):
    scores = score_trajectories([(clip, trajectory)]).overall
    wrong = sure_and_wrong(trajectory.score, overlaps(trajectory.xyxy, clip.xyxy))
    return scores["success"], scores["f"], wrong, scores["ms"]


def report(runs, by_clip, with_curve):
    """The lines about one setting."""
    scores = [score_trajectories(run) for run in runs]
    pairs = [(t, overlaps(t.xyxy, clip.xyxy)) for run in runs for clip, t in run]
    wrong = np.mean([sure_and_wrong(t.score, ious) for t, ious in pairs])
    successes = [[each["success"] for each in run.by_clip.values()] for run in scores]
    yield f"    {summary([run.overall for run in scores])}"
    yield f"    sure and wrong {wrong:.4f}  range of SUC {np.ptp(successes, axis=0).mean():.3f}"
    for name in scores[0].by_clip if by_clip else []:
        yield f"    {name:24}{summary([run.by_clip[name] for run in scores])}"
    if with_curve:
        seen = [(t.score[t.visible], ious[t.visible]) for t, ious in pairs]
        yield reliability(*map(np.concatenate, zip(*seen, strict=True)))


def summary(scores):
    """One line from the overall or one clip's scores on each run."""
    names = [
        n for n in ("success", "f", "false_alarms", "ms") if np.isfinite(scores[0].get(n, np.nan))
    ]
    return "  ".join(f"{name} {mean_and_range([each[name] for each in scores])}" for name in names)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folders", type=Path, nargs="+", help="Suites of labelled clips.")
    parser.add_argument("--set", action="append", help="Changes to the defaults; may be repeated.")
    parser.add_argument("--runs", type=int, default=1)
    parser.add_argument("--clips", action="store_true", help="Also print each clip's scores.")
    parser.add_argument("--curve", action="store_true", help="And the score's reliability curve.")
    parser.add_argument("--vary", type=int, metavar="SEED", help="Drifted and hurried excerpts.")
    parser.add_argument("--factorial", action="store_true", help="Print each change's effect.")
    arguments = parser.parse_args()
    for folder in arguments.folders:
        print(folder)
        plays = footage(folder, arguments.vary)
        if arguments.factorial:
            print(*effects(plays, arguments.set), sep="\n", flush=True)
            continue
        for text, runs in compare(plays, arguments.set or [""], arguments.runs).items():
            lines = report(runs, arguments.clips, arguments.curve)
            print(f"  {text or 'defaults'}", *lines, sep="\n", flush=True)


if __name__ == "__main__":
    main()
