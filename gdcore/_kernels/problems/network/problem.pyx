# A network as a `Problem`.
#
# Threads share a batch of one chunk by the units, and a larger one by its rows.

cdef enum:
    SUMMED_ROWS = 128  # in a chunk of a larger batch

cdef struct NetworkPass:
    const real* x
    const Batch* batch
    RowSum sums

cdef struct NetworkBuffer:  # the scratch of a `NetworkPass`
    Chunk chunk
    real* gradient


cdef double network_rows(
    void* context, int64_t first, int64_t last, real* gradient, void* scratch
) noexcept nogil:
    """A `RowTask` for a `NetworkPass`."""
    cdef const NetworkPass* p = <const NetworkPass*>context
    cdef NetworkBuffer* buffer = <NetworkBuffer*>scratch
    cdef Chunk* chunk = &buffer.chunk
    cdef double value = 0
    cdef int64_t j
    chunk.x, chunk.gradient = p.x, gradient
    while first < last:
        cut_chunk(chunk, p.batch, first, min(chunk.capacity, last - first))
        value += forward(chunk)
        if gradient:
            backward(chunk, backward_units)
            if chunk.gradient != gradient:
                for j in range(chunk.network.problem.size):
                    gradient[j] += chunk.gradient[j]
            chunk.gradient = buffer.gradient
        first += chunk.count
    return value


cdef Status evaluate_network(
    Job* job, const void* x, const Batch* batch, double* value, void* gradient
) noexcept nogil:
    cdef NetworkPass* p = <NetworkPass*>job.workspace
    p.x, p.batch = <const real*>x, batch
    cdef Status status = sum_rows(job, &p.sums, batch.count, value, <real*>gradient)
    value[0] /= batch.count
    return status


cdef void open_network_pass(Job* job, const Run* run) noexcept nogil:
    cdef const Problem* problem = job.problem
    cdef NetworkPass* p = <NetworkPass*>reserve(job, sizeof(NetworkPass))
    cdef NetworkBuffer* buffer
    cdef int64_t index
    if job.out_of_memory:
        return
    open_row_sum(job, &p.sums, problem.size, problem.cost, sizeof(NetworkBuffer))
    # These products are fast, so a block needs more rows to outweigh the adding of its partial.
    p.sums.least_rows = max(p.sums.least_rows, SUMMED_ROWS)
    p.sums.most_rows = max(p.sums.most_rows, 4 * SUMMED_ROWS)
    p.sums.task, p.sums.context = network_rows, p
    job.workspace = p
    for index in range(job.threads):
        if job.out_of_memory:
            return
        buffer = <NetworkBuffer*>scratch_of(&p.sums, index)
        open_chunk(job, &buffer.chunk, min(<int64_t>SUMMED_ROWS, problem.rows), 1)
        buffer.chunk.run = run
        buffer.gradient = <real*>reserve(job, problem.size * sizeof(real))


cdef void update_units(
    const Chunk* chunk, const UnitShare* units, const void* descent
) noexcept nogil:
    cdef int64_t first = units.weights - chunk.x
    descend_range(<const Descent*>descent, first, first + units.count * units.layer.inputs)


cdef void backward_and_update(
    const Chunk* chunk, const UnitShare* units, const void* descent
) noexcept nogil:
    backward_units(chunk, units, NULL)
    update_units(chunk, units, descent)


cdef Status network_step(Job* job, Run* run, const Batch* batch, double* value) noexcept nogil:
    cdef const Network* network = <const Network*>job.problem
    cdef Chunk* chunk = <Chunk*>job.workspace
    cdef Descent descent
    cdef int64_t layer
    plan_descent(&descent, job.problem, run, batch.count)
    cut_chunk(chunk, batch, 0, batch.count)
    value[0] = forward(chunk) / batch.count
    for layer in reversed(range(1, network.depth)):
        run_layer(backward_units, chunk, layer, NULL)
    # No deltas depend on the first layer's weights, so they alone need not wait for the others.
    run_layer(backward_and_update, chunk, 0, &descent)
    for layer in range(1, network.depth):
        run_layer(update_units, chunk, layer, &descent)
    descend_range(&descent, network.problem.penalty.count, network.problem.size)
    run.work += batch.count * network.problem.cost + network.problem.size
    return OK


cdef void open_network(Job* job, Run* run) noexcept nogil:
    cdef int64_t rows = run.partition.size + (run.partition.larger > 0) if run else 0
    # The fused step never holds the whole gradient, which a test or a rule may need first.
    if not run or rows > CHUNK_ROWS or run.threshold >= 0 or run.rule.traits.measures_first:
        open_network_pass(job, run)
        return
    cdef Chunk* chunk = <Chunk*>reserve(job, sizeof(Chunk))
    if job.out_of_memory:
        return
    open_chunk(job, chunk, rows, job.threads)
    chunk.x, chunk.gradient, chunk.run = <const real*>run.state.x, <real*>run.gradient, run
    job.workspace = chunk
    run.step = network_step


cdef void bind_network(Network* network) noexcept nogil:
    """Completes `network.problem`, all but its penalty's strengths, from the other members."""
    cdef Problem* problem = &network.problem
    cdef const int64_t* sizes = network.sizes
    cdef int64_t layer, weights = 0, units = 0
    for layer in range(network.depth):
        weights += sizes[layer] * sizes[layer + 1]
        units += sizes[layer + 1]
    problem.rows, problem.size = network.matrix.rows, weights + units
    problem.penalty.count = weights
    problem.cost = weights + LOSS_COST * units
    problem.cost -= (sizes[0] - row_entries(&network.matrix)) * sizes[1]  # zeros that are skipped
    problem.calls_user = False
    problem.open = open_network
    problem.evaluate = evaluate_network
    problem.variance = network_variance
