# A network as the kernels see it.

cdef dict ACTIVATIONS = {"relu": RELU, "tanh": TANH, "logistic": SIGMOID}


cdef int fill_layers(Network* network, sizes, str activation) except -1:
    """For a network that has its matrix and its number of outputs."""
    width, outputs = network.matrix.width, network.targets.outputs
    network.depth = len(sizes) - 1
    if network.depth < 1 or min(sizes) < 1 or (sizes[0], sizes[-1]) != (width, outputs):
        raise ValueError(f"layers of {sizes} do not lead from {width} to {outputs} units")
    network.sizes = <const int64_t*>readable("sizes", sizes, np.int64, network.depth + 1)
    network.activation = ACTIVATIONS[activation]
    return 0


def network_scores(X, coefs, intercepts, str activation, int threads):
    """As (rows, outputs). X may be CSR. All the arrays are C-ordered and of one type."""
    cdef const Kernels* kernels = kernels_for(X.dtype.itemsize)
    cdef Network network
    memset(&network, 0, sizeof(Network))
    fill_matrix(&network.matrix, X)
    sizes = np.array([X.shape[1], *map(len, coefs)], np.int64)
    network.targets.outputs = sizes[-1]
    fill_layers(&network, sizes, activation)
    kernels.bind_network(&network)
    starts = np.empty(2 * network.depth, np.uintp)
    cdef const void** parameters = <const void**>address(starts)
    cdef int64_t i
    for i in range(network.depth):
        parameters[2 * i] = readable("coefs", coefs[i], X.dtype, sizes[i] * sizes[i + 1])
        parameters[2 * i + 1] = readable("intercepts", intercepts[i], X.dtype, sizes[i + 1])
    scores = np.empty((X.shape[0], sizes[-1]), X.dtype)
    cdef void* out = address(scores)
    cdef Call call = start_call(&network.problem, threads)
    with nogil:
        call.finish(kernels.score_network(&call.job, parameters, out))
    return scores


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
        fill_layers(network, sizes, activation)
        if (shift is None) != (scale is None):
            raise ValueError("shift and scale must be given together")
        network.dropout = dropout
        network.shift = readable("shift", shift, self.dtype, network.matrix.width)
        network.scale = readable("scale", scale, self.dtype, network.matrix.width)
        self.kernels.bind_network(network)
        self.set_penalty(penalty)

    def start(self, uint64_t seed, int threads):
        x = np.empty(self.problem.size, self.dtype)
        cdef void* out = address(x)
        with nogil:
            self.kernels.start_network(&self.network, seed, threads, out)
        return x
