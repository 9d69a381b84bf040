# From a linear model's scores to its slopes, which every kind of step needs between its two
# products. The scores of a batch lie tile after tile.

cdef inline int64_t score_count(const Linear* linear, int64_t rows) noexcept nogil:
    return (rows + TILE - 1) // TILE * TILE * linear.targets.outputs


cdef inline int64_t score_place(int64_t i, int64_t outputs) noexcept nogil:
    """Of the first output of the batch's row i. The others follow, a tile apart."""
    return (i & -<int64_t>TILE) * outputs + (i & (TILE - 1))


cdef void add_partials(real* scores, real** partials, int64_t count, int64_t size) noexcept nogil:
    """Adds up, in their order, the scores that `count` shares of the columns have found."""
    cdef vector total
    for v in range(size // LANES):
        total = splat(0)
        for share in range(count):
            total = multiply_add(load(partials[share] + v * LANES), splat(1), total)
        store(scores + v * LANES, total)


cdef inline double tile_slopes(
    const Linear* linear, const Tile* tile, real* scores, int64_t batch_rows, const real* x,
    real* gradient, bint add,
) noexcept nogil:
    """Turns a tile's products with the coefficients into the slopes of the batch's mean loss, and
    returns the tile's loss. The gradient, unless null, gets the intercepts' part."""
    cdef int64_t i, k, first = linear.problem.penalty.count
    cdef int64_t intercepts = linear.problem.size - first
    cdef real intercept, total
    for k in range(intercepts):
        intercept = x[first + k]
        for i in range(tile.count):
            scores[k * TILE + i] += intercept
    cdef double value = tile_loss(&linear.targets, tile, scores, <real>1 / <real>batch_rows)
    for k in range(intercepts if gradient else 0):
        total = <real>add_up(itself, scores + k * TILE, tile.count, 1)
        gradient[first + k] = gradient[first + k] + total if add else total
    return value


cdef inline double batch_slopes(
    const Linear* linear, const Run* run, const Batch* batch, real* scores
) noexcept nogil:
    """As `tile_slopes`, for all of a step's batch. Returns its mean loss."""
    cdef int64_t first = 0
    cdef double value = 0
    cdef Tile tile
    while first < batch.count:
        cut_tile(&tile, batch, first, min(TILE, batch.count - first), max(TILE, batch.count))
        value += tile_slopes(
            linear, &tile, scores + first * linear.targets.outputs, batch.count,
            <const real*>run.state.x, <real*>run.gradient, first > 0,
        )
        first += TILE
    return value / batch.count
