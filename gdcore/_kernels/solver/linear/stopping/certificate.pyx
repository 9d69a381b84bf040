# The certificate where no factorization gives one: a Newton step by conjugate gradients.
#
# A small residual r proves nothing by itself, since r · H⁻¹r / 2 is left to gain, and H may be
# nearly singular. But H is at least L2's diagonal, and L1 limits how far a coefficient can go. Each
# bounds that gain: at the first iteration, these bounds are duality gaps. A column with neither
# penalty must have a residual that is only rounding.

cdef enum:
    MOST_CG_ITERATIONS = 3000  # in a step; a run whose steps keep needing more gives up
    CG_A_DIMENSION = 20  # iterations; one would do without rounding
    POOR_PARTS = 4  # a step that gains less than one part of its promise has a poor model

cdef extern from *:
    # Of the residual's squared size. A step that is too long to be the last needs three digits.
    const double CG_FORCING "1e-6"
    # Of the mean curvature. A row with less has a slope that the gradient's rounding may hide.
    const double SATURATED "1e-7"

cdef struct Certifier:
    double* inverse  # for each column, of the least curvature that H can have along it
    double* sums     # the answer of a LEVERAGE pass
    double goal      # the most that may be left to gain


cdef Request newton_request(const LinearSolver* m, PassKind kind) noexcept nogil:
    cdef Request request = new_request(kind, m.solver.here.x)
    request.smoothing = m.progress.smoothing
    if traits(m).shape == PIECEWISE and not is_zero(m.l2, m.solver.size):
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
    if not promises_scores(m):
        return stage_goal(m)
    return square(allowed_error(m)) * details_of(m).newton.curvature / 2


cdef void set_goal(LinearSolver* m, Certifier* c) noexcept nogil:
    """Takes a pass for the leverages: a gain g moves a score by at most √(2 g · leverage)."""
    cdef NewtonSolve* newton = &details_of(m).newton
    cdef Request request = newton_request(m, LEVERAGE)
    cdef int64_t j, k
    for j in range(m.shape.width):
        c.inverse[j] = 1 / max(m.l2[j], FLATTEST * m.columns.spread[j]) if is_live(m, j) else 0
    c.inverse[m.shape.width] = 0
    request.shift, request.scale = m.columns.shift, c.inverse
    ask(m, &request, c.sums)
    cdef double leverage = sqrt(sqrt(c.sums[<int>LEVERAGES]))
    newton.curvature = 0
    for k in range(m.shape.outputs):
        newton.curvature += c.sums[LEVERAGE_SUMS + k] / m.shape.outputs
        leverage = max(leverage, m.shape.intercept / c.sums[LEVERAGE_SUMS + k])
    newton.saturated = not c.sums[<int>SATURATION] * newton.curvature * SATURATED < m.shape.rows
    if promises_scores(m):
        c.goal = square(allowed_error(m)) / (2 * leverage)
    elif m.solver.tol < 0 and not m.progress.smoothing:
        c.goal = allowed_rise(m)
    else:  # half of the promise, or of the given tol
        c.goal = max(stage_goal(m), (KINKED_SPARE if m.solver.tol < 0 else 1) * target_gap(m) / 2)


cdef inline double summed_size(const LinearSolver* m, int64_t j, bint shifted) noexcept nogil:
    """Gives a column's size as a pass saw it, which sets the rounding of that pass's sums."""
    cdef double size = m.columns.weighted_size[j]
    return min(size, sqrt(m.columns.spread[j])) if shifted else size


cdef double unresolved_gain(const LinearSolver* m, const Certifier* c) noexcept nogil:
    """Bounds what the residual of conjugate gradients leaves to gain."""
    cdef const Solver* solver = &m.solver
    cdef const double* residual = solver.cg.residual
    cdef double rounding = gradient_rounding(m), of_intercept, excess, pull, term
    cdef double by_l2 = 0, by_l2_alone = 0, over_l1 = 0
    cdef int64_t j, k, index
    for k in range(m.shape.outputs):
        of_intercept = residual[coefficients(m) + k]
        excess = max(fabs(of_intercept) - rounding, 0.0)
        by_l2_alone += square(excess) / c.sums[LEVERAGE_SUMS + k] if excess else 0
        for j in range(m.shape.width):
            index = k * m.shape.width + j
            if not is_live(m, j) or (solver.face.free and not solver.face.free[index]):
                continue
            pull = fabs(residual[index] - shift_of(m)[j] * of_intercept)
            pull = max(pull - rounding * summed_size(m, j, details_of(m).here.shifted), 0.0)
            if excess:  # the intercept moves with the coefficient, by the column's mean
                pull += excess * sqrt(m.columns.spread[j])
            term = square(pull) * c.inverse[j]
            if solver.l1 and solver.l1[index]:
                by_l2, over_l1 = by_l2 + term, max(over_l1, pull / solver.l1[index])
            else:
                by_l2_alone += term
    cdef double bound = by_l2_alone / 2 + min(by_l2 / 2, 2 * over_l1 * most_penalty(m))
    if can_recede(m) or m.progress.smoothing:
        return bound
    return min(bound, fabs(solver.loss - solver.cg.gain))  # the other losses are never below zero


cdef bint follows_rounding(const LinearSolver* m, double rounding, bint shifted) noexcept nogil:
    """Whether the slope along the next direction is only the gradient's rounding error.

    A step along it would go far along dependent columns, to no purpose.
    """
    cdef const double* direction = m.solver.cg.direction
    cdef double squares = 0, intercept
    cdef int64_t j, k, width = m.shape.width
    for k in range(m.shape.outputs):
        intercept = direction[coefficients(m) + k]
        if shifted:
            intercept += dot(direction + k * width, m.columns.shift, width)
        squares += square(intercept * summed_size(m, width, shifted))
        for j in range(width):
            squares += square(direction[index_of(m, k, j)] * summed_size(m, j, shifted))
    return m.solver.cg.size <= rounding * sqrt(squares)


cdef double multiply_by_hessian(LinearSolver* m, Request* request) noexcept nogil:
    """Sets the product of conjugate gradients, without L2. Returns the direction's curvature."""
    cdef ConjugateGradients* cg = &m.solver.cg
    request.vector = cg.direction
    m.solver.progress.evaluations += 1
    if may_go_on(&m.solver):
        ask(m, request, cg.product)
    if not m.shape.intercept:
        clear(cg.product + coefficients(m), m.shape.outputs)
    return cg.product[m.solver.size]


cdef int64_t most_iterations(const LinearSolver* m) noexcept nogil:
    """Gives no more than can help in so many dimensions, or than a factorization would cost."""
    cdef Estimate plans[MOST_PLANS]
    cdef double most = min(<int64_t>MOST_CG_ITERATIONS, CG_A_DIMENSION * (m.solver.size + 1))
    list_plans(m, plans)
    if not is_coupled(m) and plans[0].kind == WHOLE:
        most = min(most, passes_for(m, with_sample(m, plans[0], 0)))
    return <int64_t>most + 1


cdef void newton_step_by_cg(Solver* solver, const double* gradient) noexcept nogil:
    """Sets `step`, and notes in the details whether it can serve as a certificate."""
    cdef LinearSolver* m = linear_of(solver)
    cdef NewtonSolve* newton = &details_of(m).newton
    cdef ConjugateGradients* cg = &solver.cg
    cdef Certifier c = Certifier(solver.scratch, details_of(m).leverages, 0)
    cdef Request request = newton_request(m, HESSIAN_TIMES)
    cdef int64_t j, done = 0, most = most_iterations(m)
    cdef double curvature
    if not reserve_cg(solver):
        return
    set_goal(m, &c)
    clear(cg.residual, solver.size)
    add_multiple(cg.residual, -1, gradient, solver.size)
    cg.precondition = solver.preconditioner.solve
    begin_cg(solver)
    # After a step that led nowhere, the next may have to serve as the last, however long it is.
    cdef double enough = 0 if m.progress.failures else CG_FORCING * cg.size
    cdef double most_gain = last_step_gain(m)
    newton.is_bound = newton.resolved = unresolved_gain(m, &c) <= c.goal
    while done < most:
        if follows_rounding(m, gradient_rounding(m), details_of(m).here.shifted):
            newton.resolved |= cg.size / 2 <= max(c.goal, most_gain / m.shape.rows)
            break
        curvature = multiply_by_hessian(m, &request)
        for j in range(solver.size):
            cg.product[j] += m.l2[j] * cg.direction[j]
            curvature += m.l2[j] * square(cg.direction[j])
        hold(solver, cg.product)
        if not step_cg(solver, curvature):
            break
        newton.resolved = newton.is_bound or unresolved_gain(m, &c) <= c.goal
        if newton.resolved or (cg.gain > most_gain and cg.size <= enough):
            break
        if solver.l1 and cg.gain > most_penalty(m):  # its model has no minimum without L1's kinks
            break
        done += 1
    newton.exhausted = done == most
    copy(solver.step, cg.solution, solver.size)


cdef void judge_cg_step(LinearSolver* m, bint lost) noexcept nogil:
    """Counts a step that may serve as a certificate, or goes back to L-BFGS after a poor one."""
    cdef const NewtonSolve* newton = &details_of(m).newton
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
    progress.resolved = newton.resolved and (is_short or not promises_scores(m))
    progress.saturated = newton.saturated
    progress.failures = progress.failures + 1 if lost or newton.exhausted else 0
    if not (progress.certified or progress.failures):
        progress.by_cg = POOR_PARTS * (solver.progress.gained + noise) >= solver.cg.gain


cdef inline bint is_certified(const LinearSolver* m) noexcept nogil:
    """One step will do, unless it may have changed which rows or parameters are on a bend."""
    cdef bint is_smooth = traits(m).shape in (QUADRATIC, CURVED) and not m.solver.face.free
    return m.progress.certified >= (1 if is_smooth else 2)
