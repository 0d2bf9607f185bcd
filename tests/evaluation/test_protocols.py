import numpy as np
import pytest

from fasttrack.evaluation.protocols import score_trajectories
from tests.evaluation.layouts import clip_of, trajectory_of

BOX, HALF, FAR, NONE = [10, 10, 30, 30], [10, 10, 30, 20], [70, 70, 90, 90], [np.nan] * 4


def score(truth, found, layout, confidence=None, **details):
    return score_trajectories(
        [(clip_of(truth, layout, **details), trajectory_of(found, confidence))]
    )


def test_plain_keeps_the_last_box_and_trusts_visible():
    scores = score(
        [BOX, BOX, BOX, NONE, NONE], [BOX, HALF, NONE, FAR, FAR], "plain", [1, 1, 0, 1, 0]
    )
    assert scores["success"] == pytest.approx((20 + 10 + 10) / 21 / 3)
    assert (scores["long_term_precision"], scores["long_term_recall"]) == (0.5, 0.5)
    assert (scores["f"], scores["false_alarms"], scores["n_pre"]) == (0.5, 0.5, 1)


def test_f_comes_from_the_means_and_time_is_a_geometric_mean():
    truth = [BOX] * 4
    shy = trajectory_of(truth, [1, 0, 0, 0], seconds=np.array([9, 0.001, 0.001, 0.001]))
    lost = trajectory_of([BOX, BOX, FAR, FAR], seconds=np.array([9, 0.1, 0.1, 0.1]))
    scores = score_trajectories([(clip_of(truth, name="a"), shy), (clip_of(truth, name="b"), lost)])
    assert scores["f"] == pytest.approx(2 * 0.75 * 0.375 / (0.75 + 0.375))
    assert scores["ms"] == pytest.approx(10)
    assert "false_alarms" not in scores.overall


def test_lasot_counts_absent_frames_as_failures_and_unusable_labels_as_precise():
    absent = np.array([False, False, True, False])
    scores = score(
        [BOX, BOX, NONE, NONE], [FAR, [15, 10, 35, 30], BOX, FAR], "lasot", absent=absent
    )
    assert scores.curves["success"].y[0] == 2 / 4
    assert scores["precision"] == 3 / 4
    assert scores["normalised_precision"] == 2 / 4  # The second box is 0.25 widths off.


def test_got10k_pools_frames_after_the_first():
    long = (clip_of([BOX, BOX, BOX, BOX, NONE], "got10k", "a"), trajectory_of([BOX] * 5))
    short = (clip_of([BOX, BOX], "got10k", "b"), trajectory_of([BOX, HALF]))
    scores = score_trajectories([long, short])
    assert (scores["ao"], scores["sr50"]) == (3.5 / 4, 3 / 4)


def test_videocube_shifts_boxes_in_and_skips_cuts_and_clips_that_score_nothing():
    corner = [0, 0, 20, 20]
    cuts = np.array([False, False, True, False])
    first = clip_of([corner, corner, BOX, NONE], "videocube", "a", shot_cuts=cuts)
    runs = [(first, trajectory_of([corner, [-15, -15, 5, 5], FAR, FAR]))]
    assert score_trajectories(runs)["success"] == pytest.approx(100 / 101)
    runs.append((clip_of([BOX], "videocube", "b"), trajectory_of([[30, 10, 50, 30]])))
    scores = score_trajectories(runs)
    assert (scores["n_pre"], scores["precision"]) == (1, 0.5)  # Exactly 20 pixels off is a miss.


def test_vot_reports_at_the_threshold_where_f_peaks():
    scores = score([BOX, BOX, BOX, NONE, BOX], [BOX] * 4 + [HALF], "vot", [1, 0.9, 0.8, 0.3, 0.5])
    assert scores["long_term_precision"] == pytest.approx(2.5 / 3)
    assert scores["long_term_recall"] == pytest.approx(2.5 / 4)


def test_what_cannot_be_scored():
    with pytest.raises(ValueError, match="has 2 frames, not 1"):
        score([BOX, BOX], [BOX], "plain")
    with pytest.raises(ValueError, match="withheld"):
        score([BOX], [BOX], "got10k", is_labelled=False)
