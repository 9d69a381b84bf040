# SGD on sparse rows in O(non-zeros) a batch. L2 and weight decay shrink every coefficient alike,
# so x holds the coefficients divided by one common scale, and only that scale shrinks.
# L1's thresholds are summed in the same units, and a column catches up when it is next read.

cdef enum:
    STARTS_AHEAD = 12  # rows, by which the prefetch of `starts` leads

cdef struct Scaled:
    LinearPass rows
    double scale
    real* slopes  # of each tile of a batch
    double l1_total     # since the last flush
    double* l1_applied  # of that total, to each column; null without L1


cdef bint can_scale(const Linear* linear, const Run* run) noexcept nogil:
    return run.rule.traits.is_plain and not (run.low or run.state.total)


cdef void open_scaled(Job* job, Run* run) noexcept nogil:
    cdef const Linear* linear = <const Linear*>job.problem
    cdef Scaled* scaled = <Scaled*>reserve(job, sizeof(Scaled))
    if not scaled:
        return
    open_linear_pass(&scaled.rows, linear)
    scaled.rows.x = <const real*>run.state.x
    scaled.rows.tile_rows = TILE
    scaled.rows.distance = 4
    scaled.scale = 1
    scaled.slopes = <real*>reserve(
        job, (run.partition.size + TILE) * linear.targets.outputs * sizeof(real)
    )
    if linear.problem.penalty.l1:
        scaled.l1_applied = <double*>reserve(job, linear.matrix.width * sizeof(double))
    job.workspace = scaled
    run.step, run.flush, run.flush_interval = scaled_step, flush_scaled, flush_interval(linear)
    if run.partition.size == 1 and not run.partition.larger and linear.targets.outputs == 1:
        run.step = scaled_row_step


cdef inline void apply_pending_l1(
    Scaled* scaled, int64_t column, int64_t outputs, const real* factors
) noexcept nogil:
    cdef real* x = <real*>scaled.rows.x
    cdef real pending = <real>(scaled.l1_total - scaled.l1_applied[column])
    cdef int64_t j, k
    scaled.l1_applied[column] = scaled.l1_total
    for k in range(outputs):
        j = k * scaled.rows.linear.matrix.width + column
        x[j] = shrink(x[j], pending * factors[j] if factors else pending)


cdef void apply_tile_l1(Scaled* scaled, const Tile* tile) noexcept nogil:
    cdef const Linear* linear = scaled.rows.linear
    cdef const Matrix* matrix = &linear.matrix
    cdef const real* factors = <const real*>linear.problem.penalty.l1_factors
    cdef int64_t i, j, outputs = linear.targets.outputs
    for i in range(tile.count):
        for j in range(row_start(matrix, tile.rows[i]), row_start(matrix, tile.rows[i] + 1)):
            if outputs == 1 and not factors:  # the usual case, specialized by its constants
                apply_pending_l1(scaled, column_at(matrix, j), 1, NULL)
            else:
                apply_pending_l1(scaled, column_at(matrix, j), outputs, factors)


cdef void flush_scaled(Job* job, Run* run) noexcept nogil:
    cdef Scaled* scaled = <Scaled*>job.workspace
    cdef real* x = <real*>run.state.x
    cdef const Linear* linear = scaled.rows.linear
    cdef const real* factors = <const real*>linear.problem.penalty.l1_factors
    cdef real scale = <real>scaled.scale
    cdef int64_t j
    if scaled.l1_applied:
        for j in range(linear.matrix.width):
            apply_pending_l1(scaled, j, linear.targets.outputs, factors)
            scaled.l1_applied[j] = 0
        scaled.l1_total = 0
    if scale != 1:
        for j in range(job.problem.penalty.count):
            x[j] *= scale
    scaled.scale = 1


cdef inline void prefetch_start(const Matrix* matrix, const Batch* batch) noexcept nogil:
    """A row's own prefetch must read its start."""
    if batch.rows and batch.known > STARTS_AHEAD:
        prefetch_entry(matrix.starts, batch.rows[STARTS_AHEAD], 8 if matrix.wide else 4)


cdef inline real penalize_scaled(Job* job, Run* run, const Coefficients* c) noexcept nogil:
    """Takes a step's penalties. Returns the change of x for each unit of the loss's gradient."""
    cdef Scaled* scaled = <Scaled*>job.workspace
    scaled.scale *= 1 - run.rule.lr * <double>c.decay
    if not 1e-15 < fabs(scaled.scale) < 1e15:
        flush_scaled(job, run)
    if scaled.l1_applied:
        scaled.l1_total += run.rule.lr * c.l1 / fabs(scaled.scale)
    return <real>(-run.rule.lr * c.scale / scaled.scale)


cdef inline void move_intercept(const Coefficients* c, real* x, real gradient) noexcept nogil:
    x[0] -= c.lr * (c.scale * gradient)


cdef Status scaled_step(Job* job, Run* run, const Batch* batch, double* value) noexcept nogil:
    cdef const Linear* linear = <const Linear*>job.problem
    cdef Scaled* scaled = <Scaled*>job.workspace
    cdef int64_t i, k, part, outputs = linear.targets.outputs
    cdef int64_t parts = (batch.count - 1) // TILE + 1, coefs = job.problem.penalty.count
    cdef real* slopes
    cdef Descent descent
    cdef Tile tile
    plan_descent(&descent, job.problem, run, batch.count)

    prefetch_start(&linear.matrix, batch)
    scaled.rows.batch = batch
    scaled.rows.coef_scale = <real>scaled.scale
    value[0] = 0
    for part in range(parts):
        cut_part(&tile, scaled, part)
        if scaled.l1_applied:
            apply_tile_l1(scaled, &tile)
        slopes = scaled.slopes + part * outputs * TILE
        value[0] += linear_slopes(&scaled.rows, &tile, slopes)
        intercept_gradient(linear, &tile, slopes, <real*>run.gradient, part > 0)
    value[0] /= batch.count
    for k in range(coefs, job.problem.size):
        move_intercept(&descent.unpenalized, <real*>run.state.x + k, (<real*>run.gradient)[k])

    cdef real factor = penalize_scaled(job, run, &descent.penalized)
    for part in range(parts):
        if parts > 1:
            cut_part(&tile, scaled, part)
        slopes = scaled.slopes + part * outputs * TILE
        for k in range(outputs):
            for i in range(tile.count):
                slopes[k * TILE + i] *= factor
        tile_gradient(&linear.matrix, &tile, slopes, outputs, <real*>run.state.x, True)
    run.work += batch.count * job.problem.cost
    return OK


cdef Status scaled_row_step(Job* job, Run* run, const Batch* batch, double* value) noexcept nogil:
    """`scaled_step` for one row and one output, where starting its loops would be much of it."""
    cdef const Linear* linear = <const Linear*>job.problem
    cdef Scaled* scaled = <Scaled*>job.workspace
    cdef real* x = <real*>run.state.x
    cdef real* intercept = x + job.problem.penalty.count
    cdef real slope  # the score, until the loss has seen it
    cdef Descent descent
    cdef Tile tile
    plan_descent(&descent, job.problem, run, 1)
    prefetch_start(&linear.matrix, batch)
    cut_tile(&tile, batch, 0, 1, scaled.rows.distance)
    if scaled.l1_applied:
        apply_tile_l1(scaled, &tile)
    score_tile(&linear.matrix, &tile, x, 1, &slope)
    slope = fma(<real>scaled.scale, slope, intercept[0] if linear.intercept else <real>0)
    value[0] = tile_loss(&linear.targets, &tile, &slope, 1)
    if linear.intercept:
        move_intercept(&descent.unpenalized, intercept, slope)
    slope *= penalize_scaled(job, run, &descent.penalized)
    tile_gradient(&linear.matrix, &tile, &slope, 1, x, True)
    run.work += job.problem.cost
    return OK


cdef inline void cut_part(Tile* tile, const Scaled* scaled, int64_t part) noexcept nogil:
    cdef const Batch* batch = scaled.rows.batch
    cdef int64_t first = part * TILE
    cut_tile(tile, batch, first, min(<int64_t>TILE, batch.count - first), scaled.rows.distance)
