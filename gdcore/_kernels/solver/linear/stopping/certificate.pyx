# The certificate where no factorization gives one: a Newton step by conjugate gradients.
#
# A small residual r proves nothing by itself, since r · H⁻¹r / 2 is left to gain, and H may be
# nearly singular. But H is at least L2's diagonal, and L1 limits how far a coefficient can go. Each
# bounds that gain: at the first iteration, these bounds are duality gaps. A column with neither
# penalty must have a residual that is only rounding, unless `measure_flatness` has bounded H. Under
# bounds or L1, the pull on each parameter that the face holds counts as residual too.

cdef enum:
    POOR_PARTS = 4  # a step that gains less than one part of its promise has a poor model

cdef extern from *:
    # Of the mean curvature. A row with less has a slope that the gradient's rounding may hide.
    const double SATURATED "1e-7"


cdef Request newton_request(const LinearSolver* m, PassKind kind) noexcept nogil:
    cdef Request request = new_request(kind, m.solver.here.x)
    request.smoothing = m.progress.smoothing
    if m.traits.shape == PIECEWISE and not is_zero(m.l2, m.solver.size):
        request.part = POSITIVE_PART  # made-up curvature could hide L2's
    return request


cdef inline bint promises_scores(const LinearSolver* m) noexcept nogil:
    """Whether the run is to end near each of the optimum's scores, and not only near its loss."""
    return m.solver.tol < 0 and not (m.progress.smoothing or m.solver.l1)


cdef inline double allowed_error(const LinearSolver* m) noexcept nogil:
    """Gives the change of a score that is too small to matter."""
    return (MOVE_TOLERANCE + excused_move(m)) * m.progress.unit


cdef inline double last_step_gain(const LinearSolver* m) noexcept nogil:
    """The most that a Newton step may gain and still end the stage."""
    if promises_scores(m):
        return square(allowed_error(m)) * m.newton.curvature / 2
    # One huge count can make a share of the possible gain far more than L1's promise allows.
    return min(stage_goal(m), m.newton.goal)


cdef inline double kink_goal(const LinearSolver* m) noexcept nogil:
    """Gives half of the promise or of the given tol; or more, in a wide stage."""
    return max(stage_goal(m), (KINKED_SPARE if m.solver.tol < 0 else 1) * target_gap(m) / 2)


cdef void set_goal(LinearSolver* m) noexcept nogil:
    """Takes a pass for the leverages: a gain g moves a score by at most √(2 g · leverage)."""
    cdef NewtonSolve* newton = &m.newton
    cdef Request request = newton_request(m, LEVERAGE)
    cdef double* sums = newton.leverages
    cdef double least, flatness = m.progress.flatness or FLATTEST
    for j in range(m.shape.width):
        least = max(m.l2[j], flatness * m.columns.spread[j])
        newton.inverse[j] = 1 / least if is_live(m, j) else 0
    request.shift, request.scale = m.columns.shift, newton.inverse
    ask(m, &request, sums)
    cdef double leverage = sqrt(sqrt(sums[<int>LEVERAGES]))
    newton.curvature = 0
    for k in range(m.shape.outputs):
        newton.curvature += sums[LEVERAGE_SUMS + k] / m.shape.outputs
        leverage = max(leverage, m.shape.intercept / sums[LEVERAGE_SUMS + k])
    newton.saturated = not sums[<int>SATURATION] * newton.curvature * SATURATED < m.shape.rows
    if promises_scores(m):
        newton.goal = square(allowed_error(m)) / (2 * leverage)
    elif m.solver.tol < 0 and not m.progress.smoothing:
        newton.goal = allowed_rise(m)
    else:
        newton.goal = kink_goal(m)


cdef inline double summed_size(const LinearSolver* m, int64_t j, bint shifted) noexcept nogil:
    """Gives a column's size as a pass saw it, which sets the rounding of that pass's sums."""
    cdef double size = m.columns.weighted_size[j]
    return min(size, sqrt(m.columns.spread[j])) if shifted else size


cdef inline bint is_free(const Solver* solver, int64_t j) noexcept nogil:
    return solver.face.free == NULL or solver.face.free[j]


cdef inline double pull_left(const Solver* solver, int64_t j, double residual) noexcept nogil:
    """How fast the model still falls as parameter j moves, in a way that its limits allow."""
    if is_free(solver, j):
        return fabs(residual)
    cdef double slope = solver.here.gradient[j] - solver.face.slope[j] - residual
    return pull_on(solver, j, solver.end[j], slope, solver.l1[j] if solver.l1 else 0)


cdef double unresolved_gain(const LinearSolver* m, bint free) noexcept nogil:
    """Bounds what the residual leaves to gain, on the free parameters or else on those held."""
    cdef const Solver* solver = &m.solver
    cdef const NewtonSolve* newton = &m.newton
    cdef const double* residual = solver.cg.residual
    cdef double rounding = newton.rounding
    if not free:  # a held column that the free ones span inherits their residual
        rounding = sqrt(fabs(solver.cg.size) * newton.curvature) + gradient_rounding(m)
    cdef double of_intercept, excess, pull, term, by_l2 = 0, by_l2_alone = 0, over_l1 = 0
    cdef int64_t b, index
    cdef bint shifted
    for k in range(m.shape.outputs):
        b = coefficients(m) + k
        of_intercept = residual[b] * is_free(solver, b)
        shifted = m.here.shifted and is_free(solver, b)
        excess = max(pull_left(solver, b, residual[b]) - rounding, 0.0)
        excess *= is_free(solver, b) == free
        by_l2_alone += square(excess) / newton.leverages[LEVERAGE_SUMS + k] if excess else 0
        for j in range(m.shape.width):
            index = k * m.shape.width + j
            if not is_live(m, j) or is_free(solver, index) != free:
                continue
            pull = pull_left(solver, index, residual[index] - shift_of(m)[j] * of_intercept)
            pull = max(pull - rounding * summed_size(m, j, shifted), 0.0)
            if excess:  # the intercept moves with the coefficient, by the column's mean
                pull += excess * sqrt(m.columns.spread[j])
            term = square(pull) * newton.inverse[j]
            if solver.l1 and solver.l1[index]:
                by_l2, over_l1 = by_l2 + term, max(over_l1, pull / solver.l1[index])
            else:
                by_l2_alone += term
    cdef double bound = by_l2_alone / 2 + min(by_l2 / 2, 2 * over_l1 * most_penalty(m))
    if can_recede(m) or m.progress.smoothing:
        return bound
    return min(bound, fabs(solver.loss - solver.cg.gain))  # the other losses are never below zero


cdef void judge_cg_step(LinearSolver* m, bint lost) noexcept nogil:
    """Counts a step that may serve as a certificate, or goes back to L-BFGS after a poor one."""
    cdef const NewtonSolve* newton = &m.newton
    cdef const Solver* solver = &m.solver
    cdef LinearProgress* progress = &m.progress
    cdef double noise = loss_noise(m)
    cdef bint is_short = solver.cg.gain <= last_step_gain(m) + (0 if promises_scores(m) else noise)
    if promises_scores(m) or (can_recede(m) and not solver.l1):
        is_short &= progress.move <= allowed_move(m) or is_at_rounding(m)
    else:
        is_short |= newton.is_bound
    progress.certified = progress.certified + 1 if newton.resolved and is_short else 0
    if newton.is_bound and progress.certified and not promises_scores(m):
        progress.certified += 1  # a duality gap needs no second step
    cdef bint is_small = not promises_scores(m) and solver.cg.gain <= newton.goal + noise
    progress.resolved = newton.resolved and (is_short or is_small)
    progress.saturated = newton.saturated
    progress.failures = progress.failures + 1 if lost or newton.exhausted else 0
    if not (progress.certified or progress.failures):
        progress.by_cg = POOR_PARTS * (solver.progress.gained + noise) >= solver.cg.gain


cdef inline bint is_certified(const LinearSolver* m) noexcept nogil:
    """One step will do, unless it may have changed which rows or parameters are on a bend."""
    cdef bint is_smooth = m.traits.shape in (QUADRATIC, CURVED) and not m.solver.face.free
    return m.progress.certified >= (1 if is_smooth else 2)
