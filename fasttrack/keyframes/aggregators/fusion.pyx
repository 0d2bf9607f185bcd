# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, binding=False
"""The paper's rule for a track and its detection: means weighted by confidence."""

from fasttrack.keyframes.tracks.kernels cimport Track, length_of, overlap_of, side_of

# The track's weight against an equally confident detection; it halves after so many frames.
cdef double BOX_MEMORY = 0.75, DRIFT_FRAMES = 8
# It also halves at this many sides a frame, as a fast object's prediction is the less certain.
cdef double FAST_SIDES = 0.5
# The share of a keyframe's innovation that is blamed on the velocity.
cdef double VELOCITY_CORRECTION = 0.5
# Below 1, so that one lucky detection does not keep a false object confident for ever.
cdef double CONFIDENCE_MEMORY = 0.8
# Larger bonuses promote steady false detections as much as true ones.
cdef double CONFIDENCE_BONUS = 0.1
# Old votes fade so that three detections in a row can change a class.
cdef double VOTE_MEMORY = 0.75


def fuse(tracks, seen):
    """Set each track's box, velocity, confidence and class from its row of `seen`."""
    cdef double[:, ::1] values = tracks.values
    cdef const double[:, ::1] boxes = seen.box
    cdef const double[:] confidence = seen.confidence
    cdef const long long[:] class_id = seen.class_id
    cdef Track* track
    cdef double c_d, c_t, weight, strongest
    cdef Py_ssize_t row, axis
    for row in range(values.shape[0]):
        track = <Track*>&values[row, 0]
        c_d, c_t = confidence[row], track.confidence * track.trust
        # b = (c_d·b_d + c_t·b_t) / (c_d + c_t), with c_t discounted as the tracker drifts.
        weight = BOX_MEMORY * c_t * overlap_of(track.box, &boxes[row, 0])
        weight /= 1 + track.unseen_frames / DRIFT_FRAMES
        weight /= 1 + (length_of(track.velocity) / (FAST_SIDES * side_of(track.box))) ** 2
        for axis in range(4):
            track.box[axis] += track.innovation[axis] * c_d / (c_d + weight)
        for axis in range(2):
            track.velocity[axis] += (
                VELOCITY_CORRECTION * track.innovation[axis] / (track.unseen_frames + 2)
            )
        # c = max(c_d, c_t), with a little less of c_t and a little more for their agreement.
        strongest = max(c_d, CONFIDENCE_MEMORY * c_t)
        track.confidence = strongest + CONFIDENCE_BONUS * (1 - strongest) * c_d * c_t
        vote(track, class_id[row], c_d)


cdef void vote(Track* track, double class_id, double confidence) noexcept nogil:
    """p = (c_d·p_d + n·c̄·p_t) / (c_d + n·c̄) for one-hot p_d, kept for the two leading classes."""
    track.votes[0] *= VOTE_MEMORY
    track.votes[1] *= VOTE_MEMORY
    if class_id == track.classes[0]:
        track.votes[0] += confidence
        return
    track.votes[1] = track.votes[1] * (class_id == track.classes[1]) + confidence
    track.classes[1] = class_id
    if track.votes[1] > track.votes[0]:
        track.classes[0], track.classes[1] = track.classes[1], track.classes[0]
        track.votes[0], track.votes[1] = track.votes[1], track.votes[0]
