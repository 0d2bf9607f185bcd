"""Which detection belongs to which track: optimal assignment on the log-odds of each pair."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fasttrack.core.arrays import Bools, Floats, Ints
from fasttrack.keyframes.tracks import kernels
from fasttrack.keyframes.tracks.features import NEUTRAL_SIMILARITY, pair_features, similarities
from fasttrack.keyframes.tracks.table import Observations, Tracks, side_of

# A logistic regression on the training clips (`python -m benchmarks.fit_association`) gave the
# start. Its few clips gave some weights the wrong sign, so they were then set by HOTA there.
# They are in the order of `pair_features`.
WEIGHTS = {
    "bias": 0.5,
    "overlap": 5.0,
    "coasted_overlap": 1.5,
    "distance": -0.8,
    "coasted_distance": -0.3,
    "spread": -0.5,
    "height_change": -2.5,
    "width_change": -1.0,
    "similarity": 9.0,
    "other_class": -0.8,
    "detection_confidence": 0.4,
    "track_confidence": 0.3,
    "missed": -0.2,
}
# Boxes that overlap this much from one keyframe to the next are one object whatever its colours.
SAME_PLACE_IOU, LEAST_LOG_ODDS = 0.7, 0.5
# If none of the pairs that overlap this much looks alike, the camera has switched to infrared or
# the like, and appearance says nothing.
NEAR_IOU = 0.4
# Past its usual lifetime, a parked track needs a detection this close and this alike.
PARKED_IOU, PARKED_SIMILARITY = 0.55, 0.6

# Detectors box a bus and its front half too. Of two boxes of one class, the smaller lies this much
# in the larger and has this share of its area. A detection this sure opens a track all the same.
NESTED_SHARE, NESTED_AREA_RATIO, CERTAIN_CONFIDENCE = 0.8, 0.2, 0.85
# After this many detections, a track's predicted box counts like a detected one for that.
ESTABLISHED_HITS = 3

# A fast object may be this many sides a frame from where it was first seen, for this many frames.
LEAP_SIDES, LEAP_FRAMES = 4.0, 3
# Above this many sides a frame, a track may also have turned or bounced.
FAST_SIDES = 0.5
# Such a leap needs two sure detections of one class, about one size and one appearance.
LEAP_CONFIDENCE, LEAP_SIZE_CHANGE, LEAP_SIMILARITY = 0.5, 0.25, 0.7


class Pairs(NamedTuple):
    """Candidate pairs of a track's row and a detection's column, with their log-odds."""

    rows: Ints
    columns: Ints
    log_odds: Floats


def weigh_pairs(
    tracks: Tracks, seen: Observations, frame_shape: Sequence[int], memory: float
) -> Pairs:
    """The log-odds that a track and a detection are one object, for every pair that may be."""
    rows, columns, features = pair_features(tracks, seen, frame_shape)
    named = dict(zip(WEIGHTS, features, strict=True))
    if _light_has_changed(rows, named):
        named["similarity"][:] = 0.0
    log_odds = np.fromiter(WEIGHTS.values(), np.float64) @ features
    is_in_place = (named["overlap"] >= SAME_PLACE_IOU) & (named["missed"] == 0)
    log_odds[is_in_place] = np.maximum(log_odds[is_in_place], LEAST_LOG_ODDS)
    is_overdue = (tracks.unseen_seconds[rows] > memory) & (tracks.misses[rows] > 1)
    is_back = named["coasted_overlap"] >= PARKED_IOU
    is_back &= named["similarity"] >= PARKED_SIMILARITY - NEUTRAL_SIMILARITY
    possible = ~is_overdue | is_back
    return Pairs(rows[possible], columns[possible], log_odds[possible])


def _light_has_changed(rows: Ints, features: dict[str, Floats]) -> bool:
    """Whether no track that has a detection on its place looks like any detection."""
    is_near = (features["overlap"] >= NEAR_IOU) & (features["missed"] == 0)
    if not is_near.any() or features["similarity"][is_near].max() > 0:
        return False
    return bool(features["similarity"][np.isin(rows, rows[is_near])].max() <= 0)


def assign(pairs: Pairs) -> tuple[Ints, Ints]:
    """The rows and columns of the pairs with the greatest total of positive log-odds."""
    from scipy.optimize import linear_sum_assignment

    likely = pairs.log_odds > 0
    rows, columns = pairs.rows[likely], pairs.columns[likely]
    # Most pairs have no rival, and only the others need solving.
    is_alone = (np.bincount(rows)[rows] == 1) & (np.bincount(columns)[columns] == 1)
    if is_alone.all():
        return rows, columns
    row_names, row_places = np.unique(rows[~is_alone], return_inverse=True)
    column_names, column_places = np.unique(columns[~is_alone], return_inverse=True)
    table = np.zeros((len(row_names), len(column_names)))
    table[row_places, column_places] = pairs.log_odds[likely][~is_alone]
    chosen_rows, chosen_columns = linear_sum_assignment(table, maximize=True)
    paired = table[chosen_rows, chosen_columns] > 0
    return (
        np.concatenate([rows[is_alone], row_names[chosen_rows[paired]]]),
        np.concatenate([columns[is_alone], column_names[chosen_columns[paired]]]),
    )


def assign_table(gains: Floats) -> tuple[Ints, Ints]:
    """`assign` for a full table of rows by columns."""
    rows, columns = np.nonzero(gains > 0)
    return assign(Pairs(rows, columns, gains[rows, columns]))


def opens_track(
    seen: Observations, taken_columns: Ints, followed: Tracks, min_confidence: float
) -> Bools:
    """Which detections are new objects: sure enough, and not another box on a known object."""
    is_new = seen.confidence >= min_confidence
    is_new[taken_columns] = False
    doubtful = np.flatnonzero(is_new & (seen.confidence < CERTAIN_CONFIDENCE))
    if not len(doubtful):
        return is_new
    rank = seen.confidence * is_new
    rank[taken_columns] = 1.0
    is_established = (followed.hits >= ESTABLISHED_HITS) & (followed.misses == 0)
    rank = np.concatenate([rank, is_established])
    class_id = np.concatenate([seen.class_id, followed.classes[:, 0]])
    box, others = seen.box[doubtful], np.vstack([seen.box, followed.box])
    rows, columns = kernels.near_pairs(box, box[:, 2:].max(axis=1), others)
    ratio = np.exp(-2 * np.abs(np.log(side_of(box[rows]) / side_of(others[columns]))))
    overlap, rows = kernels.paired_overlap(box[rows], others[columns]), doubtful[rows]
    is_nested = overlap / (1 + overlap) * (1 + 1 / ratio) >= NESTED_SHARE
    is_nested &= (ratio >= NESTED_AREA_RATIO) & (class_id[rows] == class_id[columns])
    is_new[rows[is_nested & (rank[columns] > rank[rows])]] = False
    return is_new


def assign_leaps(
    tracks: Tracks, seen: Observations, taken_rows: Ints, taken_columns: Ints
) -> tuple[Ints, Ints]:
    """Pair what is left of new or fast tracks with detections that their boxes never touch."""
    is_free = seen.confidence >= LEAP_CONFIDENCE
    is_free[taken_columns] = False
    if not is_free.any():
        return taken_rows[:0], taken_columns[:0]
    side, speed = side_of(tracks.anchor), np.hypot(*tracks.anchor_velocity.T)
    may_leap = (tracks.hits == 1) | (speed > FAST_SIDES * side)
    may_leap &= (tracks.misses == 0) & (tracks.unseen_frames <= LEAP_FRAMES)
    may_leap &= tracks.last_confidence >= LEAP_CONFIDENCE
    may_leap[taken_rows] = False
    if not may_leap.any():
        return taken_rows[:0], taken_columns[:0]
    reach = np.where(tracks.hits == 1, LEAP_SIDES * side, side + 1.5 * speed) * tracks.unseen_frames
    rows, columns = kernels.near_pairs(tracks.anchor, reach * may_leap, seen.box)
    anchor, box = tracks.anchor[rows], seen.box[columns]
    alike = similarities(tracks.appearance, seen.appearance, rows, columns) + NEUTRAL_SIMILARITY
    fits = may_leap[rows] & is_free[columns] & (tracks.classes[rows, 0] == seen.class_id[columns])
    fits &= np.abs(np.log(anchor[:, 2:] / box[:, 2:])).max(axis=1, initial=0) < LEAP_SIZE_CHANGE
    fits &= alike >= LEAP_SIMILARITY
    nearness = 1 - np.hypot(*(box - anchor)[:, :2].T) / (reach[rows] + 1)
    return assign(Pairs(rows, columns, fits * (alike + nearness)))
