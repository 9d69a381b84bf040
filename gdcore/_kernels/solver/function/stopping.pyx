# Whether a step is worth taking. Neither a factor on the function nor a change of a parameter's
# units alters the answer.

cdef extern from *:
    const double SLIGHT "0.01"  # a share that is small, and yet far above any rounding
    const double STEP_POWER "0.75"  # of tol, for a step: between a gain's 1 and the ½ of its x
    const double SINGLE_FIT "1e-9", DOUBLE_FIT "1e-18"  # of the terms: an exact fit's rounding
    const double NARROW "1e-10"  # of its parameters' own curvatures: what a valley's floor has


cdef inline double default_tol(const FunctionSolver* f) noexcept nogil:
    return 1e-6 if f.single_x else 1e-12


cdef inline double tolerance(const FunctionSolver* f) noexcept nogil:
    return default_tol(f) if f.solver.tol < 0 else f.solver.tol


cdef inline bint has_vanished(const FunctionSolver* f) noexcept nogil:
    """Whether the value is zero, to the precision of the first one."""
    return fabs(f.solver.here.value) <= DBL_EPSILON * total_fall(f)


cdef inline bint is_small_gain(const FunctionSolver* f, double gain) noexcept nogil:
    # The value alone would be fooled by a large constant term, and the fall by a poor start.
    return gain <= tolerance(f) * min(fabs(f.solver.here.value), total_fall(f))


cdef double largest_term(const FunctionSolver* f) noexcept nogil:
    """The most that the value would change if one parameter doubled, by the diagonal."""
    cdef const double* x = f.solver.here.x
    cdef double largest = 0
    for j in range(f.solver.size):
        largest = max(largest, x[j] / f.diagonal[j] * x[j])
    return largest


cdef bint is_small_step(const FunctionSolver* f, double length, double share) noexcept nogil:
    """Whether no parameter moves by more than a share of itself, or than the others' rounding.

    It is the test for a value that ends at zero, beside which no gain is small.
    """
    cdef const Solver* solver = &f.solver
    cdef const double* x = solver.here.x
    if not length * norm(solver.step, solver.size) <= max(share, SMALL_SHARE) * x_norm(f):
        return False
    cdef double rounding = GRADIENT_ULPS * f.epsilon * sqrt(largest_term(f))
    for j in range(solver.size):
        if fabs(length * solver.step[j]) > share * fabs(x[j]) + rounding * sqrt(f.diagonal[j]):
            return False
    return True


cdef bint is_negligible(const FunctionSolver* f, double length, double gain) noexcept nogil:
    """Whether so much of `step`, which lowers the value by `gain`, is not worth taking."""
    cdef double share = pow(tolerance(f), STEP_POWER)
    if is_small_gain(f, gain):
        return True
    if gain <= f.epsilon * f.epsilon * total_fall(f) and is_at_origin(f):
        return True  # beside the origin no step is small
    # At a singular minimum of zero, each step gains a fixed share of the value, and each further
    # digit of x costs many. Far up a valley, the value may seem to have vanished, but steps crawl.
    if f.solver.tol < 0 and has_vanished(f) and gain >= SLIGHT * fabs(f.solver.here.value):
        share = sqrt(default_tol(f))
        if gain <= default_tol(f) ** 2 * min(largest_term(f), total_fall(f)):
            return True
    return is_small_step(f, length, share)


cdef bint is_single_precision(const FunctionSolver* f) noexcept nogil:
    """Whether the gradient seems to be computed in float32, whatever the type of x."""
    cdef const double* gradient = f.solver.here.gradient
    for j in range(f.solver.size):
        if <float>gradient[j] != gradient[j]:
            return False
    return True


cdef bint is_exact_fit(const FunctionSolver* f) noexcept nogil:
    """Whether the value and the gradient are both zero, but for the rounding of their terms.

    The minimum may then be a whole valley, along which the model's step means nothing.
    """
    cdef const Solver* solver = &f.solver
    cdef const double* slope = least_subgradient(solver)
    cdef double share = SINGLE_FIT if is_single_precision(f) else DOUBLE_FIT, gain = 0
    if has_vanished(f):  # the terms may have cancelled, and not been squared
        share = max(share, VALUE_ULPS * f.epsilon)
    for j in range(solver.size):
        gain = max(gain, slope[j] * f.diagonal[j] * slope[j])
    return max(gain, fabs(solver.here.value)) < share * largest_term(f)


cdef bint is_on_sloping_floor(const FunctionSolver* f, double gain) noexcept nogil:
    """Whether the step follows a very narrow valley, whose slope would count over x's own length.

    Its small gain then proves nothing: the floor's least bend passes for curvature, and blocks
    every straight step, though the valley may go on falling for ever.
    """
    cdef double uncoupled = 0
    for j in range(f.solver.size):
        uncoupled += square(f.solver.step[j]) / f.diagonal[j]
    if has_vanished(f) or not gain < NARROW * uncoupled:
        return False
    return gain * sqrt(largest_term(f) / uncoupled) > sqrt(f.epsilon) * fabs(f.solver.here.value)


cdef Finding review_last_step(const FunctionSolver* f) noexcept nogil:
    """Judges a point from which nothing leads on. Many functions are less exact than their type."""
    cdef double gain = promised_gain(&f.solver), loose = max(tolerance(f), sqrt(default_tol(f)))
    if not isfinite(gain):
        return NO_DESCENT
    if is_negligible(f, 1, gain):
        return AT_MINIMUM
    if f.progress.met_wall:
        return AT_WALL
    cdef bint is_slight = gain <= loose * fabs(f.solver.here.value) or is_small_step(f, 1, loose)
    if is_exact_fit(f) or (is_slight and not is_on_sloping_floor(f, gain)):
        return AT_PRECISION
    return NO_DESCENT
