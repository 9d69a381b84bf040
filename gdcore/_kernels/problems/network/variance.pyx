# The variance of the rows' gradients.
#
# A row's gradient is its deltas times its inputs, so it is never stored. A first pass finds the
# mean, and a second sums squared distances from it: its terms are positive, and nothing cancels.

cdef struct Deviations:
    const void* x
    const real* mean


cdef inline double row_distance(Row row, double delta, const real* mean) noexcept nogil:
    """‖delta · row - mean‖², over the row's stored values alone."""
    cdef double sums[PARTIALS]
    cdef double total = 0
    cdef int64_t block, j, done = 0 if row.columns else row.count // PARTIALS * PARTIALS
    memset(sums, 0, sizeof(sums))
    for block in range(done // PARTIALS):
        for j in range(PARTIALS):
            sums[j] += square(delta * row.values[block * PARTIALS + j] - mean[block * PARTIALS + j])
    for j in range(PARTIALS if done else 0):
        total += sums[j]
    for j in range(done, row.count):
        total += square(delta * row.values[j] - mean[column_of(row, j) if row.columns else j])
    return total


cdef double row_deviation(const Chunk* chunk, int64_t i, const real* mean) noexcept nogil:
    """The squared distance of row i's gradient from the mean."""
    cdef const real* biases = mean + chunk.network.problem.penalty.count
    cdef real* outputs = <real*>chunk.scratch
    cdef Row inputs = chunk_row(chunk, i)
    cdef double delta, total = 0
    cdef const Layer* layer
    for k in range(chunk.network.depth):
        layer = &chunk.layers[k]
        for u in range(layer.units):
            delta = <double>chunk.deltas[(layer.first + u) * chunk.pitch + i] * chunk.batch.count
            total += row_distance(inputs, delta, mean + layer.weights + u * layer.inputs)
            if layer.biases:
                total += square(delta - biases[layer.first + u])
        for u in range(layer.units):
            outputs[u] = chunk.lines[layer.first + u][i]
        inputs = Row(outputs, NULL, layer.units, False)
    return total


cdef double chunk_deviations(Chunk* chunk, const void* context) noexcept nogil:
    """A `ChunkTask` for a `Deviations`."""
    cdef const Deviations* deviations = <const Deviations*>context
    cdef double total = 0
    chunk_loss(chunk, deviations.x)
    for i in reversed(range(chunk.network.depth)):
        by_units(find_deltas, chunk, &chunk.layers[i])
    for i in range(chunk.count):
        total += row_deviation(chunk, i, deviations.mean)
    return total


cdef double deviation_of_zeros(
    const Network* network, const real* mean, int64_t* used
) noexcept nogil:
    """The part of the values that a sparse matrix does not store. `used` arrives as zeros."""
    cdef const Matrix* matrix = &network.matrix
    cdef double total = 0
    for j in range(row_start(matrix, matrix.rows)):
        used[column_at(matrix, j)] += 1
    for u in range(layer_size(network, 1)):
        for j in range(matrix.width):
            total += (matrix.rows - used[j]) * square(mean[u * matrix.width + j])
    return total


cdef Status gradient_variance(Job* job, const void* x, double* variance) noexcept nogil:
    """For a linear model, or a network that does not standardize."""
    cdef const Network* network = <const Network*>job.problem
    cdef Batch batch = Batch(NULL, network.matrix.rows, network.matrix.rows)
    cdef real* mean = reserve_reals(job, network.problem.size)
    cdef int64_t* used = <int64_t*>reserve(job, network.matrix.width * sizeof(int64_t))
    cdef Deviations deviations = Deviations(x, mean)
    cdef Status status = NO_MEMORY
    cdef double loss
    job.threads = resolve_threads(job.threads)
    job.problem.open(job, NULL)
    if not job.out_of_memory:
        status = job.problem.evaluate(job, x, &batch, &loss, mean)
    if status == OK:
        status = sum_chunks(job, chunk_deviations, &deviations, variance)
        if network.matrix.starts:
            variance[0] += deviation_of_zeros(network, mean, used)
        variance[0] /= batch.count
    release(job)
    return status
