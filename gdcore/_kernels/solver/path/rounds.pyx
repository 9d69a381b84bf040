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
    close_part(&kept_by(s).part)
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
        close_gram(&kept_by(s).gram)
    if s.set.method == BY_COPY and not suits_copy(s.whole, s.set.count):
        take_every_column(s)


cdef void look_ahead(Screen* s) noexcept nogil:
    """Chooses the set for new strengths by the present gradient, as the strong rules do."""
    cdef Part* part = &kept_by(s).part
    rank_here(s, s.stretch.strengths[s.stretch.count - 1 if s.set.method == BY_GRAM else 0])
    if not part.is_open or count_pulled_outside(s):
        close_part(part)
        choose_set(s, True)


cdef void begin_rounds(Screen* s) noexcept nogil:
    prepare_point(s.whole)
    if s.whole.solver.status == OK and not kept_by(s).measured:
        measure_columns(s)


cdef void take_round(Screen* s) noexcept nogil:
    """Takes one round. If it fails, x is as it was, and the same round follows from the set."""
    cdef ScreenDetails* kept = kept_by(s)
    s.stretch.solved = 0
    if s.set.method != EVERY_COLUMN and (kept.looks_ahead or not s.set.count):
        look_ahead(s)
    settle_method(s)
    if s.whole.solver.status == OK and s.set.method == BY_GRAM:
        solve_by_gram(s)
    elif s.whole.solver.status == OK and s.set.method == BY_COPY:
        solve_by_copy(s)
    kept.looks_ahead = s.stretch.solved == (s.stretch.count if s.set.method == BY_GRAM else 1)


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
    cdef int64_t done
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
        kept_by(s).gram.quadratic.factor.size = 0  # its bits depend on its past, which is not saved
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


cdef Status open_screen(Screen* s) noexcept nogil:
    """The caller has filled `whole`, the terms and its own arrays, and zeroed the rest."""
    cdef ScreenDetails* kept = <ScreenDetails*>calloc(1, sizeof(ScreenDetails))
    if not kept:
        return NO_MEMORY
    cdef Job* owner = &kept.owner
    cdef int64_t width = s.whole.shape.width, size = s.whole.solver.size
    s.details, s.set.method = kept, first_method(s.whole)
    kept.ranks, kept.scales = new_vector(owner, width), new_vector(owner, width)
    kept.centres = new_vector(owner, width)
    kept.l2, kept.l1 = new_vector(owner, size), new_vector(owner, size)
    if s.set.method == BY_GRAM:
        kept.sums = new_vector(owner, (size + 1) * BATCH)
    return NO_MEMORY if owner.out_of_memory else OK


cdef void close_screen(Screen* s) noexcept nogil:
    cdef ScreenDetails* kept = kept_by(s)
    if kept:
        close_gram(&kept.gram)
        close_part(&kept.part)
        release(&kept.owner)
        free(kept)
    s.details = NULL
