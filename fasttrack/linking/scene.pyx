# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, binding=False
"""From a detector's boxes to observations: each box in the light of its neighbours and the past."""

import numpy as np

cimport numpy as cnp
from libc.math cimport INFINITY, fabs, sqrt
from libcpp.algorithm cimport nth_element
from libcpp.vector cimport vector

from fasttrack.core.boxes cimport Box, area, intersection, iou
from fasttrack.linking.arrays cimport *
from fasttrack.linking.tracklets cimport Moment, Observation, corners

from fasttrack.core.limits import MAX_DETECTIONS
from fasttrack.linking.tracklets import MOMENT, OBSERVATION, move_boxes

cnp.import_array()

cdef enum:
    REMEMBERED = 256  # Confidences, to rank new ones among.

# No detector's scale ends below this, so the first weak boxes of a video are not taken for sure.
cdef double LOWEST_TOP = 0.5
# Boxes from this level on measure the scene's agitation.
cdef double SURE_LEVEL = 0.5
# A box that lies wholly in a stronger one needs this level. Weaker ones lead tracks astray.
cdef double NESTED_LEVEL = 0.35
# Running means of the scene follow about this many keyframes.
cdef double SCENE_KEYFRAMES = 10
# Further than this many sides, nothing is a neighbour.
cdef double FAR_SIDES = 6
# A wait of more than `memory` and this many usual frames is an outage, and no time-lapse.
cdef double OUTAGE_FRAMES = 4


def are_sound(boxes, confidences):
    """Whether the boxes are few enough, all finite, and none empty. If so, they need no check."""
    cdef Box* xyxy = <Box*>doubles(boxes)
    cdef double* confidence = doubles(confidences)
    cdef Py_ssize_t row, count = len(boxes)
    if cnp.PyArray_NDIM(boxes) != 2 or width_of(boxes) != 4 or cnp.PyArray_SIZE(confidences) != count:
        raise ValueError("detections need four coordinates and one confidence a box")
    for row in range(count):
        if not (
            -INFINITY < xyxy[row].x1 < xyxy[row].x2 < INFINITY
            and -INFINITY < xyxy[row].y1 < xyxy[row].y2 < INFINITY
            and fabs(confidence[row]) < INFINITY
        ):
            return False
    return count <= MAX_DETECTIONS


cdef class Scene:
    """What is known of one video as a whole.

    Attributes:
        moment: A table of one `Moment`: the latest frame's.
        serial: That of the next observation.
        is_after_outage: The recording broke off before the latest frame.
    """

    cdef readonly object moment
    cdef public long long serial
    cdef readonly bint is_after_outage
    cdef Moment* now
    cdef double memory, frame_seconds, keyframe_time, first_look, low, top, measured
    cdef bint has_begun, has_size
    cdef float[REMEMBERED] confidences
    cdef object sure_boxes

    def __init__(self, double memory):
        self.moment = np.zeros(1, MOMENT)
        self.now = <Moment*>data_of(self.moment, MOMENT)
        self.memory, self.top, self.sure_boxes = memory, LOWEST_TOP, np.empty((0, 4))

    def advance(self, double time, double shot=0, size=None, camera=None):
        """Go to the next frame, of that (width, height). Without one, the boxes show its extent."""
        cdef double seconds = time - self.now.time
        self.is_after_outage = self.frame_seconds > 0 and seconds > max(
            self.memory, OUTAGE_FRAMES * self.frame_seconds
        )
        if self.has_begun:
            self.frame_seconds = seconds
            self.now.position += 1
        # An outage counts as a keyframe that saw nothing.
        self.now.look += self.is_after_outage
        if self.is_after_outage or shot != self.now.shot:
            self.first_look, self.sure_boxes = self.now.look, self.sure_boxes[:0]
        self.now.time, self.now.shot, self.has_begun = time, shot, True
        self.has_size, self.now.is_widened = size is not None, False
        if self.has_size:
            self.now.view = [0, 0, size[0], size[1]]
        if camera is not None:
            move_boxes(self.sure_boxes, np.broadcast_to(camera, (len(self.sure_boxes), 6)))

    def write_moment(self, moments, Py_ssize_t row):
        (<Moment*>data_of(moments, MOMENT))[row] = self.now[0]

    def observe(self, boxes, confidences, classes):
        """Make this frame a keyframe with these (N, 4) xyxy boxes, which are not empty."""
        boxes, confidences = cnp.PyArray_GETCONTIGUOUS(boxes), cnp.PyArray_GETCONTIGUOUS(confidences)
        classes = cnp.PyArray_GETCONTIGUOUS(classes)
        cdef double* xyxy = doubles(boxes)
        cdef double* confidence = doubles(confidences)
        cdef long long* class_id = integers(classes)
        cdef Py_ssize_t row, axis, count = len(boxes)
        if not count == cnp.PyArray_SIZE(confidences) == cnp.PyArray_SIZE(classes):
            raise ValueError("detections need one confidence and one class a box")
        result = zeroed_table(count, OBSERVATION)
        cdef Observation* seen = <Observation*>data_of(result, OBSERVATION)
        for row in range(count):
            for axis in range(2):
                seen[row].box[axis] = (xyxy[axis] + xyxy[axis + 2]) / 2
                seen[row].box[axis + 2] = xyxy[axis + 2] - xyxy[axis]
                if not self.has_size and xyxy[axis + 2] > self.now.view[axis + 2]:
                    self.now.view[axis + 2], self.now.is_widened = xyxy[axis + 2], True
            xyxy += 4
            seen[row].confidence = seen[row].fused = confidence[row]
            seen[row].class_id, seen[row].serial = class_id[row], self.serial + row
            self.low, self.top = min(self.low, confidence[row]), max(self.top, confidence[row])
            self.confidences[(self.serial + row) % REMEMBERED] = confidence[row]
        self.serial += count
        self.rate_confidences(seen, count)
        compare_neighbours(seen, count)
        self.note_keyframe(seen, count)
        for row in range(count):
            seen[row].moment, seen[row].age = self.now[0], self.now.look - self.first_look - 1
        return result

    cdef void rate_confidences(self, Observation* seen, Py_ssize_t count) noexcept:
        cdef int i, weaker, known = min(self.serial, REMEMBERED)
        cdef float confidence
        cdef Py_ssize_t row
        for row in range(count):
            confidence, weaker = seen[row].confidence, 0
            for i in range(known):
                weaker += self.confidences[i] <= confidence
            seen[row].rank = weaker / <double>known
            seen[row].level = (seen[row].confidence - self.low) / (self.top - self.low)

    cdef note_keyframe(self, Observation* seen, Py_ssize_t count):
        boxes = zeroed_matrix(count, 4, cnp.NPY_FLOAT64)
        cdef double* before = doubles(self.sure_boxes)
        cdef double* sure = doubles(boxes)
        cdef vector[double] steps
        cdef double nearest, dx, dy
        cdef Py_ssize_t row, other, axis, kept = 0, known = len(self.sure_boxes)
        steps.reserve(count)
        if self.now.look > self.first_look:
            self.now.period += (self.now.time - self.keyframe_time - self.now.period) / (
                3 if self.now.period else 1
            )
        self.keyframe_time = self.now.time
        self.now.look += 1
        for row in range(count):
            if seen[row].level < SURE_LEVEL:
                continue
            nearest = FAR_SIDES * FAR_SIDES * seen[row].box[2] * seen[row].box[3]
            for other in range(known):
                dx, dy = seen[row].box[0] - before[4 * other], seen[row].box[1] - before[4 * other + 1]
                nearest = min(nearest, dx * dx + dy * dy)
            steps.push_back(nearest / (seen[row].box[2] * seen[row].box[3]))
            for axis in range(4):
                sure[4 * kept + axis] = seen[row].box[axis]
            kept += 1
        if kept and known:
            nth_element(steps.begin(), steps.begin() + (kept - 1) // 2, steps.end())
            self.measured = min(self.measured + 1, SCENE_KEYFRAMES)
            self.now.agitation += (sqrt(steps[(kept - 1) // 2]) - self.now.agitation) / self.measured
        self.sure_boxes = boxes[:kept]

    def state(self):
        """All that it remembers, as plain data for `restore`."""
        return {
            "moment": {name: self.moment[name].copy() for name in MOMENT.names},
            "serial": self.serial,
            "times": (self.frame_seconds, self.keyframe_time, self.first_look, self.has_begun),
            "scale": (self.low, self.top, list(self.confidences)),
            "agitation": (self.measured, self.sure_boxes.copy()),
        }

    def restore(self, state):
        for name, values in state["moment"].items():
            self.moment[name] = values
        self.serial = state["serial"]
        self.frame_seconds, self.keyframe_time, self.first_look, self.has_begun = state["times"]
        self.low, self.top, confidences = state["scale"]
        for place, confidence in zip(range(REMEMBERED), confidences):
            self.confidences[place] = confidence
        self.measured, self.sure_boxes = state["agitation"]


cdef void compare_neighbours(Observation* seen, Py_ssize_t count) noexcept nogil:
    cdef Observation* a
    cdef Observation* b
    cdef Observation* weaker
    cdef double dx, dy, common, size, other_size
    cdef Py_ssize_t row, other
    for row in range(count):
        seen[row].spacing = FAR_SIDES * FAR_SIDES * seen[row].box[2] * seen[row].box[3]
    for row in range(count):
        a = &seen[row]
        for other in range(row + 1, count):
            b = &seen[other]
            dx, dy = a.box[0] - b.box[0], a.box[1] - b.box[1]
            a.spacing = min(a.spacing, dx * dx + dy * dy)
            b.spacing = min(b.spacing, dx * dx + dy * dy)
            if 2 * fabs(dx) >= a.box[2] + b.box[2] or 2 * fabs(dy) >= a.box[3] + b.box[3]:
                continue
            common = intersection(corners(a.box), corners(b.box))
            size, other_size = a.box[2] * a.box[3], b.box[2] * b.box[3]
            a.cover = max(a.cover, common / size * b.level)
            b.cover = max(b.cover, common / other_size * a.level)
            if a.confidence != b.confidence and a.class_id == b.class_id:
                weaker = b if b.confidence < a.confidence else a
                weaker.overlap = max(weaker.overlap, common / (size + other_size - common))
                weaker.nesting = max(weaker.nesting, common / min(size, other_size))
        a.spacing = sqrt(a.spacing / (a.box[2] * a.box[3]))
        a.is_part = a.level < NESTED_LEVEL * a.nesting
