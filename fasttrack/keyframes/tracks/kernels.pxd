# A row of the table of tracks, and what every kernel that reads it shares. Boxes are cxcywh.

cimport cython
from libc.math cimport hypot, sqrt

from fasttrack.core.boxes cimport Box, iou


cdef struct Track:
    # The LSTM reads the columns up to `hidden`, in this order.
    double box[4]
    double tracked_box[4]
    double anchor[4]
    double innovation[4]
    double usual_size[2]
    double velocity[2]
    double anchor_velocity[2]
    double votes[2]
    double confidence
    double last_confidence
    double mean_confidence
    double hits
    double misses
    double unseen_frames
    double score
    double trust
    double similarity
    double hidden
    double key
    double tracker_id
    double classes[2]
    double growth
    double unseen_seconds
    double rest_box[4]
    double rest_seconds


cdef bint is_parked(const Track* track) noexcept nogil
cdef bint touches_edge(const double* box, int axis, const double* frame_size) noexcept nogil
cdef void coast(const Track* track, double* box) noexcept nogil


@cython.cdivision(True)
cdef inline Box corners(const double* box) noexcept nogil:
    return Box(box[0] - box[2] / 2, box[1] - box[3] / 2, box[0] + box[2] / 2, box[1] + box[3] / 2)


cdef inline double overlap_of(const double* box, const double* other) noexcept nogil:
    return iou(corners(box), corners(other))


cdef inline double side_of(const double* box) noexcept nogil:
    return sqrt(box[2] * box[3])


cdef inline double length_of(const double* vector) noexcept nogil:
    return hypot(vector[0], vector[1])


cdef inline double clip(double value, double low, double high) noexcept nogil:
    return min(max(value, low), high)


cdef inline double dot(const float* a, const float* b, Py_ssize_t length) noexcept nogil:
    """Four sums, which the processor works on side by side."""
    cdef float[4] sums = [0, 0, 0, 0]
    cdef Py_ssize_t i, lane
    for i in range(0, length & ~3, 4):
        for lane in range(4):
            sums[lane] += a[i + lane] * b[i + lane]
    for i in range(length & ~3, length):
        sums[0] += a[i] * b[i]
    return sums[0] + sums[1] + sums[2] + sums[3]
