# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, binding=False
"""The paper's rule for confidence and class, and all that an aggregator is told of an object."""

import numpy as np

cimport numpy as cnp
from libc.math cimport fabs

from fasttrack.keyframes.following cimport Followed
from fasttrack.linking.arrays cimport *
from fasttrack.linking.tracklets cimport *

from fasttrack.keyframes.following import FOLLOWED
from fasttrack.linking.tracklets import MOMENT, TRACKLET

cnp.import_array()

# Below 1, so that one lucky detection does not keep a false object confident for ever.
cdef double CONFIDENCE_MEMORY = 0.8
# Old votes fade, so that three detections in a row can change a class.
cdef double VOTE_MEMORY = 0.75


# What the rule keeps of each track, and what the aggregator last made of it.
cdef struct Belief:
    double confidence, mean_confidence
    double classes[2]
    double votes[2]
    double innovation[4]
    double class_id
    double shift[4]  # The aggregator's box less the smoother's.
    float memory[64]


# The order is that of `fasttrack.keyframes.aggregators.view.COLUMNS`.
cdef struct Evidence:
    float box[4]
    float tracked_box[4]
    float anchor[4]
    float innovation[4]
    float usual_size[2]
    float velocity[2]
    float anchor_velocity[2]
    float votes[2]
    float frame_size[2]
    float confidence, last_confidence, mean_confidence, hits, misses, unseen_frames
    float score, trust, similarity, hidden
    float stronger_overlap, stronger_cover, nearer_cover, weaker_support


cdef Belief _belief
BELIEF = np.asarray(<Belief[:1]>&_belief).dtype


def update_beliefs(beliefs, const long long[::1] sources, tracks, arrived, double time):
    """The beliefs of the tracks after a keyframe, from the rows `sources` of those before it."""
    cdef Belief* old = <Belief*>data_of(beliefs, BELIEF)
    cdef Tracklet* table = <Tracklet*>data_of(tracks, TRACKLET)
    cdef Followed* paths = <Followed*>data_of(arrived, FOLLOWED)
    result = np.zeros(sources.shape[0], BELIEF)
    cdef Belief* belief = <Belief*>data_of(result, BELIEF)
    cdef Observation* seen
    cdef Py_ssize_t row, axis
    for row in range(sources.shape[0]):
        seen = &table[row].last
        if sources[row] >= 0:
            belief[0] = old[sources[row]]
        else:
            belief.classes[0] = belief.classes[1] = seen.class_id
        if seen.moment.time == time:
            # c = max(c_d, c_t), and p = (c_d·p_d + n·c̄·p_t) / (c_d + n·c̄) for two leading classes.
            belief.confidence = max(seen.confidence, CONFIDENCE_MEMORY * belief.confidence)
            belief.mean_confidence += (seen.confidence - belief.mean_confidence) / table[row].hits
            belief.votes[0] *= VOTE_MEMORY
            belief.votes[1] *= VOTE_MEMORY
            vote(belief.classes, belief.votes, seen.class_id, seen.confidence)
            for axis in range(4):
                belief.innovation[axis] = paths[row].hits and (
                    seen.box[axis] - paths[row].point.box[axis]
                )
        belief += 1
    return result


def gather(
    beliefs,
    tracks,
    arrived,
    const long long[::1] rows,
    const double[:, ::1] settled,
    moment,
    double frame_seconds,
):
    """(N, 40) the evidence on the tracks `rows`, whose cxcywh and quality are `settled`."""
    cdef Belief* believed = <Belief*>data_of(beliefs, BELIEF)
    cdef Tracklet* table = <Tracklet*>data_of(tracks, TRACKLET)
    cdef Followed* paths = <Followed*>data_of(arrived, FOLLOWED)
    cdef Moment* now = <Moment*>data_of(moment, MOMENT)
    result = np.zeros((rows.shape[0], sizeof(Evidence) // sizeof(float)), np.float32)
    cdef Evidence* first = <Evidence*>data_of(result, result.dtype)
    cdef Evidence* out
    cdef Tracklet* track
    cdef Belief* belief
    cdef Followed* path
    cdef double strength, overlap, cover
    cdef Py_ssize_t i, other, axis
    for i in range(rows.shape[0]):
        out, track, belief, path = &first[i], &table[rows[i]], &believed[rows[i]], &paths[rows[i]]
        for axis in range(4):
            out.box[axis], out.anchor[axis] = settled[i, axis], track.last.box[axis]
            out.tracked_box[axis] = path.point.box[axis] if path.hits else settled[i, axis]
            out.innovation[axis] = belief.innovation[axis]
        for axis in range(2):
            out.usual_size[axis] = exp(filters(track)[STEADY].value[axis + 2])
            out.velocity[axis] = path.velocity[axis] * frame_seconds
            out.anchor_velocity[axis] = filters(track)[MIDDLE].rate[axis] * frame_seconds
            out.votes[axis], out.frame_size[axis] = belief.votes[axis], now.view[axis + 2]
        out.confidence, out.last_confidence = belief.confidence, track.last.confidence
        out.mean_confidence, out.hits = belief.mean_confidence, track.hits
        out.misses = now.look - track.last.moment.look
        out.unseen_frames = (now.time - track.last.moment.time) / frame_seconds
        out.score = path.point.score if path.hits else 1
        out.trust = settled[i, 4] if out.misses else 1
        out.similarity = track.similarity or 1
    for i in range(rows.shape[0]):
        out = &first[i]
        for other in range(rows.shape[0]):
            if other == i or 2 * fabs(first[other].box[0] - out.box[0]) >= (
                first[other].box[2] + out.box[2]
            ):
                continue
            strength = first[other].confidence * first[other].trust
            overlap = overlap_of(&settled[i, 0], &settled[other, 0]) * strength
            cover = share_in(&settled[i, 0], corners(&settled[other, 0])) * strength
            if strength > out.confidence * out.trust:
                out.stronger_overlap = max(out.stronger_overlap, overlap)
                out.stronger_cover = max(out.stronger_cover, cover)
            else:
                out.weaker_support = max(out.weaker_support, overlap)
            # On a ground plane, the object whose box ends lower hides the other.
            if corners(&settled[other, 0]).y2 > corners(&settled[i, 0]).y2:
                out.nearer_cover = max(out.nearer_cover, cover)
            if out.misses and not first[other].misses:
                out.hidden = max(out.hidden, cover)
    return result
