# A sweep gives each active row its best tangent, in turn. It may stop after any slice of them.
#
# All along, coef = -Σ share · slope · row / l2. The intercept follows the same rule, as a column of
# ones with a penalty of its own, whose centre then moves after each sweep.

cdef enum:
    SLICE_ENTRIES = 1 << 21  # that a sweep reads before it returns, so that an interrupt is prompt
    ROW_OVERHEAD = 32        # the cost of a row, in entries
    ROWS_AHEAD = 4, COEF_AHEAD = 2  # rows by which the prefetches of entries and coefficients lead
    LEAST_PREFETCH = 48, MOST_PREFETCH = 256  # entries
    CACHED_COLUMNS = 1 << 17  # more coefficients than these outgrow a second-level cache

cdef extern from *:
    # A longer step than the best for one row makes the sweeps fewer.
    const double OVER_RELAXATION "1.2"
    # In the first sweep, the rows yet to come do part of the work.
    const double FIRST_RELAXATION "0.6"


cdef inline DualAnswer best_tangent(
    const DualSolver* solver, const Visit* visit, int64_t i, double leverage, double relaxation
) noexcept nogil:
    cdef const TilePoints* touches = &visit.touches
    cdef DualQuery query = DualQuery(
        visit.points.scores[i], visit.y[i], solver.block.targets.loss.parameter, leverage,
        relaxation, visit.slopes[i], touches.scores[i],
        LossPoint(touches.values[i], touches.slopes[i], touches.curvatures[i]),
    )
    return (<DualStep>solver.step)(&query)


cdef inline double ascend_row(
    DualSolver* solver, Visit* visit, int64_t i, double product
) noexcept nogil:
    """Takes a row's product with the coefficients. Returns the change of its share · slope."""
    cdef DualProgress* progress = &solver.progress
    cdef DualRow* row = solver.rows + visit.rows[i]
    cdef double leverage = visit.shares[i] * (row.length + progress.intercept_length)
    visit.points.scores[i] = product + progress.intercept + visit.offsets[i]
    cdef DualAnswer answer = best_tangent(
        solver, visit, i, leverage or DBL_MIN,  # an empty row without an intercept has none
        OVER_RELAXATION if progress.sweeps else FIRST_RELAXATION,
    )
    cdef double change = visit.shares[i] * (answer.slope - row.slope)
    cdef bint shrinks = (change == 0) & (answer.clearance > progress.clearance)
    row.slope, row.touch = answer.slope, answer.touch
    solver.states[visit.rows[i]], visit.shrinks[i] = SHRINKING * shrinks, shrinks
    progress.intercept -= change * progress.intercept_length
    progress.penalty += change * (0.5 * change * row.length - product)
    progress.imbalance += change
    return change


cdef inline void prefetch_entries(
    const index_t* columns, const stored_t* values, int64_t first, int64_t last
) noexcept nogil:
    """Takes a short row to have the usual length, which saves a branch. A long one is foreseen."""
    last = min(max(last + LINE_REALS, first + LEAST_PREFETCH), first + MOST_PREFETCH)
    while first < last:
        prefetch_near(<const void*>(<uintptr_t>columns + first * sizeof(index_t)))
        prefetch_near(<const void*>(<uintptr_t>values + first * sizeof(stored_t)))
        first += LINE_REALS


cdef inline double row_product(
    const index_t* columns, const stored_t* values, int64_t first, int64_t last, const double* coef
) noexcept nogil:
    """As `row_dot`, for values of either type."""
    cdef double sums[4]
    memset(sums, 0, sizeof(sums))
    while first + 4 <= last:
        for i in range(4):
            sums[i] = fma(values[first + i], coef[columns[first + i]], sums[i])
        first += 4
    for i in range(first, last):
        sums[0] = fma(values[i], coef[columns[i]], sums[0])
    return (sums[0] + sums[1]) + (sums[2] + sums[3])


cdef inline void step_rows(
    DualSolver* solver, Visit* visit, const index_t* columns, const stored_t* values
) noexcept nogil:
    cdef const index_t* starts = <const index_t*>solver.block.matrix.starts
    cdef const int64_t* order = solver.order + solver.progress.position
    cdef const double* factors = solver.inverse_factors
    cdef double* coef = solver.coef
    cdef int64_t i, j, row, later, last = solver.active - 1 - solver.progress.position
    cdef double product, amount
    for i in range(visit.count):
        prefetch(starts + order[min(i + TILE, last)])
        row, later = order[i], order[min(i + ROWS_AHEAD, last)]
        prefetch_entries(columns, values, starts[later], starts[later + 1])
        product = row_product(columns, values, starts[row], starts[row + 1], coef)
        if solver.block.matrix.width > CACHED_COLUMNS:
            later = order[min(i + COEF_AHEAD, last)]
            for j in range(starts[later], starts[later + 1]):
                prefetch_near(coef + columns[j])
        amount = ascend_row(solver, visit, i, product) * (-1 / solver.l2)
        for j in range(starts[row], starts[row + 1] if amount else 0):
            coef[columns[j]] = fma(
                amount * factors[columns[j]] if factors else amount, values[j], coef[columns[j]]
            )


cdef void step_tile(DualSolver* solver, Visit* visit) noexcept nogil:
    cdef const Matrix* X = &solver.block.matrix
    if X.wide and solver.block.single:
        step_rows(solver, visit, <const int64_t*>X.columns, <const float*>X.values)
    elif X.wide:
        step_rows(solver, visit, <const int64_t*>X.columns, <const double*>X.values)
    elif solver.block.single:
        step_rows(solver, visit, <const int32_t*>X.columns, <const float*>X.values)
    else:
        step_rows(solver, visit, <const int32_t*>X.columns, <const double*>X.values)


cdef void draw_order(DualSolver* solver) noexcept nogil:
    cdef bint is_new = solver.progress.position == 0
    cdef int64_t row, active = 0
    for row in range(solver.block.matrix.rows):
        solver.states[row] += is_new & (solver.states[row] == SHRINKING)
        solver.order[active] = row
        active += (solver.states[row] != SHRUNK) & (share_of(solver, row) > 0)
    shuffle(solver.order, active, random_bits(random_bits(solver.seed, 0), solver.progress.sweeps))
    solver.active = active


cdef void sweep_slice(void* context, int64_t _) noexcept nogil:
    """A `Task`, so that subnormals are flushed."""
    cdef DualSolver* solver = <DualSolver*>context
    cdef DualProgress* progress = &solver.progress
    cdef int64_t rows = SLICE_ENTRIES // (row_entries(&solver.block.matrix) + ROW_OVERHEAD) + 1
    cdef Visit visit
    if solver.active < 0:
        draw_order(solver)
    cdef int64_t last = min(progress.position + rows, solver.active)
    while progress.position < last:
        gather_tile(solver, solver.order, progress.position, &visit)
        find_points(solver, &visit, &visit.touches)
        step_tile(solver, &visit)
        find_points(solver, &visit, &visit.points)
        add_to_tally(solver, &visit)
        progress.position += TILE


cdef void begin_sweep(DualSolver* solver) noexcept nogil:
    solver.progress.stage, solver.progress.position, solver.active = SWEEPING, 0, -1
    memset(&solver.progress.tally, 0, sizeof(Tally))
