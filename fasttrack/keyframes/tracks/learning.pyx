# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, binding=False
"""What a track learns from each of its detections about its motion, size and appearance."""

from libc.math cimport exp, log, pow, sqrt

from fasttrack.core.boxes cimport area, intersection
from fasttrack.keyframes.tracks.kernels cimport Track, clip, corners, dot, overlap_of, touches_edge

# The usual size averages over about three confident detections, outlasting an occlusion.
cdef double USUAL_SIZE_RATE = 0.3
# It also follows the growth, by at most this change of log size from one detection to the next.
cdef double MAX_GROWTH = 0.7
# A clear detection leaves this share of the old appearance.
cdef double APPEARANCE_MEMORY = 0.85
# Velocity and growth between detections average over about this many frames.
cdef double VELOCITY_FRAMES = 6, GROWTH_FRAMES = 8
# A parked object has left once less than this share of its detection lies on its place, or the
# two overlap less than this. A detection that overlaps the place closely takes over from it.
cdef double PARKED_COVER = 0.6, PARKED_IOU = 0.3, SAME_PLACE_IOU = 0.85


def learn(tracks, seen, frame_shape):
    """Take in a detection for each track, whose `box` is the new estimate and becomes the anchor.

    Where the frame's edge cuts a detection, the detector knows best how much has come into view.
    """
    cdef double[:, ::1] values = tracks.values
    cdef float[:, ::1] appearance = tracks.appearance
    cdef const double[:, ::1] boxes = seen.box
    cdef const double[:] confidence = seen.confidence, clarity = seen.clarity
    cdef const float[:, ::1] described = seen.appearance
    cdef double[2] frame_size = [frame_shape[1], frame_shape[0]]
    cdef Track* track
    cdef Py_ssize_t row, axis
    for row in range(values.shape[0]):
        track = <Track*>&values[row, 0]
        for axis in range(2):
            if touches_edge(&boxes[row, 0], axis, frame_size):
                track.box[axis], track.box[axis + 2] = boxes[row, axis], boxes[row, axis + 2]
        learn_motion(track, &boxes[row, 0], confidence[row], frame_size)
        track.similarity = learn_appearance(
            &appearance[row, 0], &described[row, 0], appearance.shape[1], clarity[row]
        )
        leave_rest(track, &boxes[row, 0])
        # c̄ ← (n·c̄ + c_d) / (n + 1); n ← n + 1
        track.hits += 1
        track.mean_confidence += (confidence[row] - track.mean_confidence) / track.hits
        track.last_confidence = confidence[row]
        track.misses = track.unseen_frames = track.unseen_seconds = 0


cdef void learn_motion(
    Track* track, const double* detected, double confidence, const double* frame_size
) noexcept nogil:
    cdef double unseen = max(track.unseen_frames, 1)
    cdef double rate = max(1 / track.hits, unseen / (unseen + VELOCITY_FRAMES))
    cdef double growth = agreed_growth(track.anchor, track.box, frame_size) / unseen
    cdef int axis
    track.growth += confidence * unseen / (unseen + GROWTH_FRAMES) * (growth - track.growth)
    for axis in range(2):
        track.anchor_velocity[axis] += rate * (
            (track.box[axis] - track.anchor[axis]) / unseen - track.anchor_velocity[axis]
        )
        track.usual_size[axis] *= exp(clip(track.growth * unseen, -MAX_GROWTH, MAX_GROWTH))
        track.usual_size[axis] += (
            USUAL_SIZE_RATE * confidence * (detected[axis + 2] - track.usual_size[axis])
        )
    track.anchor = track.box


cdef double agreed_growth(
    const double* before, const double* after, const double* frame_size
) noexcept nogil:
    """The change of log size on which width and height agree; an occlusion changes only one."""
    cdef double wider = log(after[2] / before[2]), taller = log(after[3] / before[3])
    cdef bint is_x_cut = touches_edge(before, 0, frame_size) or touches_edge(after, 0, frame_size)
    cdef bint is_y_cut = touches_edge(before, 1, frame_size) or touches_edge(after, 1, frame_size)
    if is_x_cut or is_y_cut:
        return wider * (not is_x_cut) + taller * (not is_y_cut)
    return clip(0, min(wider, taller), max(wider, taller))


cdef double learn_appearance(
    float* total, const float* seen, Py_ssize_t length, double clarity
) noexcept nogil:
    """Add a unit vector to the sum, and return their cosine; 1 if either is unknown."""
    if dot(seen, seen, length) == 0:
        return 1
    cdef double norm = sqrt(dot(total, total, length))
    cdef double cosine = dot(total, seen, length) / norm if norm else 1
    cdef float kept = pow(APPEARANCE_MEMORY, clarity), weight = clarity
    cdef Py_ssize_t i
    for i in range(length):
        total[i] = kept * total[i] + weight * seen[i]
    return cosine


cdef void leave_rest(Track* track, const double* box) noexcept nogil:
    """A half-hidden parked object has a smaller box on the same place, and is still parked."""
    cdef double overlap = overlap_of(track.rest_box, box)
    cdef double cover = intersection(corners(track.rest_box), corners(box)) / area(corners(box))
    cdef bint has_left = cover < PARKED_COVER or overlap < PARKED_IOU
    cdef int axis
    if has_left:
        track.rest_seconds = 0
    if has_left or overlap > SAME_PLACE_IOU:
        for axis in range(4):
            track.rest_box[axis] = box[axis]
