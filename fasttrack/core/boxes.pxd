# The library's one definition of overlap. It is inline, so a module that cimports it links nothing.

cimport cython


cdef struct Box:
    double x1, y1, x2, y2


cdef inline double area(Box box) noexcept nogil:
    """Zero for an inverted box."""
    return max(box.x2 - box.x1, 0.0) * max(box.y2 - box.y1, 0.0)


cdef inline double intersection(Box a, Box b) noexcept nogil:
    return area(Box(max(a.x1, b.x1), max(a.y1, b.y1), min(a.x2, b.x2), min(a.y2, b.y2)))


@cython.cdivision(True)
cdef inline double iou(Box a, Box b) noexcept nogil:
    """Intersection over union; zero if either box is empty or inverted."""
    cdef double common = intersection(a, b)
    # The sign of an inverted box's area cannot matter, since it has nothing in common.
    cdef double both = (a.x2 - a.x1) * (a.y2 - a.y1) + (b.x2 - b.x1) * (b.y2 - b.y1)
    return common / max(both - common, 1e-300)
