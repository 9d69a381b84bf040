# After each step: stop, narrow the smoothing, or renew the estimate of the Hessian.

cdef enum:
    FIRST_BUDGET = 15  # the passes that a first estimate may cost
    MOST_FAILURES = 3
    QUICK_STAGE = 2  # steps
    LONG_STAGE = 32
    CG_STEPS_A_STEP = 5  # that reach rounding, for each step of L-BFGS that reached the promise
    SLOW_STAGE = 256  # steps, after which L-BFGS has had its chance against Newton's method

cdef extern from *:
    const double CHEAP_FACTOR "1e6"  # nanoseconds: about what a few products with the Hessian take
    const double DEAR_FACTOR "2e7"  # nanoseconds: a wait that nobody minds
    # Of the smoothing, after a stage that took only a step or two.
    const double QUICK_NARROWING "0.02"
    const double USUAL_NARROWING "0.2"  # of the smoothing: a few Newton steps can follow that
    const double LEAST_NARROWING "0.7"  # of the smoothing: a stage must be worth its Hessian
    # By which a hidden gain must exceed the last step's, to end a stage early.
    const double HIDDEN_RATIO "1e3"


cdef void narrow_smoothing(LinearSolver* m) noexcept nogil:
    cdef LinearProgress* progress = &m.progress
    cdef double factor = QUICK_NARROWING if progress.stage_steps <= QUICK_STAGE else USUAL_NARROWING
    cdef double slack = m.here.slack
    if m.traits.shape == KINKED and slack > target_gap(m):
        # The slack falls at least in proportion to the width.
        factor = clamp(0.5 * target_gap(m) / slack, factor, LEAST_NARROWING)
    progress.smoothing *= factor
    if progress.smoothing <= narrowest_smoothing(&m.loss):
        progress.smoothing = 0
    begin_stage(m)
    # The first step with the old Hessian follows the tangent of the path of optima.
    if not is_coupled(m):
        refresh(m, 1)


cdef void measure_unit(LinearSolver* m) noexcept nogil:
    cdef LinearProgress* progress = &m.progress
    cdef double unit = max(median_residual(m, m.solver.here.x), progress.least_unit)
    if not progress.smoothing:
        progress.move *= progress.unit / unit
        progress.drift *= progress.unit / unit
    progress.unit = unit


cdef inline bint is_dragging_on(const LinearSolver* m) noexcept nogil:
    return m.progress.stage_steps % LONG_STAGE == 0


cdef bint hides_gain(LinearSolver* m, bint ending) noexcept nogil:
    """Whether Cholesky's damping may be what keeps the steps short."""
    cdef bint constrained = m.solver.face.free != NULL
    if m.progress.plan.kind != WHOLE or m.progress.refined or m.progress.by_cg:
        return False
    if constrained:  # this takes a factorization of its own
        # A face that is still changing has flat directions which the next steps will leave.
        if not (is_last_stage(m) if ending else is_dragging_on(m)):
            return False
        find_face(&m.solver)
        factorize_covered(m)
    cdef Hidden hidden = find_hidden(m)
    if not (ending or (is_dragging_on(m) and not m.progress.smoothing)):
        return hidden.gain > max(stage_goal(m), HIDDEN_RATIO * fabs(m.solver.progress.promised))
    if m.solver.tol < 0 and not m.progress.smoothing and hidden.move > MOVE_TOLERANCE:
        return True
    return hidden.gain > stage_goal(m)


cdef Outcome check_recession(LinearSolver* m) noexcept nogil:
    """Looks for a way out, once the loss has levelled off while some scores still move."""
    cdef Solver* solver = &m.solver
    cdef double fall = max(m.progress.first_loss - solver.loss, 1.0)
    cdef bint is_level = solver.progress.promised < SMOOTH_GAP * fall
    cdef Outcome outcome
    if not (can_recede(m) and m.progress.move > RECEDING_MOVE and is_level):
        return RUNNING
    if has_separating_column(m):
        return UNBOUNDED
    if m.progress.by_cg and not is_coupled(m):
        outcome = judge_flat_part_by_cg(m)
        if outcome == UNBOUNDED or (outcome == STALLED and m.progress.saturated):
            return outcome
    else:
        find_step(solver)
        if recedes(m, solver.step):
            return UNBOUNDED
    return UNBOUNDED if recedes(m, solver.here.x) else RUNNING


cdef inline bint is_factored_exactly(const LinearSolver* m) noexcept nogil:
    """Whether the estimate can certify a step. What damping hides in the rows' space is unknown."""
    cdef bint is_damped = m.progress.plan.kind == ROW_SPACE and m.row_space.damped_for
    return is_coupled(m) and not is_damped


cdef Outcome conclude_stage(LinearSolver* m, bint solved) noexcept nogil:
    """Decides what follows a stage that is solved, or can go no further."""
    cdef bint hidden = hides_gain(m, True)
    cdef Outcome saturation = check_saturation(m)
    if saturation == STALLED and has_separating_column(m):
        return UNBOUNDED
    if saturation == UNBOUNDED or has_absent_class(m):
        return UNBOUNDED
    cdef bint nearly = m.solver.progress.promised <= m.here.slack
    cdef bint is_factored = is_exact(m) and m.progress.plan.kind == WHOLE
    cdef bint blurred = m.columns.has_shift and is_factored and not (solved or is_at_rounding(m))
    cdef bint is_solved_step = m.progress.resolved if m.progress.by_cg else is_factored_exactly(m)
    cdef bint is_refined = m.progress.refined or m.progress.by_cg
    if (hidden or blurred or saturation == STALLED) and not is_refined:
        refine(m)
    elif not is_last_stage(m) and (solved or nearly):
        narrow_smoothing(m)
    elif saturation == STALLED:
        return STALLED
    else:
        return OPTIMAL if solved or (is_at_rounding(m) and is_solved_step) else STALLED
    return RUNNING


cdef double confirming_budget(const LinearSolver* m) noexcept nogil:
    """The passes that a factorization may cost, to spare conjugate gradients.

    Without L2 they would have to go on until the residual is only rounding.
    """
    if is_zero(m.l2, m.solver.size):
        return CG_STEPS_A_STEP * m.solver.progress.steps + DEAR_FACTOR / pass_cost(m)
    return CHEAP_FACTOR / pass_cost(m)


cdef Outcome review_cg_step(LinearSolver* m) noexcept nogil:
    if is_certified(m):
        m.progress.floor = m.solver.loss - m.here.slack - kink_goal(m)
        return conclude_stage(m, True)
    if m.progress.failures and upgrade(m, INFINITY, ROW_SPACE):
        return RUNNING
    if m.progress.failures and may_measure_flatness(m):
        measure_flatness(m)
        m.progress.failures = 0
    if m.progress.failures >= MOST_FAILURES:
        return conclude_stage(m, False)
    maintain_estimate(m, not m.progress.certified)
    return RUNNING


cdef bint wants_certificate(const LinearSolver* m) noexcept nogil:
    """Under a kink, the widest stage that can give one does, as its Hessian is the easiest."""
    if m.traits.shape != KINKED:
        return is_last_stage(m)
    if m.here.slack > kink_goal(m) / 2 and not is_last_stage(m):
        return False
    return m.solver.loss - m.progress.floor > 2 * kink_goal(m)


cdef Outcome review_lbfgs_step(LinearSolver* m) noexcept nogil:
    """Steps that have died down call for a certificate, or end a stage that is not the last."""
    count_calm(m)
    cdef bint stuck = m.progress.failures >= MOST_FAILURES, solved = is_calm(m)
    if (solved or stuck) and upgrade(m, confirming_budget(m), ROW_SPACE):
        return RUNNING
    cdef bint doubted = solved and is_coupled(m) and not is_trusted(m)
    if is_coupled(m):
        solved = solved and not doubted and is_closing_in(m)
    cdef bint is_slow = m.progress.stage_steps >= SLOW_STAGE and is_dragging_on(m)
    if (stuck or ((solved or is_slow) and wants_certificate(m))) and not is_factored_exactly(m):
        restart_tests(m)
        m.progress.by_cg = True
    elif solved or stuck:
        return conclude_stage(m, solved)
    elif hides_gain(m, False):
        refine(m)
    else:
        maintain_estimate(m, doubted)
    return RUNNING


cdef Outcome check_stopping(LinearSolver* m) noexcept nogil:
    if m.traits.link == IDENTITY_LINK and (m.progress.smoothing or m.progress.move < 1):
        measure_unit(m)
    if m.traits.shape == KINKED and m.solver.loss <= target_gap(m):  # they are never below zero
        return OPTIMAL
    cdef Outcome outcome = check_recession(m)
    if outcome != RUNNING:
        return outcome
    return review_cg_step(m) if m.progress.by_cg else review_lbfgs_step(m)


cdef void review_linear(Solver* solver) noexcept nogil:
    cdef LinearSolver* m = linear_of(solver)
    cdef LinearProgress before = m.progress
    cdef Outcome outcome = RUNNING
    if solver.progress.steps:
        outcome = check_stopping(m)
    if solver.status != OK or outcome != RUNNING:  # so a finished run can be reviewed again
        m.progress = before
        solver.progress.outcome = outcome if solver.status == OK else RUNNING
        return
    solver.has_step &= m.progress.by_cg == before.by_cg
    if m.progress.age == 0 and before.age:
        anchor_here(m)
        if is_coupled(m) or m.progress.plan.kind != before.plan.kind or not solver.progress.length:
            forget_pairs(solver)


cdef void learn_linear(Solver* solver) noexcept nogil:
    cdef LinearSolver* m = linear_of(solver)
    cdef LinearProgress* progress = &m.progress
    cdef bint fresh = progress.age == 0 or m.traits.shape == QUADRATIC
    progress.move = m.there.move
    cdef bint lost = not solver.progress.length or (
        progress.move <= max(rounding_move(m), UNSEEN_MOVE)
        and solver.progress.gained <= loss_noise(m)
    )
    if progress.by_cg:
        judge_cg_step(m, lost)
    elif not lost:
        progress.failures = 0
    elif progress.failures < MOST_FAILURES - 1 or (fresh and progress.plan.sample == m.shape.rows):
        progress.failures += 1
    progress.age, progress.stage_steps = progress.age + 1, progress.stage_steps + 1
    if solver.progress.length:
        progress.drift += progress.move
        m.here, solver.loss = m.there, m.there.loss
    if has_exact_model(m):  # the pairs could teach only rounding errors
        forget_pairs(solver)
