# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, binding=False
"""Which tracklets may continue which, and what the model is told about each such pair."""

cimport numpy as cnp
from libc.math cimport expf, fabs, logf
from libc.string cimport memcpy
from libcpp.vector cimport vector

from fasttrack.linking.arrays cimport *
from fasttrack.linking.tracklets cimport *

from fasttrack.linking.tracklets import PATH_POINT, TRACKLET

cnp.import_array()

cdef enum:
    RIVALS = 5  # The most continuations that are weighed for one tracklet.
    WIDTH = 72

FEATURES = WIDTH
# The columns of the stage, of the overlap with the earlier one's prediction, and from pictures.
STAGE, PREDICTED_OVERLAP, PICTURE_FEATURES = 0, 13, slice(WIDTH - 8, WIDTH)

# A continuation lies within this many sides, and this many more for each second, up to a limit.
cdef double REACH = 0.8, REACH_PER_SECOND = 4, MAX_REACH = 3
# From one keyframe to the next it may lie this far, for an object's speed may not be known yet.
cdef double LEAP = 6
# One that is this many times as far as the nearest, and this many sides more, is not weighed.
cdef double RIVAL_RATIO = 2.5, RIVAL_MARGIN = 0.5
# A detection with this overlap is at a parked object's place, and the wait then counts as short.
cdef double PARKED_IOU = 0.55, PARKED_WAIT = 0.3
# So is one that lies this much inside that place with this overlap, as when it is half uncovered.
cdef double PART_INSIDE = 0.9, PART_IOU = 0.25
# An object has left if it is missed for this long, by when its own motion leaves less than this
# share of its box in the picture.
cdef double LEAVING_SECONDS = 0.4, LEFT_SHARE = 0.2
# Nothing is extrapolated for longer.
cdef double LONGEST_SECONDS = 3


cdef struct Candidate:
    long long row, column
    double distance, margin


def find_pairs(
    earlier,
    earlier_totals,
    later,
    later_totals,
    paths,
    double max_looks,
    double memory,
    double stage,
):
    """The likeliest continuations of each earlier tracklet.

    Args:
        earlier: Tracklets as seen from their last detections.
        later: Tracklets as seen from their first, in order of time.
        paths: What trackers did from the detections on, in order of origin and time.
        max_looks: How many keyframes apart the two may be.
        stage: 0 online, and above 0 for the rounds of offline linking.

    Returns:
        Rows of `earlier`, rows of `later`, and (N, `FEATURES`) features.
    """
    cdef Tracklet* tails = <Tracklet*>data_of(earlier, TRACKLET)
    cdef Tracklet* heads = <Tracklet*>data_of(later, TRACKLET)
    cdef PathPoint* points = <PathPoint*>data_of(paths, PATH_POINT)
    cdef Py_ssize_t i, row, column, head_count = len(later), point_count = len(paths)
    cdef Py_ssize_t width = min(width_of(earlier_totals), width_of(later_totals))
    cdef float* tail_looks = floats(earlier_totals)
    cdef float* head_looks = floats(later_totals)
    cdef vector[Candidate] found
    found.reserve(2 * len(earlier))
    for row in range(len(earlier)):
        if not tails[row].last.is_part:
            search(&tails[row], row, heads, head_count, points, point_count, max_looks, memory, found)
    drop_outclassed(found, head_count)
    rows, columns = new_integers(found.size()), new_integers(found.size())
    result = zeroed_matrix(found.size(), WIDTH, cnp.NPY_FLOAT32)
    cdef long long* tail_rows = integers(rows)
    cdef long long* head_rows = integers(columns)
    cdef float* out = floats(result)
    cdef Tracklet* a
    cdef Tracklet* b
    cdef Tracklet resting
    for i in range(<Py_ssize_t>found.size()):
        tail_rows[i], head_rows[i] = row, column = found[i].row, found[i].column
        a, b = &tails[row], &heads[column]
        describe_path(a, b, points, point_count, out + WIDTH - 4)
        if width and a.appearance_norm and b.appearance_norm:
            out[WIDTH - 8] = 1
            out[WIDTH - 7] = dot(tail_looks + row * width, head_looks + column * width, width) / (
                a.appearance_norm * b.appearance_norm
            )
            out[WIDTH - 6] = a.similarity and out[WIDTH - 7] - a.similarity
            out[WIDTH - 5] = b.similarity and out[WIDTH - 7] - b.similarity
        if is_back(a, b):
            resting = at_rest(a, &b.last)
            a = &resting
        out[0] = stage
        describe_geometry(a, b, out + 1)
        out += WIDTH
    return rows, columns, result


cdef void drop_outclassed(vector[Candidate]& found, Py_ssize_t head_count) noexcept nogil:
    """As `search` does for each earlier tracklet, keep the nearest rivals for each later one."""
    cdef vector[double] nearest = vector[double](head_count, LEAP)
    cdef Py_ssize_t i, kept = 0
    for i in range(<Py_ssize_t>found.size()):
        nearest[found[i].column] = min(nearest[found[i].column], found[i].distance)
    for i in range(<Py_ssize_t>found.size()):
        found[kept] = found[i]
        kept += found[i].distance <= RIVAL_RATIO * nearest[found[i].column] + found[i].margin
    found.resize(kept)


cdef inline bint is_part(const double* box, const double* whole) noexcept nogil:
    return share_in(box, corners(whole)) >= PART_INSIDE and overlap_of(box, whole) >= PART_IOU


cdef inline bint is_back(Tracklet* a, Tracklet* b) noexcept nogil:
    """Whether `b` begins where `a` was parked before it was hidden."""
    return (
        b.last.moment.time - a.last.moment.time > PARKED_WAIT
        and is_parked(a)
        and (
            overlap_of(a.rest_box, b.last.box) >= PARKED_IOU
            or is_part(b.last.box, a.rest_box)
        )
    )


cdef Tracklet at_rest(Tracklet* a, Observation* seen) noexcept nogil:
    """A parked object as it would be, had it been seen in its place a moment ago."""
    cdef Tracklet resting = a[0]
    cdef int which
    cdef Moment* now = &seen.moment
    resting.last.box = a.rest_box
    if is_part(seen.box, a.rest_box):
        resting.last.box = seen.box
    resting.last.moment.time = now.time - PARKED_WAIT
    resting.last.moment.look = max(a.last.moment.look, now.look - 2)
    for which in range(FILTERS):
        value_of(resting.last.box, filters(&resting)[which].value)
        filters(&resting)[which].rate = [0, 0, 0, 0]
    return resting


cdef inline double squared_gap(const double* a, const double* b) noexcept nogil:
    return (a[0] - b[0]) * (a[0] - b[0]) + (a[1] - b[1]) * (a[1] - b[1])


cdef inline void carry(Tracklet* tracklet, int which, double seconds, double* centre) noexcept nogil:
    """Where one filter has the centre that long past the tracklet's end."""
    cdef Filter* state = &filters(tracklet)[which]
    centre[0] = state.value[0] + state.rate[0] * seconds
    centre[1] = state.value[1] + state.rate[1] * seconds


cdef bint has_left(Tracklet* tracklet) noexcept nogil:
    cdef double[4] box = tracklet.last.box
    cdef Moment* then = &tracklet.last.moment
    carry(tracklet, MIDDLE, LEAVING_SECONDS, box)
    return share_in_view(box, then.view) < LEFT_SHARE and not then.is_widened


cdef void search(
    Tracklet* a,
    Py_ssize_t row,
    Tracklet* heads,
    Py_ssize_t count,
    PathPoint* points,
    Py_ssize_t point_count,
    double max_looks,
    double memory,
    vector[Candidate]& found,
) noexcept nogil:
    cdef Candidate[RIVALS + 1] best
    cdef PathPoint point
    cdef Tracklet* b
    cdef double[2] steady = [0, 0], nimble = [0, 0], back
    cdef double looks, seconds = 0, distance, reach = 0, ratio, look = -1
    cdef double size = a.last.box[2] * a.last.box[3]
    cdef double limit = LEAP, margin = RIVAL_MARGIN + 3 * (
        a.errors[MIDDLE] if a.hits > 1 else a.last.moment.agitation
    )
    cdef bint has_path = False, is_overdue = False
    cdef Py_ssize_t place, middle, column = 0, kept = 0, high = count
    while column < high:
        middle = (column + high) // 2
        if heads[middle].last.moment.look <= a.last.moment.look:
            column = middle + 1
        else:
            high = middle
    for column in range(column, count):
        b = &heads[column]
        looks = b.last.moment.look - a.last.moment.look
        if looks != look:
            look, seconds = looks, b.last.moment.time - a.last.moment.time
            is_overdue = looks > 1 and (
                seconds > memory or (seconds > LEAVING_SECONDS and has_left(a))
            )
            if looks > max_looks or (is_overdue and not is_parked(a)):
                break
            seconds = min(seconds, LONGEST_SECONDS)
            reach = LEAP if looks == 1 else min(REACH + REACH_PER_SECOND * seconds, MAX_REACH)
            has_path = point_on_path(points, point_count, &a.last, b.last.moment.time, &point)
            carry(a, STEADY, seconds, steady)
            carry(a, AGILE if looks == 1 else MIDDLE, seconds, nimble)
        distance = min(
            squared_gap(b.last.box, a.last.box),
            squared_gap(b.last.box, steady),
            squared_gap(b.last.box, nimble),
        )
        if b.hits > 1:
            carry(b, MIDDLE, seconds, back)
            distance = min(distance, squared_gap(a.last.box, back))
        if has_path:
            distance = min(distance, squared_gap(b.last.box, point.box))
        if distance > min(reach, limit) ** 2 * size:
            continue
        if b.last.is_part or b.last.moment.shot != a.last.moment.shot:
            continue
        ratio = b.last.box[2] * b.last.box[3] / size
        distance = sqrt(distance / size) + (sqrt(max(ratio, 1 / ratio)) - 1) / 2
        if is_back(a, b):
            distance = 0
        elif is_overdue or distance > reach:
            continue
        place = kept
        while place and best[place - 1].distance > distance:
            best[place] = best[place - 1]
            place -= 1
        best[place] = Candidate(row, column, distance, margin)
        kept, limit = min(kept + 1, RIVALS), RIVAL_RATIO * best[0].distance + margin
    for place in range(kept):
        if best[place].distance <= limit:
            found.push_back(best[place])


cdef float* describe_miss(const double* box, const double* goal, float* out) noexcept nogil:
    out[0] = overlap_of(box, goal)
    out[1] = squash(2 * (box[0] - goal[0]) / (box[2] + goal[2]))
    out[2] = squash(2 * (box[1] - goal[1]) / (box[3] + goal[3]))
    return out + 3


cdef inline double log_ratio(double a, double b) noexcept nogil:
    """Close to log(a / b) near 1, and bounded."""
    return 2 * (a - b) / (a + b)


cdef float* describe_end(
    Tracklet* end, Tracklet* other, double seconds, float* out
) noexcept nogil:
    """What one of the two tracklets expects of the other, and how far it is to be believed."""
    cdef const double* goal = other.last.box
    cdef Filter* middle = &filters(end)[MIDDLE]
    cdef double side = side_of(end.last.box)
    cdef double speed = length(middle.rate[0], middle.rate[1])
    cdef double dx = goal[0] - end.last.box[0], dy = goal[1] - end.last.box[1]
    cdef double[4] box
    cdef float[3] miss
    cdef Filter state
    cdef int which
    box = end.last.box
    for which in range(FILTERS):
        if end.hits > 1:
            # Growth is often noise, so only one filter carries it on.
            state = predicted(end, which, seconds) if which == MIDDLE else filters(end)[which]
            box[2], box[3] = expf(state.value[2]), expf(state.value[3])
            carry(end, which, seconds, box)
        if end.hits > 1 or which == 0:
            describe_miss(box, goal, miss)
        memcpy(out, miss, sizeof(miss))
        out += 3
        if which == MIDDLE:
            out[0] = share_in_view(box, other.last.moment.view)
            out += 1
    out[0] = squash(speed * seconds / side)
    out[1] = (dx * middle.rate[0] + dy * middle.rate[1]) / (
        (length(dx, dy) + 0.05 * side) * (speed + 0.1 * side)
    )
    out[2] = squash(end.errors[STEADY])
    out[3] = squash(end.errors[AGILE])
    out[4] = 1 / sqrt(end.hits)
    out[5] = end.last.level
    out[6] = end.recent_level
    out[7] = end.last.cover
    out[8] = margin_of(end.last.box, end.last.moment.view)
    out[9] = end.last.overlap
    out[10], out[11] = end.level, 1 / (1 + 2 * end.seconds)
    # A tracklet often ends on a box that is cut short, or that takes in a neighbour.
    out[12] = 2 * (filters(end)[AGILE].value[2] - filters(end)[STEADY].value[2])
    out[13] = 2 * (filters(end)[AGILE].value[3] - filters(end)[STEADY].value[3])
    return out + 14


cdef void describe_geometry(Tracklet* a, Tracklet* b, float* out) noexcept nogil:
    cdef double seconds = clip(b.last.moment.time - a.last.moment.time, 0.005, LONGEST_SECONDS)
    cdef double side = (side_of(a.last.box) + side_of(b.last.box)) / 2
    cdef Filter* past = &filters(a)[STEADY]
    cdef Filter* future = &filters(b)[STEADY]
    cdef const double* leaving = filters(a)[MIDDLE].rate
    cdef const double* arriving = filters(b)[MIDDLE].rate
    out[0] = logf(seconds)
    out[1] = logf(min(b.last.moment.look - a.last.moment.look, 100.0))
    out[2] = squash(b.last.moment.agitation)
    out[3] = squash(log_ratio(a.last.box[2], b.last.box[2]))
    out[4] = squash(log_ratio(a.last.box[3], b.last.box[3]))
    out[5] = b.last.class_id != a.classes[0] and b.classes[0] != a.last.class_id
    out = describe_miss(a.last.box, b.last.box, out + 6)
    out = describe_end(a, b, seconds, out)
    out = describe_end(b, a, seconds, out)
    out[0] = squash(past.value[2] - future.value[2])
    out[1] = squash(past.value[3] - future.value[3])
    # The later tracklet runs backwards, so equal velocities have opposite signs.
    out[2] = squash(length(leaving[0] + arriving[0], leaving[1] + arriving[1]) * seconds / side)
    out[3] = squash(min(a.last.spacing, b.last.spacing))
    out[4] = squash(
        (a.last.box[1] + a.last.box[3] / 2 - b.last.box[1] - b.last.box[3] / 2) / a.last.box[3]
    )
    out[5] = squash(
        (a.last.box[1] - a.last.box[3] / 2 - b.last.box[1] + b.last.box[3] / 2) / a.last.box[3]
    )


cdef void describe_path(
    Tracklet* a, Tracklet* b, PathPoint* points, Py_ssize_t count, float* out
) noexcept nogil:
    cdef PathPoint point
    if point_on_path(points, count, &a.last, b.last.moment.time, &point):
        out[0], out[1] = 1, point.trust
        out[2] = overlap_of(point.box, b.last.box)
        out[3] = squash(sqrt(squared_gap(b.last.box, point.box)) / side_of(point.box))
