# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, binding=False
"""Measures of the mask that background subtraction gives."""

from libc.math cimport ceil, floor
from libc.stdint cimport uint8_t
from libc.string cimport memset
from libcpp.vector cimport vector

import numpy as np

cdef enum:
    CELL = 4  # Changed pixels in touching cells of this side form one region.


cdef struct Span:
    Py_ssize_t x1, y1, x2, y2


cdef inline Py_ssize_t clamp(double value, Py_ssize_t length) noexcept nogil:
    return <Py_ssize_t>min(value, <double>length) if value > 0 else 0


cdef inline Span span_of(
    const double[:, :] xyxy, Py_ssize_t k, double margin, Py_ssize_t width, Py_ssize_t height
) noexcept nogil:
    """The pixels that a box touches, once each side has grown by ``margin`` of its size."""
    cdef double dx = margin * (xyxy[k, 2] - xyxy[k, 0]), dy = margin * (xyxy[k, 3] - xyxy[k, 1])
    return Span(
        clamp(floor(xyxy[k, 0] - dx), width), clamp(floor(xyxy[k, 1] - dy), height),
        clamp(ceil(xyxy[k, 2] + dx), width), clamp(ceil(xyxy[k, 3] + dy), height),
    )


cdef void clear_boxes(
    uint8_t* mask, Py_ssize_t width, Py_ssize_t height, const double[:, :] xyxy, double margin
) noexcept nogil:
    cdef Span span
    cdef Py_ssize_t k, y
    for k in range(xyxy.shape[0]):
        span = span_of(xyxy, k, margin, width, height)
        for y in range(span.y1, span.y2):
            memset(mask + y * width + span.x1, 0, max(span.x2 - span.x1, 0))


def without_boxes(const uint8_t[:, ::1] mask, const double[:, :] xyxy, double margin):
    """A copy of the mask that is clear in the boxes, each side grown by ``margin`` of its size."""
    cleared = np.array(mask)
    cdef uint8_t[:, ::1] out = cleared
    with nogil:
        clear_boxes(&out[0, 0], out.shape[1], out.shape[0], xyxy, margin)
    return cleared


def share_in_boxes(const uint8_t[:, ::1] mask, const double[:, :] xyxy):
    """The share of set pixels in each box; 0 for one outside the mask."""
    shares = np.zeros(xyxy.shape[0])
    cdef double[::1] out = shares
    cdef Span span
    cdef Py_ssize_t k, x, y
    cdef unsigned count
    with nogil:
        for k in range(xyxy.shape[0]):
            span, count = span_of(xyxy, k, 0, mask.shape[1], mask.shape[0]), 0
            for y in range(span.y1, span.y2):
                for x in range(span.x1, span.x2):
                    count += mask[y, x]
            if count:
                out[k] = <double>count / ((span.x2 - span.x1) * (span.y2 - span.y1))
    return shares


cdef inline Span union_of(Span a, Span b) noexcept nogil:
    return Span(min(a.x1, b.x1), min(a.y1, b.y1), max(a.x2, b.x2), max(a.y2, b.y2))


cdef Span take_region(Span* cells, Py_ssize_t start, Py_ssize_t columns) noexcept nogil:
    """Flood-fill from one cell, emptying those reached. The grid has an empty border."""
    cdef Span region = cells[start]
    cdef vector[Py_ssize_t] pending = vector[Py_ssize_t](1, start)
    cdef Py_ssize_t cell, other, k
    while not pending.empty():
        cell = pending.back()
        pending.pop_back()
        for k in range(9):
            other = cell + (k // 3 - 1) * columns + k % 3 - 1
            if cells[other].x2:
                region = union_of(region, cells[other])
                cells[other].x2 = 0
                pending.push_back(other)
    return region


def find_regions(const uint8_t[:, ::1] mask):
    """The (N, 4) boxes around groups of set pixels."""
    cdef Py_ssize_t x, y, k, columns = mask.shape[1] // CELL + 3
    cdef vector[Span] cells = vector[Span](columns * (mask.shape[0] // CELL + 3)), regions
    cdef Span pixel
    cdef uint8_t found
    with nogil:
        for y in range(mask.shape[0]):
            found = 0
            for x in range(mask.shape[1]):
                found |= mask[y, x]
            for x in range(mask.shape[1] if found else 0):
                if mask[y, x]:
                    k, pixel = (y // CELL + 1) * columns + x // CELL + 1, Span(x, y, x + 1, y + 1)
                    cells[k] = union_of(cells[k], pixel) if cells[k].x2 else pixel
        for k in range(<Py_ssize_t>cells.size()):
            if cells[k].x2:
                regions.push_back(take_region(cells.data(), k, columns))
    xyxy = np.empty((regions.size(), 4))
    cdef double[:, ::1] out = xyxy
    for k in range(out.shape[0]):
        out[k, 0], out[k, 1] = regions[k].x1, regions[k].y1
        out[k, 2], out[k, 3] = regions[k].x2, regions[k].y2
    return xyxy
