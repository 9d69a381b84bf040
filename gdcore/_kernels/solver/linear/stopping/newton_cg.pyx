# A Newton step by conjugate gradients, solved until it is a certificate or too long for one.

cdef enum:
    MOST_CG_ITERATIONS = 3000  # in a step; a run whose steps keep needing more gives up
    CG_A_DIMENSION = 20  # iterations; one would do without rounding
    FIRST_CG_ITERATIONS = 100  # after which it pays to measure how flat a Hessian can be

cdef extern from *:
    # Of the residual's squared size. A step that is too long to be the last needs three digits.
    const double CG_FORCING "1e-6"
    # Of the bound on the gradient's rounding: far less than the rounding that it really has.
    const double BELOW_ROUNDING "1e-4"
    # Of a parameter, or of a score's unit: as far as a step may follow what could be rounding.
    const double DOUBTFUL_SHARE "0.1"


cdef inline double shifted_entry(const LinearSolver* m, const double* x, int64_t j) noexcept nogil:
    """Gives entry j of a point or a step, as `shift_point` would make it."""
    cdef int64_t k = j - coefficients(m), width = m.shape.width
    return x[j] + dot(x + k * width, m.columns.shift, width) if k >= 0 else x[j]


cdef double direction_size(const LinearSolver* m, bint shifted) noexcept nogil:
    """Gives the size of the next direction's terms, which scales the rounding of its slope.

    A step along a slope that is only rounding would go far along dependent columns, to no purpose.
    """
    cdef const double* direction = m.solver.cg.direction
    cdef double term, squares = 0
    for j in range(m.solver.size):
        term = shifted_entry(m, direction, j) if shifted else direction[j]
        squares += square(term * summed_size(m, column_for(m, j), shifted))
    return sqrt(squares)


cdef bint merges_columns(const LinearSolver* m, double curvature) noexcept nogil:
    """Whether float32 columns agree along the direction but for their rounding, it would gain no
    more than noise, and x has not gone that way yet.

    They are then fitted as one, which `compare_with_float64` checks.
    """
    if not m.shape.single or m.progress.plan.kind != WHOLE or m.solver.l1:
        return False
    cdef double usual = m.newton.curvature
    cdef double dispersion = square(m.here.steepness) / usual
    return (
        curvature <= usual * square(ENTRY_ULPS * FLT_EPSILON * direction_size(m, False))
        and square(m.solver.cg.size) <= 2 * curvature * gain_by_chance(m, dispersion)
        and FLT_EPSILON * score_size(m) <= PROMISE * m.progress.unit
    )


cdef double doubtful_length(const LinearSolver* m) noexcept nogil:
    """How far to follow a slope that may be rounding: enough to show whether any score moves."""
    cdef double size, fastest = 0
    for j in range(m.solver.size):
        size = sqrt(m.columns.inverse_spread[column_for(m, j)])
        size += fabs(shifted_entry(m, m.solver.here.x, j))
        if size:
            fastest = max(fastest, fabs(shifted_entry(m, m.solver.cg.direction, j)) / size)
    return DOUBTFUL_SHARE / fastest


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


cdef inline bint may_measure_flatness(const LinearSolver* m) noexcept nogil:
    """Whether that is yet to be done, and every row has some curvature."""
    if m.progress.flatness or m.solver.face.free:
        return False
    return m.progress.smoothing > 0 and m.traits.link == IDENTITY_LINK


cdef int64_t most_iterations(const LinearSolver* m) noexcept nogil:
    """Gives no more than can help in so many dimensions, or than a factorization would cost."""
    cdef Estimate whole = plan_of(m, WHOLE, 0)
    cdef double most = min(<int64_t>MOST_CG_ITERATIONS, CG_A_DIMENSION * (m.solver.size + 1))
    if may_measure_flatness(m):
        most = min(most, <double>FIRST_CG_ITERATIONS)
    if not is_coupled(m) and whole.kind == WHOLE:
        most = min(most, passes_for(m, whole))
    return <int64_t>most + 1


cdef void precondition_free(Solver* solver, double* vector) noexcept nogil:
    hold(solver, vector)
    solver.preconditioner.solve(solver, vector)


cdef bint solve_on_face(LinearSolver* m) noexcept nogil:
    """Runs conjugate gradients. Returns whether they left nothing of note to gain on the face."""
    cdef Solver* solver = &m.solver
    cdef ConjugateGradients* cg = &solver.cg
    cdef NewtonSolve* newton = &m.newton
    cdef Request request = newton_request(m, HESSIAN_TIMES)
    # After a step that led nowhere, the next may have to serve as the last, however long it is.
    cdef double enough = 0 if m.progress.failures else CG_FORCING * cg.size
    cdef double size, curvature, most_gain = last_step_gain(m)
    cdef bint is_little
    for _ in range(most_iterations(m)):
        size = direction_size(m, m.here.shifted)
        is_little = cg.size / 2 <= max(newton.goal, most_gain / m.shape.rows)
        if cg.size <= newton.rounding * size:
            return is_little
        curvature = multiply_by_hessian(m, &request)
        for j in range(solver.size):
            cg.product[j] += m.l2[j] * cg.direction[j]
            curvature += m.l2[j] * square(cg.direction[j])
        centre_if_free(m, cg.product)
        if merges_columns(m, curvature):
            return True
        if cg.size <= gradient_rounding(m) * size and cg.size > curvature * doubtful_length(m):
            step_cg_on_face(solver, cg.size / doubtful_length(m))  # as if it curved so much
            return is_little
        if not step_cg_on_face(solver, curvature):
            return False
        if newton.is_bound or unresolved_gain(m, True) <= newton.goal:
            return True
        if cg.gain > most_gain and cg.size <= enough:
            return False
    newton.exhausted = True
    return False


cdef bint rounding_may_hide_moves(const LinearSolver* m) noexcept nogil:
    """Whether a slope within the bound on the gradient's rounding may stand for a real move.

    It may along a straight piece that L2 alone curves, and where large terms cancel in a link.
    """
    if m.traits.shape == PIECEWISE:
        return not is_zero(m.l2, m.solver.size)
    return can_recede(m) and gradient_rounding(m) * score_size(m) > SATURATED * PROMISE


cdef void newton_step_by_cg(Solver* solver) noexcept nogil:
    """Sets `end`, and notes whether the step can serve as a certificate."""
    cdef LinearSolver* m = linear_of(solver)
    cdef NewtonSolve* newton = &m.newton
    cdef ConjugateGradients* cg = &solver.cg
    set_goal(m)
    newton.rounding = gradient_rounding(m) * (BELOW_ROUNDING if rounding_may_hide_moves(m) else 1)
    if solver.preconditioner.restrict_to_face:
        solver.preconditioner.restrict_to_face(solver)
    copy(solver.end, solver.here.x, solver.size)
    clear(cg.residual, solver.size)
    add_multiple(cg.residual, -1, least_subgradient(solver), solver.size)
    centre_if_free(m, cg.residual)  # a pull on all classes is rounding, which no step could remove
    cg.precondition = precondition_free
    begin_cg(solver)
    newton.is_bound, newton.exhausted = unresolved_gain(m, True) <= newton.goal, False
    # Newton's step by an exact Hessian would free a parameter that is really pulled. So once such a
    # step has led nowhere, a pull on those that are held is rounding, as in dependent columns.
    cdef bint is_settled = is_exact(m) and m.progress.failures > 0
    newton.resolved = solve_on_face(m) and (is_settled or unresolved_gain(m, False) <= newton.goal)
    newton.resolved |= newton.is_bound
    for j in range(solver.size):
        solver.end[j] += cg.solution[j] * is_free(solver, j)
        if solver.face.free:
            solver.end[j] = clamp(solver.end[j], solver.face.low[j], solver.face.high[j])
