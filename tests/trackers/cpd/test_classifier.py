import numpy as np
import pytest

from fasttrack.trackers.cpd.classifier import (
    MAX_DISTRACTORS,
    MAX_POSITIVES,
    RIDGE,
    Classifier,
    _features,
)


def templates(count, seed, common=0.0):
    return (common + np.random.default_rng(seed).normal(size=(count, 1, 6, 8, 8))).astype("f")


def taught(positives, distractors):
    classifier = Classifier()
    classifier.start(positives[0])
    for positive in positives[1:]:
        classifier.add_positive(positive)
        classifier.score(positive)
    for distractor in distractors:
        classifier.add_distractor(distractor)
    return classifier


@pytest.mark.parametrize("counts", [(1, 0), (3, 5), (MAX_POSITIVES, MAX_DISTRACTORS)])
def test_scores_are_those_of_plain_ridge_regression(counts):
    positives, distractors = templates(counts[0], 0, common=1), templates(counts[1], 1, common=1)
    rows = np.array([_features(t) for t in (*positives, *distractors)], np.float64)
    gram = rows.T @ rows + RIDGE * np.eye(rows.shape[1])
    weights = np.linalg.solve(gram, rows.T @ np.repeat([1, 0], counts))
    classifier = taught(positives, distractors)
    for probe in templates(4, 2, common=1):
        assert classifier.score(probe) == pytest.approx(weights @ _features(probe), abs=1e-4)


def test_the_first_and_the_latest_examples_outlast_many_others():
    positives, distractors = (
        templates(5 * MAX_POSITIVES, 0, 1),
        templates(5 * MAX_DISTRACTORS, 1, 1),
    )
    classifier = taught(positives, distractors)
    assert min(classifier.score(positives[0]), classifier.score(positives[-1])) > 0.8
    assert classifier.score(distractors[-1]) < 0.2


def test_a_repeated_view_does_not_push_out_a_different_one():
    first, other, repeated = templates(3, 0)
    assert taught([first, other, *[repeated] * 50], []).score(other) > 0.8


def test_a_blank_template_scores_zero():
    blank = np.zeros((1, 6, 8, 8), np.float32)
    assert taught([blank, blank], [blank]).score(blank) == 0
