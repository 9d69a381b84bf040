"""A network as the kernels see it."""

from gdcore._binding.buffers cimport readable
from gdcore._binding.problems cimport NativeProblem
from gdcore._kernels.interface cimport RELU, SIGMOID, TANH, Network
from libc.stdint cimport int64_t

import numpy as np

cdef dict ACTIVATIONS = {"relu": RELU, "tanh": TANH, "logistic": SIGMOID}


cdef class NetworkProblem(NativeProblem):
    cdef Network network

    def __init__(
        self, X, targets, sizes, str activation, double dropout, penalty, *, shift=None, scale=None
    ):
        cdef Network* network = &self.network
        sizes = np.array(sizes, np.int64)
        self.owners = X, targets, sizes, shift, scale
        self.open(&network.problem, X)
        self.open_data(&network.matrix, &network.targets, X, targets)
        width, outputs = network.matrix.width, network.targets.outputs
        network.depth = len(sizes) - 1
        if network.depth < 1 or sizes.min() < 1 or (sizes[0], sizes[-1]) != (width, outputs):
            raise ValueError(f"layers of {sizes} do not lead from {width} to {outputs} units")
        if (shift is None) != (scale is None):
            raise ValueError("shift and scale must be given together")
        network.sizes = <const int64_t*>readable("sizes", sizes, np.int64, network.depth + 1)
        network.activation, network.dropout = ACTIVATIONS[activation], dropout
        network.shift = readable("shift", shift, self.dtype, width)
        network.scale = readable("scale", scale, self.dtype, width)
        self.kernels.bind_network(network)
        self.set_penalty(penalty)
