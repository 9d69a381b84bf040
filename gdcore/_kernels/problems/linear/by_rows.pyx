# The loss and the gradient of a linear model on a batch, which a team shares by its rows.

cdef enum:
    LEAST_SHORT_WORK = 1 << 13  # multiplications in a batch, for a team to share it by rows
    FEW_ENTRIES = (1 << 16) // sizeof(real)  # in one member's part of a batch

cdef struct LinearPass:
    RowSum sums
    const Linear* linear
    int64_t tile_rows
    int64_t distance  # of the rows that are prefetched
    const real* x
    Batch batch


cdef double linear_rows(
    void* context, int64_t first, int64_t last, real* gradient, void* scratch
) noexcept nogil:
    """A `RowTask` for a `LinearPass`. The scratch holds a tile's scores."""
    cdef const LinearPass* p = <const LinearPass*>context
    cdef const Linear* linear = p.linear
    cdef real* scores = <real*>scratch
    cdef double value = 0
    cdef bint add = False
    cdef Tile tile
    if p.distance == p.batch.count and last + 2 * p.distance <= p.batch.known:
        prefetch_all(p.batch.rows + first + 2 * p.distance, (last - first) * sizeof(int64_t))
    while first < last:
        cut_tile(&tile, &p.batch, first, min(p.tile_rows, last - first), p.distance)
        score_tile(&linear.matrix, &tile, p.x, linear.targets.outputs, scores)
        value += tile_slopes(linear, &tile, scores, p.batch.count, p.x, gradient, add)
        if gradient:
            tile_gradient(&linear.matrix, &tile, scores, linear.targets.outputs, gradient, add)
        add = True
        first += tile.count
    return value


cdef Status evaluate_linear(
    Job* job, const void* x, const Batch* batch, double* value, void* gradient
) noexcept nogil:
    cdef LinearPass* p = <LinearPass*>job.workspace
    p.x, p.batch = <const real*>x, batch[0]
    cdef Status status = sum_rows(job, &p.sums, batch.count, value, <real*>gradient)
    value[0] /= batch.count
    return status


cdef void open_linear_pass(Job* job, Run* run) noexcept nogil:
    cdef const Linear* linear = <const Linear*>job.problem
    cdef const Problem* problem = job.problem
    cdef LinearPass* p = <LinearPass*>open_workspace(job, sizeof(LinearPass))
    if not p:
        return
    p.linear, p.tile_rows = linear, tile_rows(&linear.matrix, linear.targets.outputs)
    p.distance = 2 * p.tile_rows
    open_row_sum(job, &p.sums, problem.size, problem.cost, score_count(linear, 1) * sizeof(real))
    p.sums.task, p.sums.context = linear_rows, p
    if not run:
        return
    cdef int64_t rows = largest_batch(&run.partition)
    if rows * problem.cost >= LEAST_SHORT_WORK:
        p.sums.short_rows = max(TILE, 4 * problem.size // problem.cost)
    cdef int64_t parts = min(row_block_count(&p.sums, rows), job.threads)
    run.shares = <int>max(parts, min(problem.size // LEAST_DESCENT_PART, job.threads))
    if run.order and parts > 1 and rows * row_entries(&linear.matrix) <= parts * FEW_ENTRIES:
        p.distance = rows  # a member's next rows are in the next batch
