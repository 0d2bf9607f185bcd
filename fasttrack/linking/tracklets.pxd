# What the linking kernels share. Boxes are cxcywh, times are seconds, and a side is the geometric
# mean of a box's width and height.

cimport cython
from libc.math cimport exp, fabs, fabsf, log, sqrt, sqrtf

from fasttrack.core.boxes cimport Box, area, intersection, iou

cdef enum:
    # Three constant-velocity Kalman filters run side by side, and the model chooses among them.
    STEADY = 0
    MIDDLE = 1
    AGILE = 2
    FILTERS = 3


cdef struct Moment:
    double position  # How many frames came before.
    double time
    double look  # How many keyframes there have been, this one included.
    double shot
    double view[4]  # The picture's xyxy.
    double is_widened  # The picture's size is unknown, and boxes have just shown more of it.
    double period  # The usual time between keyframes.
    double agitation  # How many sides a sure detection usually lies from the nearest one before it.


cdef struct Observation:
    Moment moment
    double serial
    double box[4]
    double class_id
    double confidence
    double fused  # The confidence to report, which an aggregator may have corrected.
    double level  # The confidence as a share of the detector's highest.
    double rank  # The share of its recent confidences that are no higher.
    double cover  # The share that another box covers, times that one's level.
    double overlap  # The greatest IoU with a stronger box.
    double nesting  # The greatest share of the smaller box that it has in common with one.
    double is_part  # It is too weak for how much of it is in a stronger box, so it is never linked.
    double spacing  # The distance to the nearest box, in sides.
    double age  # Keyframes since the shot began.
    double has_appearance
    double rest  # For how long afterwards nothing in its box changed.


cdef struct Filter:
    double value[4]  # The centre, and the logarithms of width and height.
    double rate[4]
    double variance, covariance, rate_variance  # In sides, and so the same for all four.


cdef struct Tracklet:
    Observation last
    double filters[FILTERS][11]  # `Filter`s. Cython makes no dtype of an array of structs.
    double errors[FILTERS]  # How many sides each filter's prediction is usually off.
    double hits, seconds, looks  # Detections, and the time and keyframes that they span.
    double level, rank, nesting  # Means over all the detections.
    double recent_level
    double sustained, sustained_level  # The confidence and level over the last moments,
    double peak, peak_level  # and the highest that those have been.
    double classes[2]  # The leading class and its rival,
    double votes[2]  # and their summed levels.
    double similarity  # How alike its detections usually look.
    double appearance_norm
    double rest_box[4]
    double rest_seconds
    double is_shown  # Whether it was reported on the last frame on which it might have been.
    double tracker_id, shown_class  # Both are set when it is first reported.


cdef struct PathPoint:
    double origin  # The serial of the detection that the tracker started on.
    double time
    double box[4]
    double score
    double trust  # The lowest score on the way.
    double rest  # For how long after the origin nothing in the box changed.


cdef void start(Tracklet* tracklet, Observation* seen) noexcept nogil
cdef void extend(Tracklet* tracklet, Observation* seen) noexcept nogil
cdef Filter predicted(Tracklet* tracklet, int which, double seconds) noexcept nogil
cdef void move_value(double* value, const double* motion) noexcept nogil
cdef bint is_parked(Tracklet* tracklet) noexcept nogil
cdef bint point_on_path(
    PathPoint* paths, Py_ssize_t count, Observation* origin, double time, PathPoint* out
) noexcept nogil


cdef inline Filter* filters(Tracklet* tracklet) noexcept nogil:
    return <Filter*>tracklet.filters


cdef inline void vote(double* classes, double* votes, double class_id, double weight) noexcept nogil:
    """Count a vote, for the leading class and its strongest recent rival."""
    if class_id == classes[0]:
        votes[0] += weight
        return
    votes[1] = votes[1] * (class_id == classes[1]) + weight
    classes[1] = class_id
    if votes[1] > votes[0]:
        classes[0], classes[1], votes[0], votes[1] = classes[1], classes[0], votes[1], votes[0]


cdef inline void box_of(const double* value, double* box) noexcept nogil:
    box[0], box[1], box[2], box[3] = value[0], value[1], exp(value[2]), exp(value[3])


cdef inline void value_of(const double* box, double* value) noexcept nogil:
    value[0], value[1], value[2], value[3] = box[0], box[1], log(box[2]), log(box[3])


@cython.cdivision(True)
cdef inline Box corners(const double* box) noexcept nogil:
    return Box(box[0] - box[2] / 2, box[1] - box[3] / 2, box[0] + box[2] / 2, box[1] + box[3] / 2)


cdef inline double overlap_of(const double* box, const double* other) noexcept nogil:
    return iou(corners(box), corners(other))


@cython.cdivision(True)
cdef inline double share_in(const double* box, Box other) noexcept nogil:
    return intersection(corners(box), other) / (box[2] * box[3])


cdef inline double share_in_view(const double* box, const double* view) noexcept nogil:
    return share_in(box, Box(view[0], view[1], view[2], view[3]))


cdef inline double side_of(const double* box) noexcept nogil:
    return sqrt(box[2] * box[3])


cdef inline double length(double x, double y) noexcept nogil:
    return sqrt(x * x + y * y)


cdef inline double clip(double value, double low, double high) noexcept nogil:
    return min(max(value, low), high)


cdef inline float squash(float value) noexcept nogil:
    """A distance as the networks take it: fine near zero, and bounded."""
    return sqrtf(min(fabsf(value), <float>9))


@cython.cdivision(True)
cdef inline double margin_of(const double* box, const double* view) noexcept nogil:
    """The gap to the picture's nearest edge, in box sizes; negative past the edge."""
    cdef double x = min(box[0] - view[0], view[2] - box[0]) / box[2]
    cdef double y = min(box[1] - view[1], view[3] - box[1]) / box[3]
    return clip(min(x, y) - 0.5, -0.5, 1.0)


cdef inline double dot(const float* a, const float* b, Py_ssize_t count) noexcept nogil:
    """Eight sums, which the processor works on side by side. `count` is a multiple of eight."""
    cdef float[8] sums = [0, 0, 0, 0, 0, 0, 0, 0]
    cdef Py_ssize_t i, lane
    for i in range(count // 8):
        for lane in range(8):
            sums[lane] += a[8 * i + lane] * b[8 * i + lane]
    return sums[0] + sums[1] + sums[2] + sums[3] + sums[4] + sums[5] + sums[6] + sums[7]
