"""Fit the probability that the long-term tracker's box holds its target.

python -m benchmarks.long_term.fit DATA/short/train SPLICED/* --keep OUT -o presence.json

Each round tracks a random excerpt of every clip with the weights so far, labels every box that the
tracker weighed, and fits all the rounds' boxes. Rounds that are in --keep are not tracked again.
"""

import argparse
import json
import re
from pathlib import Path
from typing import get_args

import numpy as np
from scipy.optimize import minimize

from benchmarks.long_term.reliability import reliability
from fasttrack.core.probability import sigmoid
from fasttrack.evaluation.datasets import load_dataset
from fasttrack.evaluation.metrics.single import overlaps
from fasttrack.trackers.cpd import CPDTracker
from fasttrack.trackers.cpd.presence import Cues, Origin

ORIGINS = get_args(Origin)
# The clips are few, so each weight may only have the sign that its cue's meaning gives it.
APPEARANCE = (
    "+mean_evidence +mean_first_likeness +mean_likeness -mean_rivalry"
    " -other_likeness -size_change -out_of_view"
)
CONTINUITY = "+evidence +first_colour +filter_score +worst_filter_score +agreement -rival_overlap"
SIGNS = {
    "followed": f"{APPEARANCE} {CONTINUITY}",
    "found": f"{APPEARANCE} {CONTINUITY} +relative_evidence -leap -competition",
    # The filter learns whatever is reported after a cut, so its score would confirm a stranger.
    # Two faces have the same colours, so colour can only count against a find.
    "after_cut": f"{APPEARANCE} -colour_mismatch -competition",
}
# Half of the spliced shots show the target. A film has more shots of others, here three for one.
STRANGER_ODDS = 3.0
# The first round tracks by these.
FIRST_WEIGHTS = {
    "followed": {"evidence": 0.3, "first_colour": 4, "other_likeness": -3, "bias": 0.5},
    "found": {"evidence": 0.3, "first_colour": 3, "other_likeness": -4, "leap": -0.6, "bias": 0.5},
    "after_cut": {"mean_evidence": 0.2, "mean_likeness": 10, "other_likeness": -3, "bias": -5},
}
# A box is wrong below the first IoU and right from the second. In between it is partly both.
LABEL_IOUS = (0.1, 0.3)
EXCERPT_FRAMES, RIDGE, FOLDS = 200, 2e-3, 4
# An excerpt with more boxes than this weighs by the root of their number.
EXCERPT_BOXES = 60


def plays(clip, rng):
    """Yield the frames and true boxes of one excerpt, and of it backwards at a higher speed."""
    start = rng.integers(max(len(clip) - EXCERPT_FRAMES, 8))
    truth = clip.xyxy[start : start + EXCERPT_FRAMES]
    frames = list(clip.frames(start, start + len(truth)))
    order = np.arange(len(frames))[:: rng.choice([-1, 1])]
    is_spliced = np.any(clip.shot_cuts) or not clip.visible.all()
    for indices in [order] if is_spliced else [order, order[:: -rng.integers(2, 4)]]:
        if (visible := ~np.isnan(truth[indices, 0])).any():
            indices = indices[visible.argmax() :]
            yield [frames[index] for index in indices], truth[indices]


def record(frames, truth, weights):
    """A row for each box that the tracker weighs: its origin, its IoU, its weight and its cues."""
    tracker, rows = CPDTracker(), []
    tracker.init(frames[0], truth[0])
    judge = tracker._machine.judge
    gather = judge.cues

    def recording(track, found, *rest):
        cues, iou = gather(track, found, *rest), overlaps(found.xyxy, truth[index]).item()
        rows.append([ORIGINS.index(track.origin), iou, 1, *cues])
        return cues

    judge.cues, judge.weights = recording, as_rows(weights)
    for index in range(1, len(frames)):
        tracker.update(frames[index])
    table = np.reshape(rows, (-1, 3 + len(Cues._fields)))
    table[:, 2] = min(1, (EXCERPT_BOXES / max(len(table), 1)) ** 0.5)
    return table


def as_rows(weights):
    return {key: [row.get(cue, 0) for cue in Cues._fields] for key, row in weights.items()}


def record_round(clips, weights, seed):
    """The rows of `record` for each clip's object."""
    rng, tables = np.random.default_rng(seed), {}
    for clip in clips:
        source = re.sub(r"^(cuts|covered|away)_", "", clip.name)
        tables.setdefault(source, []).extend(record(*play, weights) for play in plays(clip, rng))
    return {source: np.concatenate(each) for source, each in tables.items() if each}


def fit_origin(table, signed_cues):
    """The weight of each cue, by logistic regression with a ridge on the standardised ones."""
    names = [word[1:] for word in signed_cues.split()]
    bounds = [(0, None) if word[0] == "+" else (None, 0) for word in signed_cues.split()]
    cues = table[:, [3 + Cues._fields.index(name) for name in names]]
    mean, spread = cues.mean(axis=0), cues.std(axis=0) + 1e-3
    inputs = np.column_stack([(cues - mean) / spread, np.ones(len(cues))])
    labels, shares = np.interp(table[:, 1], LABEL_IOUS, (0, 1)), table[:, 2] / table[:, 2].sum()

    def loss(weights):
        odds, decay = inputs @ weights, RIDGE * np.append(weights[:-1], 0)
        value = shares @ (np.logaddexp(0, odds) - labels * odds) + decay @ weights / 2
        return value, (shares * (sigmoid(odds) - labels)) @ inputs + decay

    start = np.zeros(len(names) + 1)
    *scaled, bias = minimize(loss, start, jac=True, bounds=[*bounds, (None, None)]).x
    weights = scaled / spread
    fitted = zip([*names, "bias"], [*weights, bias - weights @ mean], strict=True)
    return {name: round(float(weight), 3) for name, weight in fitted if weight}


def fit(table):
    """The weights for each origin."""
    return {key: fit_origin(table[table[:, 0] == n], SIGNS[key]) for n, key in enumerate(ORIGINS)}


def held_out(rounds):
    """The rows of all rounds, and their probabilities by weights fitted without their objects."""
    sources = sorted({source for tables in rounds for source in tables})
    folds = [
        np.concatenate([t[s] for t in rounds for s in sources[fold::FOLDS] if s in t])
        for fold in range(FOLDS)
    ]
    odds = []
    for fold, table in enumerate(folds):
        weights = as_rows(fit(np.concatenate(folds[:fold] + folds[fold + 1 :])))
        by_origin = np.array([weights[origin] for origin in ORIGINS])
        odds.append((by_origin[table[:, 0].astype(int)] * table[:, 3:]).sum(axis=1))
    return np.concatenate(folds), sigmoid(np.concatenate(odds))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folders", type=Path, nargs="+", help="Suites of labelled clips.")
    parser.add_argument("-o", "--output", type=Path, required=True, help="The weights, as JSON.")
    parser.add_argument("--keep", type=Path, required=True, help="A folder for the recordings.")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    clips = [clip for folder in arguments.folders for clip in load_dataset(folder)]
    weights, rounds, _sessions_stay_open = FIRST_WEIGHTS, [], CPDTracker()
    arguments.keep.mkdir(parents=True, exist_ok=True)
    for number in range(arguments.rounds):
        if not (path := arguments.keep / f"{number}.npz").exists():
            np.savez(path, **record_round(clips, weights, number))
        rounds.append(dict(np.load(path)))
        weights = fit(np.concatenate([table for tables in rounds for table in tables.values()]))
        after_cut = weights["after_cut"]
        after_cut["bias"] = round(after_cut["bias"] - np.log(STRANGER_ODDS), 3)
    arguments.output.write_text(json.dumps(weights, indent=1) + "\n", encoding="utf-8")
    table, probabilities = held_out(rounds)
    for number, origin in enumerate(ORIGINS):
        own = table[:, 0] == number
        print(origin, reliability(probabilities[own], table[own, 1]), sep="\n")


if __name__ == "__main__":
    main()
