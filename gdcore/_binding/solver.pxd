from gdcore._binding.core cimport Call
from gdcore._kernels.interface cimport Job, Status
from gdcore._kernels.solver.lbfgs.interface cimport Log, Solver


cdef class NativeSolver:
    cdef Solver* solver
    cdef Call call
    cdef public int threads
    cdef readonly object x

    cdef Job* begin_call(self) except NULL
    cdef Status take_steps(self, Job* job, const Log* log) noexcept nogil
    cdef tuple iteration_hint(self)
    cdef int restore_iteration(self, dict numbers, dict arrays) except -1


cdef int fill_from(void* target, array, Py_ssize_t size, dtype=*) except -1
