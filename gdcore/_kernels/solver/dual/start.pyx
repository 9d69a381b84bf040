# The start: the best intercept, the units, and the caller's x if that is better.

cdef extern from *:
    # Of a row's length. More slows each sweep, and less the moves of the intercept's centre.
    const double INTERCEPT_SHARE "0.03"

cdef struct Baseline:  # the best model with an intercept alone, and the rows' means there
    double intercept, value, steepness, curvature
    bint is_sound  # it is a finite minimum, and leaves something to gain


cdef Baseline describe_baseline(LinearSolver* m) noexcept nogil:
    """For an open solver without columns."""
    cdef Request means = new_request(TARGET_MEANS, NULL)
    cdef Request curvatures = new_request(DIAGONAL, m.solver.there.x)
    cdef Baseline best
    ask(m, &means, m.target_means)
    fit_baseline(m)
    best.intercept, best.value = m.solver.there.x[0], m.progress.baseline
    best.steepness = m.sums[<int>STEEPNESS]
    best.is_sound = 0 < fabs(best.value) < INFINITY and best.steepness > 0
    best.is_sound &= not (can_recede(m) and has_one_class(m, 0))
    curvatures.part = POSITIVE_PART
    best.curvature = m.sums[0] if ask(m, &curvatures, m.sums) else 0
    return best


cdef Status find_baseline(Job* job, const DualSolver* solver, Baseline* best) noexcept nogil:
    cdef RowBlock rows = solver.block
    cdef LinearSolver m
    memset(&m, 0, sizeof(LinearSolver))
    rows.matrix.width, rows.matrix.starts, rows.workspace.reserved = 0, NULL, NULL
    m.shape.outputs, m.shape.has_offset = 1, rows.targets.offset != NULL
    m.loss, m.answer, m.source, m.solver.size = rows.targets.loss, answer_request, &rows, 1
    m.solver.job, m.solver.status = job, open_linear_solver(&m)
    if m.solver.status == OK:
        best[0] = describe_baseline(&m)
    close_linear_solver(&m)
    close_rows(&rows)
    return m.solver.status


cdef void touch_baseline(DualSolver* solver, const Baseline* baseline) noexcept nogil:
    """Puts the rows' touches there, and finds the scores' unit from them."""
    cdef DualProgress* progress = &solver.progress
    cdef const double* offset = <const double*>solver.block.targets.offset
    progress.baseline = progress.loss = baseline.value
    progress.baseline_intercept = baseline.intercept if solver.has_intercept else 0
    for row in range(solver.block.matrix.rows):
        solver.rows[row].touch = progress.baseline_intercept + (offset[row] if offset else 0)
    progress.unit = 1
    if has_own_unit(solver):  # the mean residual stands in where most rows have the same y
        progress.unit = median_residual_of(solver) or baseline.value / baseline.steepness
    progress.first_unit = progress.unit


cdef Status measure_rows(Job* job, DualSolver* solver, double curvature) noexcept nogil:
    """Finds their lengths and the intercept's, given the mean curvature at the baseline."""
    cdef DualProgress* progress = &solver.progress
    cdef Request request = new_request(MOMENTS, NULL)
    cdef Pass p = new_pass(job, &solver.block, &request)
    cdef int64_t row, rows = solver.block.matrix.rows
    cdef double mean = 0
    request.scale, solver.block.lengths = solver.inverse_factors, solver.by_row
    cdef Status status = sum_all(&p, lengths_task, reading_cost(&p), NULL)
    for row in range(rows if status == OK else 0):
        solver.rows[row].length = solver.by_row[row] / solver.l2
        progress.longest = max(progress.longest, solver.rows[row].length)
        mean += share_of(solver, row) * solver.rows[row].length
    if solver.has_intercept:  # the second term frees it under a strong penalty
        progress.intercept_length = INTERCEPT_SHARE * (mean + rows / curvature)
    return status


cdef double penalty_of_coefficients(const DualSolver* solver) noexcept nogil:
    cdef const double* factors = solver.inverse_factors
    cdef double total = 0
    for j in range(solver.block.matrix.width):
        total += square(solver.coef[j]) / (factors[j] if factors else 1)
    return solver.l2 / 2 * total


cdef void adopt_tangents(
    DualSolver* solver, const double* scores, const double* gradient
) noexcept nogil:
    """Gives each row the tangent at its score. The coefficients follow from the gradient there."""
    cdef const double* factors = solver.inverse_factors
    cdef int64_t i, tile, width = solver.block.matrix.width
    cdef Visit visit
    for tile in range(tile_count(solver)):
        gather_tile(solver, NULL, tile * TILE, &visit)
        for i in range(visit.count):
            solver.rows[visit.rows[i]].touch = visit.points.scores[i] = scores[visit.rows[i]]
        find_points(solver, &visit, &visit.points)
        for i in range(visit.count):
            solver.rows[visit.rows[i]].slope = visit.points.slopes[i]
    for i in range(width):
        solver.coef[i] = -gradient[i] * (factors[i] if factors else 1) / solver.l2
    solver.progress.imbalance = gradient[width]
    solver.progress.penalty = penalty_of_coefficients(solver)


cdef Status try_start(Job* job, DualSolver* solver) noexcept nogil:
    """Adopts the caller's x if it beats the baseline."""
    cdef RowBlock rows = solver.block  # whose memory lasts only for this pass
    cdef Request request = new_request(GRADIENT, solver.coef)
    request.size, rows.workspace.reserved = LOSS_SUMS + point_size(&rows), NULL
    solver.coef[rows.matrix.width] = solver.progress.intercept
    cdef double* sums = new_vector(&rows.workspace, request.size)
    cdef Status status = answer_request(job, &rows, &request, sums) if sums else NO_MEMORY
    cdef double loss = sums[<int>VALUE] + penalty_of_coefficients(solver) if status == OK else NAN
    if loss < solver.progress.baseline:
        solver.progress.loss = loss
        adopt_tangents(solver, rows.known[rows.newest].scores, sums + <int>LOSS_SUMS)
    close_rows(&rows)
    return status


cdef Status start_dual(Job* job, DualSolver* solver) noexcept nogil:
    """If it fails, x is as it was."""
    cdef DualProgress* progress = &solver.progress
    cdef Baseline baseline
    cdef Status status = find_baseline(job, solver, &baseline)
    if status != OK:
        return status
    if not baseline.is_sound:  # as with one class; L-BFGS says what is wrong
        progress.stage = ABANDONED
        return OK
    touch_baseline(solver, &baseline)
    status = measure_rows(job, solver, baseline.curvature or baseline.steepness / progress.unit)
    if status == OK and not is_zero(solver.coef, solver.block.matrix.width):
        status = try_start(job, solver)
    if status != OK:
        return status
    if not progress.loss < progress.baseline:
        clear(solver.coef, solver.block.matrix.width)
        progress.intercept = progress.baseline_intercept
    progress.clearance = progress.estimate = progress.least_gap = INFINITY
    progress.underestimate = progress.margin_ratio = 1
    begin_sweep(solver)
    return OK
