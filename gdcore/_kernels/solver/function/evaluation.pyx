# The problem's value and gradient, in float64 whatever its own type.

cdef inline FunctionSolver* as_function(Solver* solver) noexcept nogil:
    return <FunctionSolver*>solver


cdef void evaluate_at(FunctionSolver* f, Iterate* point) noexcept nogil:
    """Rounds x to the problem's type. After a failure or an interrupt, the value is NaN."""
    cdef Solver* solver = &f.solver
    cdef Batch every_row = Batch(NULL, f.problem.rows, f.problem.rows)
    cdef Evaluation evaluation = Evaluation(point.x, every_row, 0, 0, point.gradient)
    point.value = NAN
    if not may_go_on(solver):
        return
    if f.single_x:
        for j in range(solver.size):
            f.single_x[j] = <float>point.x[j]
            point.x[j] = f.single_x[j]
        evaluation.x, evaluation.gradient = f.single_x, f.single_gradient
    solver.job.problem = f.problem
    solver.progress.evaluations += 1
    solver.status = f.kernels.evaluate(solver.job, &evaluation)
    if solver.status != OK:
        return
    point.value = evaluation.value + evaluation.penalty
    for j in range(solver.size if f.single_x else 0):
        point.gradient[j] = f.single_gradient[j]


cdef inline double within_bounds(const Solver* solver, int64_t j, double x) noexcept nogil:
    """Gives the nearest value that parameter j may take."""
    return clamp(x, solver.low[j], solver.high[j]) if solver.low else x


cdef inline bint is_within_bounds(const Solver* solver, int64_t j, double x) noexcept nogil:
    return within_bounds(solver, j, x) == x


cdef Trial look_along(FunctionSolver* f, const double* direction, double length) noexcept nogil:
    """Evaluates `there`, at a length along a direction that the bounds may cut."""
    cdef Solver* solver = &f.solver
    for j in range(solver.size):
        solver.there.x[j] = within_bounds(solver, j, fma(length, direction[j], solver.here.x[j]))
    evaluate_at(f, &solver.there)
    return Trial(length, solver.there.value, dot(solver.there.gradient, direction, solver.size))


cdef inline bint is_finite_point(const Iterate* point, int64_t size) noexcept nogil:
    return isfinite(point.value) and all_finite(<const real*>point.gradient, size)


cdef inline double value_noise(const FunctionSolver* f) noexcept nogil:
    """A change of the value that may be rounding alone."""
    return VALUE_ULPS * f.epsilon * fabs(f.solver.here.value)


cdef inline double norm(const double* values, int64_t size) noexcept nogil:
    return sqrt(dot(values, values, size))


cdef inline double total_fall(const FunctionSolver* f) noexcept nogil:
    return max(f.progress.first_value - f.solver.here.value, 0.0)


cdef inline double x_norm(const FunctionSolver* f) noexcept nogil:
    return norm(f.solver.here.x, f.solver.size)


cdef inline bint is_at_origin(const FunctionSolver* f) noexcept nogil:
    """Whether x is zero, to the precision of the first x."""
    return x_norm(f) <= f.epsilon * f.progress.first_norm


cdef double largest_magnitude(const double* values, int64_t size) noexcept nogil:
    cdef double largest = 0
    for j in range(size):
        largest = max(largest, fabs(values[j]))
    return largest
