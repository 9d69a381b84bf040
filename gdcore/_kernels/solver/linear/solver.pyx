# A linear model as a kind of `Solver`.

cdef void prepare_point(LinearSolver* m) noexcept nogil:
    cdef Solver* solver = &m.solver
    cdef Details* details = details_of(m)
    if not details.surveyed:
        survey_columns(m)
    if not m.progress.started and solver.status == OK:
        choose_start(m)
        if solver.status == OK:
            renew(m, Estimate(BLOCKS, 0, m.shape.rows))
            upgrade(m, FIRST_BUDGET)
            anchor_here(m)
    if details.evaluated_width != m.progress.width and solver.status == OK:
        details.here = evaluate(m, &solver.here, NULL, m.progress.width)
        details.evaluated_width = m.progress.width if solver.status == OK else NAN
        solver.has_step = False
    if solver.status == OK:
        solver.loss, m.data_loss = details.here.loss, details.here.data_loss


cdef void prepare_linear(Solver* solver) noexcept nogil:
    cdef LinearSolver* m = linear_of(solver)
    prepare_point(m)
    if not details_of(m).estimated and solver.status == OK:
        build_estimate(m)


cdef Status open_exact_solver(LinearSolver* m) noexcept nogil:
    """The caller has filled the members up to `recession` and the shift, and zeroed the others."""
    cdef Solver* solver = &m.solver
    cdef Details* details = <Details*>reserve(&solver.workspace, sizeof(Details))
    if not details:
        return NO_MEMORY
    m.details, m.overflowing, m.underflowing = details, -1, -1
    details.sums = new_vector(&solver.workspace, LOSS_SUMS + 2 * solver.size)
    details.target_means = new_vector(&solver.workspace, 2 * m.shape.outputs)
    details.evaluated_width = m.data_loss = NAN
    open_columns(&solver.workspace, &m.columns, m.shape.width + 1)
    solver.prepare, solver.search = prepare_linear, search_scores
    solver.learn, solver.review = learn_linear, review_linear
    return open_solver(solver)


cdef void close_linear_solver(LinearSolver* m) noexcept nogil:
    if m.details:
        release(&details_of(m).estimate)
        release(&details_of(m).row_space.workspace)
    close_solver(&m.solver)
