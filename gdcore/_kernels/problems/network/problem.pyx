# A network as a `Problem`.

cdef void bind_network(Network* network) noexcept nogil:
    """Completes `network.problem`, all but its penalty's strengths, from the other members."""
    cdef Problem* problem = &network.problem
    cdef int64_t i, weights = 0, units = unit_count(network)
    cdef int64_t zeros = network.matrix.width - row_entries(&network.matrix)  # skipped in a row
    for i in range(network.depth):
        weights += layer_size(network, i) * layer_size(network, i + 1)
    problem.rows, problem.size = network.matrix.rows, weights + units
    problem.penalty.count = weights
    problem.cost = weights - zeros * layer_size(network, 1) + LOSS_COST * units
    problem.calls_user = False
    problem.open, problem.evaluate = open_network, evaluate_network
    problem.variance = gradient_variance
