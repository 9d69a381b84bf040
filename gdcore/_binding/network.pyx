"""A network as the kernels see it."""

from gdcore._binding.core cimport Call, address, kernels_for
from gdcore._binding.problems cimport NativeProblem, fill_matrix, fill_targets
from gdcore._kernels.interface cimport RELU, SIGMOID, TANH, Job, Network, Status
from libc.stdint cimport int64_t

import numpy as np

cdef dict ACTIVATIONS = {"relu": RELU, "tanh": TANH, "logistic": SIGMOID}


cdef class NetworkProblem(NativeProblem):
    cdef Network network

    def __init__(
        self, X, targets, sizes, str activation, double dropout, double l2, *,
        shift=None, scale=None, ridge=None,
    ):
        sizes = np.array(sizes, np.int64)
        self.owners = X, targets, sizes, shift, scale, ridge
        self.kernels = kernels_for(X.dtype.itemsize)
        self.problem = &self.network.problem
        fill_matrix(&self.network.matrix, X)
        fill_targets(&self.network.targets, targets)
        self.network.depth, self.network.sizes = len(sizes) - 1, <const int64_t*>address(sizes)
        self.network.activation, self.network.dropout = ACTIVATIONS[activation], dropout
        self.network.shift, self.network.scale = address(shift), address(scale)
        self.network.ridge = address(ridge)
        self.problem.l2 = l2
        self.kernels.bind_network(&self.network)

    def variance(self, x, int threads):
        """Of the rows' gradients."""
        cdef Call call = Call()
        cdef Job* job = call.start(self.problem, threads)
        cdef const void* point = address(x)
        cdef double variance = 0
        cdef Status status
        with nogil:
            status = self.kernels.network_variance(job, point, &variance)
        call.finish(status)
        return variance
