# The cheapest estimate: each column's own curvature, which amounts to standardization.

cdef extern from *:
    # Of the usual curvature, for a column to which no row has given any.
    const double UNSEEN_SHARE "1e-3"
    const double LEAST_CENTRED "1e-8"  # of a mean square: what centring leaves below it is rounding


cdef inline double with_floor(double curvature, double usual) noexcept nogil:
    """Gives a curvature to a column without one, so that its next row causes no huge step."""
    return curvature if curvature > 0 else UNSEEN_SHARE * usual


cdef inline double usual_curvature(double of_intercept) noexcept nogil:
    return of_intercept if of_intercept > 0 else 1


cdef void centre_gradient(Solver* solver, double* gradient) noexcept nogil:
    """Takes the intercept's part out of a gradient, which would swamp a far column's own."""
    cdef const LinearSolver* m = linear_of(solver)
    cdef const double* own = m.hessian.centres
    cdef const double* centres
    cdef int64_t k, width = m.shape.width
    for k in range(m.shape.outputs):
        centres = own + k * width if own else shift_of(m)
        add_multiple(gradient + k * width, -gradient[coefficients(m) + k], centres, width)


cdef void solve_with_diagonal(Solver* solver, double* vector) noexcept nogil:
    cdef const LinearSolver* m = linear_of(solver)
    cdef int64_t k, width = m.shape.width
    centre_gradient(solver, vector)
    multiply_each(vector, m.hessian.inverse, solver.size)
    hold(solver, vector)
    for k in range(m.shape.outputs):
        vector[coefficients(m) + k] -= dot(vector + k * width, m.hessian.centres + k * width, width)
    hold(solver, vector)
    centre_if_free(m, vector)


cdef void compensate_intercepts(Solver* solver) noexcept nogil:
    """Cuts off the intercept's part of each centred step that the face has cut off."""
    cdef const LinearSolver* m = linear_of(solver)
    cdef int64_t j, k, b, width = m.shape.width
    cdef double change
    for k in range(m.shape.outputs):
        b, change = coefficients(m) + k, 0
        for j in range(k * width, (k + 1) * width):
            change += m.hessian.centres[j] * (solver.step[j] - (solver.end[j] - solver.here.x[j]))
        solver.end[b] = clamp(solver.end[b] + change, solver.face.low[b], solver.face.high[b])


cdef void estimate_diagonal(LinearSolver* m) noexcept nogil:
    """Finds each column's curvature, once it is centred under the rows' curvatures."""
    cdef Hessian* h = &m.hessian
    cdef Request request = new_request(DIAGONAL, m.anchor)
    cdef int64_t j, k, index, width = m.shape.width
    cdef const double* first
    cdef const double* second
    cdef double mean, own
    h.centres = new_vector(&m.estimate, m.solver.size)
    h.inverse = new_vector(&m.estimate, m.solver.size)
    request.smoothing, request.shift = m.progress.anchor_smoothing, shift_of(m)
    if not (has_memory(m, &m.estimate) and ask(m, &request, m.sums)):
        return
    for k in range(m.shape.outputs):
        first = m.sums + 2 * k * (width + 1)
        second, h.mean_curvature = first + width + 1, usual_curvature(first[width])
        for j in range(width + 1):
            index = index_of(m, k, j)
            weigh_column(m, j, second[j] / h.mean_curvature)
            mean = first[j] / h.mean_curvature if m.progress.centred and j < width else 0
            own = max(second[j] - mean * first[j], LEAST_CENTRED * second[j])
            own = with_floor(own, h.mean_curvature * m.columns.spread[j]) + m.l2[index]
            h.centres[index] = request.shift[j] + mean
            h.inverse[index] = 1 / own if is_live(m, j) else 0
    m.solver.preconditioner.solve = solve_with_diagonal
    m.solver.preconditioner.compensate = compensate_intercepts
