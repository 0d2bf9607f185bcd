# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, binding=False
"""An object's box at any time, from the detections before it and, if there are any, after it.

There are five guesses: the straight line between the two nearest detections; three Kalman
smoothers, each a forward and a backward filter fused; and the tracker's path, bent to meet the next
detection. The model weighs them, and says how well the result is likely to fit a real object.
"""

import numpy as np

cimport numpy as cnp
from libc.math cimport expf, fabs, logf
from libc.string cimport memcpy, memset
from libcpp.vector cimport vector

from fasttrack.linking.arrays cimport *
from fasttrack.linking.tracklets cimport *

from fasttrack.linking.tracklets import MOMENT, OBSERVATION, PATH_POINT, TRACKLET

cnp.import_array()

FEATURES, PICTURE_FEATURES = WIDTH, slice(WIDTH - 8, WIDTH)
# The model's outputs: the quality's logit, then the guesses' logits for x, for y and for the size.
OUTPUTS = 1 + 3 * GUESSES

# Once a keyframe has missed an object, its box is guessed for at most this long.
cdef double COAST_SECONDS = 1.0
# Only where nothing moves are keyframes further apart than this.
cdef double LONGEST_PERIOD = 0.7
# Paths store their times less exactly, but to within this.
cdef double CLOCK_ERROR = 2e-3
# No filter moves a detection by more than this share of its size, as it would at a bounce.
cdef double MAX_CORRECTION = 0.2
# A detector whose box reaches this share of its size past the edge does not cut boxes; nor do we.
cdef double OVERHANG = 0.05, UNLIMITED = 1e9


PLACE = np.dtype(
    [
        *[(name, "f8") for name in ("track", "frame", "position", "source")],
        *[(name, "f8") for name in ("confidence", "is_detected", "is_bridged", "is_missed", "score")],
        ("box", "f8", (4,)),
        ("level", "f8"),
        ("support", "f8"),
        ("limits", "f8", (4,)),
        ("guesses", "f8", (GUESSES, 4)),
        ("features", "f4", (WIDTH,)),
    ]
)
assert PLACE.itemsize == sizeof(Place)


cdef struct Paths:
    PathPoint* points
    Py_ssize_t count


cdef by_frame(vector[Place]& places, Py_ssize_t frames):
    """The places as a table in order of frame, by a counting sort."""
    table = np.empty(places.size(), PLACE)
    cdef Place* out = <Place*>cnp.PyArray_DATA(table)
    cdef vector[Py_ssize_t] starts = vector[Py_ssize_t](frames + 1, 0)
    cdef Py_ssize_t row, frame
    for row in range(len(table)):
        starts[<Py_ssize_t>places[row].frame + 1] += 1
    for frame in range(frames):
        starts[frame + 1] += starts[frame]
    for row in range(len(table)):
        frame = <Py_ssize_t>places[row].frame
        out[starts[frame]] = places[row]
        starts[frame] += 1
    compare_places(out, len(table))
    return table


cdef void fuse(Filter* past, Filter* future, double* out) noexcept nogil:
    """The two-filter smoother: x = x_p + P_p (P_p + P_f)⁻¹ (x_f - x_p). `future` runs backwards."""
    cdef double a = past.variance + future.variance, b = past.covariance - future.covariance
    cdef double d = past.rate_variance + future.rate_variance
    cdef double determinant = max(a * d - b * b, 1e-30)
    cdef double gain = (past.variance * d - past.covariance * b) / determinant
    cdef double rate_gain = (past.covariance * a - past.variance * b) / determinant
    cdef int axis
    for axis in range(4):
        out[axis] = past.value[axis] + gain * (future.value[axis] - past.value[axis])
        out[axis] -= rate_gain * (future.rate[axis] + past.rate[axis])
    for axis in range(2, 4):
        out[axis] = clip(
            out[axis],
            min(past.value[axis], future.value[axis]) - 0.5,
            max(past.value[axis], future.value[axis]) + 0.5,
        )


cdef inline double seconds_to(Tracklet* end, Moment* now) noexcept nogil:
    return fabs(now.time - end.last.moment.time)


cdef inline double share_between(
    Tracklet* before, Tracklet* after, Moment* now
) noexcept nogil:
    return seconds_to(before, now) / (after.last.moment.time - before.last.moment.time)


cdef void guess(
    Tracklet* before, Tracklet* after, Moment* now, Place* place
) noexcept nogil:
    cdef Tracklet* only = after if before == NULL else before
    cdef Filter past, future
    cdef double[4] goal
    cdef double reach
    cdef int which, axis
    value_of(only.last.box, place.guesses[LINE])
    for which in range(FILTERS):
        past = predicted(only, which, seconds_to(only, now))
        place.guesses[which] = past.value
        if before != NULL and after != NULL:
            future = predicted(after, which, seconds_to(after, now))
            fuse(&past, &future, place.guesses[which])
    if before != NULL and after != NULL:
        value_of(after.last.box, goal)
        for axis in range(4):
            place.guesses[LINE][axis] += share_between(before, after, now) * (
                goal[axis] - place.guesses[LINE][axis]
            )
    if seconds_to(only, now) == 0:
        for which in range(FILTERS):
            for axis in range(4):
                reach = MAX_CORRECTION * (only.last.box[axis + 2] if axis < 2 else 2)
                place.guesses[which][axis] = clip(
                    place.guesses[which][axis],
                    place.guesses[LINE][axis] - reach,
                    place.guesses[LINE][axis] + reach,
                )
    place.guesses[PATH] = place.guesses[MIDDLE]


cdef void follow_path(
    Tracklet* before, Tracklet* after, Moment* now, PathPoint* point, PathPoint* end, Place* place
) noexcept nogil:
    """`point` is where the tracker is now, and `end` where it was on the next detection's frame."""
    cdef float* out = &place.features[WIDTH - 8]
    cdef double[4] reached, goal
    cdef int axis
    value_of(point.box, place.guesses[PATH])
    place.score = point.score
    out[0], out[1], out[2] = 1, point.score, point.trust
    if end != NULL:
        value_of(end.box, reached)
        value_of(after.last.box, goal)
        out[3], out[4] = 1, overlap_of(end.box, after.last.box)
        for axis in range(4):
            place.guesses[PATH][axis] += share_between(before, after, now) * (
                goal[axis] - reached[axis]
            )
    describe_offset(place.guesses[PATH], place.guesses[MIDDLE], point.box, out + 5)


cdef float* describe_offset(
    const double* value, const double* middle, const double* box, float* out
) noexcept nogil:
    out[0] = squash((value[0] - middle[0]) / box[2])
    out[1] = squash((value[1] - middle[1]) / box[3])
    out[2] = squash(fabs(value[2] - middle[2]) + fabs(value[3] - middle[3]))
    return out + 3


cdef float* describe_side(Tracklet* end, Moment* now, float* out) noexcept nogil:
    """One of the two runs of detections around a frame. Zeros stand for none."""
    if end == NULL:
        return out + 11
    out[0] = 1 / sqrt(end.hits)
    out[1] = squash(seconds_to(end, now))
    out[2] = logf(1 + min(fabs(now.look - end.last.moment.look), 30.0))
    out[3] = end.last.level
    out[4] = end.recent_level
    out[5] = end.last.cover
    out[6] = end.last.overlap
    out[7] = squash(end.errors[STEADY])
    out[8] = squash(end.errors[AGILE])
    out[9] = margin_of(end.last.box, end.last.moment.view)
    out[10] = squash(
        length(filters(end)[MIDDLE].rate[0], filters(end)[MIDDLE].rate[1]) / side_of(end.last.box) / 3
    )
    return out + 11


cdef void estimate(
    Tracklet* before,
    Tracklet* after,
    Tracklet* whole,
    Moment* now,
    Paths paths,
    double future_looks,
    const double* view,
    Place* place,
) noexcept nogil:
    """`whole` sums up all the object's detections. `future_looks` is negative online.

    `view` is the picture's xyxy in its own pixels.
    """
    cdef Tracklet* nearest = before
    cdef float* out = place.features
    cdef double* box = place.box
    cdef PathPoint point, end
    cdef Tracklet past, future
    if before == NULL or (after != NULL and seconds_to(after, now) < seconds_to(before, now)):
        nearest = after
    memset(place, 0, sizeof(Place))
    place.is_detected = place.score = nearest.last.moment.time == now.time
    cdef bint has_path = before != NULL and not place.is_detected and point_on_path(
        paths.points, paths.count, &before.last, now.time, &point
    )
    cdef bint has_end = has_path and after != NULL and point_on_path(
        paths.points, paths.count, &before.last, after.last.moment.time, &end
    )
    # Time in which nothing in the box changed does not count, however long a camera is idle. If
    # that is all the time since the detection, the detector would say the same again.
    cdef bint is_as_detected = place.is_detected > 0
    if has_path and point.rest > 0:
        past, place.score = before[0], point.score
        past.last.moment.time += point.rest
        if past.last.moment.time > now.time - CLOCK_ERROR:
            past.last.moment.time = now.time
            is_as_detected, has_path = now.look == before.last.moment.look, False
        nearest, before = &past if nearest == before or not has_path else nearest, &past
    if after != NULL and before != NULL and after.last.moment.look - before.last.moment.look == 1:
        future = after[0]
        future.last.moment.time = min(after.last.moment.time, now.time + LONGEST_PERIOD)
        nearest, after = &future if nearest == after else nearest, &future
    guess(before, after, now, place)
    if has_path:
        follow_path(before, after, now, &point, &end if has_end else NULL, place)
    place.source, place.confidence = nearest.last.serial, nearest.last.fused
    place.position, place.is_bridged = now.position, before != NULL and after != NULL
    place.is_missed = after == NULL and now.look != before.last.moment.look
    memcpy(place.limits, view, sizeof(place.limits))
    if margin_of(nearest.last.box, nearest.last.moment.view) < -OVERHANG:
        place.limits = [-UNLIMITED, -UNLIMITED, UNLIMITED, UNLIMITED]
    box_of(place.guesses[PATH], box)
    out[0], out[1] = future_looks >= 0, clip(future_looks, 0, 2)
    out[2], out[3] = is_as_detected, logf(clip(now.period or 0.1, 0.01, LONGEST_PERIOD))
    out[4], out[5] = squash(now.agitation), 1 / (1 + nearest.last.age)
    out[6], out[7] = share_in_view(box, now.view), margin_of(box, now.view)
    out[8], out[9] = logf(min(whole.hits, 200.0)), whole.hits / whole.looks
    out[10], out[11], out[12] = whole.level, whole.rank, whole.nesting
    out[13], out[14] = nearest.last.rank, nearest.last.nesting
    place.level = whole.level
    place.support = nearest.recent_level * sqrt(min(whole.hits, 25.0)) / (
        1 + fabs(now.look - nearest.last.moment.look) + seconds_to(nearest, now)
    )
    out = describe_side(after, now, describe_side(before, now, out + 17))
    out = describe_offset(place.guesses[STEADY], place.guesses[MIDDLE], box, out)
    out = describe_offset(place.guesses[AGILE], place.guesses[MIDDLE], box, out)
    describe_offset(place.guesses[LINE], place.guesses[MIDDLE], box, out)


cdef void compare_places(Place* places, Py_ssize_t count) noexcept nogil:
    """Note how far each place is hidden by another on its frame, or doubles a firmer one."""
    cdef Py_ssize_t row, other
    cdef Place* a
    cdef Place* b
    cdef Place* weaker
    cdef double common, size, other_size
    for row in range(count):
        a = &places[row]
        for other in range(row + 1, count):
            b = &places[other]
            if b.position != a.position:
                break
            if 2 * fabs(a.box[0] - b.box[0]) >= a.box[2] + b.box[2]:
                continue
            common = intersection(corners(a.box), corners(b.box))
            size, other_size = a.box[2] * a.box[3], b.box[2] * b.box[3]
            a.features[HIDDEN] = max(a.features[HIDDEN], common / size * b.level)
            b.features[HIDDEN] = max(b.features[HIDDEN], common / other_size * a.level)
            weaker = b if b.support <= a.support else a
            weaker.features[DOUBLED] = max(
                weaker.features[DOUBLED], common / (size + other_size - common)
            )


cdef inline bint may_coast(Tracklet* end, Moment* now) noexcept nogil:
    return now.shot == end.last.moment.shot and (
        now.look == end.last.moment.look or seconds_to(end, now) <= COAST_SECONDS
    )


def present_places(tracklets, moment, paths):
    """A `PLACE` on the latest frame for each tracklet that may be in view, from the past alone."""
    cdef Tracklet* table = <Tracklet*>data_of(tracklets, TRACKLET)
    cdef Moment* now = <Moment*>data_of(moment, MOMENT)
    cdef Paths known = Paths(<PathPoint*>data_of(paths, PATH_POINT), len(paths))
    result = new_table(len(tracklets), PLACE)
    cdef Place* places = <Place*>cnp.PyArray_DATA(result)
    cdef Py_ssize_t row, count = 0
    for row in range(len(tracklets)):
        if may_coast(&table[row], now) and not table[row].last.is_part:
            estimate(&table[row], NULL, &table[row], now, known, -1, now.view, &places[count])
            places[count].track = row
            count += 1
    compare_places(places, count)
    return result[:count]


def smoothed_places(
    beginnings,
    wholes,
    observations,
    const long long[::1] order,
    const long long[::1] edges,
    moments,
    const double[:, :] views,
    const double[:, ::1] to_picture,
    paths,
    double longest_hole,
):
    """A `PLACE` for each track on each of the first moments on which it may be in view.

    They come in order of frame.

    Args:
        beginnings: Each track up to the first moment; zeroed if it begins later.
        wholes: Each track up to its last observation.
        order, edges: The observations of track i are ``order[edges[i]:edges[i + 1]]``.
        views, to_picture: For those moments, the picture's xyxy and the map from the scene to it.
        longest_hole: A longer stretch in which keyframes missed the object is not filled.
    """
    cdef Tracklet* first = <Tracklet*>data_of(beginnings, TRACKLET)
    cdef Tracklet* whole = <Tracklet*>data_of(wholes, TRACKLET)
    cdef Observation* seen = <Observation*>data_of(observations, OBSERVATION)
    cdef Moment* times = <Moment*>data_of(moments, MOMENT)
    cdef Paths known = Paths(<PathPoint*>data_of(paths, PATH_POINT), len(paths))
    cdef double last_look = times[len(moments) - 1].look
    cdef vector[Place] places
    cdef vector[Tracklet] futures
    cdef Tracklet past
    cdef Tracklet* before
    cdef Tracklet* after
    cdef Moment* now
    cdef Py_ssize_t track, count, i, frame, which
    for track in range(len(wholes)):
        count, past = edges[track + 1] - edges[track], first[track]
        futures.resize(count)
        for i in reversed(range(count)):
            if i == count - 1:
                start(&futures[i], &seen[order[edges[track] + i]])
            else:
                futures[i] = futures[i + 1]
                extend(&futures[i], &seen[order[edges[track] + i]])
        i = 0
        for frame in range(views.shape[0]):
            now = &times[frame]
            if i < count and futures[i].last.moment.time <= now.time:
                if past.hits:
                    extend(&past, &futures[i].last)
                else:
                    start(&past, &futures[i].last)
                i += 1
            before, after = &past if past.hits else NULL, &futures[i] if i < count else NULL
            if now.shot != whole[track].last.moment.shot:
                continue
            if before == NULL or after == NULL or not is_bridged(before, after, longest_hole):
                if before != NULL and may_coast(before, now):
                    after = NULL
                elif after != NULL and seconds_to(after, now) <= COAST_SECONDS:
                    before = NULL
                elif after == NULL:
                    break
                else:
                    continue
            places.resize(places.size() + 1)
            estimate(
                before,
                after,
                &whole[track],
                now,
                known,
                last_look - whole[track].last.moment.look,
                &views[frame, 0],
                &places.back(),
            )
            places.back().track, places.back().frame = track, frame
            for which in range(GUESSES):
                move_value(places.back().guesses[which], &to_picture[frame, 0])
    return by_frame(places, views.shape[0])


cdef inline bint is_bridged(Tracklet* before, Tracklet* after, double longest) noexcept:
    return (
        after.last.moment.look - before.last.moment.look == 1
        or after.last.moment.time - before.last.moment.time <= longest
    )


def settle(places, answers):
    """(N, 5) the cxcywh that the model's (N, `OUTPUTS`) answers make of the guesses, and quality."""
    cdef Place* table = <Place*>data_of(places, PLACE)
    cdef float* outputs = floats(answers)
    result = zeroed_matrix(len(answers), 5, cnp.NPY_FLOAT64)
    cdef double* out = <double*>cnp.PyArray_DATA(result)
    cdef float[GUESSES] weights
    cdef const float* logits
    cdef float total = 1, highest
    cdef double[4] value
    cdef Py_ssize_t row, axis, which
    for row in range(len(answers)):
        for axis in range(4):
            if axis < 3:
                logits, total = outputs + 1 + GUESSES * axis, 0
                highest = max(logits[0], logits[1], logits[2], logits[3], logits[4])
                for which in range(GUESSES):
                    weights[which] = expf(logits[which] - highest)
                    total += weights[which]
            value[axis] = 0
            for which in range(GUESSES):
                value[axis] += weights[which] / <double>total * table[row].guesses[which][axis]
        box_of(value, out + 5 * row)
        out[5 * row + 4] = 1 / (1 + expf(-outputs[0]))
        outputs += 1 + 3 * GUESSES
    return result
