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
    cdef Sums sums = evaluate(m, &rounded, solver.here.x, 0)
    survives[0] = keeps_promise(m, sums.data_loss - m.data_loss, sums.move)
    return solver.status
