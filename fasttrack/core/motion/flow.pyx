# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, binding=False
"""Sparse optical flow on gray thumbnails: Shi-Tomasi corners, pyramidal Lucas-Kanade, RANSAC.

A transform is (scale, dx, dy), with new = scale * old + (dx, dy). Pixel i covers i..i+1.
"""

from libc.math cimport fabs, fabsf, floorf, sqrt, sqrtf
from libc.stdint cimport uint8_t, uint64_t
from libc.string cimport memcpy
from libcpp.vector cimport vector

import numpy as np

cdef extern from *:
    int popcount "__builtin_popcountll"(uint64_t) noexcept nogil
    void prefetch "__builtin_prefetch"(const void*) noexcept nogil

cdef enum:
    SIDE = 8  # Of a patch. Sums run in one lane for each column, so that they vectorise.
    HALF = 4
    AREA = 64
    MAX_LEVELS = 4
    MAX_ITERATIONS = 5
    HYPOTHESES = 40

cdef float MIN_EIGENVALUE = 0.4 * AREA  # Flatter patches, and straight edges, give no position.
cdef float MIN_CORRELATION = 0.75  # Below this, a patch has landed on something else.
cdef float CONVERGED = 0.1  # Pixels; the error left after such a step is far smaller.
cdef float MIN_LAPLACIAN = 3  # Gray levels; the sign of a smaller one is noise.
cdef double INLIER_PIXELS = 0.3
cdef double INLIER_SHARE = 0.1  # Of the motion, up to one more pixel: parallax grows with it.
cdef double SCALE_PRIOR = 500  # Square pixels. Matches that lie close together say little of zoom.
cdef double MAX_ZOOM = 0.3  # Between two frames.


cdef struct Plane:
    const float* pixels
    Py_ssize_t width, height


cdef struct Patch:
    # All three have zero mean, so that a change of exposure is not taken for a shift.
    float values[AREA]
    float along_x[AREA]
    float along_y[AREA]
    float xx, xy, yy


cdef struct Transform:
    double scale, dx, dy


cdef Plane as_plane(const float[:, ::1] gray):
    return Plane(&gray[0, 0], gray.shape[1], gray.shape[0])


cdef inline float luma_of_square(const uint8_t* top, const uint8_t* low) noexcept nogil:
    """(B + 5 G + 2 R) / 8 over 2x2 BGR pixels. Reads two bytes past each pair."""
    cdef uint64_t a, b, lanes = 0x000000FF00FF00FF
    memcpy(&a, top, 8)
    memcpy(&b, low, 8)
    # Even bytes are B, R, G and odd ones G, B, R. A product sums weighted lanes in its third lane.
    cdef uint64_t even = (a & lanes) + (b & lanes), odd = (a >> 8 & lanes) + (b >> 8 & lanes)
    cdef uint64_t total = even * <uint64_t>0x000100020005 + odd * <uint64_t>0x000500010002
    return <float>(<int>(total >> 32 & 0xFFFF)) * <float>(1.0 / 32)


def thumbnail(const uint8_t[:, :, ::1] bgr, Py_ssize_t stride):
    """The luma at the middle of each square of ``stride`` pixels, from 2x2 pixels for less noise.

    It is several times as fast as `fasttrack.core.resample.crop`, which blends three planes.
    """
    cdef Py_ssize_t height = bgr.shape[0], width = bgr.shape[1], x, y, first = (stride - 1) // 2
    gray = np.empty((max(height // stride, 1), max(width // stride, 1)), np.float32)
    cdef float[:, ::1] out = gray
    cdef Py_ssize_t byte, ahead, columns = out.shape[1]
    cdef Py_ssize_t squares = min((width - 3 - first + stride) // stride, columns)
    cdef const uint8_t* top
    cdef const uint8_t* low
    cdef const uint8_t* pixel
    cdef float* row
    with nogil:
        for y in range(out.shape[0]):
            top, row = &bgr[min(y * stride + first, height - 1), 0, 0], &out[y, 0]
            low = &bgr[min(y * stride + first + 1, height - 1), 0, 0]
            ahead = 3 * width * stride * (y + 2 < out.shape[0])  # The next two rows that are read.
            for x in range(squares):
                byte = 3 * (first + x * stride)
                prefetch(top + byte + ahead)
                prefetch(low + byte + ahead)
                row[x] = luma_of_square(top + byte, low + byte)
            for x in range(max(squares, 0), columns):  # Too near the end of the row for that.
                pixel = top + 3 * min(first + x * stride, width - 1)
                row[x] = (pixel[0] + 5 * pixel[1] + 2 * pixel[2]) / 8.0
    return gray


def halve(const float[:, ::1] gray):
    """The next level of a pyramid: the means of 2x2 pixels."""
    half = np.empty((gray.shape[0] // 2, gray.shape[1] // 2), np.float32)
    cdef float[:, ::1] out = half
    cdef const float* top
    cdef const float* low
    cdef float* row
    cdef Py_ssize_t x, y
    with nogil:
        for y in range(out.shape[0]):
            top, low, row = &gray[2 * y, 0], &gray[2 * y + 1, 0], &out[y, 0]
            for x in range(out.shape[1]):
                row[x] = <float>0.25 * (top[2 * x] + top[2 * x + 1] + low[2 * x] + low[2 * x + 1])
    return half


cdef inline float dot(const float* a, const float* b) noexcept nogil:
    cdef float lanes[SIDE]
    cdef int x, y
    for x in range(SIDE):
        lanes[x] = 0
    for y in range(SIDE):
        for x in range(SIDE):
            lanes[x] += a[y * SIDE + x] * b[y * SIDE + x]
    for x in range(HALF):
        lanes[x] += lanes[x + HALF]
    return (lanes[0] + lanes[2]) + (lanes[1] + lanes[3])


cdef float ONES[AREA]
ONES[:] = np.ones(AREA).tolist()


cdef inline void remove_mean(float* values) noexcept nogil:
    cdef float mean = dot(values, ONES) / <float>AREA
    cdef int i
    for i in range(AREA):
        values[i] -= mean


cdef inline void read_patch(Plane plane, Py_ssize_t x, Py_ssize_t y, Patch* patch) noexcept nogil:
    """The patch whose centre is (x, y), at least HALF + 1 pixels from the border."""
    cdef const float* row
    cdef Py_ssize_t i, j, width = plane.width
    for j in range(SIDE):
        row = plane.pixels + (y - HALF + j) * width + x - HALF
        for i in range(SIDE):
            patch.values[j * SIDE + i] = row[i]
            patch.along_x[j * SIDE + i] = <float>0.5 * (row[i + 1] - row[i - 1])
            patch.along_y[j * SIDE + i] = <float>0.5 * (row[i + width] - row[i - width])
    remove_mean(patch.values)
    remove_mean(patch.along_x)
    remove_mean(patch.along_y)
    patch.xx = dot(patch.along_x, patch.along_x)
    patch.xy = dot(patch.along_x, patch.along_y)
    patch.yy = dot(patch.along_y, patch.along_y)


cdef inline float min_eigenvalue(const Patch* p) noexcept nogil:
    return (p.xx + p.yy - sqrtf((p.xx - p.yy) * (p.xx - p.yy) + 4 * p.xy * p.xy)) / 2


cdef inline Py_ssize_t inside(Py_ssize_t centre, Py_ssize_t length) noexcept nogil:
    return min(max(centre, HALF + 1), length - HALF - 1)


def find_corners(const float[:, ::1] gray, int columns, int rows):
    """The best corner in each cell of a grid, as (N, 2) x and y. Flat cells give none."""
    corners = np.empty((columns * rows, 2))
    cdef double[:, ::1] out = corners
    cdef Plane plane = as_plane(gray)
    cdef Patch patch
    cdef Py_ssize_t cell, k, x, y, count = 0
    cdef float best, strength
    if min(plane.width, plane.height) < SIDE + 2:
        return corners[:0]
    with nogil:
        for cell in range(columns * rows):
            best = MIN_EIGENVALUE
            for k in range(4):  # The middle of each quarter.
                x = (4 * (cell % columns) + 1 + 2 * (k % 2)) * plane.width // (4 * columns)
                y = (4 * (cell // columns) + 1 + 2 * (k // 2)) * plane.height // (4 * rows)
                x, y = inside(x, plane.width), inside(y, plane.height)
                read_patch(plane, x, y, &patch)
                strength = min_eigenvalue(&patch)
                if strength > best:
                    best, out[count, 0], out[count, 1] = strength, x, y
            count += best > MIN_EIGENVALUE
    return corners[:count]


cdef inline bint sample(Plane plane, float x, float y, float* values) noexcept nogil:
    """The zero-mean patch around a point between pixels. False if it leaves the picture."""
    if not (HALF <= x < plane.width - HALF and HALF <= y < plane.height - HALF):
        return False
    cdef float right = x - floorf(x), down = y - floorf(y), top, low
    cdef const float* row
    cdef Py_ssize_t i, j, width = plane.width
    for j in range(SIDE):
        row = plane.pixels + (<Py_ssize_t>y - HALF + j) * width + <Py_ssize_t>x - HALF
        for i in range(SIDE):
            top = row[i] + right * (row[i + 1] - row[i])
            low = row[i + width] + right * (row[i + width + 1] - row[i + width])
            values[j * SIDE + i] = top + down * (low - top)
    remove_mean(values)
    return True


cdef float align(
    Plane old, Plane new, Py_ssize_t x, Py_ssize_t y, float* shift, float enough
) noexcept nogil:
    """Lucas-Kanade for one patch on one level. Refines ``shift``, and returns the correlation."""
    cdef Patch patch
    cdef float seen[AREA]
    cdef float error[AREA]
    cdef float gain = 1, correlation = 0, energy, bx, by, step_x, step_y
    cdef int i
    if min(old.width, old.height) < SIDE + 2:
        return 0
    x, y = inside(x, old.width), inside(y, old.height)
    read_patch(old, x, y, &patch)
    if not min_eigenvalue(&patch) > MIN_EIGENVALUE / 4:
        return 0
    cdef float determinant = patch.xx * patch.yy - patch.xy * patch.xy
    energy = dot(patch.values, patch.values)
    for _ in range(MAX_ITERATIONS):
        if not sample(new, x + shift[0], y + shift[1], seen):
            return 0
        gain = sqrtf(energy / (dot(seen, seen) + 1))
        for i in range(AREA):
            error[i] = patch.values[i] - gain * seen[i]
        bx, by = dot(error, patch.along_x), dot(error, patch.along_y)
        # Central differences understate fine texture, so a full step would overshoot.
        step_x = <float>0.8 * (patch.yy * bx - patch.xy * by) / determinant
        step_y = <float>0.8 * (patch.xx * by - patch.xy * bx) / determinant
        shift[0] += step_x
        shift[1] += step_y
        if fabsf(step_x) + fabsf(step_y) < enough:
            break
    return gain * dot(patch.values, seen) / energy


def track_corners(list old, list new, const double[:, ::1] corners, guess):
    """Follow corners from one pyramid to another, starting from the transform ``guess``.

    Returns (N, 4) old and new positions of those that were found.
    """
    cdef Plane before[MAX_LEVELS]
    cdef Plane after[MAX_LEVELS]
    cdef int level, levels = min(len(old), MAX_LEVELS)
    for level in range(levels):
        before[level], after[level] = as_plane(old[level]), as_plane(new[level])
    matches = np.empty((corners.shape[0], 4))
    cdef double[:, ::1] out = matches
    cdef Transform start = Transform(guess[0], guess[1], guess[2])
    cdef float shift[2]
    cdef float dx, dy, correlation = 0
    cdef Py_ssize_t k, x, y, count = 0
    with nogil:
        for k in range(corners.shape[0]):
            x, y = <Py_ssize_t>corners[k, 0], <Py_ssize_t>corners[k, 1]
            dx, dy = (start.scale - 1) * x + start.dx, (start.scale - 1) * y + start.dy
            for level in range(levels - 1, -1, -1):
                shift[0], shift[1] = dx / (1 << level), dy / (1 << level)
                correlation = align(
                    before[level], after[level], x >> level, y >> level, shift,
                    CONVERGED * (3 if level else 1),
                )
                if correlation > MIN_CORRELATION:
                    dx, dy = shift[0] * (1 << level), shift[1] * (1 << level)
            if correlation > MIN_CORRELATION:
                out[count, 0], out[count, 1], out[count, 2], out[count, 3] = x, y, x + dx, y + dy
                count += 1
    return matches[:count]


cdef Transform least_squares(const double* matches, vector[int]& rows) noexcept nogil:
    cdef double mean[4]
    cdef double spread = SCALE_PRIOR, product = SCALE_PRIOR, old
    cdef int row, axis
    for axis in range(4):
        mean[axis] = 0
        for row in rows:
            mean[axis] += matches[4 * row + axis]
        mean[axis] /= rows.size()
    for row in rows:
        for axis in range(2):
            old = matches[4 * row + axis] - mean[axis]
            spread += old * old
            product += old * (matches[4 * row + 2 + axis] - mean[2 + axis])
    cdef double scale = product / spread
    return Transform(scale, mean[2] - scale * mean[0], mean[3] - scale * mean[1])


cdef void find_inliers(
    const double* matches, int count, Transform t, vector[int]& rows
) noexcept nogil:
    cdef const double* m
    cdef double x, y, limit
    cdef int row
    rows.clear()
    for row in range(count):
        m = matches + 4 * row
        x, y = t.scale * m[0] + t.dx, t.scale * m[1] + t.dy
        limit = INLIER_PIXELS + min(INLIER_SHARE * max(fabs(x - m[0]), fabs(y - m[1])), 1.0)
        if max(fabs(x - m[2]), fabs(y - m[3])) < limit:
            rows.push_back(row)


cdef double radius(const double* matches, vector[int]& rows) noexcept nogil:
    cdef double x = 0, y = 0, squares = 0, count = max(rows.size(), 1)
    cdef int row
    for row in rows:
        x, y = x + matches[4 * row] / count, y + matches[4 * row + 1] / count
        squares += (matches[4 * row] ** 2 + matches[4 * row + 1] ** 2) / count
    return sqrt(max(squares - x * x - y * y, 0))


def fit_transform(const double[:, ::1] matches):
    """The transform that most of (N, 4) matches agree on.

    Also returns their number, and their root mean square distance from their centre.
    """
    cdef int k, first, count = matches.shape[0]
    cdef vector[int] rows, best
    cdef Transform t = Transform(1, 0, 0)
    if count < 2:
        return (1.0, 0.0, 0.0), 0, 0.0
    cdef const double* data = &matches[0, 0]
    with nogil:
        for k in range(HYPOTHESES):
            # Fixed pairs, far apart in the grid, give the same result on every run.
            first = k * 17 % count
            rows.assign(1, first)
            rows.push_back((first + count // 3 + k % (count // 3 + 1)) % count)
            t = least_squares(data, rows)
            find_inliers(data, count, t, rows)
            if rows.size() > best.size() and fabs(t.scale - 1) < MAX_ZOOM:
                best.swap(rows)
            if 10 * <int>best.size() >= 8 * count:
                break
        for k in range(2):
            if best.size():
                t = least_squares(data, best)
                find_inliers(data, count, t, best)
    return (t.scale, t.dx, t.dy), best.size(), radius(data, best)


cdef struct Signs:
    # One bit for each pixel of a row: whether it differs from those around it, and is brighter.
    uint64_t differs, brighter


cdef vector[Signs] find_signs(Plane plane) noexcept nogil:
    """The signs of the Laplacian, in the middle 64 columns."""
    cdef vector[Signs] rows = vector[Signs](plane.height)
    cdef Py_ssize_t x, y, width = plane.width, first = max(width - 64, 0) // 2
    cdef const float* p
    cdef float laplacian
    for y in range(2, plane.height - 2):
        for x in range(2, min(width, 64) - 2):
            p = plane.pixels + y * width + first + x
            laplacian = 4 * p[0] - (p - 2)[0] - p[2] - (p - 2 * width)[0] - p[2 * width]
            rows[y].differs |= <uint64_t>(fabsf(laplacian) > MIN_LAPLACIAN) << x
            rows[y].brighter |= <uint64_t>(laplacian > 0) << x
    return rows


cdef inline uint64_t shifted(uint64_t bits, Py_ssize_t by) noexcept nogil:
    return bits << by if by >= 0 else bits >> -by


def search_shift(const float[:, ::1] old, const float[:, ::1] new):
    """The whole-pixel (dx, dy), up to 0.4 of each side, at which two small pictures agree best.

    Only signs are compared, so that neither exposure nor one bright object decides. The third
    value is the agreement in standard deviations of chance.
    """
    cdef Plane before = as_plane(old), after = as_plane(new)
    cdef Py_ssize_t height = before.height, reach_y = min(2 * height // 5, 25)
    cdef Py_ssize_t reach_x = min(2 * before.width // 5, 25), y, dx, dy, best_x = 0, best_y = 0
    cdef vector[Signs] a, b
    cdef uint64_t both, opposite
    cdef int count, against
    cdef double score, best = 0
    with nogil:
        a, b = find_signs(before), find_signs(after)
        for dy in range(-reach_y, reach_y + 1):
            for dx in range(-reach_x, reach_x + 1):
                count = against = 0
                for y in range(max(0, -dy), min(height, height - dy)):
                    both = shifted(a[y].differs, dx) & b[y + dy].differs
                    opposite = shifted(a[y].brighter, dx) ^ b[y + dy].brighter
                    count, against = count + popcount(both), against + popcount(both & opposite)
                score = (count - 2 * against) / sqrt(count + 1)
                if score > best:
                    best, best_x, best_y = score, dx, dy
    return best_x, best_y, best


def points_outside(const double[:, ::1] points, const double[:, :] xyxy):
    """The (N, 2) points that lie in none of the boxes."""
    kept = np.empty((points.shape[0], 2))
    cdef double[:, ::1] out = kept
    cdef Py_ssize_t i, k, count = 0
    cdef double x, y
    for i in range(points.shape[0]):
        x, y = points[i, 0], points[i, 1]
        for k in range(xyxy.shape[0]):
            if xyxy[k, 0] <= x <= xyxy[k, 2] and xyxy[k, 1] <= y <= xyxy[k, 3]:
                break
        else:
            out[count, 0], out[count, 1] = x, y
            count += 1
    return kept[:count]
