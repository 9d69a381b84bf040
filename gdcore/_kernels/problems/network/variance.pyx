# The variance of a network's row gradients, in the two passes of `linear/variance.pyx`.

cdef struct NetworkDeviations:
    const NetworkPass* rows
    const real* mean


cdef double row_deviation(
    const Chunk* chunk, int64_t i, const real* mean, real* inputs
) noexcept nogil:
    """The squared distance of row i's gradient from the mean. `inputs` is room for a layer's."""
    cdef const Network* network = chunk.network
    cdef int64_t j, k, u, row = batch_row(&chunk.batch, chunk.start + i)
    cdef double delta, total = 0
    cdef const Layer* layer
    cdef const real* centre
    for k in range(network.depth):
        layer = &chunk.layers[k]
        if k:
            for j in range(layer.inputs):
                inputs[j] = chunk.lines[layer.first - layer.inputs + j][i]
        for u in range(layer.units):
            delta = <double>chunk.deltas[(layer.first + u) * chunk.pitch + i] * chunk.batch.count
            centre = mean + layer.weights + u * layer.inputs
            total += square(delta - mean[network.problem.penalty.count + layer.first + u])
            if k:
                total += dense_distance(inputs, layer.inputs, delta, centre)
            else:
                total += row_distance(&network.matrix, row, delta, centre)
    return total


cdef double network_deviation_rows(
    void* context, int64_t first, int64_t last, real* unused, void* scratch
) noexcept nogil:
    """A `RowTask` for a `NetworkDeviations`."""
    cdef const NetworkDeviations* deviations = <const NetworkDeviations*>context
    cdef Chunk* chunk = <Chunk*>scratch
    cdef double total = 0
    cdef int64_t i, count
    while first < last:
        count = min(chunk.capacity, last - first)
        pass_over_rows(chunk, deviations.rows, first, count, NULL, False)
        for i in reversed(range(chunk.network.depth)):
            by_units(find_deltas, chunk, &chunk.layers[i])
        for i in range(count):
            total += row_deviation(chunk, i, deviations.mean, <real*>chunk.scratch)
        first += count
    return total


cdef Status network_variance(Job* job, const void* x, double* variance) noexcept nogil:
    """The job's problem is a `Network` that does not standardize."""
    cdef const Network* network = <const Network*>job.problem
    cdef Batch batch = Batch(NULL, network.matrix.rows, network.matrix.rows)
    cdef Status status = NO_MEMORY
    job.threads = resolve_threads(job.threads)
    cdef NetworkPass* p = <NetworkPass*>reserve(job, sizeof(NetworkPass))
    if p:
        open_by_rows(job, p, network, NULL, batch.count)
    cdef real* mean = <real*>reserve(job, network.problem.size * sizeof(real))
    cdef int64_t* used = <int64_t*>reserve(job, network.matrix.width * sizeof(int64_t))
    cdef NetworkDeviations deviations = NetworkDeviations(p, mean)
    cdef double loss
    if not job.out_of_memory:
        status = evaluate_layers(job, p, x, &batch, &loss, mean)
    if status == OK:
        p.sums.task, p.sums.context = network_deviation_rows, &deviations
        status = sum_rows(job, &p.sums, batch.count, variance, NULL)
        if network.matrix.starts:
            variance[0] += deviation_of_zeros(&network.matrix, network.sizes[1], mean, used)
        variance[0] /= batch.count
    release(job)
    return status
