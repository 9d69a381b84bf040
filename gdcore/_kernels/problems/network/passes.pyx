# The passes of a network over a batch.
#
# A team shares a batch by the units of each layer, a chunk at a time. If the batch is large beside
# the network, it shares the rows instead, and each member takes its own through all the layers.

cdef enum:
    # By rows, the members exchange whole gradients. That is the cheaper up to so many parameters
    # for each row of the batch, and while each can keep a gradient in its caches.
    PARAMETERS_PER_ROW = 64
    MOST_SUMMED_SIZE = 1 << 20
    SUMMED_ROWS = 128  # in a member's own chunk
    MOST_CHUNK_ENTRIES = 1 << 24  # in the lines of all the layers

ctypedef double (*ChunkTask)(Chunk* chunk, const void* context) noexcept nogil

cdef struct NetworkPass:  # a sum over a batch's chunks
    RowSum sums  # whose scratch is a chunk for each member
    ChunkTask task
    const void* context
    Batch batch
    Chunk* shared  # unless null, the team's one chunk, and `sums` is not used
    Parameters parameters


cdef double chunk_loss(Chunk* chunk, const void* x) noexcept nogil:
    """A `ChunkTask`. It also finds the chunk's gradient, unless that is null."""
    point_at_layers(chunk, <const real*>x)
    cdef double value = forward(chunk)
    if chunk.gradient:
        backward(chunk)
    return value


cdef double pass_over_chunk(
    const NetworkPass* p, Chunk* chunk, int64_t first, int64_t last, real* gradient, bint adds
) noexcept nogil:
    """Takes as many of the rows first to last as the chunk holds."""
    chunk.batch, chunk.start, chunk.count = p.batch, first, min(chunk.capacity, last - first)
    chunk.gradient, chunk.adds = gradient, adds
    return p.task(chunk, p.context)


cdef double network_rows(
    void* context, int64_t first, int64_t last, real* gradient, void* scratch
) noexcept nogil:
    """A `RowTask` for a `NetworkPass`."""
    cdef Chunk* chunk = <Chunk*>scratch
    cdef int64_t start = first
    cdef double value = 0
    while start < last:
        value += pass_over_chunk(<NetworkPass*>context, chunk, start, last, gradient, start > first)
        start += chunk.count
    return value


cdef Status evaluate_network(
    Job* job, const void* x, const Batch* batch, double* value, void* gradient
) noexcept nogil:
    cdef NetworkPass* p = <NetworkPass*>job.workspace
    cdef Status status = OK
    cdef int64_t start = 0
    p.task, p.context, p.batch, value[0] = chunk_loss, x, batch[0], 0
    if not p.shared:
        status = sum_rows(job, &p.sums, batch.count, value, <real*>gradient)
    while p.shared and start < batch.count:
        if start and interrupted(job):
            return STOPPED
        value[0] += pass_over_chunk(p, p.shared, start, batch.count, <real*>gradient, start > 0)
        start += p.shared.count
    value[0] /= batch.count
    return status


cdef Status network_step(Job* job, Run* run, const Batch* batch, double* value) noexcept nogil:
    """A step on a batch of one chunk, which never holds the whole gradient."""
    cdef Chunk* chunk = (<NetworkPass*>job.workspace).shared
    plan_descent(&chunk.descent, job.problem, run, batch.count)
    chunk.batch, chunk.count = batch[0], batch.count
    value[0] = forward(chunk) / batch.count
    backward(chunk)
    descend_intercepts(&chunk.descent, chunk.stepped)
    run.work += batch.count * job.problem.cost + job.problem.size
    return OK


cdef int64_t chunk_capacity(const Network* network, int64_t most) noexcept nogil:
    cdef const Matrix* matrix = &network.matrix
    cdef int64_t packed = min(matrix.width, PACKED_SPARSITY * row_entries(matrix))
    cdef int64_t lines = packed + unit_count(network)
    return min(most, max(1, MOST_CHUNK_ENTRIES // (lines * TILE)) * TILE)


cdef void open_by_rows(Job* job, NetworkPass* p, const Run* run, int64_t rows) noexcept nogil:
    cdef const Network* network = <const Network*>job.problem
    cdef const Problem* problem = job.problem
    cdef Chunk* chunk
    cdef int64_t part
    open_row_sum(job, &p.sums, problem.size, problem.cost, sizeof(Chunk))
    # These products are fast, so a block needs more rows to outweigh the adding of its partial.
    p.sums.least_rows = max(p.sums.least_rows, SUMMED_ROWS)
    p.sums.most_rows = max(p.sums.most_rows, 4 * SUMMED_ROWS)
    if run and rows * problem.cost >= 2 * LEAST_PART_WORK:
        p.sums.short_rows = SUMMED_ROWS // 2
    p.sums.task, p.sums.context = network_rows, p
    for part in range(job.threads):
        if job.out_of_memory:
            return
        chunk = <Chunk*>scratch_of(&p.sums, part)
        open_chunk(job, chunk, network, chunk_capacity(network, min(<int64_t>SUMMED_ROWS, rows)), 1)
        chunk.run = run


cdef Status sum_chunks(Job* job, ChunkTask task, const void* context, double* total) noexcept nogil:
    """Over all the rows."""
    cdef int64_t rows = job.problem.rows
    cdef NetworkPass p
    p.task, p.context, p.batch = task, context, Batch(NULL, rows, rows)
    open_by_rows(job, &p, NULL, rows)
    return NO_MEMORY if job.out_of_memory else sum_rows(job, &p.sums, rows, total, NULL)


cdef void open_network(Job* job, Run* run) noexcept nogil:
    cdef const Network* network = <const Network*>job.problem
    cdef const Problem* problem = job.problem
    cdef int64_t i, rows = largest_batch(&run.partition) if run else problem.rows
    cdef int64_t capacity = chunk_capacity(network, min(<int64_t>CHUNK_ROWS, rows))
    cdef NetworkPass* p = <NetworkPass*>open_workspace(job, sizeof(NetworkPass))
    if not p:
        return
    if rows >= SUMMED_ROWS and problem.size <= min(PARAMETERS_PER_ROW * rows, MOST_SUMMED_SIZE):
        open_by_rows(job, p, run, rows)
        if run:
            run.shares = <int>row_block_count(&p.sums, rows)
        return
    p.shared = <Chunk*>reserve(job, sizeof(Chunk))
    if p.shared:
        open_chunk(job, p.shared, network, capacity, job.threads)
    if job.out_of_memory or not run:
        return
    p.shared.run = run
    for i in range(network.depth):
        run.shares = <int>max(run.shares, min(p.shared.layers[i].most_parts, job.threads))
    if rows > capacity or needs_whole_gradient(run):
        return
    p.parameters = parameters_of(problem, run)
    p.shared.stepped, p.shared.gradient = &p.parameters, p.parameters.gradient
    point_at_layers(p.shared, p.parameters.x)
    run.step = network_step
