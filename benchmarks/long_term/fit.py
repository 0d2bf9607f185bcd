"""Fit the probability that the long-term tracker's box holds its target.

python -m benchmarks.long_term.fit DATA/short/train SPLICED/*/* --keep OUT -o presence.json

Each round tracks a random excerpt of every clip with the weights so far, labels every box that the
tracker weighed, and fits all the rounds' boxes. Rounds that are in --keep are not tracked again.
Folders of one name, spliced with different seeds, take turns.
"""

import argparse
import json
import re
from collections import defaultdict
from pathlib import Path
from typing import get_args

import numpy as np
from scipy.optimize import minimize

from benchmarks.long_term.plays import drifted, excerpt, hurried
from benchmarks.long_term.reliability import reliability
from fasttrack.core.probability import sigmoid
from fasttrack.evaluation.datasets import load_dataset
from fasttrack.evaluation.metrics.single import overlaps
from fasttrack.trackers.cpd import CPDTracker
from fasttrack.trackers.cpd.presence import Cues, Origin

ORIGINS = get_args(Origin)
# The clips are few, so each weight may only have the sign that its cue's meaning gives it.
APPEARANCE = "+mean_evidence +mean_likeness -other_likeness -size_change -out_of_view"
CONTINUITY = "+evidence +first_colour +worst_filter_score -rival_overlap"
SIGNS = {
    "followed": f"{APPEARANCE} {CONTINUITY}",
    "found": f"{APPEARANCE} {CONTINUITY} -leap -competition",
    # The filter learns whatever is reported after a cut, so its score would confirm a stranger.
    # Two faces have the same colours, so colour can only count against a find.
    "after_cut": f"{APPEARANCE} -colour_mismatch -competition",
}
# Half of the spliced shots show the target. A film has more shots of others. At these odds a tenth
# of the absent frames of `lookalikes/train` are false alarms; at higher ones F falls on `cuts`.
STRANGER_ODDS = 2.7
# The first round tracks by these.
FIRST_WEIGHTS = {
    "followed": {"evidence": 0.3, "first_colour": 4, "other_likeness": -3, "bias": 0.5},
    "found": {"evidence": 0.3, "first_colour": 3, "other_likeness": -4, "leap": -0.6, "bias": 0.5},
    "after_cut": {"mean_evidence": 0.2, "mean_likeness": 10, "other_likeness": -3, "bias": -5},
}
# A box is wrong below the first IoU and right from the second. In between it is partly both.
LABEL_IOUS = (0.1, 0.3)
RIDGE, FOLDS = 2e-3, 4
# An excerpt with more boxes than this weighs by the root of their number.
EXCERPT_BOXES = 60
# Half of the excerpts are tracked with this much more faith in the target's own track. Otherwise
# the fit would never see what becomes of a box that the weights so far give up.
EXTRA_FAITH = 1.5
# The share of the clips with an absence, but no cut, whose light changes.
DRIFTED_SHARE = 0.2


def plays(clip, rng):
    """The ways in which a clip is played in one round."""
    if np.any(clip.shot_cuts):
        return [excerpt]
    if clip.visible.all():
        return [excerpt, drifted, hurried]
    return [drifted if rng.random() < DRIFTED_SHARE else excerpt]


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
    rng, tables = np.random.default_rng(seed), defaultdict(list)
    for clip in clips:
        source = re.sub(r"^(cuts|covered|away)_", "", clip.name)
        for play in plays(clip, rng):
            labels, frames = play(clip, rng)
            bias = weights["followed"]["bias"] + rng.choice([0, EXTRA_FAITH])
            policy = weights | {"followed": weights["followed"] | {"bias": bias}}
            table = record(frames, labels.xyxy, policy)
            # A quick drift can pass for a dissolve, which says nothing about real cuts.
            is_false_cut = (table[:, 0] == ORIGINS.index("after_cut")) & (play is drifted)
            tables[source].append(table[~is_false_cut])
    return {source: np.concatenate(each) for source, each in tables.items()}


def clips_of_round(folders, number):
    """The clips of the suites, of which those that were spliced in the same way take turns."""
    suites = defaultdict(list)
    for folder in folders:
        suites[folder if folder.name == "train" else folder.name].append(folder)
    return [clip for own in suites.values() for clip in load_dataset(own[number % len(own)])]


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
    parser.add_argument("--rounds", type=int, default=4)
    arguments = parser.parse_args()
    weights, rounds, _sessions_stay_open = FIRST_WEIGHTS, [], CPDTracker()
    arguments.keep.mkdir(parents=True, exist_ok=True)
    for number in range(arguments.rounds):
        if not (path := arguments.keep / f"{number}.npz").exists():
            clips = clips_of_round(arguments.folders, number)
            np.savez(path, **record_round(clips, weights, number))
        rounds.append(dict(np.load(path)))
        weights = fit(np.concatenate([table for tables in rounds for table in tables.values()]))
        after_cut = weights["after_cut"]
        after_cut["bias"] = round(after_cut["bias"] - float(np.log(STRANGER_ODDS)), 3)
    arguments.output.write_text(json.dumps(weights, indent=1) + "\n", encoding="utf-8")
    table, probabilities = held_out(rounds)
    for number, origin in enumerate(ORIGINS):
        own = table[:, 0] == number
        print(origin, reliability(probabilities[own], table[own, 1]), sep="\n")


if __name__ == "__main__":
    main()
