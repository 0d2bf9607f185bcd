# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, binding=False
"""What is measured of a track and a detection that may be one object, online and in hindsight."""

import numpy as np

from libc.math cimport fabs, hypot, log, log1p, sqrt

from fasttrack.keyframes.tracks.kernels cimport (
    Track, clip, coast, dot, is_parked, length_of, overlap_of, side_of, touches_edge,
)

from fasttrack.keyframes.tracks.kernels import near_pairs
from fasttrack.keyframes.tracks.table import matching_keys

# An object is expected within this many sides of its prediction, further with each unseen frame,
# and further by this share of the way that it has gone meanwhile.
cdef double SPREAD = 0.2, SPREAD_GROWTH = 0.01, TRAVEL_SPREAD = 0.25
# Pairs further apart than this many spreads are not weighed.
cdef double REACH_SPREADS = 6
# A change of size counts this much where the frame's edge cut the box.
cdef double CUT_SIZE_WEIGHT = 0.3
# Appearances of one object are usually more alike than this, and those of two objects less.
NEUTRAL_SIMILARITY = 0.65
cdef double _NEUTRAL_SIMILARITY = NEUTRAL_SIMILARITY
# Headings say little below this many sides a frame.
cdef double LEAST_SPEED = 0.02
# This much summed confidence attests an object in full.
cdef double FULL_SUPPORT = 2
# The online log-odds are clipped here, which is also what a pair that it never weighed gets.
cdef double ONLINE_LIMIT = 6

cdef enum:
    PAIR_FEATURES = 13
    LINK_FEATURES = 15


cdef double spread_of(const Track* track) noexcept nogil:
    """How far in pixels a track may be from its prediction."""
    cdef double unseen = 0 if is_parked(track) else track.unseen_frames
    cdef double side = sqrt(track.usual_size[0] * track.usual_size[1])
    cdef double travel = length_of(track.anchor_velocity) * unseen
    return side * (SPREAD + SPREAD_GROWTH * unseen) + TRAVEL_SPREAD * travel


cdef inline double gap_between(const double* a, const double* b) noexcept nogil:
    return hypot(a[0] - b[0], a[1] - b[1])


cdef inline double distance(const double* a, const double* b, double spread) noexcept nogil:
    """The negative log-likelihood of the gap between centres, with Student's heavy tail."""
    return log1p((gap_between(a, b) / spread) ** 2)


cdef double similarity(
    const float* a, const float* b, Py_ssize_t length, double b_weight
) noexcept nogil:
    """How much more alike than neutral two sums are, discounted where either side saw little."""
    cdef double a_norm = sqrt(dot(a, a, length)), b_norm = sqrt(dot(b, b, length))
    if a_norm * b_norm == 0:
        return 0
    cdef double amount = sqrt(min(a_norm, 1) * min(b_norm * b_weight, 1))
    return (dot(a, b, length) / (a_norm * b_norm) - _NEUTRAL_SIMILARITY) * amount


cdef double size_change(
    const Track* track, const double* predicted, double side, int axis, const double* frame_size
) noexcept nogil:
    """How far a log width or height is from the nearer of two expectations.

    A box that the frame's edge cut on its last keyframe grows as its object comes in.
    """
    cdef double change = min(
        fabs(log(track.usual_size[axis] / side)), fabs(log(predicted[axis + 2] / side))
    )
    return change * (CUT_SIZE_WEIGHT if touches_edge(track.anchor, axis, frame_size) else 1)


cdef void as_seen(
    double* box, const double* anchor, const double* detected, const double* frame_size
) noexcept nogil:
    """Make a predicted box what a detector could see of it.

    It is cut to the frame, unless it has left. Where the frame cut its anchor, more of the object
    may have come in since, so that side reaches as far as the detected box does.
    """
    cdef double[4] edge = [0, 0, 0, 0]
    cdef double low, high
    cdef int axis
    for axis in range(2):
        low, high = box[axis] - box[axis + 2] / 2, box[axis] + box[axis + 2] / 2
        edge[axis] = min(anchor[axis] - anchor[axis + 2] / 2, frame_size[axis] / 2)
        if touches_edge(edge, axis, frame_size):
            low = min(low, detected[axis] - detected[axis + 2] / 2)
        edge[axis] = max(anchor[axis] + anchor[axis + 2] / 2, frame_size[axis] / 2)
        if touches_edge(edge, axis, frame_size):
            high = max(high, detected[axis] + detected[axis + 2] / 2)
        low, high = max(low, 0), min(high, frame_size[axis])
        if high - low >= 1:
            box[axis], box[axis + 2] = (low + high) / 2, high - low


def similarities(const float[:, ::1] sums, const float[:, ::1] others, rows, columns):
    """The "similarity" feature for pairs of rows."""
    cdef const long long[:] first = rows, second = columns
    result = np.empty(first.shape[0])
    cdef double[::1] out = result
    cdef Py_ssize_t k
    for k in range(out.shape[0]):
        out[k] = similarity(&sums[first[k], 0], &others[second[k], 0], sums.shape[1], 1)
    return result


cdef pairs_in_reach(tracks, boxes, bint from_anchor):
    """The reach grows by the way from each track's box to its anchor, or to where it coasts."""
    cdef const double[:, ::1] values = tracks.values
    reach = np.empty(values.shape[0])
    cdef double[::1] out = reach
    cdef double[4] other
    cdef Track* track
    cdef Py_ssize_t row
    for row in range(values.shape[0]):
        track = <Track*>&values[row, 0]
        if from_anchor:
            other = track.anchor
        else:
            coast(track, other)
        out[row] = REACH_SPREADS * spread_of(track) + gap_between(track.box, other)
    return near_pairs(tracks.box, reach, boxes)


def pair_features(tracks, seen, frame_shape):
    """The rows and columns of the pairs worth weighing, and (features, pairs) for association."""
    row_array, column_array = pairs_in_reach(tracks, seen.box, False)
    cdef const long long[:] rows = row_array, columns = column_array, class_id = seen.class_id
    cdef const double[:, ::1] values = tracks.values, boxes = seen.box
    cdef const float[:, ::1] sums = tracks.appearance, described = seen.appearance
    cdef const double[:] confidence = seen.confidence, clarity = seen.clarity
    cdef double[2] frame_size = [frame_shape[1], frame_shape[0]]
    result = np.empty((rows.shape[0], PAIR_FEATURES))
    cdef double[:, ::1] table = result
    cdef double[4] estimate, coasted
    cdef Track* track
    cdef const double* box
    cdef double spread
    cdef Py_ssize_t k, column
    for k in range(rows.shape[0]):
        track, column = <Track*>&values[rows[k], 0], columns[k]
        box, spread, estimate = &boxes[column, 0], spread_of(track), track.box
        coast(track, coasted)
        as_seen(estimate, track.anchor, box, frame_size)
        as_seen(coasted, track.anchor, box, frame_size)
        # The tracker of a missed object may have stayed on whatever hid it.
        if track.misses > 1 and overlap_of(coasted, box) > overlap_of(estimate, box):
            estimate = coasted
        (&table[k, 0])[:PAIR_FEATURES] = [
            1,
            overlap_of(estimate, box),
            overlap_of(coasted, box),
            distance(estimate, box, spread),
            distance(coasted, box, spread),
            log(spread / side_of(box) / SPREAD),
            size_change(track, coasted, box[3], 1, frame_size),
            size_change(track, coasted, box[2], 0, frame_size),
            similarity(&sums[rows[k], 0], &described[column, 0], sums.shape[1], clarity[column]),
            track.classes[0] != class_id[column],
            confidence[column],
            track.confidence,
            track.misses > 0,
        ]
    return row_array, column_array, result.T


def link_features(tracks, merge, future, frame_shape):
    """The same for a trajectory and a detection whose future is known.

    What the online pass linked is weighed however far apart it is.
    """
    seen, weighed = merge.seen, merge.candidates
    row_array, column_array = pairs_in_reach(tracks, seen.box, True)
    own_keys = tracks.key.astype(np.int64).tolist()
    pairs = set(zip(row_array.tolist(), column_array.tolist()))
    pairs.update(zip(*[each.tolist() for each in matching_keys(tracks.key, merge.keys)]))
    row_array, column_array = np.array(sorted(pairs), np.int64).reshape(-1, 2).T
    odds = dict(zip(zip(weighed.rows.tolist(), weighed.columns.tolist()), weighed.log_odds.tolist()))
    company = dict.fromkeys(seen.class_id.tolist(), 0.0)
    for kind, sureness in zip(seen.class_id.tolist(), seen.confidence.tolist()):
        company[kind] += sureness * sureness

    cdef const long long[:] rows = row_array, columns = column_array
    cdef const long long[:] class_id = seen.class_id, keys = merge.keys
    cdef const double[:, ::1] values = tracks.values, boxes = seen.box
    cdef double[:, ::1] sizes = future.size, velocities = future.velocity
    cdef const float[:, ::1] sums = tracks.appearance, later_sums = future.appearance
    cdef const double[:] confidence = seen.confidence, support = future.support
    cdef double[2] frame_size = [frame_shape[1], frame_shape[0]]
    result = np.empty((rows.shape[0], LINK_FEATURES))
    cdef double[:, ::1] table = result
    cdef double[2] ahead, behind
    cdef Track* past
    cdef const double* box
    cdef double* later
    cdef double* earlier
    cdef double spread, online_odds, others
    cdef Py_ssize_t k, column, axis
    for k in range(rows.shape[0]):
        past, column = <Track*>&values[rows[k], 0], columns[k]
        box, spread = &boxes[column, 0], spread_of(past)
        later = &velocities[column, 0] if support[column] > 0 else &past.anchor_velocity[0]
        earlier = &past.anchor_velocity[0] if past.hits > 1 else later
        for axis in range(2):
            ahead[axis] = past.anchor[axis] + earlier[axis] * past.unseen_frames
            behind[axis] = box[axis] - later[axis] * past.unseen_frames
        # Without a key, the online track has gone on to another detection, and so says nothing.
        online_odds = odds.get((own_keys[rows[k]], column), -ONLINE_LIMIT * (past.key >= 0))
        others = company[class_id[column]] - confidence[column] ** 2
        (&table[k, 0])[:LINK_FEATURES] = [
            1,
            past.key == keys[column],
            clip(online_odds, -ONLINE_LIMIT, ONLINE_LIMIT),
            distance(ahead, box, spread),
            distance(behind, past.anchor, spread),
            log(spread / side_of(box) / SPREAD),
            size_change(past, past.box, sizes[column, 1], 1, frame_size),
            size_change(past, past.box, sizes[column, 0], 0, frame_size),
            similarity(&sums[rows[k], 0], &later_sums[column, 0], sums.shape[1], 1),
            gap_between(later, earlier)
            / (length_of(later) + length_of(earlier) + LEAST_SPEED * side_of(box)),
            past.classes[0] != class_id[column],
            min((confidence[column] + support[column]) / FULL_SUPPORT, 1),
            min(past.hits * past.mean_confidence / FULL_SUPPORT, 1),
            past.misses > 0,
            1 / (1 + 2 * others),  # A detection with no other of its class is seldom a stranger.
        ]
    return row_array, column_array, result.T
