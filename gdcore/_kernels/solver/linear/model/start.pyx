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


cdef void guess_intercepts(LinearSolver* m, const double* means, double* intercepts) noexcept nogil:
    """Sets them to the link of y's mean, less the mean offset: for most losses, the best."""
    cdef Link link = traits(m).link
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


cdef void match_shares(LinearSolver* m, const double* shares, double* point) noexcept nogil:
    """Iterative proportional fitting of the classes' intercepts, under offsets."""
    cdef const double* gradient
    cdef double change, largest
    cdef int64_t k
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
        step = median_residual(m, solver.there.x) if traits(m).link == IDENTITY_LINK else 1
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
    cdef const double* means = target_means(m)
    cdef LossShape shape = traits(m).shape
    if m.solver.status != OK:
        return
    clear(point, m.solver.size)
    guess_intercepts(m, means, point + coefficients(m))
    if is_multiclass(&m.loss):
        if m.shape.has_offset:
            match_shares(m, means, point)
    elif shape in (PIECEWISE, KINKED):
        search_intercept(m)
    elif m.shape.has_offset and shape == CURVED and not has_one_class(m, means[0]):
        search_intercept(m)
    centre_classes(m, point)
    m.progress.baseline = line_sums(m, point, point, 0, 0)[<int>VALUE]


cdef inline bint has_one_class(const LinearSolver* m, double mean) noexcept nogil:
    return mean == 0 or (traits(m).link == LOGIT_LINK and mean > 1 - RAREST)


cdef void choose_units(LinearSolver* m) noexcept nogil:
    """Sets the scores' unit and the first smoothing, from the baseline in `there`."""
    cdef LinearProgress* progress = &m.progress
    cdef double* point = m.solver.there.x
    cdef const double* sums
    cdef double usual, width = 1
    progress.unit, progress.least_unit = 1, LINK_FLOOR
    if traits(m).link == IDENTITY_LINK:
        progress.unit = median_residual(m, point)
        # An exact fit has no spread of residuals, and is solved to rounding.
        progress.least_unit = max(
            (SQUARES_FLOOR if traits(m).shape == QUADRATIC else KINK_FLOOR) * progress.unit,
            INTERCEPT_ULPS * DBL_EPSILON * fabs(point[coefficients(m)]),
            LAST_FLOOR * sqrt(progress.baseline) if traits(m).shape == QUADRATIC else 0,
        )
        if traits(m).shape != QUADRATIC:
            sums = line_sums(m, point, point, 0, 0)
            width = sums[<int>MAGNITUDE] / sums[<int>STEEPNESS] if sums[<int>STEEPNESS] else 0
            progress.least_unit = max(progress.least_unit, LAST_FLOOR * width)
        progress.least_unit = progress.least_unit or LAST_FLOOR
        progress.unit = max(progress.unit, progress.least_unit)
        width = max(width, progress.unit)
    progress.first_unit = max(progress.unit, ROUGH * width * (traits(m).shape != QUADRATIC))
    progress.score_size = progress.unit + fabs(point[coefficients(m)])
    if m.shape.single and traits(m).shape == QUADRATIC:  # outliers may have drawn the baseline away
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
    if not solver.face.free:
        centre_classes(m, x)
    for j in range(solver.size if solver.low else 0):
        x[j] = clamp(x[j], solver.low[j], solver.high[j])


cdef void choose_start(LinearSolver* m) noexcept nogil:
    cdef Solver* solver = &m.solver
    cdef Details* details = details_of(m)
    cdef Iterate given = Iterate(solver.end, solver.here.gradient, 0)
    fit_baseline(m)
    choose_units(m)
    make_admissible(m, solver.there.x)
    details.here = evaluate(m, &solver.there, NULL, m.progress.smoothing)
    m.progress.first_loss = details.here.loss
    copy(given.x, solver.here.x, solver.size)
    make_admissible(m, given.x)
    cdef Iterate* best = &solver.there
    cdef int64_t evaluations = 1
    if not is_zero(solver.here.x, solver.size):
        evaluations += 1
        details.there = evaluate(m, &given, NULL, m.progress.smoothing)
        if details.there.loss < details.here.loss or not isfinite(details.here.loss):
            details.here, best = details.there, &given
    if solver.status == OK:
        copy(solver.here.x, best.x, solver.size)
        memmove(solver.here.gradient, best.gradient, solver.size * sizeof(double))
        solver.here.value, details.evaluated_smoothing = best.value, m.progress.smoothing
        m.progress.started = True
        solver.progress.evaluations += evaluations
