# The first point: the best model with intercepts alone, unless the user's own is better.

cdef enum:
    BASELINE_ROUNDS = 20
    FINER = 8  # a round whose unit has not shrunk by this factor would add nothing
    USUAL_MEDIANS = 4, INTERCEPT_ULPS = 10000  # bound a usual y, and the rounding of residuals

cdef extern from *:
    const double RAREST "1e-12"  # stands in for a mean of zero, whose logarithm is not finite
    const double ROUGH "1e-3", FARTHEST "1e12"  # a start's precision, and its reach in units
    const double LINK_FLOOR "1e-8", SQUARES_FLOOR "1e-7", KINK_FLOOR "1e-11"  # of the first unit
    const double LAST_FLOOR "1e-20"  # of the mean residual, since a unit must not be zero


cdef void guess_intercepts(LinearSolver* m, double* intercepts) noexcept nogil:
    """Sets them to the link of y's mean, less the mean offset: for most losses, the best."""
    cdef const double* means = m.target_means
    cdef Link link = m.traits.link
    cdef int64_t k, outputs = m.shape.outputs
    for k in range(outputs):
        if link == IDENTITY_LINK:
            intercepts[k] = means[k]
        elif link == MARGIN_LINK:
            intercepts[k] = 2 * means[k] - 1
        else:
            intercepts[k] = log(means[k] if means[k] > 0 else RAREST)
        if link == LOGIT_LINK and outputs == 1:
            intercepts[k] -= log(max(1 - means[k], RAREST))
        intercepts[k] -= means[outputs + k]


cdef void match_shares(LinearSolver* m, double* point) noexcept nogil:
    """Iterative proportional fitting of the classes' intercepts, under offsets."""
    cdef const double* shares = m.target_means
    cdef const double* gradient
    cdef double change, largest
    for _ in range(BASELINE_ROUNDS):
        gradient, largest = line_sums(m, point, point, 0, 0) + <int>LOSS_SUMS, 0
        for k in range(m.shape.outputs):
            change = log(max(shares[k], RAREST) / max(shares[k] + gradient[k], square(RAREST)))
            point[coefficients(m) + k] += change
            largest = max(largest, fabs(change))
        if not largest > ROUGH or m.solver.status != OK:
            return


cdef Trial try_intercept(Solver* solver, double length) noexcept nogil:
    cdef const double* sums = line_sums(linear_of(solver), solver.there.x, solver.end, length, 0)
    return Trial(length, sums[<int>VALUE], sums[<int>SLOPE])


cdef void search_intercept(LinearSolver* m) noexcept nogil:
    """Moves the one intercept of `there` to its optimum. Each round has a finer unit."""
    cdef Solver* solver = &m.solver
    cdef int64_t b = coefficients(m)
    cdef LineSearch search = LineSearch(
        try_intercept, Trial(0, 0, 0), 0, -ROUGH, ROUGH, INFINITY, FARTHEST
    )
    cdef double slope, step, length, unit = INFINITY
    copy(solver.end, solver.there.x, solver.size)
    for _ in range(BASELINE_ROUNDS):
        step = median_residual(m, solver.there.x) if m.traits.link == IDENTITY_LINK else 1
        slope = line_sums(m, solver.there.x, solver.there.x, 0, 0)[<int>LOSS_SUMS]
        if not (FINER * step < unit and 0 < fabs(slope) < INFINITY and solver.status == OK):
            return
        unit = step
        solver.end[b] = solver.there.x[b] - copysign(unit, slope)
        step = solver.end[b] - solver.there.x[b]
        if not step:
            return
        search.origin.slope = slope * step
        length = search_line(solver, &search, try_intercept(solver, 1)).length
        solver.there.x[b] += length * step


cdef void fit_baseline(LinearSolver* m) noexcept nogil:
    """Fits the intercepts alone, and leaves them in `there`."""
    cdef double* point = m.solver.there.x
    cdef bint is_offset = m.shape.has_offset and m.traits.shape == CURVED
    clear(point, m.solver.size)
    guess_intercepts(m, point + coefficients(m))
    if is_offset and is_multiclass(&m.loss):
        match_shares(m, point)
    elif m.traits.shape in (PIECEWISE, KINKED) or (is_offset and not has_one_class(m, 0)):
        search_intercept(m)
    centre_classes(m, point)
    m.progress.baseline = line_sums(m, point, point, 0, 0)[<int>VALUE]


cdef inline bint has_one_class(const LinearSolver* m, int64_t k) noexcept nogil:
    cdef double mean = m.target_means[k]
    return mean == 0 or (m.traits.link == LOGIT_LINK and mean > 1 - RAREST)


cdef void choose_units(LinearSolver* m) noexcept nogil:
    """Sets the scores' unit and the first smoothing, from the baseline in `there`."""
    cdef LinearProgress* progress = &m.progress
    cdef double* point = m.solver.there.x
    cdef const double* sums
    cdef double usual, width = 1
    progress.unit, progress.least_unit = 1, LINK_FLOOR
    if m.traits.link == IDENTITY_LINK:
        progress.unit = median_residual(m, point)
        # An exact fit has no spread of residuals, and is solved to rounding.
        progress.least_unit = max(
            (SQUARES_FLOOR if m.traits.shape == QUADRATIC else KINK_FLOOR) * progress.unit,
            INTERCEPT_ULPS * DBL_EPSILON * fabs(point[coefficients(m)]),
            LAST_FLOOR * sqrt(progress.baseline) if m.traits.shape == QUADRATIC else 0,
        )
        if m.traits.shape != QUADRATIC:
            sums = line_sums(m, point, point, 0, 0)
            width = sums[<int>MAGNITUDE] / sums[<int>STEEPNESS] if sums[<int>STEEPNESS] else 0
            progress.least_unit = max(progress.least_unit, LAST_FLOOR * width)
        progress.least_unit = progress.least_unit or LAST_FLOOR
        progress.unit = max(progress.unit, progress.least_unit)
        width = max(width, progress.unit)
    progress.first_unit = max(progress.unit, ROUGH * width * (m.traits.shape != QUADRATIC))
    progress.score_size = progress.unit + fabs(point[coefficients(m)])
    if m.shape.single and m.traits.shape == QUADRATIC:  # outliers may have drawn the baseline away
        clear(m.solver.end, m.solver.size)
        usual = USUAL_MEDIANS * median_residual(m, m.solver.end)
        progress.score_size = min(progress.score_size, usual or INFINITY)
    progress.smoothing = width if width > narrowest_smoothing(&m.loss) else 0


cdef void make_admissible(LinearSolver* m, double* x) noexcept nogil:
    """Clears the coefficients of columns that can change no score, and keeps to the bounds.

    The intercepts make up for the change, or a column far from zero could make the loss overflow.
    """
    cdef const Solver* solver = &m.solver
    cdef int64_t j, k, i, width = m.shape.width
    cdef double allowed
    for k in range(m.shape.outputs):
        for j in range(width):
            i = k * width + j
            allowed = x[i] if is_live(m, j) else 0
            if solver.low:
                allowed = clamp(allowed, solver.low[i], solver.high[i])
            x[coefficients(m) + k] += (x[i] - allowed) * m.columns.shift[j]
            x[i] = allowed
        x[coefficients(m) + k] *= m.shape.intercept
    centre_if_free(m, x)
    for j in range(solver.size if solver.low else 0):
        x[j] = clamp(x[j], solver.low[j], solver.high[j])


cdef void choose_start(LinearSolver* m) noexcept nogil:
    cdef Solver* solver = &m.solver
    cdef Iterate given = Iterate(solver.end, solver.here.gradient, 0)
    cdef Iterate* best = &solver.there
    fit_baseline(m)
    choose_units(m)
    make_admissible(m, best.x)
    cdef PointSums at_given, sums = evaluate(m, best, NULL, m.progress.smoothing)
    cdef bint is_given = not is_zero(solver.here.x, solver.size)
    m.progress.first_loss = sums.loss
    if is_given:
        copy(given.x, solver.here.x, solver.size)
        make_admissible(m, given.x)
        at_given = evaluate(m, &given, NULL, m.progress.smoothing)
        if at_given.loss < sums.loss or not isfinite(sums.loss):
            best, sums = &given, at_given
    move_to(m, best, sums)
    m.progress.started = solver.status == OK
    solver.progress.evaluations += m.progress.started * (1 + is_given)
