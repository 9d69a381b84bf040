from gdcore._binding.core cimport Call
from gdcore._kernels.interface cimport Kernels, Linear, Matrix, Problem, Targets


cdef int fill_matrix(Matrix* matrix, object X) except -1
cdef int fill_targets(Targets* targets, object given) except -1


cdef class NativeProblem:
    cdef const Kernels* kernels
    cdef Problem* problem
    cdef object owners

    cdef int attach(self, Call call) except -1


cdef class LinearProblem(NativeProblem):
    cdef Linear linear
