from gdcore._kernels.solver.passes.interface cimport Request, Rows


cdef class RowPasses:
    cdef Rows rows
    cdef object owners
    cdef int threads


cdef dict describe(const Request* request, Py_ssize_t outputs, Py_ssize_t width)
