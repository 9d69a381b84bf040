# The start: the best intercept, the units, and the caller's x if that is better.

cdef enum:
    MOST_BASELINE_STEPS = 100
    LENGTH_SAMPLE = 128  # rows
    BASELINE_REACH = 64  # under a link, an intercept further out stands for one at infinity

cdef extern from *:
    # Of a row's length. More slows each sweep, and less the moves of the intercept's centre.
    const double INTERCEPT_SHARE "0.03"
    const double LEVEL_SLOPE "1e-5", LEVEL_GAIN "1e-10"  # shares far below any tolerance

cdef struct Constant:  # the mean loss of a model with this intercept alone
    double intercept, value, slope, curvature, steepness


cdef Constant try_constant(const DualSolver* solver, double intercept) noexcept nogil:
    cdef Constant tried = Constant(intercept, 0, 0, 0, 0)
    cdef int64_t part, i, rows = solver.matrix.rows
    cdef DualTile tile
    cdef TilePoints points
    for part in range((rows - 1) // TILE + 1):
        gather_tile(solver, NULL, part * TILE, rows, &tile)
        for i in range(tile.count):
            points.scores[i] = intercept + tile.offsets[i]
        find_points(solver, &tile, &points)
        for i in range(tile.count):
            tried.value += tile.shares[i] * points.values[i]
            tried.slope += tile.shares[i] * points.slopes[i]
            tried.curvature += tile.shares[i] * points.curvatures[i]
            tried.steepness += tile.shares[i] * fabs(points.slopes[i])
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


cdef double typical_length(const DualSolver* solver) noexcept nogil:
    """The mean of some evenly spaced rows' lengths."""
    cdef const Matrix* matrix = &solver.matrix
    cdef const double* factors = solver.inverse_factors
    cdef int64_t row = 0, j, stride = matrix.rows // LENGTH_SAMPLE + 1
    cdef double value, total = 0, shares = DBL_MIN
    while row < matrix.rows:
        if share_of(solver, row):
            for j in range(row_start(matrix, row), row_start(matrix, row + 1)):
                if solver.single:
                    value = (<const float*>matrix.values)[j]
                else:
                    value = (<const double*>matrix.values)[j]
                total += value * value * (factors[column_at(matrix, j)] if factors else 1)
            shares += 1
        row += stride
    return total / shares / solver.l2


cdef void touch_baseline(DualSolver* solver) noexcept nogil:
    cdef const Targets* targets = &solver.targets
    cdef const double* offset = <const double*>targets.offset
    cdef int64_t row
    for row in range(solver.matrix.rows):
        solver.rows[row].touch = solver.progress.baseline_intercept
        if offset:
            solver.rows[row].touch += offset[row]


cdef void start_cold(DualSolver* solver) noexcept nogil:
    """Starts from slopes of zero. The caller has cleared the coefficients."""
    solver.progress.intercept = solver.progress.baseline_intercept
    begin_pass(solver, SWEEPING)


cdef double start_penalty(const DualSolver* solver) noexcept nogil:
    cdef const double* factors = solver.inverse_factors
    cdef double total = 0
    cdef int64_t j, width = solver.matrix.width
    if not factors:
        return solver.l2 / 2 * square_sum(<void*>solver.coef, width, 1)
    for j in range(width):
        total += square(solver.coef[j]) / factors[j]
    return solver.l2 / 2 * total


cdef void start_dual(DualSolver* solver) noexcept nogil:
    cdef DualProgress* progress = &solver.progress
    cdef Constant baseline
    if not find_baseline(solver, &baseline):  # as with one class; L-BFGS says what is wrong
        progress.stage = ABANDONED
        return
    progress.baseline = progress.loss = baseline.value
    progress.baseline_intercept = baseline.intercept if solver.has_intercept else 0
    touch_baseline(solver)
    progress.unit = 1
    if has_own_unit(solver):  # the mean residual stands in where most rows have the same y
        progress.unit = median_residual_of(solver) or baseline.value / baseline.steepness
    progress.first_unit = progress.unit
    cdef double curvature = baseline.curvature or baseline.steepness / progress.unit
    if solver.has_intercept:  # the second term frees it under a strong penalty
        progress.intercept_length = INTERCEPT_SHARE * (
            typical_length(solver) + solver.matrix.rows / curvature
        )
    progress.clearance = progress.estimate = progress.least_gap = INFINITY
    progress.underestimate = progress.margin_ratio = 1
    if start_penalty(solver):
        begin_pass(solver, TRYING_START)
    else:
        start_cold(solver)


cdef void review_start(DualSolver* solver) noexcept nogil:
    """Keeps the touches that the caller's x has given the rows, if it beats the baseline."""
    cdef DualProgress* progress = &solver.progress
    cdef double loss = progress.tally.loss + start_penalty(solver)
    memset(solver.coef, 0, solver.matrix.width * sizeof(double))
    if loss < progress.baseline:
        progress.loss = loss
        begin_pass(solver, ADOPTING)
    else:
        touch_baseline(solver)
        start_cold(solver)
