# The answer for a float32 model, which is solved in float64 like any other.

cdef extern from *:
    const double SHARE_ERROR "0.005"  # of the rows, which may lie on the wrong side of a quantile


cdef void round_to_float32(const LinearSolver* m, const double* x, double* rounded) noexcept nogil:
    """Rounds x. The intercepts make up for the coefficients' rounding, within their bounds."""
    cdef const Solver* solver = &m.solver
    cdef int64_t j, k, b, width = m.shape.width
    cdef double error
    for k in range(m.shape.outputs):
        b, error = coefficients(m) + k, 0
        for j in range(width):
            rounded[k * width + j] = <float>x[k * width + j]
            error += (x[k * width + j] - rounded[k * width + j]) * m.columns.shift[j]
        rounded[b] = <float>(x[b] + error)
        if solver.low:
            rounded[b] = clamp(rounded[b], solver.low[b], solver.high[b])


cdef double allowed_rounding(const LinearSolver* m) noexcept nogil:
    """The change of a score that leaves a fit converged."""
    cdef const LinearProgress* progress = &m.progress
    # An exact fit is good to the rounding of its scores, unless that is all there is to them.
    cdef double rounding = GRADIENT_ULPS * FLT_EPSILON * progress.score_size
    if progress.first_unit > progress.least_unit:
        rounding = min(rounding, PROMISE * progress.first_unit)
    cdef double tolerated = sqrt(max(m.solver.tol, 0.0)) * progress.first_unit
    return max(PROMISE * progress.unit, tolerated, rounding)


cdef bint keeps_promise(const LinearSolver* m, double rise, double move) noexcept nogil:
    """Whether a loss `rise` above the optimum's, with scores `move` units off, will do."""
    if m.traits.shape == KINKED:
        return rise <= allowed_rounding(m) / 2
    if m.solver.l1 and rise <= allowed_rise(m):
        return True
    return move * m.progress.unit <= allowed_rounding(m)


cdef bint has_its_share(LinearSolver* m, const double* x) noexcept nogil:
    """Whether a quantile has its share of the rows below it, but for those within rounding.

    Then the loss falls towards x from both sides of its intercept.
    """
    cdef double* beside = m.solver.scratch
    cdef double side
    if m.traits.link != IDENTITY_LINK or not m.shape.intercept or has_bounded_intercept(m):
        return True
    copy(beside, x, m.solver.size)
    for side in (-1.0, 1.0):
        beside[coefficients(m)] = x[coefficients(m)] + side * allowed_rounding(m)
        if side * line_sums(m, beside, beside, 0, 0)[<int>LOSS_SUMS] < -SHARE_ERROR:
            return False
    return True


cdef bint is_near(
    LinearSolver* m, const double* x, const double* optimum, double data_loss
) noexcept nogil:
    """Whether x keeps the promise, given the optimum and its loss without penalties."""
    cdef Request request = new_request(GRADIENT, x)
    request.start, request.unit = optimum, m.progress.unit
    request.rounding = ENTRY_ULPS * (FLT_EPSILON if m.shape.single else DBL_EPSILON)
    if not ask(m, &request, m.sums):
        return False
    if not keeps_promise(m, m.sums[<int>TRUE_LOSS] - data_loss, largest_move(m.sums)):
        return False
    return m.traits.shape != KINKED or m.solver.tol >= 0 or has_its_share(m, x)


cdef bint may_have_merged_columns(LinearSolver* m) noexcept nogil:
    """Whether float32 columns that agree but for their rounding may have been fitted as one."""
    if not (m.shape.single and m.progress.plan.kind == WHOLE):
        return False
    if m.progress.refined or m.progress.by_cg:
        return True
    cdef Hidden hidden = find_hidden(m, square(DBL_EPSILON / FLT_EPSILON))
    return hidden.gain > stage_goal(m) or hidden.move > MOVE_TOLERANCE


cdef bint is_rounding_noise(LinearSolver* m, const LinearSolver* exact) noexcept nogil:
    """Whether the second fit differs only by using the entries' rounding errors as a column.

    Then it gains no more than noise would, and the entries that cancel are rounded ones.
    """
    cdef Request request = new_request(RECESSION, m.solver.scratch)
    cdef double counts[<int>ROW_CHANGES]
    cdef double dispersion = exact.here.data_loss
    if can_recede(m):
        dispersion = square(exact.here.steepness) / m.hessian.mean_curvature
    cdef double by_chance = gain_by_chance(m, dispersion)
    if m.solver.loss - exact.solver.loss > by_chance + square(allowed_rounding(m)):
        return False
    subtract(m.solver.scratch, exact.solver.here.x, m.solver.here.x, m.solver.size)
    centre_classes(m, m.solver.scratch)
    request.shift, request.if_rounded = m.columns.zeros, True
    request.rounding = ENTRY_ULPS * FLT_EPSILON
    if not ask(m, &request, counts):
        return False
    # About half of a rounded column's entries use their last bit, and so explain their row's move.
    return counts[<int>GAINING] + counts[<int>LOSING] < 4 * counts[<int>UNMOVED]


cdef Outcome compare_with_float64(LinearSolver* m) noexcept nogil:
    """Goes on in a second fit, which takes the entries as exact.

    Its answer is not kept: it rests on terms that cancel, and rounding them would ruin it.
    """
    cdef LinearSolver exact
    cdef Solver* solver = &exact.solver
    cdef Outcome outcome = OPTIMAL
    cdef double rise, move
    cdef bint is_unique
    memset(&exact, 0, sizeof(LinearSolver))
    exact.shape, exact.answer, exact.source, exact.rows = m.shape, m.answer, m.source, m.rows
    exact.shape.single = False
    solver.status = open_inner_solver(&exact, m)
    if solver.status == OK:
        run_to_end(m.solver.job, solver)
    m.solver.status = solver.status
    if solver.progress.outcome == UNBOUNDED:
        copy(m.recession, exact.recession, solver.size)
        outcome = UNBOUNDED
    elif solver.status == OK:
        is_unique = solver.progress.outcome == OPTIMAL and m.traits.shape in (QUADRATIC, CURVED)
        rise = m.solver.loss - solver.loss - loss_noise(m)
        move = evaluate(m, &solver.here, m.solver.here.x, 0).move
        if (rise > 0 or is_unique) and not keeps_promise(m, rise, move):
            outcome = OPTIMAL if is_rounding_noise(m, &exact) else MERGED
    close_linear_solver(&exact)
    return outcome


cdef void review_fit(Solver* solver) noexcept nogil:
    """Reviews a step, and checks an optimum that may have merged float32 columns."""
    cdef LinearSolver* m = linear_of(solver)
    review_linear(solver)
    if solver.progress.outcome == OPTIMAL and may_have_merged_columns(m):
        solver.progress.outcome = compare_with_float64(m)
    if solver.status != OK:
        solver.progress.outcome = RUNNING
