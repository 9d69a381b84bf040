from gdcore._kernels.solver.passes.interface cimport Request, RowBlock


cdef class RowPasses:
    cdef RowBlock rows
    cdef object owners
    cdef int threads


cdef object copied(const void* values, Py_ssize_t size, dtype=*)
cdef dict describe(const Request* request, Py_ssize_t outputs, Py_ssize_t width)
