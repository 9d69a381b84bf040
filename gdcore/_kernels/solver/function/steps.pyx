# The kinds of step. Each returns its length, with the point in `there`, or 0 if it found none.

cdef enum:
    NEAR_TAIL = 10  # in steps: beyond any minimum that the model has foreseen
    FAR_TAIL = 1000
    FAR_FROM_REST = 1_000_000  # a first step that stretches so far began at a stationary point

cdef extern from *:
    const double ENDLESS "1e30"  # a length, and a distance, beyond any likely scale
    const double SADDLE_SHRINK "0.1"  # between trials, which need only find some fall


cdef bint is_endless(const Solver* solver, const LineSearch* search, Trial trial) noexcept nogil:
    """Whether a search has stretched beyond any likely scale, and the slope has not flattened."""
    return (
        ENDLESS <= trial.length < search.longest
        and trial.length * largest_magnitude(solver.step, solver.size) >= ENDLESS
        and share_left(search, trial) > search.most
    )


cdef Trial try_length(Solver* solver, double length) noexcept nogil:
    cdef FunctionSolver* f = as_function(solver)
    place_on_line(solver, length)
    evaluate_at(f, &solver.there)
    f.placed = length
    f.found_wall |= not isfinite(solver.there.value)
    return Trial(length, solver.there.value, dot(solver.there.gradient, solver.step, solver.size))


cdef double wolfe_step(FunctionSolver* f) noexcept nogil:
    cdef Solver* solver = &f.solver
    cdef LineSearch search = LineSearch(
        attempt=try_length, origin=Trial(0, solver.here.value, first_slope(solver)),
        decrease=ARMIJO, least=-WOLFE, most=WOLFE,
        noise=value_noise(f), longest=longest_length(solver),
    )
    if not -INFINITY < search.origin.slope < 0:
        return 0
    cdef Trial trial = try_length(solver, 1)
    if 0 < trial.slope < INFINITY:
        f.found_length = 1 / (1 - share_left(&search, trial))
    trial = search_line(solver, &search, trial)
    if is_endless(solver, &search, trial):
        f.found = ENDLESS_FALL
        return 0
    # A step that is lost in the noise counts only if its slope or a bound vouches for it.
    cdef bint is_visible = trial.value < solver.here.value - search.noise
    if not (is_visible or is_acceptable(&search, trial) or trial.length == search.longest):
        return 0
    if trial.length != f.placed:
        trial = try_length(solver, trial.length)
    # The slope is finite only if the whole gradient is.
    return trial.length if isfinite(trial.value) and isfinite(trial.slope) else 0


cdef double gradient_step(FunctionSolver* f, int64_t pairs) noexcept nogil:
    """Steps along the gradient in other units, if that shows what the model has missed.

    It leaves the diagonal of those units in `scratch`.
    """
    cdef Solver* solver = &f.solver
    cdef const double* slope = least_subgradient(solver)
    guess_afresh(solver, pairs, solver.scratch)
    for j in range(solver.size):
        solver.end[j] = within_bounds(solver, j, solver.here.x[j] - solver.scratch[j] * slope[j])
    subtract(solver.step, solver.end, solver.here.x, solver.size)
    solver.has_step = False
    cdef double length = wolfe_step(f), gain = solver.here.value - solver.there.value
    if not length or gain <= value_noise(f) or is_negligible(f, length, gain):
        return 0
    return length


cdef double leave_saddle(FunctionSolver* f) noexcept nogil:
    """Steps along negative curvature. If the value will not fall, that was rounding."""
    cdef Solver* solver = &f.solver
    cdef int64_t size = solver.size, start = (f.progress.saddle - 1) * size
    cdef const double* move = solver.moves + start
    cdef double curvature = fabs(dot(move, solver.changes + start, size)), length = 1
    cdef double value = fabs(solver.here.value)
    cdef double wanted = (total_fall(f) if has_vanished(f) else value) or 1
    # A run that has never moved cannot be going round in circles, so any fall will do.
    cdef double least = max(value_noise(f), tolerance(f) * value) if total_fall(f) else 0
    cdef double slope = dot(move, solver.here.gradient, size)
    cdef double unit = (-1 if slope > curvature else 1) * sqrt(wanted) / sqrt(curvature)
    while wanted * length * length > least and length > f.epsilon and solver.status == OK:
        if look_along(f, move, length * unit).value < solver.here.value - least:
            return length if is_finite_point(&solver.there, size) else 0
        length *= SADDLE_SHRINK
    return 0


cdef double shrink_to_origin(FunctionSolver* f) noexcept nogil:
    """Jumps to just short of the origin, since a maximum there would hold the run for good."""
    cdef Solver* solver = &f.solver
    cdef double value = look_along(f, solver.here.x, f.epsilon - 1).value
    cdef bint has_shrunk = 0 <= value <= f.epsilon * solver.here.value
    return has_shrunk and is_finite_point(&solver.there, solver.size)


cdef bint is_on_endless_tail(FunctionSolver* f) noexcept nogil:
    """Whether parameters keep growing while the value levels off. Past a minimum it would soar."""
    cdef Solver* solver = &f.solver
    cdef double* growth = solver.scratch
    cdef double x, step, least_size = sqrt(f.epsilon) * x_norm(f)
    for j in range(solver.size):
        x, step = solver.here.x[j], solver.step[j]
        growth[j] = 0
        if fabs(x) > least_size and step / x > SMALL_SHARE:
            growth[j] = step if is_within_bounds(solver, j, x + 2 * FAR_TAIL * step) else 0
    cdef double slope = dot(growth, solver.here.gradient, solver.size)
    # On a floor, such as a squared hinge has, the slope is 0 by here.
    if not (slope < 0 and slope < look_along(f, growth, NEAR_TAIL).slope < 0):
        return False
    cdef Trial far = look_along(f, growth, FAR_TAIL)
    return far.value <= solver.here.value + value_noise(f) and SLIGHT * slope <= far.slope <= 0


cdef double last_step(FunctionSolver* f) noexcept nogil:
    """Takes the step that is paid for, which adds digits and lands exactly on bounds."""
    cdef Trial trial = try_length(&f.solver, 1)
    return isfinite(trial.slope) and -INFINITY < trial.value <= f.solver.here.value + value_noise(f)


cdef double search_function(Solver* solver) noexcept nogil:
    cdef FunctionSolver* f = as_function(solver)
    cdef int plan = f.progress.plan
    f.found, f.found_wall, f.found_length = f.progress.finding, False, 1
    if plan == LEAVE_SADDLE:
        return leave_saddle(f)
    if plan == SHRINK_TO_ORIGIN:
        return shrink_to_origin(f)
    if plan == RESCALE_BY_PAIRS or plan == RESCALE_BY_SIZES:
        return gradient_step(f, kept_pairs(solver) if plan == RESCALE_BY_PAIRS else 0)
    # A value that tends to zero never gives a small gain, and so is looked at before it underflows.
    if plan == FINISH or fabs(solver.here.value) < DBL_EPSILON * f.epsilon * total_fall(f):
        if is_on_endless_tail(f):
            f.found = ENDLESS_TAIL
            return 0
    return last_step(f) if plan == FINISH else wolfe_step(f)


cdef void learn_function(Solver* solver) noexcept nogil:
    cdef FunctionSolver* f = as_function(solver)
    cdef int plan = f.progress.plan
    f.progress.finding = f.found
    f.progress.tried_origin |= plan == SHRINK_TO_ORIGIN
    if plan == DESCEND or plan == NEWTON:
        f.progress.met_wall = f.found_wall
    if not solver.progress.length:
        if plan == DESCEND and (not solver.progress.pairs or f.found_length < SMALL_SHARE):
            # This may be the minimum, and a model that has seen no curvature here would deny it.
            forget_pairs(solver)
            scale_by(f.diagonal, f.found_length, solver.size)
        return
    solver.loss = solver.there.value
    if not total_fall(f) and (plan == LEAVE_SADDLE or solver.progress.length > FAR_FROM_REST):
        restart_diagonal(f)
    elif plan == RESCALE_BY_PAIRS or plan == RESCALE_BY_SIZES:
        copy(f.diagonal, solver.scratch, solver.size)
        update_diagonal(f)
        forget_pairs(solver)
    elif plan != SHRINK_TO_ORIGIN:
        update_diagonal(f)
