# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, binding=False
"""The boxes between two detections of one object: its trackers' paths, and a straight line."""

import numpy as np

from fasttrack.keyframes.offline import gaps
from fasttrack.keyframes.tracks import table

cdef int SCORE = table.SCORE, DETECTED = table.DETECTED, POSITION = gaps.POSITION
# Errors are mean squares in box sides. This much is the detector's own noise.
cdef double NOISE = 0.003
# The straight line is trusted like a path that misses its end by this much.
cdef double LINE_ERROR = 0.025
# A path counts this much at its far end, and one more at the detection that it starts from.
cdef double FAR_WEIGHT = 0.3


def bridge(const double[:] first, const double[:] last, tail, head, cameras):
    """A row for each frame between the rows `first` and `last`.

    Args:
        tail: The path of a tracker that started on `first`, or None.
        head: That of one that ran backwards from `last`, or None.
        cameras: The camera's motion into each frame after `first`, up to that of `last`.
    """
    cdef Py_ssize_t k, i, count = len(cameras) - 1
    result = np.empty((count, first.shape[0]))
    cdef double[:, ::1] rows = result
    cdef double[::1] weights = np.full(count, 1 / LINE_ERROR)
    for k in range(count):
        for i in range(first.shape[0]):
            rows[k, i] = first[i] + (k + 1.0) / (count + 1) * (last[i] - first[i])
        rows[k, POSITION], rows[k, DETECTED], rows[k, SCORE] = first[POSITION] + k + 1, 0, 0
    line_in_scene(rows, first, last, cameras)
    if head is not None and len(head) > count:
        mix_in(rows[::-1], weights[::-1], head[::-1], first)
    if tail is not None and len(tail) > count:
        mix_in(rows, weights, tail, last)
    return result


cdef line_in_scene(double[:, ::1] rows, const double[:] first, const double[:] last, cameras):
    """Write the xyxy of an object that moves evenly through the scene while the camera moves."""
    cdef Py_ssize_t k, i, count = rows.shape[0]
    cdef double scale, shift, end
    for i in range(4):
        end = last[i]
        for camera in reversed(cameras):
            end = (end - <double>camera[2 + i % 2]) / <double>camera[i % 2]
        scale, shift = 1, 0
        for k in range(count):
            camera = cameras[k]
            scale *= <double>camera[i % 2]
            shift = shift * <double>camera[i % 2] + <double>camera[2 + i % 2]
            rows[k, i] = (first[i] + (k + 1.0) / (count + 1) * (end - first[i])) * scale + shift


cdef mix_in(double[:, :] rows, double[:] weights, const double[:, :] path, const double[:] goal):
    """Bend a path to meet the detection at its far end. It weighs less the more it was bent."""
    cdef Py_ssize_t k, i, count = rows.shape[0]
    cdef double[4] miss
    cdef double error = NOISE, share, weight
    for i in range(4):
        miss[i] = goal[i] - path[count, i]
        error += miss[i] ** 2 / (4 * (goal[2] - goal[0]) * (goal[3] - goal[1]))
    for k in range(count):
        share = (k + 1.0) / (count + 1)
        weight = (FAR_WEIGHT + 1 - share) / error
        weights[k] += weight
        for i in range(4):
            rows[k, i] += weight / weights[k] * (path[k, i] + share * miss[i] - rows[k, i])
        rows[k, SCORE] = max(rows[k, SCORE], path[k, SCORE])
