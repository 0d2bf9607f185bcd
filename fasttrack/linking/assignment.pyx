# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, binding=False
"""Optimal assignment among a few candidate pairs, by shortest augmenting paths.

Its time follows the number of pairs, where SciPy's solvers need a full table or a full matching.
"""

cimport numpy as cnp
from libc.math cimport INFINITY
from libcpp.queue cimport priority_queue
from libcpp.utility cimport pair
from libcpp.vector cimport vector

from fasttrack.linking.arrays cimport doubles, integers, new_integers

cnp.import_array()

ctypedef pair[double, Py_ssize_t] Entry


def assign(pair_rows, pair_columns, pair_gains):
    """The pairs, by their places, with the greatest total gain that share no row and no column.

    The rows are in rising order. No pair is chosen whose gain is not positive.
    """
    cdef long long* rows = integers(pair_rows)
    cdef long long* columns = integers(pair_columns)
    cdef double* gains = doubles(pair_gains)
    cdef Py_ssize_t count = len(pair_rows), width = 0, i, first, row, column, end, taken = 0
    for i in range(count):
        width = max(width, columns[i] + 1)
    # A row is named by its first pair, and has a column of its own for staying unpaired.
    cdef vector[double] price = vector[double](width + count, 0)
    cdef vector[double] distance = vector[double](width + count, INFINITY)
    cdef vector[Py_ssize_t] holder = vector[Py_ssize_t](width + count, -1)
    cdef vector[Py_ssize_t] via_row = holder, via_pair = holder
    cdef vector[Py_ssize_t] held = vector[Py_ssize_t](count, -1), chosen = held, touched, done
    cdef vector[char] is_done = vector[char](width + count, 0)
    cdef priority_queue[Entry] queue
    cdef double base, cost
    for first in range(count):
        if first and rows[first] == rows[first - 1]:
            continue
        row, base = first, 0
        while True:
            i = row - 1
            while i < row or (i < count and rows[i] == rows[row]):
                column = width + row if i < row else columns[i]
                cost = base + price[column] - (0 if i < row else gains[i])
                if (i < row or gains[i] > 0) and cost < distance[column] and not is_done[column]:
                    touched.push_back(column)
                    distance[column], via_row[column] = cost, row
                    via_pair[column] = -1 if i < row else i
                    queue.push(Entry(-cost, -column))
                i += 1
            while is_done[-queue.top().second]:
                queue.pop()
            end = -queue.top().second
            is_done[end] = True
            done.push_back(end)
            if holder[end] < 0:
                break
            row = holder[end]
            base = distance[end] - price[end] + (gains[chosen[row]] if chosen[row] >= 0 else 0)
        for column in done:
            price[column] += distance[end] - distance[column]
        while end >= 0:
            row = holder[end] = via_row[end]
            chosen[row] = via_pair[end]
            held[row], end = end, held[row]
        for column in touched:
            distance[column], is_done[column] = INFINITY, False
        touched.clear()
        done.clear()
        while not queue.empty():
            queue.pop()
    result = new_integers(count)
    cdef long long* out = <long long*>cnp.PyArray_DATA(result)
    for row in range(count):
        out[taken] = chosen[row]
        taken += chosen[row] >= 0
    return result[:taken]
