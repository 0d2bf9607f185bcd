# NumPy arrays as plain pointers. On one frame's few boxes, a memoryview takes longer to check, and
# a call of NumPy longer to parse, than the work takes.

cimport numpy as cnp
from cpython.ref cimport Py_INCREF
from libc.string cimport memset


cdef extern from "numpy/arrayobject.h":
    object PyArray_Empty(int, cnp.npy_intp*, cnp.dtype, int)


cdef inline void* data_of(array, dtype) except? NULL:
    if not (
        cnp.PyArray_Check(array)
        and cnp.PyArray_IS_C_CONTIGUOUS(array)
        and (<object>cnp.PyArray_DESCR(array) is dtype or array.dtype == dtype)
    ):
        raise TypeError("expected a contiguous array of the kernel's own layout")
    return cnp.PyArray_DATA(array)


cdef inline double* doubles(array) except? NULL:
    return <double*>data_of(array, cnp.PyArray_DescrFromType(cnp.NPY_FLOAT64))


cdef inline float* floats(array) except? NULL:
    return <float*>data_of(array, cnp.PyArray_DescrFromType(cnp.NPY_FLOAT32))


cdef inline long long* integers(array) except? NULL:
    return <long long*>data_of(array, cnp.PyArray_DescrFromType(cnp.NPY_INT64))


cdef inline Py_ssize_t width_of(array) noexcept:
    """The columns of a matrix."""
    return cnp.PyArray_DIM(array, 1)


cdef inline new_table(cnp.npy_intp count, dtype):
    """That many rows, not yet filled."""
    Py_INCREF(dtype)  # NumPy takes this reference over.
    return PyArray_Empty(1, &count, dtype, 0)


cdef inline zeroed_table(cnp.npy_intp count, dtype):
    table = new_table(count, dtype)
    memset(cnp.PyArray_DATA(table), 0, cnp.PyArray_NBYTES(table))
    return table


cdef inline new_integers(cnp.npy_intp count):
    return cnp.PyArray_EMPTY(1, &count, cnp.NPY_INT64, 0)


cdef inline zeroed_matrix(cnp.npy_intp rows, cnp.npy_intp columns, int kind):
    cdef cnp.npy_intp[2] shape = [rows, columns]
    return cnp.PyArray_ZEROS(2, shape, kind, 0)
