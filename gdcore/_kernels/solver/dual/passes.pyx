# The passes over the rows. Each may stop after any tile, and go on from there.
#
# From the first sweep on, coef = -Σ share · slope · row / l2. The intercept follows the same rule,
# as a column of ones with a penalty of its own, whose centre then moves after each sweep.

cdef enum:
    SLICE_ENTRIES = 1 << 21  # that a pass reads before it returns, so that an interrupt is prompt
    ROW_OVERHEAD = 32        # the cost of a row, in entries

cdef extern from *:
    # A longer step than the best for one row makes the sweeps fewer.
    const double OVER_RELAXATION "1.2"
    # In the first sweep, the rows yet to come do part of the work.
    const double FIRST_RELAXATION "0.6"


cdef inline void add_row(
    DualSolver* solver, const index_t* columns, const stored_t* values, int64_t count,
    const DualRow* row, double product, double change,
) noexcept nogil:
    """Follows a `change` of share · slope. `product` is that of the row and the coefficients."""
    row_add(columns, values, count, -change / solver.l2, solver.inverse_factors, solver.coef)
    solver.progress.penalty += change * (0.5 * change * row.length - product)
    solver.progress.imbalance += change


cdef inline void ascend_row(
    DualSolver* solver, const index_t* columns, const stored_t* values, int64_t count,
    const DualTile* tile, int64_t i, const TilePoints* touches, double product, double score,
) noexcept nogil:
    cdef DualProgress* progress = &solver.progress
    cdef DualRow* row = solver.rows + tile.rows[i]
    cdef double leverage = tile.shares[i] * (row.length + progress.intercept_length)
    cdef DualQuery query = DualQuery(
        score, tile.y[i], solver.targets.loss.parameter,
        leverage or DBL_MIN,  # an empty row without an intercept
        OVER_RELAXATION if progress.sweeps else FIRST_RELAXATION,
        row.slope, row.touch,
        LossPoint(touches.values[i], touches.slopes[i], touches.curvatures[i]),
    )
    cdef DualAnswer answer = (<DualStep>solver.step)(&query)
    cdef double change = tile.shares[i] * (answer.slope - row.slope)
    row.slope, row.touch = answer.slope, answer.touch
    if change:
        add_row(solver, columns, values, count, row, product, change)
        solver.progress.intercept -= change * progress.intercept_length
    elif answer.clearance > progress.clearance:
        solver.states[tile.rows[i]] = SHRINKING


cdef inline void prefetch_upcoming(
    const DualSolver* solver, const index_t* columns, const stored_t* values, int64_t position
) noexcept nogil:
    cdef const index_t* starts = <const index_t*>solver.matrix.starts
    cdef int64_t last = solver.active - 1
    cdef int64_t far = solver.order[min(position + TILE, last)]
    cdef int64_t near = solver.order[min(position + ROWS_AHEAD, last)]
    prefetch(starts + far)
    prefetch(solver.rows + far)
    prefetch_row(starts, near, columns, sizeof(index_t))
    prefetch_row(starts, near, values, sizeof(stored_t))


cdef void visit_rows(
    DualSolver* solver, const index_t* columns, const stored_t* values, const DualTile* tile,
    const TilePoints* touches, double* scores,
) noexcept nogil:
    """Scores each row of a tile, and does to it what the stage asks."""
    cdef const index_t* starts = <const index_t*>solver.matrix.starts
    cdef DualProgress* progress = &solver.progress
    cdef int64_t i, first, count
    cdef DualRow* row
    cdef double product
    for i in range(tile.count):
        row, first = solver.rows + tile.rows[i], starts[tile.rows[i]]
        count = starts[tile.rows[i] + 1] - first
        if progress.stage == SWEEPING:
            prefetch_upcoming(solver, columns, values, progress.position + i)
        if not progress.sweeps:
            row.length = row_squares(columns + first, values + first, count, solver.inverse_factors)
            row.length /= solver.l2
            progress.longest = max(progress.longest, row.length)
        product = row_dot(columns + first, values + first, count, solver.coef)
        scores[i] = product + solver.progress.intercept + tile.offsets[i]
        if progress.stage == SWEEPING:
            ascend_row(
                solver, columns + first, values + first, count, tile, i, touches, product, scores[i]
            )
        elif progress.stage == ADOPTING:
            row.slope = touches.slopes[i]
            add_row(
                solver, columns + first, values + first, count, row, product,
                tile.shares[i] * row.slope,
            )


cdef void visit_tile(
    DualSolver* solver, const DualTile* tile, const TilePoints* touches, double* scores
) noexcept nogil:
    cdef const Matrix* matrix = &solver.matrix
    cdef const int32_t* narrow = <const int32_t*>matrix.columns
    cdef const int64_t* wide = <const int64_t*>matrix.columns
    if solver.single and matrix.wide:
        visit_rows(solver, wide, <const float*>matrix.values, tile, touches, scores)
    elif solver.single:
        visit_rows(solver, narrow, <const float*>matrix.values, tile, touches, scores)
    elif matrix.wide:
        visit_rows(solver, wide, <const double*>matrix.values, tile, touches, scores)
    else:
        visit_rows(solver, narrow, <const double*>matrix.values, tile, touches, scores)


cdef void tally_tile(
    DualSolver* solver, const DualTile* tile, const TilePoints* touches, const TilePoints* points
) noexcept nogil:
    """Adds a tile to the tally. A row's part of the gap is its loss's height above its tangent."""
    cdef Tally tally = solver.progress.tally
    cdef double miss, loss, band = PROMISE * solver.progress.unit
    cdef int64_t i
    cdef bint differs
    for i in range(tile.count):
        miss = points.scores[i] - touches.scores[i]
        loss = tile.shares[i] * points.values[i]
        tally.loss += loss
        tally.magnitude += fabs(loss)
        tally.shrinking_loss += loss * (solver.states[tile.rows[i]] == SHRINKING)
        tally.gap += tile.shares[i] * (
            points.values[i] - touches.values[i] - touches.slopes[i] * miss
        )
        differs = points.slopes[i] != touches.slopes[i]
        miss = fabs(miss) * differs
        tally.squares += miss * miss
        tally.shrinking += solver.states[tile.rows[i]] == SHRINKING
        tally.missed_weight += tile.shares[i] * (miss > band)
        tally.misses += differs
    solver.progress.tally = tally


cdef void reactivate_rows(
    DualSolver* solver, const DualTile* tile, const TilePoints* points
) noexcept nogil:
    """Leaves out just the rows that a step would leave out."""
    cdef DualStep step = <DualStep>solver.step
    cdef double clearance = solver.progress.clearance, parameter = solver.targets.loss.parameter
    cdef DualQuery query = DualQuery(0, 0, parameter, 1, 1, 0, 0, LossPoint(0, 0, 0))
    cdef const DualRow* row
    cdef int64_t i
    cdef bint shrinks
    for i in range(tile.count):
        if solver.states[tile.rows[i]] != ACTIVE:
            row = solver.rows + tile.rows[i]
            query.score, query.y = points.scores[i], tile.y[i]
            query.slope, query.touch = row.slope, row.touch
            shrinks = row.slope == points.slopes[i] and step(&query).clearance > clearance
            solver.states[tile.rows[i]] = SHRINKING if shrinks else ACTIVE


cdef void pass_tile(DualSolver* solver, const DualTile* tile) noexcept nogil:
    cdef TilePoints touches, points
    cdef int stage = solver.progress.stage
    cdef double slopes[TILE]
    cdef int64_t i
    for i in range(tile.count):
        touches.scores[i] = solver.rows[tile.rows[i]].touch
        slopes[i] = solver.rows[tile.rows[i]].slope
    find_points(solver, tile, &touches)
    visit_tile(solver, tile, &touches, points.scores)
    find_points(solver, tile, &points)
    if stage == TRYING_START:
        for i in range(tile.count):
            solver.rows[tile.rows[i]].touch = points.scores[i]
    elif stage == CERTIFYING:
        reactivate_rows(solver, tile, &points)
    memcpy(touches.slopes, slopes, tile.count * sizeof(double))  # at a kink, the loss has many
    tally_tile(solver, tile, &touches, &points)


cdef void draw_order(DualSolver* solver) noexcept nogil:
    cdef bint is_new = solver.progress.position == 0
    cdef int64_t row, active = 0
    for row in range(solver.matrix.rows):
        solver.states[row] += is_new & (solver.states[row] == SHRINKING)
        solver.order[active] = row
        active += (solver.states[row] != SHRUNK) & (share_of(solver, row) > 0)
    shuffle(solver.order, active, random_bits(random_bits(solver.seed, 0), solver.progress.sweeps))
    solver.active = active


cdef bint continue_pass(DualSolver* solver) noexcept nogil:
    """Goes on with a pass for one slice. Returns whether it is complete."""
    cdef const Matrix* matrix = &solver.matrix
    cdef DualProgress* progress = &solver.progress
    cdef bint sweeps = progress.stage == SWEEPING
    cdef int64_t budget = SLICE_ENTRIES, cost = TILE * (row_entries(matrix) + ROW_OVERHEAD)
    cdef DualTile tile
    if sweeps and solver.active < 0:
        draw_order(solver)
    cdef int64_t last = solver.active if sweeps else matrix.rows
    while progress.position < last and budget > 0:
        gather_tile(solver, solver.order if sweeps else NULL, progress.position, last, &tile)
        pass_tile(solver, &tile)
        progress.position += TILE
        budget -= cost
    return progress.position >= last


cdef void begin_pass(DualSolver* solver, Stage stage) noexcept nogil:
    solver.progress.stage, solver.progress.position, solver.active = stage, 0, -1
    memset(&solver.progress.tally, 0, sizeof(Tally))
