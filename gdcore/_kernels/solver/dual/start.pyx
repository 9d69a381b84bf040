# The start: the best intercept, the units, and the caller's x if that is better.

cdef enum:
    MOST_BASELINE_STEPS = 100
    BASELINE_REACH = 64  # under a link, an intercept further out stands for one at infinity

cdef extern from *:
    # Of a row's length. More slows each sweep, and less the moves of the intercept's centre.
    const double INTERCEPT_SHARE "0.03"
    const double LEVEL_SLOPE "1e-5", LEVEL_GAIN "1e-10"  # shares far below any tolerance

cdef struct Constant:  # the mean loss of a model with this intercept alone
    double intercept, value, slope, curvature, steepness


cdef Constant try_constant(const DualSolver* solver, double intercept) noexcept nogil:
    cdef Constant tried = Constant(intercept, 0, 0, 0, 0)
    cdef int64_t i, tile
    cdef Visit visit
    cdef TilePoints* points = &visit.points
    for tile in range(tile_count(solver)):
        gather_tile(solver, NULL, tile * TILE, &visit)
        for i in range(visit.count):
            points.scores[i] = intercept + visit.offsets[i]
        find_points(solver, &visit, points)
        for i in range(visit.count):
            tried.value += visit.shares[i] * points.values[i]
            tried.slope += visit.shares[i] * points.slopes[i]
            tried.curvature += visit.shares[i] * points.curvatures[i]
            tried.steepness += visit.shares[i] * fabs(points.slopes[i])
    return tried


cdef inline double crossing(const Constant* low, const Constant* high) noexcept nogil:
    """Of two tangents, as a distance from the lower one's intercept."""
    cdef double width = high.intercept - low.intercept
    return (low.value - high.value + high.slope * width) / (high.slope - low.slope)


cdef bint find_baseline(const DualSolver* solver, Constant* best) noexcept nogil:
    """By Newton's method, or else at the crossing of the tangents on both sides, which is exact
    for a kink. Returns whether there is a finite minimum."""
    cdef Constant low = Constant(-INFINITY, 0, 0, 0, 0), high = Constant(INFINITY, 0, 0, 0, 0)
    cdef Constant tried = try_constant(solver, 0)
    cdef double trial, reach = 2
    cdef bint own_unit = has_own_unit(solver)
    if own_unit and tried.steepness:
        reach = 2 * tried.value / tried.steepness
    for _ in range(MOST_BASELINE_STEPS):
        best[0] = tried
        if not (isfinite(tried.value) and (own_unit or fabs(tried.intercept) < BASELINE_REACH)):
            return False
        if fabs(tried.slope) <= LEVEL_SLOPE * tried.steepness:
            return tried.steepness > 0
        if tried.slope < 0:
            low = tried
        else:
            high = tried
        trial = tried.intercept - clamp(tried.slope / tried.curvature, -reach, reach)
        reach *= 2
        if isfinite(high.intercept - low.intercept):
            if not (tried.curvature and low.intercept < trial < high.intercept):
                trial = low.intercept + crossing(&low, &high)
            if (trial - tried.intercept) * tried.slope >= -LEVEL_GAIN * fabs(tried.value):
                return True
        tried = try_constant(solver, trial)
    return False


cdef void touch_baseline(DualSolver* solver, const Constant* baseline) noexcept nogil:
    """Puts the rows' touches there, and finds the scores' unit from them."""
    cdef DualProgress* progress = &solver.progress
    cdef const double* offset = <const double*>solver.block.targets.offset
    cdef int64_t row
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
    cdef int64_t j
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
    cdef Constant baseline
    if not find_baseline(solver, &baseline):  # as with one class; L-BFGS says what is wrong
        progress.stage = ABANDONED
        return OK
    touch_baseline(solver, &baseline)
    cdef Status status = measure_rows(
        job, solver, baseline.curvature or baseline.steepness / progress.unit
    )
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
