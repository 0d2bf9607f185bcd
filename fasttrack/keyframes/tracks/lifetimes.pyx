# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, binding=False
"""What a keyframe means for each track: was it wrong, is it hidden, is it worth a tracker."""

import numpy as np

from fasttrack.core.boxes cimport Box, area, intersection
from fasttrack.keyframes.tracks.kernels cimport Track, clip, corners, is_parked, overlap_of

# A missed object is followed for this long, or for its whole lifetime if that is shorter.
cdef double MISSED_SECONDS = 2
# A parked object keeps its id for this long while it is hidden.
cdef double PARKED_MEMORY_SECONDS = 600
# A missed object is not worth a tracker below this share of the reported confidence.
cdef double FOLLOWED_SHARE = 0.3
# A missed object with less than this share in the frame has left.
INSIDE_SHARE = 0.3
cdef double _INSIDE_SHARE = INSIDE_SHARE
# A missed object that overlaps a detected one so much is its double, or is wholly behind it.
cdef double DOUBLE_IOU = 0.6, HIDDEN_DOUBLE_IOU = 0.85
# An object this well attested is more likely hidden than false when it is missed.
cdef double SURE_CONFIDENCE = 0.5, SURE_HITS = 3
# A prediction is as good as a detection above the first IoU, and worthless below the second.
cdef double GOOD_IOU = 0.75, BAD_IOU = 0.3
# A miss is more often the detector's fault than the schedule's.
cdef double MISS_LOSS = 0.3
# This much weight is always right, so that one doubtful box is not the whole picture.
cdef double PRIOR_WEIGHT = 0.25


def revealed_loss(
    const double[:, ::1] followed,
    const long long[:] rows,
    const double[:] confidence,
    const double[:] overlap,
    const double[:] new_confidence,
):
    """The share of the objects that the tracks had wrong, before they take the keyframe in.

    Each weighs its squared confidence, so that the detector's doubts hardly count. `rows` are the
    tracks that were paired, with their detections' `confidence` and `overlap`.
    """
    cdef double wrong = 0, total = PRIOR_WEIGHT, weight
    cdef unsigned char[::1] is_paired = np.zeros(followed.shape[0], np.uint8)
    cdef const Track* track
    cdef Py_ssize_t k
    for k in range(rows.shape[0]):
        weight = confidence[k] ** 2
        wrong += weight * clip((GOOD_IOU - overlap[k]) / (GOOD_IOU - BAD_IOU), 0, 1)
        total += weight
        if rows[k] < followed.shape[0]:
            is_paired[rows[k]] = True
    for k in range(followed.shape[0]):
        track = <const Track*>&followed[k, 0]
        weight = track.confidence**2 * (track.misses == 0 and not is_paired[k])
        wrong, total = wrong + MISS_LOSS * weight, total + weight
    for k in range(new_confidence.shape[0]):
        wrong, total = wrong + new_confidence[k] ** 2, total + new_confidence[k] ** 2
    return wrong / total


def note_misses(double[:, ::1] values, const long long[:] detected_rows):
    """Count a miss for every other track, and see how much of it is hidden. Returns their mask."""
    result = np.ones(values.shape[0], np.uint8)
    cdef unsigned char[::1] is_missed = result
    cdef Track* track
    cdef const Track* other
    cdef Box box
    cdef Py_ssize_t row, k
    for k in range(detected_rows.shape[0]):
        is_missed[detected_rows[k]] = False
    for row in range(values.shape[0]):
        track = <Track*>&values[row, 0]
        track.misses += is_missed[row]
        track.hidden, box = 0, corners(track.box)
        if is_missed[row] and track.mean_confidence >= SURE_CONFIDENCE and track.hits >= SURE_HITS:
            for k in range(detected_rows.shape[0]):
                other = <const Track*>&values[detected_rows[k], 0]
                if other.confidence >= SURE_CONFIDENCE:
                    track.hidden = max(
                        track.hidden, intersection(box, corners(other.box)) / area(box)
                    )
    return result.view(np.bool_)


def fates(
    const double[:, ::1] values,
    Py_ssize_t hopeful_count,
    frame_shape,
    double memory,
    double min_confidence,
):
    """(2, N) masks: the tracks that get a tracker, and the others that are still remembered.

    Of the missed ones, only the first `hopeful_count` may keep their tracker.
    """
    result = np.zeros((2, values.shape[0]), np.uint8)
    cdef unsigned char[:, ::1] out = result
    cdef Box frame = Box(0, 0, frame_shape[1], frame_shape[0])
    cdef const Track* track
    cdef double inside, lifetime
    cdef Py_ssize_t row
    for row in range(values.shape[0]):
        track = <const Track*>&values[row, 0]
        inside = intersection(corners(track.box), frame) / area(corners(track.box))
        if track.unseen_frames == 0:
            out[0, row] = inside > 0
        elif row < hopeful_count and inside >= _INSIDE_SHARE:
            out[0, row] = is_hopeful(track, memory, min_confidence) and not is_double(track, values)
        lifetime = max(PARKED_MEMORY_SECONDS, memory) if is_parked(track) else memory
        out[1, row] = not out[0, row] and (track.unseen_seconds <= lifetime or track.misses < 2)
    return result.view(np.bool_)


cdef bint is_hopeful(const Track* track, double memory, double min_confidence) noexcept nogil:
    """Whether a missed track was seen lately, more than once, and surely enough."""
    return (
        (track.unseen_seconds <= min(MISSED_SECONDS, memory) or track.misses < 2)
        and (track.hits > 1 or track.misses == 0)
        and track.confidence * track.trust >= FOLLOWED_SHARE * min_confidence
    )


cdef bint is_double(const Track* track, const double[:, ::1] values) noexcept nogil:
    cdef double limit = HIDDEN_DOUBLE_IOU if track.hidden > 0 else DOUBLE_IOU
    cdef const Track* other
    cdef Py_ssize_t row
    for row in range(values.shape[0]):
        other = <const Track*>&values[row, 0]
        if other.unseen_frames == 0 and overlap_of(track.box, other.box) >= limit:
            return True
    return False
