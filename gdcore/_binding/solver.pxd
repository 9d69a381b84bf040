from gdcore._binding.core cimport Call
from gdcore._kernels.interface cimport Job, Status
from gdcore._kernels.solver.lbfgs.interface cimport Log, Solver


cdef class NativeSolver:
    cdef Solver* solver
    cdef int threads
    cdef object limits
    cdef readonly object x, moves, changes

    cdef int fill(self, x, bounds, l1, tol, Py_ssize_t memory, int threads) except -1
    cdef int attach(self, Call call) except -1
    cdef Status take_steps(self, Job* job, const Log* log) noexcept nogil
