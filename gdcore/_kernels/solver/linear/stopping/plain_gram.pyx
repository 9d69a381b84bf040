# Conjugate gradients on the rows' Gram matrix, which has none of the loss's curvature.

cdef extern from *:
    # In the scores' first unit: the curvature that a smoothed kink has far from its corner.
    const double FAR_CURVATURE "1e-4"


cdef inline void standardize(const LinearSolver* m, double* vector, bint unheld) noexcept nogil:
    """Divides by the columns' spreads. A coefficient with a penalty is held, unless `unheld`."""
    shift_gradient(m, vector, m.columns.shift, 1)
    for j in range(coefficients(m)):
        vector[j] *= m.columns.inverse_spread[column_for(m, j)] * (unheld or not is_penalized(m, j))
    shift_point(m, vector, m.columns.shift, -1)


cdef void standardize_all(Solver* solver, double* vector) noexcept nogil:
    standardize(linear_of(solver), vector, True)


cdef void standardize_unpenalized(Solver* solver, double* vector) noexcept nogil:
    standardize(linear_of(solver), vector, False)


cdef Request gram_request(const LinearSolver* m, double saturated=-1) noexcept nogil:
    """Asks for products with the rows' Gram matrix, without those of so little curvature."""
    cdef Request request = newton_request(m, HESSIAN_TIMES)
    request.part, request.rounding = UNSATURATED, saturated
    return request


cdef double solve_with_gram(
    LinearSolver* m, Request* request, double rounding, double share
) noexcept nogil:
    """Solves for `cg.residual`, to its rounding or to a share of its squared size.

    It returns a lower bound on the eigenvalues that it met: one over the trace of the inverse of
    Lanczos's matrix. If it ran out of iterations, that is 0.
    """
    cdef Solver* solver = &m.solver
    cdef ConjugateGradients* cg = &solver.cg
    begin_cg(solver)
    cdef double size, curvature, enough = share * cg.size, growth = 1, trace = 1
    for _ in range(MOST_CG_ITERATIONS):
        if cg.size <= max(enough, rounding * direction_size(m, False)):
            return 1 / trace
        size, curvature = cg.size, multiply_by_hessian(m, request)
        if not step_cg(solver, curvature):
            break
        trace += growth * size / curvature
        growth = 1 + growth * cg.size / size
    return 0


cdef void measure_flatness(LinearSolver* m) noexcept nogil:
    """Finds the least curvature that the Hessian of a smoothed kink can have along its gradient.

    That Hessian is too ill conditioned to be solved to rounding, but the Gram matrix seldom is.
    """
    cdef Solver* solver = &m.solver
    cdef Request request = gram_request(m)
    for j in range(solver.size):
        solver.cg.residual[j] = fma(-m.l2[j], solver.here.x[j], solver.here.gradient[j])
    solver.cg.precondition = standardize_all
    cdef double least = solve_with_gram(m, &request, gradient_rounding(m), 0)
    m.progress.flatness = max(FLATTEST, least * FAR_CURVATURE / m.progress.first_unit)
