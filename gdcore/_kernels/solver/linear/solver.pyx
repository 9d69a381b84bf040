# A linear model as a kind of `Solver`.

cdef enum:
    MOST_INNER_STEPS = 1000  # of a run whose state is never saved


cdef void start_again(LinearSolver* m) noexcept nogil:
    """Forgets all but the present point and the columns' statistics."""
    memset(&m.progress, 0, sizeof(LinearProgress))
    m.here.smoothing = NAN
    forget_pairs(&m.solver)


cdef void prepare_point(LinearSolver* m) noexcept nogil:
    cdef Solver* solver = &m.solver
    if not m.surveyed:
        survey_columns(m)
        find_levels(m)
        m.surveyed = solver.status == OK
    # Rows that are now in several blocks, or a file's own errors, can rule out a saved estimate.
    if m.progress.started and not m.estimated and not allows_plan(m) and solver.status == OK:
        start_again(m)
    if not m.progress.started and solver.status == OK:
        choose_start(m)
        if solver.status == OK:
            renew(m, plan_of(m, BY_COLUMN, 0))
            upgrade(m, FIRST_BUDGET, BLOCKS)
            anchor_here(m)
    if m.here.smoothing != m.progress.smoothing or m.here.shifted != needs_shift(m):
        m.here.smoothing = NAN
        move_to(m, &solver.here, evaluate(m, &solver.here, NULL, m.progress.smoothing))


cdef void prepare_linear(Solver* solver) noexcept nogil:
    cdef LinearSolver* m = linear_of(solver)
    prepare_point(m)
    if not m.estimated and solver.status == OK:
        build_estimate(m)
    solver.preconditioner.minimize = NULL
    if m.progress.by_cg:
        solver.preconditioner.minimize = newton_step_by_cg
    elif m.hessian.quadratic.x:
        solver.preconditioner.minimize = proximal_newton_step


cdef Status open_linear_solver(LinearSolver* m) noexcept nogil:
    """The caller has filled its members, with the solver's x, terms and `review`."""
    cdef Solver* solver = &m.solver
    cdef Job* owner = &solver.workspace
    cdef ColumnSurvey* c = &m.columns
    cdef int64_t length = m.shape.width + 1
    m.traits = describe_loss(&m.loss)
    m.here.smoothing = m.here.data_loss = solver.loss = NAN
    m.anchor, m.recession = new_vector(owner, solver.size), new_vector(owner, solver.size)
    m.sums = new_vector(owner, LOSS_SUMS + 2 * solver.size)
    m.target_means = new_vector(owner, 2 * m.shape.outputs)
    m.newton.leverages = new_vector(owner, LEVERAGE_SUMS + m.shape.outputs)
    m.newton.inverse = new_vector(owner, length)
    c.shift, c.zeros = new_vector(owner, length), new_vector(owner, length)
    c.mean = new_vector(owner, 2 * length)  # one answer holds the spreads too
    c.spread, c.inverse_spread = c.mean + length if c.mean else NULL, new_vector(owner, length)
    c.size, c.weighted_size = new_vector(owner, length), new_vector(owner, length)
    solver.prepare, solver.search, solver.learn = prepare_linear, search_scores, learn_linear
    return open_solver(solver)


cdef Status open_inner_solver(LinearSolver* m, const LinearSolver* outer) noexcept nogil:
    """Opens one that goes on from another's x, once it has its shape, its rows and `kept`."""
    cdef Solver* solver = &m.solver
    cdef int64_t size = outer.solver.size
    m.loss, m.outer_width, m.keeps_hessian = outer.loss, outer.shape.width, outer.keeps_hessian
    solver.size = coefficients(m) + m.shape.outputs
    solver.tol, solver.memory = outer.solver.tol, outer.solver.memory
    solver.here.x, solver.review = gathered(m, outer.solver.here.x, size, 0), outer.solver.review
    m.l2 = gathered(m, outer.l2, size, 0)
    if outer.solver.l1:
        solver.l1 = gathered(m, outer.solver.l1, size, 0)
    if outer.solver.low:
        solver.low = gathered(m, outer.solver.low, size, 0)
        solver.high = gathered(m, outer.solver.high, size, 0)
    return open_linear_solver(m)


cdef Outcome run_to_end(Job* job, Solver* solver) noexcept nogil:
    cdef Log log = Log(MOST_INNER_STEPS, 0, INFINITY, NULL, NULL, NULL)
    advance_solver(job, solver, &log)
    return <Outcome>solver.progress.outcome


cdef void close_linear_solver(LinearSolver* m) noexcept nogil:
    release(&m.estimate)
    release(&m.row_space.workspace)
    close_solver(&m.solver)
