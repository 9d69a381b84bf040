from gdcore._binding.core cimport Call
from gdcore._binding.solver cimport NativeSolver
from gdcore._kernels.solver.linear.interface cimport LinearSolver


cdef class NativeLinearSolver(NativeSolver):
    cdef LinearSolver linear
    cdef object source, l2
    cdef Call call
    cdef readonly object anchor, recession, shift
