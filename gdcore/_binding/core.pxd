from gdcore._kernels.interface cimport Job, Kernels, Problem, Status
from gdcore._kernels.solver.table cimport SolverKernels


cdef const Kernels* kernels_for(int itemsize) noexcept nogil
cdef const SolverKernels* solver_kernels() noexcept nogil
cdef void* address(object array) except? NULL
cdef bint open_plain_array(object array, Py_buffer* view) except -1
cdef bint same_layout(const Py_buffer* a, const Py_buffer* b) noexcept
cdef double now() noexcept nogil


cdef class Call:
    cdef Job job
    cdef double deadline, next_check
    cdef object error

    cdef Job* start(self, const Problem* problem, int threads) noexcept
    cdef int finish(self, Status status) except -1
