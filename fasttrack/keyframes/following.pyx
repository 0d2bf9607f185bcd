# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, binding=False
"""The path of each object's tracker from its last detection, in a table ordered by that one."""

import numpy as np

cimport numpy as cnp
from libc.math cimport exp, fabs
from libcpp.algorithm cimport sort
from libcpp.vector cimport vector

from fasttrack.linking.arrays cimport *
from fasttrack.linking.tracklets cimport *

from fasttrack.linking.tracklets import PATH_POINT, TRACKLET

cnp.import_array()

cdef Followed _followed
FOLLOWED = np.asarray(<Followed[:1]>&_followed).dtype
cdef object BOOL = np.dtype(np.bool_)

# At the lower score a tracker is wrong half of the time, and above the higher one hardly ever.
cdef double SCORE_LOW = 0.1, SCORE_HIGH = 0.4
# The share of a tracker's correction that is blamed on the velocity.
cdef double VELOCITY_RATE = 0.3
# Growth is extrapolated for this long.
cdef double GROWTH_SECONDS = 0.5
# An object is stationary while less than this share of its box changes, and it is this slow, in
# sides a second.
cdef double STATIONARY_CHANGE = 0.01, STATIONARY_SPEED = 0.3
# A tracker is steady at this score, if its last correction was under this many sides. It then runs
# again once its object has gone this many sides, or after this many seconds. Its velocity carries
# the box meanwhile.
cdef double STEADY_SCORE = 0.5, STEADY_SURPRISE = 0.06, STEADY_SIDES = 0.2, STEADY_SECONDS = 0.09
# A tracker reads the picture within this many of its box's longer sides from its centre.
cdef double WINDOW_SIDES = 2.2
# A path was right if it overlaps its object's next detection by the first, and wrong at the second.
cdef double RIGHT_IOU = 0.75, WRONG_IOU = 0.25


cdef inline void write(double* out, Box box) noexcept nogil:
    out[0], out[1], out[2], out[3] = box.x1, box.y1, box.x2, box.y2


cdef inline double faith_in(double score) noexcept nogil:
    return clip((score - SCORE_LOW) / (SCORE_HIGH - SCORE_LOW), 0, 1)


cdef inline double speed_of(Followed* path) noexcept nogil:
    return length(path.velocity[0], path.velocity[1]) / side_of(path.point.box)


def predict(followed, camera, double time, double seconds):
    """Move each box with the camera and its own velocity. Returns their xyxy, by member."""
    cdef Followed* table = <Followed*>data_of(followed, FOLLOWED)
    cdef double[4] motion = camera
    result = np.empty((len(followed), 4))
    cdef double* xyxy = <double*>cnp.PyArray_DATA(result)
    cdef Followed* path
    cdef double growth
    cdef Py_ssize_t row, axis
    for row in range(len(followed)):
        path = &table[row]
        growth = exp(path.growth * clip(GROWTH_SECONDS - path.age, 0, seconds))
        for axis in range(2):
            path.velocity[axis] *= motion[axis]
            path.anchor[axis] = path.anchor[axis] * motion[axis] + motion[axis + 2]
            path.anchor[axis + 2] *= motion[axis]
            path.point.box[axis] *= motion[axis]
            path.point.box[axis] += motion[axis + 2] + path.velocity[axis] * seconds
            path.point.box[axis + 2] *= motion[axis] * growth
        path.point.time = time
        path.age += seconds
        path.wait += seconds
        write(xyxy + 4 * <Py_ssize_t>path.member, corners(path.point.box))
    return result


def plan(followed, changes, bint is_thorough):
    """Which trackers skip this frame, by member, and the xyxy of the windows that the others read.

    `changes` are the shares of the members' boxes that changed, or None if they are not known.
    """
    cdef Followed* table = <Followed*>data_of(followed, FOLLOWED)
    cdef double* changed = NULL
    if changes is not None:
        changed = doubles(changes)
    skips, windows = np.empty(len(followed), np.bool_), np.empty((len(followed), 4))
    cdef unsigned char* is_skipped = <unsigned char*>cnp.PyArray_DATA(skips)
    cdef double* window = <double*>cnp.PyArray_DATA(windows)
    cdef Followed* path
    cdef double* box
    cdef double reach
    cdef Py_ssize_t row, member, count = 0
    for row in range(len(followed)):
        path, member, box = &table[row], <Py_ssize_t>table[row].member, table[row].point.box
        path.is_stationary = (
            changed != NULL
            and changed[member] < STATIONARY_CHANGE
            and speed_of(path) < STATIONARY_SPEED
        )
        path.is_unchanged *= path.is_stationary
        if path.is_unchanged:
            path.point.rest = path.age
        if path.is_stationary:
            path.velocity[0] = path.velocity[1] = path.growth = path.wait = 0
        is_skipped[member] = path.is_stationary > 0 or (
            not is_thorough
            and path.hits > 1
            and path.point.score >= STEADY_SCORE
            and path.surprise < STEADY_SURPRISE
            and path.wait < STEADY_SECONDS
            and path.wait * speed_of(path) < STEADY_SIDES
        )
        if not is_skipped[member]:
            reach = WINDOW_SIDES * max(box[2], box[3], 8.0)
            write(
                window + 4 * count,
                Box(box[0] - reach, box[1] - reach, box[0] + reach, box[1] + reach),
            )
            count += 1
    return skips, windows[:count]


def correct(followed, const double[:, ::1] tracked, skips, bint is_filtered):
    """Take in the trackers' rows of xyxy, score and visibility. Returns the xyxy, by member.

    If `is_filtered`, this is an alpha-beta filter whose gain is the faith in the tracker, so a path
    coasts while its tracker fails. Otherwise it is where its tracker is.
    """
    cdef Followed* table = <Followed*>data_of(followed, FOLLOWED)
    cdef unsigned char* is_skipped = <unsigned char*>data_of(skips, BOOL)
    cdef Py_ssize_t row, axis, member, count = len(followed)
    result = np.empty((count, 4))
    cdef double* xyxy = <double*>cnp.PyArray_DATA(result)
    cdef Followed* path
    cdef double* box
    cdef const double* found
    cdef double gain, step
    for row in range(count):
        path, member, box = &table[row], <Py_ssize_t>table[row].member, table[row].point.box
        if not is_skipped[member]:
            found = &tracked[member, 0]
            path.point.score, path.point.trust = found[4], min(path.point.trust, found[4])
            gain = faith_in(found[4]) * found[5] if is_filtered else 1
            path.surprise = 0
            for axis in range(2):
                step = gain * ((found[axis] + found[axis + 2]) / 2 - box[axis])
                path.surprise = max(path.surprise, fabs(step) / side_of(box))
                box[axis] += step
                box[axis + 2] += gain * (found[axis + 2] - found[axis] - box[axis + 2])
                path.velocity[axis] += VELOCITY_RATE * step / max(path.wait, 1e-3)
            path.wait = 0
        write(xyxy + 4 * member, corners(box))
    return result


cdef double cover_of(Followed* path, Followed* table, Py_ssize_t count) noexcept nogil:
    """The greatest share of a box that another covers, of its class and detected last time."""
    cdef double cover = 0
    cdef Followed* other
    for other in table[:count]:
        if (
            2 * fabs(other.point.box[0] - path.point.box[0]) < other.point.box[2] + path.point.box[2]
            and other != path
            and other.class_id == path.class_id
            and other.age <= path.age
            and other.hits > 1
        ):
            cover = max(cover, share_in(path.point.box, corners(other.point.box)))
    return cover


def points(followed):
    """The paths' present points, as the linker takes them."""
    cdef Followed* table = <Followed*>data_of(followed, FOLLOWED)
    result = np.empty(len(followed), PATH_POINT)
    cdef PathPoint* out = <PathPoint*>cnp.PyArray_DATA(result)
    cdef Py_ssize_t row
    for row in range(len(followed)):
        out[row] = table[row].point
    return result


def arrivals(followed, const long long[::1] sources, Py_ssize_t old_count):
    """For each track after a keyframe, its path up to that keyframe; zeroed if it had none."""
    cdef Followed* table = <Followed*>data_of(followed, FOLLOWED)
    result = np.zeros(sources.shape[0], FOLLOWED)
    cdef Followed* out = <Followed*>cnp.PyArray_DATA(result)
    cdef vector[Py_ssize_t] paths = vector[Py_ssize_t](old_count, -1)
    cdef Py_ssize_t row
    for row in range(len(followed)):
        paths[<Py_ssize_t>table[row].track] = row
    for row in range(sources.shape[0]):
        if sources[row] >= 0 and paths[sources[row]] >= 0:
            out[row] = table[paths[sources[row]]]
    return result


def tracking_loss(arrived, tracks, double time, double min_confidence):
    """The share of a keyframe's objects, by confidence, that the paths had wrong or had not.

    A miss does not count: it is mostly the detector's flicker, which more calls do not mend.
    """
    cdef Followed* paths = <Followed*>data_of(arrived, FOLLOWED)
    cdef Tracklet* table = <Tracklet*>data_of(tracks, TRACKLET)
    cdef double weight, overlap, wrong = 0, total = 0.3
    cdef Py_ssize_t row
    for row in range(len(tracks)):
        if table[row].last.moment.time == time and table[row].last.confidence >= min_confidence:
            weight = table[row].last.level ** 2
            overlap = overlap_of(paths[row].point.box, table[row].last.box)
            wrong += weight * clip((RIGHT_IOU - overlap) / (RIGHT_IOU - WRONG_IOU), 0, 1)
            total += weight
    return wrong / total


cdef bint is_earlier(const Followed& a, const Followed& b) noexcept nogil:
    return a.point.origin < b.point.origin


def restart(arrived, tracks, const long long[::1] wanted, double time, Py_ssize_t members):
    """The paths from a keyframe on, of the `wanted` tracks.

    Returns:
        Their table; which of the old members go on; and the xyxy to start further members on.
    """
    cdef Followed* paths = <Followed*>data_of(arrived, FOLLOWED)
    cdef Tracklet* table = <Tracklet*>data_of(tracks, TRACKLET)
    result, kept = np.empty(wanted.shape[0], FOLLOWED), np.zeros(members, np.bool_)
    boxes = np.empty((wanted.shape[0], 4))
    cdef Followed* first = <Followed*>cnp.PyArray_DATA(result)
    cdef unsigned char* is_kept = <unsigned char*>cnp.PyArray_DATA(kept)
    cdef double* xyxy = <double*>cnp.PyArray_DATA(boxes)
    cdef Followed* out = first
    cdef Py_ssize_t i, row, started = 0
    for i in range(wanted.shape[0]):
        row = wanted[i]
        out[0] = paths[row]
        if table[row].last.moment.time == time:
            if not (out.is_unchanged and overlap_of(out.point.box, table[row].last.box) > RIGHT_IOU):
                write(xyxy + 4 * started, corners(table[row].last.box))
                out.member = members + started
                started += 1
            begin(out, &table[row])
        elif not out.hits:
            continue
        if out.member < members:
            is_kept[<Py_ssize_t>out.member] = True
        out.track = row
        out += 1
    cdef vector[Py_ssize_t] places = vector[Py_ssize_t](members + started + 1, 0)
    for i in range(members + started):
        places[i + 1] = places[i] + (i >= members or is_kept[i])
    for i in range(out - first):
        first[i].member = places[<Py_ssize_t>first[i].member]
    sort(first, out, is_earlier)
    return result[: out - first], kept, boxes[:started]


cdef void begin(Followed* path, Tracklet* track) noexcept nogil:
    """Start a path on a track's detection. A path that led there knows the velocity best."""
    cdef Filter* state = &filters(track)[MIDDLE]
    cdef bint has_led = overlap_of(path.point.box, track.last.box) > (RIGHT_IOU + WRONG_IOU) / 2
    cdef int axis
    for axis in range(2):
        path.velocity[axis] += (0.5 if has_led else 1) * (state.rate[axis] - path.velocity[axis])
    path.growth = (state.rate[2] + state.rate[3]) / 2
    path.point.origin, path.point.time = track.last.serial, track.last.moment.time
    path.point.box = track.last.box
    path.anchor = track.last.box
    path.point.score = path.point.trust = path.is_unchanged = 1
    path.confidence, path.hits, path.class_id = track.last.fused, track.hits, track.classes[0]
    path.age = path.wait = path.point.rest = 0


def summary(followed, const double[::1] view):
    """How the paths have fared since their detections, in sums weighted by squared confidence.

    Returns the weights' own sum, then those of: 1 - score, the change of width and the way gone,
    both in sides, having only one detection, the share that another box covers, and touching the
    edge of the xyxy `view`.
    """
    cdef Followed* table = <Followed*>data_of(followed, FOLLOWED)
    cdef double mass = 0, failing = 0, resized = 0, travel = 0, new = 0, covered = 0, at_edge = 0
    cdef Py_ssize_t count = len(followed)
    cdef double weight, side
    cdef double* box
    cdef Followed* path
    for path in table[:count]:
        box, side = path.point.box, side_of(path.point.box)
        weight = (path.confidence * (1 + faith_in(path.point.trust)) / 2) ** 2
        mass += weight
        failing += weight * (1 - path.point.score)
        resized += weight * fabs(box[2] - path.anchor[2]) / side
        travel += weight * (fabs(box[0] - path.anchor[0]) + fabs(box[1] - path.anchor[1])) / side
        new += weight * (path.hits == 1)
        covered += weight * cover_of(path, table, count)
        at_edge += weight * (margin_of(box, &view[0]) < 0.05)
    return mass, failing, resized, travel, new, covered, at_edge
