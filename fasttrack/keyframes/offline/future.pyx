# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, binding=False
"""How the tracks of a keyframe go on over the next ones."""

import numpy as np

from libc.math cimport exp, log

from fasttrack.keyframes.analysis import FIXED, compose

# The future is read from at most this many keyframes, at least this many frames apart.
cdef int KEYFRAMES = 6, SPACING = 3
# Each counts this share of the one before for appearance and size, and this share for heading.
cdef double APPEARANCE_DECAY = 0.85, HEADING_DECAY = 0.25


cdef class Future:
    """Each detection of a keyframe, summed up with its online track's next ones in `gaps`.

    Attributes:
        appearance: (M, D) a weighted sum.
        size, velocity: (M, 2), in that keyframe's coordinates.
        support: The summed confidence of those next ones.
    """

    cdef readonly object appearance, size, velocity, support
    cdef float[:, ::1] _appearance
    cdef double[:, ::1] _log_size, _travel, _weights  # The weights of size, travel and support.
    cdef const double[:, ::1] _boxes
    cdef dict _rows

    def __init__(self, merge, gaps):
        self._boxes, count = merge.seen.box, len(merge.keys)
        self._rows = dict(zip(merge.keys.tolist(), range(count)))
        self._appearance = self.appearance = np.zeros_like(merge.seen.appearance)
        self._log_size = self.size = np.zeros((count, 2))
        self._travel = self.velocity = np.zeros((count, 2))
        self._weights = weights = np.zeros((count, 3))
        self.support = weights[:, 2]
        self._add(merge, FIXED, 0, 0)
        camera, frames, last_read, read = FIXED, 0.0, -SPACING, 0
        for gap in gaps:
            for step in gap.cameras:
                camera = camera if step == FIXED else compose(camera, step)
            frames += gap.periods
            if gap.merge is not None and frames - last_read >= SPACING:
                last_read, read = frames, read + 1
                self._add(gap.merge, camera, frames, read)
                if read == KEYFRAMES:
                    break
        self._average()

    cdef _add(self, merge, camera, double frames, int number):
        """Take in the keyframe that is read `number`th, after this much time and camera motion."""
        cdef const double[:, ::1] boxes = merge.seen.box
        cdef const float[:, ::1] described = merge.seen.appearance
        cdef const double[:] clarity = merge.seen.clarity, confidence = merge.seen.confidence
        cdef double[4] motion = camera
        cdef double weight, pull, place
        cdef Py_ssize_t row, column, i
        for column, key in enumerate(merge.keys.tolist()):
            row = self._rows.get(key, -1)
            if row < 0:
                continue
            weight = clarity[column] * APPEARANCE_DECAY**number
            for i in range(described.shape[1]):
                self._appearance[row, i] += <float>weight * described[column, i]
            weight /= max(number, 1)
            pull = confidence[column] * HEADING_DECAY**number * frames
            for i in range(2):
                place = (boxes[column, i] - motion[i + 2]) / motion[i]
                self._log_size[row, i] += weight * log(boxes[column, i + 2] / motion[i])
                self._travel[row, i] += pull * (place - self._boxes[row, i])
            self._weights[row, 0] += weight
            self._weights[row, 1] += pull * frames
            self._weights[row, 2] += confidence[column] * (number > 0)

    cdef _average(self):
        cdef Py_ssize_t row, i
        for row in range(self._boxes.shape[0]):
            for i in range(2):
                self._log_size[row, i] = exp(self._log_size[row, i] / self._weights[row, 0])
                self._travel[row, i] /= self._weights[row, 1] + 1e-9
