# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, binding=False
"""A tracklet sums up a run of detections as seen from one of its ends.

Tables are NumPy arrays of the structs in tracklets.pxd. A camera motion is a row-major 2x3 matrix.
"""

import numpy as np

cimport numpy as cnp
from cython cimport view
from libc.math cimport INFINITY
from libc.string cimport memcpy, memset

from fasttrack.linking.arrays cimport *

cnp.import_array()

cdef Moment _moment
cdef Observation _observation
cdef Tracklet _tracklet
cdef PathPoint _point
MOMENT = np.asarray(<Moment[:1]>&_moment).dtype
OBSERVATION = np.asarray(<Observation[:1]>&_observation).dtype
TRACKLET = np.asarray(<Tracklet[:1]>&_tracklet).dtype
PATH_POINT = np.asarray(<PathPoint[:1]>&_point).dtype

# The filters' white acceleration in sides²/s³: from a walker's to a dancer's.
cdef double[FILTERS] ACCELERATION = [0.002, 0.3, 10.0]
# A sure detection's variance in sides², and how many times more the weakest one adds.
cdef double NOISE = 0.0016, WEAK_NOISE = 6
# A detector's errors last a while, so for each filter the detections of this time count as one.
cdef double[FILTERS] ERROR_SECONDS = [0.4, 0.1, 0.0]
# The variance of a newcomer's speed, in sides²/s².
cdef double[FILTERS] FIRST_RATE_VARIANCE = [1.0, 9.0, 400.0]
# A prediction changes the logarithm of a size by no more than this.
cdef double MAX_GROWTH = 0.5
# Running means of a tracklet follow its last few detections, and appearance its last seconds.
cdef double RECENT_RATE = 0.15, APPEARANCE_SECONDS = 1.5
# A confidence counts towards the peak as a mean over about this long.
cdef double SUSTAINED_SECONDS = 0.5
# An object whose box has kept this overlap with one place for this long is parked there. It stays
# so while this share of its box is in that place, as when something slowly covers it.
cdef double REST_IOU = 0.75, PARKED_SECONDS = 1.0, REST_SHARE = 0.85
# The id of a parked object waits at its place for this long.
cdef double PARKED_MEMORY = 600
# A tracklet is given up once it has been missed this many times for each of its detections.
cdef double MISSES_PER_HIT = 6


cdef inline double noise_of(Observation* seen, int which, double seconds) noexcept nogil:
    """The variance of a detection that comes this long after another."""
    cdef double noise = NOISE * (1 + WEAK_NOISE * (1 - seen.level) * (1 - seen.level))
    return noise * clip(ERROR_SECONDS[which] / max(seconds, 1e-6), 1, 30)


cdef void start(Tracklet* tracklet, Observation* seen) noexcept nogil:
    cdef int which
    memset(tracklet, 0, sizeof(Tracklet))
    tracklet.last = seen[0]
    value_of(seen.box, filters(tracklet)[0].value)
    for which in range(FILTERS):
        filters(tracklet)[which] = filters(tracklet)[0]
    for which in range(FILTERS):
        filters(tracklet)[which].variance = noise_of(seen, which, seen.moment.period or 1)
        filters(tracklet)[which].rate_variance = FIRST_RATE_VARIANCE[which]
    tracklet.hits = tracklet.looks = 1
    tracklet.level = tracklet.recent_level = tracklet.peak_level = tracklet.votes[0] = seen.level
    tracklet.rank, tracklet.nesting, tracklet.peak = seen.rank, seen.nesting, seen.confidence
    tracklet.sustained, tracklet.sustained_level = seen.confidence, seen.level
    tracklet.classes[0] = tracklet.classes[1] = seen.class_id
    tracklet.rest_box = seen.box


cdef Filter predicted(Tracklet* tracklet, int which, double seconds) noexcept nogil:
    """One filter's state that long after the tracklet's end; before it, if it runs backwards."""
    cdef Filter state = filters(tracklet)[which]
    cdef double noise = ACCELERATION[which] * seconds
    cdef int axis
    for axis in range(2):
        state.value[axis] += state.rate[axis] * seconds
        state.value[axis + 2] += clip(state.rate[axis + 2] * seconds, -MAX_GROWTH, MAX_GROWTH)
    state.variance += seconds * (2 * state.covariance + seconds * (state.rate_variance + noise / 3))
    state.covariance += seconds * (state.rate_variance + noise / 2)
    state.rate_variance += noise
    return state


cdef void extend(Tracklet* tracklet, Observation* seen) noexcept nogil:
    cdef double seconds = fabs(seen.moment.time - tracklet.last.moment.time)
    cdef double side = side_of(seen.box), rate = max(1 / tracklet.hits, RECENT_RATE)
    cdef double gain, rate_gain, error
    cdef double[4] value
    cdef Filter state
    cdef int which, axis
    value_of(seen.box, value)
    for which in range(FILTERS):
        state = predicted(tracklet, which, seconds)
        error = length(value[0] - state.value[0], value[1] - state.value[1]) / side
        tracklet.errors[which] += rate * (min(error, 2.0) - tracklet.errors[which])
        gain = state.variance / (state.variance + noise_of(seen, which, seconds))
        rate_gain = gain * state.covariance / state.variance
        for axis in range(4):
            state.rate[axis] += rate_gain * (value[axis] - state.value[axis])
            state.value[axis] += gain * (value[axis] - state.value[axis])
        state.rate_variance = max(state.rate_variance - rate_gain * state.covariance, 1e-9)
        state.variance *= 1 - gain
        state.covariance *= 1 - gain
        filters(tracklet)[which] = state
    tracklet.hits += 1
    tracklet.seconds += seconds
    tracklet.looks += fabs(seen.moment.look - tracklet.last.moment.look)
    tracklet.level += (seen.level - tracklet.level) / tracklet.hits
    tracklet.rank += (seen.rank - tracklet.rank) / tracklet.hits
    tracklet.nesting += (seen.nesting - tracklet.nesting) / tracklet.hits
    tracklet.recent_level += max(1 / tracklet.hits, 2 * RECENT_RATE) * (
        seen.level - tracklet.recent_level
    )
    note_confidence(tracklet, seen, seconds)
    vote(tracklet.classes, tracklet.votes, seen.class_id, seen.level)
    note_rest(tracklet, seen.box, seconds)
    tracklet.last = seen[0]


cdef void note_confidence(Tracklet* tracklet, Observation* seen, double seconds) noexcept nogil:
    """The peak is that of a running mean, or else more calls would give a weak object more luck."""
    cdef double rate = clip(seconds / SUSTAINED_SECONDS, 1 / tracklet.hits, 1)
    tracklet.sustained += rate * (seen.confidence - tracklet.sustained)
    tracklet.sustained_level += rate * (seen.level - tracklet.sustained_level)
    if tracklet.seconds < SUSTAINED_SECONDS:
        tracklet.peak = tracklet.peak_level = -INFINITY
    tracklet.peak = max(tracklet.peak, tracklet.sustained)
    tracklet.peak_level = max(tracklet.peak_level, tracklet.sustained_level)


cdef void note_rest(Tracklet* tracklet, const double* box, double seconds) noexcept nogil:
    if overlap_of(box, tracklet.rest_box) >= REST_IOU:
        tracklet.rest_seconds += seconds
    elif not (is_parked(tracklet) and share_in(box, corners(tracklet.rest_box)) >= REST_SHARE):
        tracklet.rest_seconds = 0
        memcpy(tracklet.rest_box, box, sizeof(tracklet.rest_box))


cdef bint is_parked(Tracklet* tracklet) noexcept nogil:
    """A box that shrinks at the picture's edge is leaving, however long it stood there."""
    return tracklet.rest_seconds + tracklet.last.rest >= PARKED_SECONDS and (
        margin_of(tracklet.rest_box, tracklet.last.moment.view) > 0.02
        or overlap_of(tracklet.last.box, tracklet.rest_box) >= REST_IOU
    )


cdef void take_in(
    Tracklet* tracklet, float* total, Observation* seen, const float* looks, Py_ssize_t width
) noexcept nogil:
    """Extend a tracklet, or start one that has no hits, and add to the sum of its appearances."""
    cdef double seconds = tracklet.hits and fabs(seen.moment.time - tracklet.last.moment.time)
    cdef float fade = 1 / (1 + min(seconds, 1.0) / APPEARANCE_SECONDS)
    cdef float weight = seen.level * (1 - 0.8 * seen.cover) * (1 - 0.8 * seen.cover) + 1e-3
    cdef double similarity
    cdef Py_ssize_t i
    if tracklet.hits:
        extend(tracklet, seen)
    else:
        start(tracklet, seen)
    if not (seen.has_appearance and width):
        return
    if tracklet.appearance_norm:
        similarity = dot(total, looks, width) / tracklet.appearance_norm
        tracklet.similarity += (
            (2 * RECENT_RATE if tracklet.similarity else 1) * (similarity - tracklet.similarity)
        )
    for i in range(width):
        total[i] = fade * total[i] + weight * looks[i]
    tracklet.appearance_norm = sqrt(dot(total, total, width))


def absorb(tracklets, totals, observations, appearances, rows, columns):
    """Add observation ``columns[i]`` to tracklet ``rows[i]``, in order, unless that row is -1.

    A zeroed tracklet is started. Without `columns`, the observations come in their own order.
    """
    cdef Tracklet* table = <Tracklet*>data_of(tracklets, TRACKLET)
    cdef Observation* seen = <Observation*>data_of(observations, OBSERVATION)
    cdef float* sums = floats(totals)
    cdef float* looks = floats(appearances)
    cdef long long* owners = integers(rows)
    cdef long long* order = NULL
    if columns is not None:
        order = integers(columns)
    cdef Py_ssize_t i, row, column, width = min(width_of(totals), width_of(appearances))
    for i in range(len(rows)):
        row, column = owners[i], i if order == NULL else order[i]
        if row >= 0:
            take_in(&table[row], sums + row * width, &seen[column], looks + column * width, width)


def started(observations, appearances):
    """A tracklet for each observation alone, and its appearance."""
    cdef Observation* seen = <Observation*>data_of(observations, OBSERVATION)
    cdef float* looks = floats(appearances)
    cdef Py_ssize_t row, count = len(observations), width = width_of(appearances)
    tracklets, totals = new_table(count, TRACKLET), zeroed_matrix(count, width, cnp.NPY_FLOAT32)
    cdef Tracklet* table = <Tracklet*>cnp.PyArray_DATA(tracklets)
    cdef float* sums = floats(totals)
    for row in range(count):
        table[row].hits = 0
        take_in(&table[row], sums + row * width, &seen[row], looks + row * width, width)
    return tracklets, totals


cdef bint may_return(Tracklet* tracklet, Moment* now, double memory) noexcept nogil:
    cdef double seconds = now.time - tracklet.last.moment.time
    cdef double misses = now.look - tracklet.last.moment.look
    if tracklet.last.is_part:
        return False
    if misses == 0 or (is_parked(tracklet) and seconds <= PARKED_MEMORY):
        return True
    return seconds <= memory and misses <= MISSES_PER_HIT * tracklet.hits


def surviving(tracklets, moment, double memory):
    """The rows of the tracklets that a later detection may still continue."""
    cdef Tracklet* table = <Tracklet*>data_of(tracklets, TRACKLET)
    cdef Moment* now = <Moment*>data_of(moment, MOMENT)
    result = np.empty(len(tracklets), np.int64)
    cdef long long* rows = <long long*>cnp.PyArray_DATA(result)
    cdef Py_ssize_t row, count = 0
    for row in range(len(tracklets)):
        rows[count] = row
        count += may_return(&table[row], now, memory)
    return result[:count]


def regroup(tracklets, totals, Py_ssize_t seen_count, rows, columns, chosen, moment, double memory):
    """Make room for one keyframe's observations. In the `chosen` pairs, that in `columns` continues
    the tracklet in `rows`.

    Returns:
        The tracklets that go on, then a zeroed one for each other observation; their appearances;
        the old row of each, or -1; and the new row for each observation.
    """
    cdef Tracklet* old = <Tracklet*>data_of(tracklets, TRACKLET)
    cdef Moment* now = <Moment*>data_of(moment, MOMENT)
    cdef Py_ssize_t i, row, count = 0, old_count = len(tracklets)
    cdef Py_ssize_t most = old_count + seen_count - len(chosen), width = width_of(totals)
    cdef long long* earlier = integers(rows)
    cdef long long* later = integers(columns)
    cdef float* old_totals = floats(totals)
    table, sums = new_table(most, TRACKLET), zeroed_matrix(most, width, cnp.NPY_FLOAT32)
    numbers = new_integers(most + seen_count + old_count)
    memset(cnp.PyArray_DATA(numbers), 255, len(numbers) * sizeof(long long))  # -1 throughout.
    cdef Tracklet* new = <Tracklet*>cnp.PyArray_DATA(table)
    cdef float* new_totals = <float*>cnp.PyArray_DATA(sums)
    cdef long long* sources = <long long*>cnp.PyArray_DATA(numbers)
    cdef long long* owners = sources + most
    cdef long long* partners = owners + seen_count
    for i in integers(chosen)[:len(chosen)]:
        partners[earlier[i]] = later[i]
    for row in range(old_count):
        if partners[row] < 0 and not may_return(&old[row], now, memory):
            continue
        new[count], sources[count] = old[row], row
        memcpy(new_totals + count * width, old_totals + row * width, width * sizeof(float))
        if partners[row] >= 0:
            owners[partners[row]] = count
        count += 1
    for i in range(seen_count):
        if owners[i] < 0:
            memset(&new[count], 0, sizeof(Tracklet))
            owners[i] = count
            count += 1
    return table[:count], sums[:count], numbers[:count], numbers[most : most + seen_count]


cdef inline void turn(double* point, const double* motion, double shift) noexcept nogil:
    point[0], point[1] = (
        motion[0] * point[0] + motion[1] * point[1] + shift * motion[2],
        motion[3] * point[0] + motion[4] * point[1] + shift * motion[5],
    )


cdef inline void move_box(double* box, const double* motion) noexcept nogil:
    turn(box, motion, 1)
    box[2] *= length(motion[0], motion[3])
    box[3] *= length(motion[1], motion[4])


cdef void move_value(double* value, const double* motion) noexcept nogil:
    turn(value, motion, 1)
    if motion[0] != 1 or motion[4] != 1:
        value[2] += log(length(motion[0], motion[3]))
        value[3] += log(length(motion[1], motion[4]))


cdef void move_view(double* view, const double* anchor, const double* motion) noexcept nogil:
    """The view stays upright, and keeps its distances from the point `anchor`."""
    cdef double[2] moved = [anchor[0], anchor[1]]
    cdef int i
    turn(moved, motion, 1)
    for i in range(4):
        view[i] = moved[i % 2] + (view[i] - anchor[i % 2]) * length(motion[i % 2], motion[3 + i % 2])


cdef void move_observation(Observation* seen, const double* motion) noexcept nogil:
    move_view(seen.moment.view, seen.box, motion)
    move_box(seen.box, motion)


def move_tracklets(tracklets, const double[::1] motion, double shot):
    """Apply one camera motion to the tracklets of a shot."""
    cdef Tracklet* table = <Tracklet*>data_of(tracklets, TRACKLET)
    cdef Py_ssize_t row, which
    for row in range(len(tracklets)):
        if table[row].last.moment.shot != shot:
            continue
        move_observation(&table[row].last, &motion[0])
        move_box(table[row].rest_box, &motion[0])
        for which in range(FILTERS):
            move_value(filters(&table[row])[which].value, &motion[0])
            turn(filters(&table[row])[which].rate, &motion[0], 0)


def move_observations(observations, const double[:, ::1] motions):
    """Apply each row of (N, 6) motions to the same row of the observations."""
    cdef Observation* seen = <Observation*>data_of(observations, OBSERVATION)
    cdef Py_ssize_t row
    for row in range(len(observations)):
        move_observation(&seen[row], &motions[row, 0])


def move_boxes(double[:, ::view.contiguous] boxes, const double[:, ::view.contiguous] motions):
    """Apply each row of (N, 6) motions to the same row of (N, 4) boxes."""
    cdef Py_ssize_t row
    for row in range(boxes.shape[0]):
        move_box(&boxes[row, 0], &motions[row, 0])


cdef Py_ssize_t first_from(
    PathPoint* paths, Py_ssize_t count, double origin, double time
) noexcept nogil:
    """The first point that is not before this origin and time. Paths are in order of both."""
    cdef Py_ssize_t middle, low = 0, high = count
    while low < high:
        middle = (low + high) // 2
        if paths[middle].origin < origin or (
            paths[middle].origin == origin and paths[middle].time < time
        ):
            low = middle + 1
        else:
            high = middle
    return low


def note_rests(table, paths):
    """Tell each observation, or each tracklet's last, for how long its tracker saw it stand."""
    cdef char* rows = <char*>data_of(table, OBSERVATION if table.dtype == OBSERVATION else TRACKLET)
    cdef PathPoint* points = <PathPoint*>data_of(paths, PATH_POINT)
    cdef Py_ssize_t row, last, count = len(paths), size = table.itemsize
    cdef Observation* seen
    for row in range(len(table)):
        seen = <Observation*>(rows + row * size)
        last = first_from(points, count, seen.serial, INFINITY) - 1
        if last >= 0 and points[last].origin == seen.serial:
            seen.rest = max(seen.rest, points[last].rest)


cdef bint point_on_path(
    PathPoint* paths, Py_ssize_t count, Observation* origin, double time, PathPoint* out
) noexcept nogil:
    """Where the tracker that started on `origin` was at `time`, if it ran until then."""
    cdef Py_ssize_t axis, low = first_from(paths, count, origin.serial, time)
    if low == count or paths[low].origin != origin.serial:
        return False
    out[0] = paths[low]
    cdef bint is_first = low == 0 or paths[low - 1].origin != origin.serial
    cdef const double* before = origin.box
    cdef double since = origin.moment.time
    if not is_first:
        before, since = paths[low - 1].box, paths[low - 1].time
    if out.time > time:
        for axis in range(4):
            out.box[axis] += (out.time - time) / (out.time - since) * (before[axis] - out.box[axis])
    return True
