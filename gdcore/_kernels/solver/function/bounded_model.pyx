# For few parameters, the exact minimum of the model of L-BFGS within the bounds.

cdef bint free_step_fits(Solver* solver) noexcept nogil:
    """Whether no bound matters. The recursion keeps more digits than the model's matrix does."""
    for j in range(solver.size):
        if not solver.face.free[j]:
            return False
    two_loop(solver, solver.here.gradient)
    for j in range(solver.size):
        solver.end[j] = solver.here.x[j] + solver.step[j]
        if not is_within_bounds(solver, j, solver.end[j]):
            return False
    return True


cdef void minimize_bounded_model(Solver* solver) noexcept nogil:
    cdef FunctionSolver* f = as_function(solver)
    cdef Quadratic* q = &f.quadratic
    cdef int64_t age, start, j, size = solver.size
    if free_step_fits(solver):
        return
    clear(q.matrix.values, size * size)
    for j in range(size):
        set_variable(q, j, solver, j)
        row_of(&q.matrix, j)[j] = 1 / f.diagonal[j]
    for age in reversed(range(kept_pairs(solver))):
        start = pair_start(solver, age)
        bfgs_update(q, solver.moves + start, solver.changes + start)
    minimize_quadratic(solver, q)
    copy(solver.end, q.x, size)
