# After each step: stop, narrow the smoothing, or renew the estimate of the Hessian.

cdef enum:
    FIRST_BUDGET = 15  # the passes that a first estimate may cost
    MOST_FAILURES = 3
    QUICK_STAGE = 2  # steps
    LONG_STAGE = 32


cdef void narrow_smoothing(LinearSolver* m) noexcept nogil:
    cdef LinearProgress* progress = &m.progress
    cdef double factor = 0.02 if progress.stage_steps <= QUICK_STAGE else 0.2
    cdef double slack = details_of(m).here.slack
    if traits(m).shape == KINKED and slack > target_gap(m):
        # The slack falls at least in proportion to the width.
        factor = clamp(0.5 * target_gap(m) / slack, factor, 0.7)
    progress.width *= factor
    if progress.width <= narrowest_smoothing(&m.loss):
        progress.width = 0
    progress.stage_steps = progress.calm = progress.failures = 0
    progress.calm_size = 0
    # The first step with the old Hessian follows the tangent of the path of optima.
    if not is_coupled(m):
        refresh(m, 1)


cdef void measure_unit(LinearSolver* m) noexcept nogil:
    cdef LinearProgress* progress = &m.progress
    cdef double unit = max(median_residual(m, m.solver.here.x), progress.least_unit)
    if not progress.width:
        progress.move *= progress.unit / unit
        progress.drift *= progress.unit / unit
    progress.unit = unit


cdef inline bint is_dragging_on(const LinearSolver* m) noexcept nogil:
    return m.progress.stage_steps % LONG_STAGE == 0


cdef bint hides_gain(LinearSolver* m, bint ending) noexcept nogil:
    """Whether Cholesky's damping may be what keeps the steps short."""
    cdef bint constrained = m.solver.face.free != NULL
    if m.progress.plan.kind != WHOLE or m.progress.refined:
        return False
    if constrained:  # this takes a factorization of its own
        # A face that is still changing has flat directions which the next steps will leave.
        if not (is_last_stage(m) if ending else is_dragging_on(m)):
            return False
        find_face(&m.solver)
        factorize_covered(m)
    cdef Hidden hidden = find_hidden(m)
    if not (ending or (is_dragging_on(m) and not m.progress.width)):
        return hidden.gain > max(stage_goal(m), 1e3 * fabs(m.solver.progress.promised))
    if m.solver.tol < 0 and m.solver.l1 and not can_refine(m):
        return hidden.gain > allowed_rise(m)
    if m.solver.tol < 0 and not m.progress.width and hidden.move > move_tolerance():
        return can_refine(m) or hidden.gain > stage_goal(m)
    return hidden.gain > stage_goal(m)


cdef bint is_receding(LinearSolver* m) noexcept nogil:
    cdef Solver* solver = &m.solver
    cdef double fall = max(m.progress.first_loss - solver.loss, 1.0)
    cdef bint is_level = solver.progress.promised < smooth_gap() * fall
    if not (can_recede(m) and m.progress.move > receding_move() and is_level):
        return False
    find_step(solver)
    return recedes(m, solver.step) or recedes(m, solver.here.x)


cdef Outcome conclude_stage(LinearSolver* m, bint solved) noexcept nogil:
    """For a stage that is solved, or can go no further."""
    cdef bint hidden = hides_gain(m, True)
    cdef Outcome saturation = check_saturation(m)
    if saturation == UNBOUNDED or has_absent_class(m):
        return UNBOUNDED
    cdef bint nearly = m.solver.progress.promised <= details_of(m).here.slack
    cdef bint blurred = m.columns.has_shift and is_exact(m) and not (solved or is_at_rounding(m))
    cdef bint needs_qr = (blurred or saturation == STALLED) and not m.progress.refined
    if (hidden or needs_qr) and can_refine(m):
        refine(m)
    elif not is_last_stage(m) and (solved or nearly):
        narrow_smoothing(m)
    elif hidden or saturation == STALLED or not (solved or is_at_rounding(m)):
        return STALLED
    else:
        return OPTIMAL
    return RUNNING


cdef Outcome check_stopping(LinearSolver* m) noexcept nogil:
    cdef LinearProgress* progress = &m.progress
    cdef int64_t steps = m.solver.progress.steps
    if traits(m).link == IDENTITY_LINK and (progress.width or progress.move < 1):
        measure_unit(m)
    if traits(m).shape == KINKED and m.solver.loss <= target_gap(m):  # they are never below zero
        return OPTIMAL
    if is_receding(m):
        return UNBOUNDED
    count_calm(m)
    cdef bint stuck = progress.failures >= MOST_FAILURES, solved = is_calm(m)
    if (solved or stuck) and upgrade(m, 5 * steps + 2e7 / pass_cost(&m.shape), True):
        progress.failures = 0
        return RUNNING  # where a Hessian fits, it has the last word
    cdef bint doubted = solved and is_coupled(m) and not is_trusted(m)
    if is_coupled(m):
        solved = solved and not doubted and is_closing_in(m)
    if solved or stuck:
        return conclude_stage(m, solved)
    if can_refine(m) and hides_gain(m, False):
        refine(m)
    else:
        maintain_estimate(m, doubted)
    return RUNNING


cdef void review_linear(Solver* solver) noexcept nogil:
    cdef LinearSolver* m = linear_of(solver)
    cdef LinearProgress before = m.progress
    cdef Outcome outcome = RUNNING
    cdef bint changed
    if solver.progress.steps:
        outcome = check_stopping(m)
    if solver.status != OK or outcome != RUNNING:  # so a finished run can be reviewed again
        m.progress = before
        solver.progress.outcome = outcome if solver.status == OK else RUNNING
    elif m.progress.age == 0 and before.age:
        anchor_here(m)
        if m.progress.refined != before.refined:  # its passes are more exact
            details_of(m).evaluated_width = NAN
        changed = not is_same_kind(before.plan, m.progress.plan)
        if is_coupled(m) or changed or not solver.progress.length:
            forget_pairs(solver)


cdef void learn_linear(Solver* solver) noexcept nogil:
    cdef LinearSolver* m = linear_of(solver)
    cdef LinearProgress* progress = &m.progress
    cdef Details* details = details_of(m)
    cdef bint fresh = progress.age == 0 or traits(m).shape == QUADRATIC
    progress.move = details.there.move
    cdef bint lost = not solver.progress.length or (
        progress.move <= max(rounding_move(m), 1e-7) and solver.progress.gained <= loss_noise(m)
    )
    if not lost:
        progress.failures = 0
    elif progress.failures < MOST_FAILURES - 1 or (fresh and progress.plan.sample == m.shape.rows):
        progress.failures += 1
    progress.age, progress.stage_steps = progress.age + 1, progress.stage_steps + 1
    if solver.progress.length:
        progress.drift += progress.move
        details.here = details.there
        solver.loss, m.data_loss = details.here.loss, details.here.data_loss
    if has_exact_model(m):  # the pairs could teach only rounding errors
        forget_pairs(solver)
