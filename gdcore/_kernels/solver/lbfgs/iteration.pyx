# The iteration that every kind of solver shares: review, direction, line search, and so on.

cdef extern from *:
    const double MOST_PAIR_ENTRIES "1e17"  # so that their bytes can be counted


cdef Status open_solver(Solver* solver) noexcept nogil:
    """Reserves the shared workspace, after that of the solver's own kind. `close_solver` frees
    both, whatever the status."""
    cdef Job* owner = &solver.workspace
    cdef int64_t size = solver.size
    if <double>solver.memory * size > MOST_PAIR_ENTRIES:
        return NO_MEMORY
    solver.moves = new_vector(owner, solver.memory * size)
    solver.changes = new_vector(owner, solver.memory * size)
    solver.here.gradient = new_vector(owner, size)
    solver.there.x, solver.there.gradient = new_vector(owner, size), new_vector(owner, size)
    solver.step, solver.end = new_vector(owner, size), new_vector(owner, size)
    solver.scratch, solver.weights = new_vector(owner, size), new_vector(owner, 2 * solver.memory)
    solver.cg.solution, solver.cg.residual = new_vector(owner, size), new_vector(owner, size)
    solver.cg.direction, solver.cg.product = new_vector(owner, size), new_vector(owner, size + 1)
    if solver.low or solver.l1:
        solver.face.slope, solver.face.free = new_vector(owner, size), new_vector(owner, size)
        solver.face.low, solver.face.high = new_vector(owner, size), new_vector(owner, size)
    return NO_MEMORY if owner.out_of_memory else OK


cdef void close_solver(Solver* solver) noexcept nogil:
    release(&solver.workspace)


cdef void take_step(Solver* solver) noexcept nogil:
    """Takes one step. The progress changes only if all of it succeeds."""
    cdef Progress* progress = &solver.progress
    solver.prepare(solver)
    if solver.status == OK:
        find_step(solver)
    if solver.status != OK:
        return
    cdef double promised = promised_gain(solver), length = solver.search(solver)
    if solver.status != OK:
        return
    progress.length, progress.promised = length, promised
    progress.gained = solver.here.value - solver.there.value if length else 0
    progress.steps += 1
    progress.reviewed = solver.has_step = False
    if length:
        remember_step(solver)
    solver.learn(solver)
    if length:
        copy(solver.here.x, solver.there.x, solver.size)
        solver.here.gradient, solver.there.gradient = solver.there.gradient, solver.here.gradient
        solver.here.value = solver.there.value


cdef void review_step(Solver* solver) noexcept nogil:
    if solver.progress.reviewed:
        return
    solver.prepare(solver)
    if solver.status == OK:
        solver.review(solver)
    solver.progress.reviewed = solver.status == OK


cdef inline void begin_call(Job* job, Solver* solver) noexcept nogil:
    job.threads = resolve_threads(job.threads)
    solver.job, solver.status = job, OK


cdef bint log_step(const Log* log, int64_t done, double loss, double length) noexcept nogil:
    """Records a step, and tells whether it is time to pause."""
    cdef double now = seconds() - log.origin
    if log.losses:
        log.losses[done], log.lengths[done], log.times[done] = loss, length, now
    return now > log.pause


cdef Status advance_solver(Job* job, Solver* solver, const Log* log) noexcept nogil:
    """Steps until an outcome, the log's end, a pause or a failure. The progress is then whole."""
    cdef double loss
    begin_call(job, solver)
    solver.prepare(solver)
    review_step(solver)
    for done in range(log.most):
        if solver.progress.outcome != RUNNING or not may_go_on(solver):
            break
        loss = solver.loss
        take_step(solver)
        if solver.status != OK:
            break
        review_step(solver)
        if log_step(log, done, loss, solver.progress.length):
            break
    return solver.status
