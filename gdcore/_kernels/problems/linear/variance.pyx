# The variance of a linear model's row gradients.
#
# A row's gradient is its slopes times the row, so it is never stored. A first pass finds the mean,
# and a second sums squared distances from it: all its terms are positive, and nothing cancels.

cdef struct Deviations:
    const LinearPass* rows
    const real* mean


cdef double deviation_rows(
    void* context, int64_t first, int64_t last, real* unused, void* scratch
) noexcept nogil:
    """A `RowTask` for a `Deviations`."""
    cdef const Deviations* deviations = <const Deviations*>context
    cdef const LinearPass* p = deviations.rows
    cdef const Linear* linear = p.linear
    cdef const real* mean = deviations.mean
    cdef real* slopes = <real*>scratch
    cdef double slope, gap, total = 0
    cdef int64_t i, k
    cdef Tile tile
    while first < last:
        cut_tile(&tile, p.batch, first, min(p.tile_rows, last - first), p.distance)
        linear_slopes(p, &tile, slopes)
        for i in range(tile.count):
            for k in range(linear.targets.outputs):
                slope = <double>slopes[k * TILE + i] * p.batch.count  # they are of a mean
                total += row_distance(
                    &linear.matrix, tile.rows[i], slope, mean + k * linear.matrix.width
                )
                if linear.intercept:
                    gap = slope - mean[linear.problem.penalty.count + k]
                    total += gap * gap
        first += tile.count
    return total


cdef Status linear_variance(Job* job, const void* x, double* variance) noexcept nogil:
    """The job's problem is a `Linear`."""
    cdef const Linear* linear = <const Linear*>job.problem
    cdef Batch batch = Batch(NULL, linear.matrix.rows, linear.matrix.rows)
    cdef Status status = NO_MEMORY
    job.threads = resolve_threads(job.threads)
    open_linear_sum(job, NULL)
    cdef LinearWorkspace* space = <LinearWorkspace*>job.workspace
    cdef real* mean = <real*>reserve(job, linear.problem.size * sizeof(real))
    cdef int64_t* used = <int64_t*>reserve(job, linear.matrix.width * sizeof(int64_t))
    cdef Deviations deviations
    cdef double loss
    if not job.out_of_memory:
        status = evaluate_linear(job, x, &batch, &loss, mean)
    if status == OK:
        deviations = Deviations(&space.rows, mean)
        space.sums.task = deviation_rows
        space.sums.context = &deviations
        status = sum_rows(job, &space.sums, batch.count, variance, NULL)
        if linear.matrix.starts:
            variance[0] += deviation_of_zeros(&linear.matrix, linear.targets.outputs, mean, used)
        variance[0] /= batch.count
    release(job)
    return status
