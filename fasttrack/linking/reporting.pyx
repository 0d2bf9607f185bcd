# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, binding=False
"""Which of the smoother's places are shown, and under which ids."""

import numpy as np

cimport numpy as cnp
from libcpp.algorithm cimport sort

from fasttrack.linking.arrays cimport *
from fasttrack.linking.smoother cimport Place
from fasttrack.linking.tracklets cimport Tracklet

from fasttrack.linking.smoother import PLACE
from fasttrack.linking.tracklets import TRACKLET

cnp.import_array()

# An object that is being shown, and is detected now or later, needs only this share of the quality.
# One detection needs this much more, for a short track adds little even if it is right.
cdef double SHOWN_SHARE = 0.7, SHORT_TRACK_SHARE = 1.1


cdef struct Result:
    long long position, tracker_id, class_id, track, source
    double xyxy[4]
    double confidence, quality, score, is_detected


cdef Result _result
# An object on a frame. `source` is the serial of its nearest detection.
RESULT = np.asarray(<Result[:1]>&_result).dtype


cdef bint comes_first(const Result& a, const Result& b) noexcept nogil:
    return a.position < b.position or (a.position == b.position and a.tracker_id < b.tracker_id)


def report(
    places,
    settled,
    tracklets,
    wholes,
    ids,
    double min_quality,
    double min_missed_quality,
    double min_confidence,
    double min_level,
):
    """A `RESULT` for each place that is to be shown, by frame and then by id.

    A track gets its class, and the id ``ids.next_id``, when it is first shown. The places are in
    order of frame, and `wholes` are the tracks with all that is known of their future.
    """
    cdef Place* table = <Place*>data_of(places, PLACE)
    cdef Tracklet* tracks = <Tracklet*>data_of(tracklets, TRACKLET)
    cdef Tracklet* whole = <Tracklet*>data_of(wholes, TRACKLET)
    cdef double* boxes = doubles(settled)
    cdef double* box
    result = new_table(len(settled), RESULT)
    cdef Result* first = <Result*>cnp.PyArray_DATA(result)
    cdef Result* out = first
    cdef Place* place
    # Online, a short track may yet become a long one.
    cdef double share, short_share = 0 if wholes is tracklets else SHORT_TRACK_SHARE
    cdef Py_ssize_t row, axis, track
    for row in range(len(settled)):
        place, track, box = &table[row], <Py_ssize_t>table[row].track, boxes + 5 * row
        for axis in range(2):
            out.xyxy[axis] = max(box[axis] - box[axis + 2] / 2, place.limits[axis])
            out.xyxy[axis + 2] = min(box[axis] + box[axis + 2] / 2, place.limits[axis + 2])
        share = 1 + short_share / whole[track].hits
        if tracks[track].is_shown:
            share = SHOWN_SHARE if place.is_bridged or place.is_detected else 1
        tracks[track].is_shown = (
            box[4] >= share * (min_missed_quality if place.is_missed else min_quality)
            and whole[track].peak >= min_confidence
            and whole[track].peak_level >= min_level
            and tracks[track].hits > 0
            and out.xyxy[2] > out.xyxy[0]
            and out.xyxy[3] > out.xyxy[1]
        )
        if not tracks[track].is_shown:
            continue
        if not tracks[track].tracker_id:
            tracks[track].tracker_id, tracks[track].shown_class = ids.next_id, whole[track].classes[0]
            ids.next_id += 1
        out.position, out.track, out.source = <long long>place.position, track, <long long>place.source
        out.tracker_id = <long long>tracks[track].tracker_id
        out.class_id = <long long>tracks[track].shown_class
        out.confidence, out.quality = place.confidence, box[4]
        out.score, out.is_detected = place.score, place.is_detected
        out += 1
    sort(first, out, comes_first)
    return result[: out - first]


def shown_ids(tracklets, owners):
    """Which of a keyframe's detections belong to a track that was just shown, and their ids."""
    cdef Tracklet* tracks = <Tracklet*>data_of(tracklets, TRACKLET)
    cdef long long* owner = integers(owners)
    cdef Py_ssize_t row, count = 0
    for row in range(len(owners)):
        count += tracks[owner[row]].is_shown > 0
    rows, ids = new_integers(count), new_integers(count)
    cdef long long* next_row = integers(rows)
    cdef long long* next_id = integers(ids)
    for row in range(len(owners)):
        if tracks[owner[row]].is_shown:
            next_row[0], next_id[0] = row, <long long>tracks[owner[row]].tracker_id
            next_row, next_id = next_row + 1, next_id + 1
    return rows, ids
