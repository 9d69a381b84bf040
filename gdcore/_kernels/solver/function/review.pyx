# Plans the next step, or ends the run.
#
# The model of L-BFGS can miss the very direction that leads on, so its word alone ends no run.
# For few parameters, probes of the Hessian check it. For many, steps in other units do.

cdef enum:
    CALM_STEPS = 3  # in a row, before the checks for many parameters
    # Probes also end a crawl along a narrow valley, so they recur, at a third of the steps' cost.
    STEPS_BETWEEN_PROBES = 10
    STEPS_PER_PROBE = 3

cdef extern from *:
    const double NEARLY_GONE "1e-12"  # of the fall: a value that seems bound for zero


cdef inline bint is_minimum(int finding) noexcept nogil:
    return finding == AT_MINIMUM or finding == AT_PRECISION


cdef void conclude(FunctionSolver* f, int finding) noexcept nogil:
    f.progress.finding = finding
    if is_minimum(finding):
        f.solver.progress.outcome = OPTIMAL
    elif finding == ENDLESS_FALL or finding == ENDLESS_TAIL:
        f.solver.progress.outcome = UNBOUNDED
    else:
        f.solver.progress.outcome = STALLED


cdef void plan_to_finish(FunctionSolver* f) noexcept nogil:
    """Plans the last step or ends the run, unless the point turns out to be a saddle."""
    cdef Solver* solver = &f.solver
    cdef Finding finding = review_last_step(f)
    cdef bint has_tried = f.progress.plan == LEAVE_SADDLE and not solver.progress.length
    cdef bint is_saddle = is_minimum(finding) and not has_tried and finds_saddle(f)
    find_step(solver)
    if solver.status != OK:
        return
    if is_saddle:
        f.progress.plan = LEAVE_SADDLE
        return
    f.progress.plan, f.progress.finding = FINISH, finding
    if not is_minimum(finding) or same_bits(solver.end, solver.here.x, solver.size):
        conclude(f, finding)


cdef void plan_to_descend(FunctionSolver* f) noexcept nogil:
    """Plans a usual step, or a jump to an origin to which x would never be relatively near."""
    cdef const Solver* solver = &f.solver
    f.progress.plan = DESCEND
    if f.progress.tried_origin or not 0 < solver.here.value <= NEARLY_GONE * total_fall(f):
        return
    cdef double distance = x_norm(f)
    if not distance <= SLIGHT * f.progress.first_norm:
        return
    if -dot(solver.step, solver.here.x, solver.size) / distance >= SLIGHT * distance:
        f.progress.plan = SHRINK_TO_ORIGIN


cdef bint model_is_done(const FunctionSolver* f, double earlier_gain) noexcept nogil:
    """Whether its step is negligible, or promises a gain that is noise and no longer falls."""
    cdef double gain = promised_gain(&f.solver)
    return is_negligible(f, 1, gain) or 0 < earlier_gain <= gain <= value_noise(f)


cdef void review_by_probes(FunctionSolver* f, bint is_stuck) noexcept nogil:
    cdef Solver* solver = &f.solver
    cdef int64_t since = solver.progress.steps + 1 - f.progress.probed_at
    cdef bint is_due = since >= STEPS_BETWEEN_PROBES + STEPS_PER_PROBE * solver.size
    if since:  # or else an interrupt came just after the probes
        if not (is_stuck or is_due or model_is_done(f, solver.progress.promised)):
            plan_to_descend(f)
            return
        probe_hessian(f)
        find_step(solver)
    if solver.status != OK:
        return
    if not model_is_done(f, f.progress.probed_gain):
        f.progress.plan = NEWTON
    elif f.progress.saddle:
        f.progress.plan = LEAVE_SADDLE
    else:
        plan_to_finish(f)
    if solver.status == OK:
        f.progress.probed_gain = promised_gain(solver)


cdef void review_by_steps(FunctionSolver* f, bint is_stuck) noexcept nogil:
    cdef Solver* solver = &f.solver
    cdef bint is_calm = solver.progress.pairs > 0 and model_is_done(f, solver.progress.promised)
    if not promised_gain(solver) and not largest_magnitude(least_subgradient(solver), solver.size):
        plan_to_finish(f)
        return
    f.progress.calm_steps = f.progress.calm_steps + 1 if is_calm else 0
    if is_stuck or f.progress.calm_steps >= CALM_STEPS:
        f.progress.plan = RESCALE_BY_PAIRS
    else:
        plan_to_descend(f)


cdef void review_function(Solver* solver) noexcept nogil:
    cdef FunctionSolver* f = as_function(solver)
    cdef int plan = f.progress.plan
    cdef bint is_stuck = solver.progress.steps > 0 and not solver.progress.length
    if f.progress.finding != UNDECIDED:
        conclude(f, f.progress.finding)
        return
    find_step(solver)
    if solver.status != OK:
        return
    if not is_stuck or plan == DESCEND or plan == FINISH:
        (review_by_probes if f.probe_moves else review_by_steps)(f, is_stuck)
    elif plan == SHRINK_TO_ORIGIN:
        f.progress.plan = DESCEND
    elif plan == NEWTON and not is_minimum(review_last_step(f)):
        f.progress.plan = RESCALE_BY_PAIRS
    elif plan == RESCALE_BY_PAIRS:
        f.progress.plan = RESCALE_BY_SIZES
    else:
        plan_to_finish(f)
