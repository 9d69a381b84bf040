# The rounds of a `Screen`: as a path takes them, and as the epochs of a single fit.

cdef enum:
    MOST_GRAM_RIDGE = 1000  # columns without L1, whose factor is made anew at each strength


cdef Method first_method(const LinearSolver* m) noexcept nogil:
    if suits_gram(m) and (m.solver.l1 or m.shape.width <= MOST_GRAM_RIDGE):
        return BY_GRAM
    return BY_COPY if suits_copy(m, 0) else EVERY_COLUMN


cdef inline bint suits_copy(const LinearSolver* m, int64_t count) noexcept nogil:
    """Whether copying a set pays. It cannot where a pass is a round on other machines."""
    return m.solver.l1 and m.rows and m.shape.width >= max(<int64_t>LEAST_SCREENED, 2 * count)


cdef void take_every_column(Screen* s) noexcept nogil:
    """The whole model's solver starts afresh, from the present point."""
    cdef LinearSolver* m = s.whole
    cdef LinearProgress before = m.progress
    close_part(&s.part)
    start_again(m)
    prepare_point(m)
    if m.solver.status == OK:
        s.set.method, s.set.count = EVERY_COLUMN, 0
    else:
        m.progress, m.here.smoothing = before, NAN


cdef void settle_method(Screen* s) noexcept nogil:
    """Passes over the methods that the set has outgrown."""
    if s.set.method == BY_GRAM and square(s.set.count) > s.whole.shape.most_entries:
        s.set.method = BY_COPY
    if s.set.method != BY_GRAM:
        close_gram(&s.gram)
    if s.set.method == BY_COPY and not suits_copy(s.whole, s.set.count):
        take_every_column(s)


cdef void look_ahead(Screen* s) noexcept nogil:
    """Chooses the set for new strengths by the present gradient, as the strong rules do."""
    rank_here(s, s.stretch.strengths[s.stretch.count - 1 if s.set.method == BY_GRAM else 0])
    if not s.part.is_open or count_pulled_outside(s):
        close_part(&s.part)
        choose_set(s, True)


cdef void begin_rounds(Screen* s) noexcept nogil:
    prepare_point(s.whole)
    if s.whole.solver.status == OK and not s.measured:
        measure_columns(s)


cdef void take_round(Screen* s) noexcept nogil:
    """Takes one round. If it fails, x is as it was, and the same round follows from the set."""
    s.stretch.solved = 0
    if s.set.method != EVERY_COLUMN and (s.looks_ahead or not s.set.count):
        look_ahead(s)
    settle_method(s)
    if s.whole.solver.status == OK and s.set.method == BY_GRAM:
        solve_by_gram(s)
    elif s.whole.solver.status == OK and s.set.method == BY_COPY:
        solve_by_copy(s)
    s.looks_ahead = s.stretch.solved == (s.stretch.count if s.set.method == BY_GRAM else 1)


cdef Status advance_path(Job* job, Screen* s) noexcept nogil:
    """Solves the stretch's first strength, and perhaps others. With none, it only starts."""
    cdef Solver* solver = &s.whole.solver
    s.stretch.solved, s.whole.keeps_hessian = 0, True
    begin_call(job, solver)
    if s.stretch.count:
        set_strength(s, s.stretch.strengths[0])
    begin_rounds(s)
    while s.stretch.count and not s.stretch.solved and may_go_on(solver):
        if s.set.method == EVERY_COLUMN:
            keep_solution(s, run_to_end(job, solver))
        else:
            take_round(s)
    if solver.status != OK:
        s.stretch.solved = 0
    return solver.status


cdef Status advance_screen(Job* job, Screen* s, const Log* log) noexcept nogil:
    """As `advance_solver`, at the strength 0. A round is a step."""
    cdef Solver* solver = &s.whole.solver
    cdef double loss
    if s.set.method == EVERY_COLUMN:
        return advance_solver(job, solver, log)
    s.stretch.count, s.stretch.strengths[0] = 1, 0
    begin_call(job, solver)
    begin_rounds(s)
    for done in range(log.most):
        if solver.progress.outcome != RUNNING or not may_go_on(solver):
            break
        loss = solver.loss
        s.gram.quadratic.factor.size = 0  # its bits depend on its past, which is not saved
        take_round(s)
        if solver.status != OK:
            break
        solver.progress.steps, solver.progress.reviewed = solver.progress.steps + 1, True
        solver.progress.evaluations += 1
        if s.stretch.solved:
            solver.progress.outcome = s.stretch.outcomes[0] or STALLED
        if log_step(log, done, loss, 1) or s.set.method == EVERY_COLUMN:
            break
    return solver.status


cdef Status open_screen(Screen* s, int points) noexcept nogil:
    """For so many strengths at a time. The caller has filled `whole` and the terms."""
    cdef Job* owner = &s.whole.solver.workspace
    cdef int64_t width = s.whole.shape.width, size = s.whole.solver.size
    s.set.method = first_method(s.whole)
    s.set.columns = <int64_t*>reserve(owner, width * sizeof(int64_t))
    s.stretch.points, s.ranks = new_vector(owner, points * size), new_vector(owner, width)
    s.scales, s.centres = new_vector(owner, width), new_vector(owner, width)
    s.new_l2, s.new_l1 = new_vector(owner, size), new_vector(owner, size)
    if s.set.method == BY_GRAM:
        s.table = new_vector(owner, (size + 1) * BATCH)
        s.sums = new_vector(owner, (size + 1) * BATCH)
    return NO_MEMORY if owner.out_of_memory else OK


cdef void close_screen(Screen* s) noexcept nogil:
    close_gram(&s.gram)
    close_part(&s.part)
