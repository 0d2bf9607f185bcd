# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
"""Reading a text of bare numbers, which is most of the time it takes to score stored results."""

cimport numpy as cnp
from libc.math cimport isinf
from libc.string cimport memchr

cdef extern from "Python.h":
    double PyOS_string_to_double(const char* text, char** end, void* overflow) except? -1.0

cnp.import_array()

cdef enum:
    # Up to here digits and power of ten are both exact, so their quotient is correctly rounded.
    EXACT_DIGITS = 15

cdef double[EXACT_DIGITS + 1] POWERS_OF_TEN = [float(10**n) for n in range(EXACT_DIGITS + 1)]


def parse_number_rows(bytes data not None):
    """parse_number_rows(data)

    The (rows, columns) float64 of lines of equally many numbers, or None for any other text.
    Commas, or else tabs, or else spaces divide them. ``nan`` is a number and infinity is not.
    """
    cdef const char* at = data  # Bytes end in a NUL, which stops every scan below.
    cdef const char* end = at + len(data)
    cdef char divider = c"," if memchr(at, c",", len(data)) else c"\t"
    if not memchr(at, divider, len(data)):
        divider = c" "
    cdef cnp.npy_intp capacity = len(data) // 2 + 1, count = 0, width = 0, row_start
    cdef cnp.ndarray values = cnp.PyArray_EMPTY(1, &capacity, cnp.NPY_DOUBLE, 0)
    cdef double* out = <double*>cnp.PyArray_DATA(values)
    while at < end:
        if at[0] == c" " or at[0] == c"\r" or at[0] == c"\n":
            at += 1
            continue
        row_start = count
        at = read_row(at, end, divider, out, &count)
        if at == NULL or (width and count - row_start != width):
            return None
        width = count - row_start
    return values[:count].reshape(-1, width).copy() if count else None


cdef inline const char* read_row(
    const char* at, const char* end, char divider, double* out, cnp.npy_intp* count
) noexcept:
    """Append one line's numbers to `out`. Returns the line's end, or NULL at anything else."""
    while True:
        at = read_number(at, out + count[0])
        if at == NULL:
            return NULL
        count[0] += 1
        at = past_spaces(at)
        if at == end or at[0] == c"\n" or at[0] == c"\r":
            return at
        if at[0] == divider:
            at = past_spaces(at + 1)
        elif divider != c" " or (at - 1)[0] != c" ":
            return NULL


cdef inline const char* past_spaces(const char* at) noexcept:
    while at[0] == c" ":
        at += 1
    return at


cdef inline const char* read_number(const char* start, double* value) noexcept:
    """Returns the number's end, or NULL. It writes to `value` only if there is a number."""
    cdef const char* at = start + (start[0] == c"-")
    cdef unsigned long long digits = 0
    cdef Py_ssize_t length = 0, decimals = 0
    while c"0" <= at[0] <= c"9":
        digits, length, at = 10 * digits + (at[0] - c"0"), length + 1, at + 1
    if at[0] == c".":
        at += 1
        while c"0" <= at[0] <= c"9":
            digits, decimals, at = 10 * digits + (at[0] - c"0"), decimals + 1, at + 1
    if not 0 < length + decimals <= EXACT_DIGITS or at[0] == c"e" or at[0] == c"E":
        return read_any_number(start, value)
    value[0] = (-1.0 if start[0] == c"-" else 1.0) * <long long>digits / POWERS_OF_TEN[decimals]
    return at


cdef const char* read_any_number(const char* start, double* value) noexcept:
    cdef char* end
    cdef double number
    try:
        number = PyOS_string_to_double(start, &end, NULL)
    except ValueError:
        return NULL
    if isinf(number):
        return NULL
    value[0] = number
    return end
