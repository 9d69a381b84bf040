from gdcore._kernels.solver.passes.interface cimport Request, Rows


cdef class RowPasses:
    cdef Rows rows
    cdef object owners
    cdef int threads


cdef object copied(const void* values, Py_ssize_t size, dtype=*)
cdef dict describe(const Request* request, Py_ssize_t outputs, Py_ssize_t width)
