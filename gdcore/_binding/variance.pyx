"""The variance of a linear model's row gradients."""

from gdcore._binding.core cimport Call, address
from gdcore._binding.problems cimport LinearProblem
from gdcore._kernels.interface cimport Job, Status


def linear_variance(LinearProblem linear not None, x, int threads):
    cdef Call call = Call()
    cdef Job* job = call.start(linear.problem, threads)
    cdef const void* point = address(x)
    cdef double variance = 0
    cdef Status status
    with nogil:
        status = linear.kernels.gradient_variance(job, point, &variance)
    call.finish(status)
    return variance
