# "auto" on a linear model: chooses its solver, sets that up, and gives its answer to the user.
#
# Another algorithm takes a member of `Algorithm`, a test in `choose_algorithm`, and a branch in
# `open_fit`, `advance_fit` and `close_fit`.

cdef enum:
    LINEAR_MEMORY = 10  # pairs, which the preconditioner leaves little to learn


cdef inline int64_t user_coefficients(const Fit* fit) noexcept nogil:
    return fit.shape.outputs * fit.shape.width


cdef inline int64_t user_size(const Fit* fit) noexcept nogil:
    return user_coefficients(fit) + fit.shape.outputs * fit.shape.intercept


cdef inline double first_strength(const PenaltyTerm* term) noexcept nogil:
    return term.fixed + term.rate


cdef bint suits_dual(const Fit* fit) noexcept nogil:
    """Whether the rows are wide and sparse, and L2 alone holds every coefficient.

    Many short rows, as of a table's categories, have a Hessian that L-BFGS estimates well.
    """
    cdef const DataShape* shape = &fit.shape
    cdef int64_t j, length = shape.entries // shape.rows
    if fit.answer or not (shape.sparse and fit.l2.fixed) or fit.l1.fixed or fit.low:
        return False
    for j in range(user_coefficients(fit) if fit.l2.factors else 0):
        if not fit.l2.factors[j]:
            return False
    return (
        dual_step_of(&fit.loss) != NULL
        and shape.rows >= LEAST_DUAL_ROWS
        and shape.width >= max(<int64_t>LEAST_DUAL_WIDTH, LEAST_SPARSITY * length)
        and shape.rows // max(2, length // 2) <= shape.width
    )


cdef Algorithm choose_algorithm(const Fit* fit) noexcept nogil:
    if fit.may_use_dual and suits_dual(fit):
        return DUAL_ASCENT
    # On other machines a pass costs a round however short it is, and one fit has few to save.
    cdef bint is_wide = fit.shape.width >= LEAST_SCREENED and not fit.shape.distributed
    return WORKING_SETS if fit.is_path or (fit.l1.fixed and is_wide) else LBFGS


cdef Status open_dual_fit(Fit* fit) noexcept nogil:
    cdef DualSolver* dual = &fit.dual
    dual.block = fit.rows
    cdef Job* owner = &dual.block.workspace
    cdef int64_t j, rows = fit.shape.rows, width = fit.shape.width
    cdef double* inverses = new_vector(owner, width + 1) if fit.l2.factors else NULL
    dual.has_intercept, dual.l2, dual.inverse_factors = fit.shape.intercept, fit.l2.fixed, inverses
    dual.tol, dual.seed, dual.coef = fit.tol, fit.seed, new_vector(owner, width + 1)
    dual.rows = <DualRow*>reserve(owner, rows * sizeof(DualRow))
    dual.by_row = new_vector(owner, rows)
    dual.states = <uint8_t*>reserve(owner, rows)
    dual.order = <int64_t*>reserve(owner, rows * sizeof(int64_t))
    dual.step, dual.active = <void*>dual_step_of(&fit.loss), -1
    if owner.out_of_memory:
        return NO_MEMORY
    for j in range(width if inverses else 0):
        inverses[j] = 1 / fit.l2.factors[j]
    copy(dual.coef, fit.x, width)
    dual.progress.intercept = fit.x[width] if fit.shape.intercept else 0
    return OK


cdef double* lay_out_penalty(Fit* fit, const PenaltyTerm* given, PenaltyTerm* term) noexcept nogil:
    """Gives the strength on each of the solver's parameters. Working sets also keep the factors."""
    cdef double* strengths = gathered(&fit.linear, given.factors, user_coefficients(fit), 0)
    if fit.algorithm == WORKING_SETS:
        term[0] = given[0]
        term.factors = gathered(&fit.linear, given.factors, user_coefficients(fit), 0)
    if strengths:
        scale_by(strengths, first_strength(given), fit.linear.solver.size)
    return strengths


cdef Status open_linear_fit(Fit* fit) noexcept nogil:
    cdef LinearSolver* m = &fit.linear
    cdef Solver* solver = &m.solver
    cdef Screen* screen = &fit.screen
    m.shape, m.outer_width, m.loss = fit.shape, fit.shape.width, fit.loss
    m.answer, m.source = fit.answer, fit.source
    if not fit.answer:
        m.answer, m.source, m.rows = answer_request, &fit.rows, &fit.rows
        leave_out_empty_columns(fit)
    solver.size, solver.review = coefficients(m) + m.shape.outputs, review_fit
    solver.tol, solver.memory = fit.tol, fit.memory or LINEAR_MEMORY
    solver.here.x = gathered(m, fit.x, user_size(fit), 0)
    m.l2 = lay_out_penalty(fit, &fit.l2, &screen.l2)
    if first_strength(&fit.l1) or fit.algorithm == WORKING_SETS:
        solver.l1 = lay_out_penalty(fit, &fit.l1, &screen.l1)
        solver.l1 = solver.l1 if first_strength(&fit.l1) else NULL
    if fit.low:
        solver.low = gathered(m, fit.low, user_size(fit), -INFINITY)
        solver.high = gathered(m, fit.high, user_size(fit), INFINITY)
    if open_linear_solver(m) != OK:
        return NO_MEMORY
    if fit.algorithm != WORKING_SETS:
        return OK
    screen.whole = m
    return open_screen(screen, BATCH if fit.is_path else 1)


cdef Status open_fit(Fit* fit) noexcept nogil:
    """Chooses the algorithm and reserves its memory. `close_fit` follows, whatever the status."""
    fit.algorithm, fit.linear.solver.loss = choose_algorithm(fit), NAN
    if not fit.answer:
        fit.rows.single, fit.rows.share = fit.shape.single, 1.0 / fit.shape.rows
        open_rows(&fit.rows)
    return open_dual_fit(fit) if fit.algorithm == DUAL_ASCENT else open_linear_fit(fit)


cdef void close_fit(Fit* fit) noexcept nogil:
    release(&fit.dual.block.workspace)
    close_screen(&fit.screen)
    close_linear_solver(&fit.linear)
    close_rows(&fit.rows)


cdef void write_for_user(const Fit* fit, const double* vector, double* out) noexcept nogil:
    scatter(&fit.linear, vector, user_size(fit), out)


cdef const double* as_held(Fit* fit, const double* point) noexcept nogil:
    """Gives a solver's point as the model's type can hold it."""
    if not fit.shape.single:
        return point
    round_to_float32(&fit.linear, point, fit.linear.solver.there.x)
    return fit.linear.solver.there.x


cdef void publish_dual(Fit* fit) noexcept nogil:
    copy(fit.x, fit.dual.coef, fit.shape.width)
    if fit.shape.intercept:
        fit.x[fit.shape.width] = fit.dual.progress.intercept


cdef Outcome judge_rounding(Fit* fit, const double* optimum, double data_loss) noexcept nogil:
    """Tells whether an optimum is still one as the model holds it. That may take a pass."""
    if not fit.shape.single or is_near(&fit.linear, as_held(fit, optimum), optimum, data_loss):
        return OPTIMAL
    return LOST_IN_FLOAT32


cdef Status take_linear_steps(Job* job, void* context) noexcept nogil:
    """A `TeamWork`: the steps of a `Fit`, or its part of a path."""
    cdef Fit* fit = <Fit*>context
    if not fit.log:
        return advance_path(job, &fit.screen)
    if fit.algorithm == DUAL_ASCENT:
        return advance_dual(job, &fit.dual, fit.log)
    if fit.algorithm == WORKING_SETS:
        return advance_screen(job, &fit.screen, fit.log)
    return advance_solver(job, &fit.linear.solver, fit.log)


cdef Status advance_on_team(Job* job, Fit* fit, const Log* log) noexcept nogil:
    """Keeps one team standing through the steps, if the rows are here and are worth it.

    On a crowded machine each pass asks for its own, so that a long run takes threads back. A
    dual sweep has no use for one.
    """
    fit.log, job.threads = log, resolve_threads(job.threads)
    cdef bint is_large = fit.shape.entries * fit.shape.outputs >= LEAST_TEAM_WORK
    cdef bint stands = fit.algorithm != DUAL_ASCENT and team_size(job.threads) == job.threads
    if is_large and stands and not fit.answer:
        return on_team(job, take_linear_steps, fit)
    return take_linear_steps(job, fit)


cdef Status advance_fit(Job* job, Fit* fit, const Log* log) noexcept nogil:
    """Takes steps as `advance_solver` does, and then sets x and the progress."""
    cdef Solver* solver = &fit.linear.solver
    if fit.algorithm == DUAL_ASCENT and fit.dual.progress.stage == ABANDONED:
        publish_dual(fit)
        release(&fit.dual.block.workspace)
        fit.algorithm, fit.dual.coef = LBFGS, NULL
        if open_linear_fit(fit) != OK:
            return NO_MEMORY
    cdef Status status = advance_on_team(job, fit, log)
    cdef int outcome = solver.progress.outcome
    if fit.algorithm == DUAL_ASCENT:
        publish_dual(fit)
        outcome = OPTIMAL if fit.dual.progress.stage == SOLVED else RUNNING
    else:
        if status == OK and outcome == OPTIMAL:
            outcome = judge_rounding(fit, solver.here.x, fit.linear.here.data_loss)
            status = solver.status
        write_for_user(fit, as_held(fit, solver.here.x), fit.x)
    fit.progress.steps = fit.dual.progress.epochs + solver.progress.steps
    fit.progress.evaluations = fit.dual.progress.epochs + solver.progress.evaluations
    fit.progress.outcome = outcome if status == OK else RUNNING
    return status


cdef Status advance_fits_of_path(Job* job, Fit* fit, double* answers) noexcept nogil:
    """Solves some of the stretch's strengths, as `advance_path` does, with a row for each x."""
    cdef Stretch* stretch = &fit.screen.stretch
    cdef bint survives = False
    cdef const double* point
    advance_on_team(job, fit, NULL)
    for k in reversed(range(stretch.solved)):
        point = point_of(&fit.screen, k)
        # If float32 holds one answer, it holds those under more penalty.
        if stretch.outcomes[k] == OPTIMAL and not survives:
            stretch.outcomes[k] = judge_rounding(fit, point, stretch.data_losses[k])
            survives = stretch.outcomes[k] == OPTIMAL
        write_for_user(fit, as_held(fit, point), answers + k * user_size(fit))
    return fit.linear.solver.status


cdef Status check_other_answer(Job* job, Fit* fit, const double* x, bint* near) noexcept nogil:
    """Tells whether another method's x keeps the promise, once L-BFGS has found the optimum."""
    cdef Solver* solver = &fit.linear.solver
    begin_call(job, solver)
    gather(&fit.linear, x, user_size(fit), 0, solver.there.x)
    near[0] = is_near(&fit.linear, solver.there.x, solver.here.x, fit.linear.here.data_loss)
    return solver.status
