# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
"""What happens to every track on every frame. `Tracks` in table.py says what each column means."""

import numpy as np

from cython cimport view
from libc.math cimport exp, fabs, sqrt

from fasttrack.core.boxes cimport Box, area, intersection, iou


cdef Track _sample
LAYOUT = np.asarray(<Track[:1]>&_sample).dtype

# At the lower score a tracker is wrong half of the time, and above the higher one hardly ever.
cdef double SCORE_LOW = 0.1, SCORE_HIGH = 0.4
# The velocity averages over about four frames, which removes the tracker's jitter.
cdef double VELOCITY_RATE = 0.25
# Trust fades on every frame, and loses this much more on a frame that the tracker fails.
cdef double TRUST_FADE = 0.995, TRUST_LOSS = 0.1
# A track starts to coast when a sure one of its class covers the first share of it, and wholly
# coasts at the second. A track with one detection has no velocity to coast on.
cdef double CROSSING_COVER = 0.4, HIDDEN_COVER = 0.8, COVERING_CONFIDENCE = 0.4
# Growth is extrapolated for at most this many frames, and to at most this change of log size.
cdef double GROWTH_FRAMES = 15, MAX_GROWTH = 0.7
# An object is at rest while its centre stays within this share of its size from one place.
cdef double REST_REACH = 0.1
# It must also move less than this share of its width a frame.
cdef double REST_SPEED = 0.01
# A resting object's tracker is not run while less than this share of its box changes.
cdef double STILL_CHANGE = 0.01, STILL_SECONDS = 0.09
# A track is steady from this score, while its speed a frame and its last error are below this
# many sides.
cdef double STEADY_SCORE = 0.5, STEADY_SIDES = 0.2
# After resting this long it counts as parked, and that place is remembered.
PARKED_SECONDS = 0.5
cdef double _PARKED_SECONDS = PARKED_SECONDS
# A box within this many pixels of the frame's edge is cut by it.
cdef double EDGE_PIXELS = 4

cdef enum:
    SIZE_AT = 24  # The frame's size stands between the paired columns and the single ones.
    STORED = 34
    EVIDENCE = 40


cdef inline void write(double* out, Box box) noexcept nogil:
    out[0], out[1], out[2], out[3] = box.x1, box.y1, box.x2, box.y2


cdef inline void transform(double* box, const double* scale, const double* shift) noexcept nogil:
    cdef int axis
    for axis in range(2):
        box[axis] = box[axis] * scale[axis] + shift[axis]
        box[axis + 2] *= scale[axis]


cdef inline bint is_slow(const Track* track) noexcept nogil:
    return fabs(track.velocity[0]) + fabs(track.velocity[1]) <= REST_SPEED * track.box[2]


cdef bint is_parked(const Track* track) noexcept nogil:
    return track.rest_seconds >= _PARKED_SECONDS


cdef bint touches_edge(const double* box, int axis, const double* frame_size) noexcept nogil:
    return min(box[axis], frame_size[axis] - box[axis]) - box[axis + 2] / 2 < EDGE_PIXELS


cdef void coast(const Track* track, double* box) noexcept nogil:
    """Write where a track would be, had it kept its velocity since its last detection."""
    cdef int axis
    cdef double growth = track.growth * min(track.unseen_frames, GROWTH_FRAMES)
    cdef double factor = exp(max(min(growth, MAX_GROWTH), -MAX_GROWTH))
    for axis in range(2):
        box[axis] = track.anchor[axis] + track.anchor_velocity[axis] * track.unseen_frames
        box[axis + 2] = track.anchor[axis + 2] * factor
    if is_parked(track):
        for axis in range(4):
            box[axis] = track.rest_box[axis]


def move_with_camera(double[:, ::1] values, double x_scale, double y_scale, double dx, double dy):
    """Map every place and size to the next picture: new = scale * old + shift."""
    cdef double[2] scale = [x_scale, y_scale]
    cdef double[2] shift = [dx, dy]
    cdef Track* track
    cdef Py_ssize_t row, axis
    for row in range(values.shape[0]):
        track = <Track*>&values[row, 0]
        transform(track.box, scale, shift)
        transform(track.tracked_box, scale, shift)
        transform(track.anchor, scale, shift)
        transform(track.rest_box, scale, shift)
        for axis in range(2):
            track.usual_size[axis] *= scale[axis]
            track.velocity[axis] *= scale[axis]
            track.anchor_velocity[axis] *= scale[axis]


def predict(double[:, ::1] values, Py_ssize_t followed, double frames, double seconds):
    """Let time pass. The first `followed` tracks keep their velocity, and the others coast.

    Returns the followed tracks' predicted xyxy.
    """
    result = np.empty((followed, 4))
    cdef double[:, ::1] xyxy = result
    cdef Track* track
    cdef double factor
    cdef Py_ssize_t row, axis
    for row in range(values.shape[0]):
        track = <Track*>&values[row, 0]
        track.unseen_frames += frames
        track.unseen_seconds += seconds
        if row >= followed:
            coast(track, track.box)
            continue
        factor = exp(track.growth * frames)
        if track.unseen_frames > GROWTH_FRAMES or (
            fabs(track.growth) * track.unseen_frames > MAX_GROWTH
        ):
            factor = 1
        for axis in range(2):
            track.box[axis] += track.velocity[axis] * frames
            track.box[axis + 2] *= factor
        write(&xyxy[row, 0], corners(track.box))
    return result


def still_rows(const double[:, ::1] values, const double[::1] change):
    """For the first tracks, given the share of each box that changed: whether to leave it alone."""
    result = np.empty(change.shape[0], np.uint8)
    cdef unsigned char[::1] still = result
    cdef const Track* track
    cdef Py_ssize_t row
    for row in range(change.shape[0]):
        track = <const Track*>&values[row, 0]
        still[row] = (
            change[row] < STILL_CHANGE and track.rest_seconds >= STILL_SECONDS and is_slow(track)
        )
    return result.view(np.bool_)


def steady_rows(const double[:, ::1] values, Py_ssize_t followed):
    """For the first tracks, whether their velocity can carry them over a frame."""
    result = np.empty(followed, np.uint8)
    cdef unsigned char[::1] steady = result
    cdef const Track* track
    cdef Py_ssize_t row
    for row in range(followed):
        track = <const Track*>&values[row, 0]
        steady[row] = (
            track.hits > 1
            and track.score >= STEADY_SCORE
            and length_of(track.velocity) < STEADY_SIDES * side_of(track.box)
            and length_of(track.innovation) < STEADY_SIDES * side_of(track.box)
        )
    return result.view(np.bool_)


def correct(
    double[:, ::1] values,
    const double[:, ::1] tracked,
    still_mask,
    skipped_mask,
    double seconds,
    bint filtered,
):
    """Take in the trackers' rows of xyxy, score and visibility. Skipped tracks had no tracker run.

    If `filtered`, this is an alpha-beta filter whose gain is the faith in the tracker, so a track
    coasts while its tracker fails. Otherwise a track is where its tracker is.
    """
    cdef const unsigned char[::1] still = still_mask.view(np.uint8)
    cdef const unsigned char[::1] skipped = skipped_mask.view(np.uint8)
    cdef Track* track
    cdef double[::1] freedom = free_shares(values[: tracked.shape[0]], skipped)
    cdef double gain, step
    cdef Py_ssize_t row, axis
    for row in range(tracked.shape[0]):
        track = <Track*>&values[row, 0]
        if still[row]:
            stay(track, seconds)
            continue
        if skipped[row]:
            track.tracked_box = track.box
            note_rest(track, seconds)
            continue
        track.score = tracked[row, 4]
        gain = (track.score - SCORE_LOW) * tracked[row, 5] / (SCORE_HIGH - SCORE_LOW)
        gain = min(max(gain, 0.0), 1.0) if filtered else 1.0
        if filtered:
            track.trust *= TRUST_FADE - TRUST_LOSS * (1 - gain)
            gain *= freedom[row]
        for axis in range(2):
            track.tracked_box[axis] = (tracked[row, axis] + tracked[row, axis + 2]) / 2
            track.tracked_box[axis + 2] = tracked[row, axis + 2] - tracked[row, axis]
            step = gain * (track.tracked_box[axis] - track.box[axis])
            track.box[axis] += step
            track.velocity[axis] += VELOCITY_RATE * step
            track.box[axis + 2] += gain * (track.tracked_box[axis + 2] - track.box[axis + 2])
        if gain > 0:
            note_rest(track, seconds)


cdef free_shares(const double[:, ::1] values, const unsigned char[::1] still):
    """How far each tracker can be believed: where two objects cross, both trackers follow one."""
    result = np.ones(values.shape[0])
    cdef double[::1] shares = result
    cdef const Track* track
    cdef const Track* other
    cdef Box box
    cdef double cover
    cdef Py_ssize_t row, column
    for row in range(values.shape[0]):
        track = <const Track*>&values[row, 0]
        if still[row] or track.hits < 2:
            continue
        box, cover = corners(track.box), 0
        for column in range(values.shape[0]):
            other = <const Track*>&values[column, 0]
            if (
                column != row
                and other.classes[0] == track.classes[0]
                and other.confidence * other.trust > COVERING_CONFIDENCE
            ):
                cover = max(cover, intersection(box, corners(other.box)) / area(box))
        shares[row] = min(max((HIDDEN_COVER - cover) / (HIDDEN_COVER - CROSSING_COVER), 0.0), 1.0)
    return result


cdef inline void stay(Track* track, double seconds) noexcept nogil:
    """Nothing changed in the box, so the track is as sure as it was on the frame before."""
    track.velocity[0] = track.velocity[1] = track.growth = 0
    if track.misses == 0 and track.unseen_frames >= 2:
        track.unseen_frames -= 1
        track.unseen_seconds -= seconds
    note_rest(track, seconds)


cdef inline void note_rest(Track* track, double seconds) noexcept nogil:
    """A parked track's place is kept even if its tracker leaves, as a passer-by may drag it."""
    cdef int axis
    if (
        fabs(track.box[0] - track.rest_box[0]) <= REST_REACH * track.rest_box[2]
        and fabs(track.box[1] - track.rest_box[1]) <= REST_REACH * track.rest_box[3]
        and is_slow(track)
    ):
        track.rest_seconds += seconds
    elif not is_parked(track):
        track.rest_seconds = 0
        for axis in range(4):
            track.rest_box[axis] = track.box[axis]


def estimate(const double[:, ::1] values):
    """(N, 8) the columns of `Estimate`."""
    result = np.empty((values.shape[0], 8))
    cdef double[:, ::1] out = result
    cdef const Track* track
    cdef Py_ssize_t row
    for row in range(values.shape[0]):
        track = <const Track*>&values[row, 0]
        write(&out[row, 0], corners(track.box))
        out[row, 4] = track.confidence * track.trust
        out[row, 5] = track.classes[0]
        out[row, 6] = track.score
        out[row, 7] = track.unseen_frames == 0
    return result


def evidence(const double[:, ::1] values, double width, double height):
    """(N, 40) the LSTM's input: the tracks' own columns, and how their neighbours overlap them."""
    result = np.zeros((values.shape[0], EVIDENCE), np.float32)
    cdef float[:, ::1] out = result
    cdef const Track* track
    cdef const Track* other
    cdef Box box, other_box
    cdef double strength, other_strength, overlap, cover
    cdef float* near
    cdef Py_ssize_t row, column
    with nogil:
        for row in range(values.shape[0]):
            for column in range(STORED):
                out[row, column + 2 * (column >= SIZE_AT)] = values[row, column]
            out[row, SIZE_AT], out[row, SIZE_AT + 1] = width, height
            track = <const Track*>&values[row, 0]
            box, strength = corners(track.box), track.confidence * track.trust
            near = &out[row, STORED + 2]
            for column in range(values.shape[0]):
                other = <const Track*>&values[column, 0]
                if column == row or 2 * fabs(other.box[0] - track.box[0]) >= (
                    other.box[2] + track.box[2]
                ):
                    continue
                other_box, other_strength = corners(other.box), other.confidence * other.trust
                overlap = iou(box, other_box) * other_strength
                cover = intersection(box, other_box) / area(box) * other_strength
                if other_strength > strength:
                    near[0], near[1] = max(near[0], overlap), max(near[1], cover)
                else:
                    near[3] = max(near[3], overlap)
                # On a ground plane, the object whose box ends lower hides the other.
                if other_box.y2 > box.y2:
                    near[2] = max(near[2], cover)
    return result


def overlaps(const double[:, ::view.contiguous] boxes, const double[:, ::view.contiguous] others, bint same):
    """For each cxcywh box, its greatest IoU with, and share covered by, one of `others`: (2, N).

    If `same`, the two are one list, and a box is not compared with itself.
    """
    result = np.zeros((2, boxes.shape[0]))
    cdef double[:, ::1] out = result
    cdef Box box, other
    cdef Py_ssize_t row, column
    for row in range(boxes.shape[0]):
        box = corners(&boxes[row, 0])
        for column in range(others.shape[0]):
            other = corners(&others[column, 0])
            if intersection(box, other) > 0 and not (same and row == column):
                out[0, row] = max(out[0, row], iou(box, other))
                out[1, row] = max(out[1, row], intersection(box, other) / area(box))
    return result


def near_pairs(const double[:, ::view.contiguous] boxes, const double[:] reach, const double[:, ::view.contiguous] others):
    """Rows and columns of the cxcywh pairs of like size whose centres are within a row's reach."""
    cdef Py_ssize_t row, column, count = 0
    cdef double dx, dy, ratio
    result = np.empty((2, 8 * (boxes.shape[0] + others.shape[0])), np.int64)
    cdef long long[:, ::1] out = result
    for row in range(boxes.shape[0]):
        for column in range(others.shape[0]):
            dx, dy = boxes[row, 0] - others[column, 0], boxes[row, 1] - others[column, 1]
            if dx * dx + dy * dy > reach[row] * reach[row]:
                continue
            ratio = sqrt(boxes[row, 2] * boxes[row, 3] / (others[column, 2] * others[column, 3]))
            if 1 / 3.0 < ratio < 3:
                if count == out.shape[1]:
                    out = result = np.concatenate([result, result], axis=1)
                out[0, count], out[1, count] = row, column
                count += 1
    return result[0, :count], result[1, :count]


def paired_overlap(const double[:, ::view.contiguous] boxes, const double[:, ::view.contiguous] others):
    """(N,) the IoU of each cxcywh box with the one in the same row of `others`."""
    result = np.empty(boxes.shape[0])
    cdef double[::1] out = result
    cdef Py_ssize_t row
    for row in range(boxes.shape[0]):
        out[row] = overlap_of(&boxes[row, 0], &others[row, 0])
    return result


def is_at_edge(const double[:, ::view.contiguous] boxes, frame_shape):
    """(N, 2) whether each cxcywh box touches the frame's edge along x and along y."""
    result = np.empty((boxes.shape[0], 2), np.uint8)
    cdef unsigned char[:, ::1] out = result
    cdef double[2] frame_size = [frame_shape[1], frame_shape[0]]
    cdef Py_ssize_t row, axis
    for row in range(boxes.shape[0]):
        for axis in range(2):
            out[row, axis] = touches_edge(&boxes[row, 0], axis, frame_size)
    return result.view(np.bool_)


def wear(const double[:, ::1] values, const double[:, ::1] estimates, frame_shape):
    """How the tracks have fared since the keyframe, in sums weighted by squared confidence.

    Returns the weights' own sum, then those of: 1 - score, the change of width and the way gone,
    both in sides, having only one detection, the share that another track covers, and touching the
    frame's edge.
    """
    cdef double mass = 0, failing = 0, resized = 0, travel = 0, new = 0, covered = 0, at_edge = 0
    cdef double weight, side, cover
    cdef double[2] frame_size = [frame_shape[1], frame_shape[0]]
    cdef Box box
    cdef const Track* track
    cdef Py_ssize_t row, column, count = min(values.shape[0], estimates.shape[0])
    for row in range(count):
        track = <const Track*>&values[row, 0]
        weight, side = estimates[row, 4] ** 2, side_of(track.box)
        mass += weight
        failing += weight * (1 - track.score)
        resized += weight * fabs(track.box[2] - track.anchor[2]) / side
        travel += weight / side * (
            fabs(track.box[0] - track.anchor[0]) + fabs(track.box[1] - track.anchor[1])
        )
        new += weight * (track.hits == 1)
        box, cover = corners(track.box), 0
        for column in range(count):
            if column != row and estimates[column, 4] > COVERING_CONFIDENCE:
                cover = max(cover, intersection(box, corners(&values[column, 0])))
        covered += weight * cover / area(box)
        at_edge += weight * (
            touches_edge(track.box, 0, frame_size) or touches_edge(track.box, 1, frame_size)
        )
    return mass, failing, resized, travel, new, covered, at_edge
