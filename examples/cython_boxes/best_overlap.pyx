# cython: language_level=3, boundscheck=False
"""fasttrack's IoU, inlined into a loop of your own that runs without the GIL."""

from fasttrack.core.boxes cimport Box, iou


def best_overlap(const double[:, :] boxes, query):
    """The row of `boxes` that overlaps `query` most, and that IoU; -1 if none does."""
    cdef Box target = Box(query[0], query[1], query[2], query[3])
    cdef Py_ssize_t row, best_row = -1
    cdef double overlap, best = 0
    if boxes.shape[1] != 4:
        raise ValueError("boxes must have shape (N, 4)")
    with nogil:
        for row in range(boxes.shape[0]):
            overlap = iou(target, Box(boxes[row, 0], boxes[row, 1], boxes[row, 2], boxes[row, 3]))
            if overlap > best:
                best_row, best = row, overlap
    return best_row, best
