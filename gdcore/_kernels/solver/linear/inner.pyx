# A solver that another runs for its own ends, and whose state is never saved.

cdef enum:
    MOST_INNER_STEPS = 1000


cdef void reserve_state(Job* owner, LinearSolver* inner, const LinearSolver* outer) noexcept nogil:
    """The arrays that are otherwise the caller's. `inner` has its shape."""
    cdef Solver* solver = &inner.solver
    cdef int64_t size = inner.shape.outputs * (inner.shape.width + 1)
    solver.size, solver.tol, solver.memory = size, outer.solver.tol, outer.solver.memory
    solver.here.x = new_vector(owner, size)
    solver.moves = new_vector(owner, solver.memory * size)
    solver.changes = new_vector(owner, solver.memory * size)
    inner.anchor, inner.recession = new_vector(owner, size), new_vector(owner, size)
    inner.columns.shift = new_vector(owner, inner.shape.width + 1)


cdef Outcome run_to_end(Job* job, Solver* solver) noexcept nogil:
    cdef Log log = Log(MOST_INNER_STEPS, 0, INFINITY, NULL, NULL, NULL)
    advance_solver(job, solver, &log)
    return <Outcome>solver.progress.outcome
