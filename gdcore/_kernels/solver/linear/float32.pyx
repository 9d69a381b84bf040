# The answer for a float32 model, which is solved in float64 like any other.

cdef void round_to_float32(const LinearSolver* m, const double* x, double* rounded) noexcept nogil:
    """The intercepts make up for the rounding of the coefficients, as far as their bounds allow."""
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
    cdef double promise = 1e-3  # of a score, in its unit
    # An exact fit is good to the rounding of its scores, unless that is all there is to them.
    cdef double rounding = 8 * FLT_EPSILON * progress.score_size
    if progress.first_unit > progress.least_unit:
        rounding = min(rounding, promise * progress.first_unit)
    cdef double tolerated = sqrt(max(m.solver.tol, 0.0)) * progress.first_unit
    return max(promise * progress.unit, tolerated, rounding)


cdef bint keeps_promise(const LinearSolver* m, double rise, double move) noexcept nogil:
    """For a point with a loss `rise` above the optimum's, and scores `move` units from it."""
    if traits(m).shape == KINKED:
        return rise <= allowed_rounding(m) / 2
    if m.solver.l1 and rise <= allowed_rise(m):
        return True
    return move * m.progress.unit <= allowed_rounding(m)


cdef Status check_rounding(Job* job, LinearSolver* m, bint* survives) noexcept nogil:
    """Whether the optimum in `here` is still one in float32. It takes a pass."""
    cdef Solver* solver = &m.solver
    cdef Iterate rounded = solver.there
    solver.job, solver.status = job, OK
    round_to_float32(m, solver.here.x, rounded.x)
    cdef PointSums sums = evaluate(m, &rounded, solver.here.x, 0)
    survives[0] = keeps_promise(m, sums.data_loss - m.data_loss, sums.move)
    return solver.status


cdef bint may_have_merged_columns(LinearSolver* m) noexcept nogil:
    """Whether float32 columns that agree but for their rounding may have been fitted as one."""
    if not (m.shape.single and m.progress.plan.kind == WHOLE) or m.solver.l1 or m.solver.tol >= 0:
        return False
    if m.progress.refined:
        return True
    cdef Hidden hidden = find_hidden(m, square(DBL_EPSILON / FLT_EPSILON))
    return hidden.gain > stage_goal(m) or hidden.move > move_tolerance()


cdef bint rests_on_rounding(LinearSolver* m, const double* exact) noexcept nogil:
    """Whether the way to that point moves most scores by no more than their entries' rounding.

    Such columns count as repeated. Those that agree only beside a huge row do not.
    """
    cdef Request request = new_request(RECESSION, m.solver.scratch)
    cdef double counts[<int>FATES]
    subtract(m.solver.scratch, exact, m.solver.here.x, m.solver.size)
    centre_classes(m, m.solver.scratch)
    request.shift, request.rounding = m.columns.zeros, 4 * FLT_EPSILON
    if not ask(m, &request, counts):
        return False
    return counts[<int>GAINING] + counts[<int>LOSING] < counts[<int>UNMOVED]


cdef Outcome compare_with_float64(LinearSolver* m) noexcept nogil:
    """Goes on in a second fit, which takes the entries as exact.

    Its answer is not kept: it rests on terms that cancel, and rounding them would ruin it.
    """
    cdef LinearSolver exact
    cdef Solver* solver = &exact.solver
    cdef Outcome outcome = OPTIMAL
    cdef double rise, move
    memset(&exact, 0, sizeof(LinearSolver))
    exact.shape, exact.loss, exact.l2 = m.shape, m.loss, m.l2
    exact.answer, exact.source, exact.rows = m.answer, m.source, m.rows
    exact.shape.single, solver.low, solver.high = False, m.solver.low, m.solver.high
    reserve_state(&solver.workspace, &exact, m)
    solver.status = NO_MEMORY if solver.workspace.out_of_memory else open_exact_solver(&exact)
    if solver.status == OK:
        copy(solver.here.x, m.solver.here.x, solver.size)
        run_to_end(m.solver.job, solver)
    m.solver.status = solver.status
    if solver.progress.outcome == UNBOUNDED:
        copy(m.recession, exact.recession, solver.size)
        outcome = UNBOUNDED
    elif solver.status == OK:
        rise = m.solver.loss - solver.loss - loss_noise(m)
        copy(m.solver.there.x, solver.here.x, solver.size)
        move = evaluate(m, &m.solver.there, m.solver.here.x, 0).move
        if rise > 0 and not (keeps_promise(m, rise, move) or rests_on_rounding(m, solver.here.x)):
            outcome = MERGED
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


cdef Status open_linear_solver(LinearSolver* m) noexcept nogil:
    """Opens a solver whose entries may be rounded, as `open_exact_solver` does."""
    cdef Status status = open_exact_solver(m)
    m.solver.review = review_fit
    return status
