# The last few steps, and the direction that L-BFGS makes of them.

cdef inline int64_t kept_pairs(const Solver* solver) noexcept nogil:
    return min(solver.progress.pairs, solver.memory)


cdef inline int64_t pair_start(const Solver* solver, int64_t age) noexcept nogil:
    """Where a pair is in `moves` and `changes`. The newest has the age 0."""
    return (solver.progress.pairs - 1 - age) % solver.memory * solver.size


cdef void remember_step(Solver* solver) noexcept nogil:
    solver.progress.pairs += 1
    cdef int64_t start = pair_start(solver, 0)
    subtract(solver.moves + start, solver.there.x, solver.here.x, solver.size)
    subtract(solver.changes + start, solver.there.gradient, solver.here.gradient, solver.size)


cdef inline void hold(const Solver* solver, double* vector) noexcept nogil:
    """Clears the entries of the parameters that cannot move."""
    if solver.face.free:
        multiply_each(vector, solver.face.free, solver.size)


cdef double pair_curvature(const Solver* solver, int64_t start) noexcept nogil:
    """move · change, over the free parameters."""
    if not solver.face.free:
        return dot(solver.moves + start, solver.changes + start, solver.size)
    copy(solver.scratch, solver.moves + start, solver.size)
    hold(solver, solver.scratch)
    return dot(solver.scratch, solver.changes + start, solver.size)


cdef double size_of_hessian(Solver* solver, int64_t start, double curvature) noexcept nogil:
    """The factor by which a pair shows the preconditioner to be too small."""
    copy(solver.scratch, solver.changes + start, solver.size)
    hold(solver, solver.scratch)
    solver.preconditioner.solve(solver, solver.scratch)
    return dot(solver.scratch, solver.changes + start, solver.size) / curvature


cdef void two_loop(Solver* solver, const double* gradient) noexcept nogil:
    """Sets `step` by the two-loop recursion, on the free parameters."""
    cdef double* step = solver.step
    cdef double* weights = solver.weights
    cdef double* curvatures = solver.weights + solver.memory
    cdef int64_t age, start, size = solver.size, newest = -1
    cdef double correction
    copy(step, gradient, size)
    scale_by(step, -1, size)
    hold(solver, step)
    for age in range(kept_pairs(solver)):
        start = pair_start(solver, age)
        curvatures[age] = pair_curvature(solver, start)
        if curvatures[age] > 0:  # any other pair would make the model indefinite
            newest = age if newest < 0 else newest
            weights[age] = dot(solver.moves + start, step, size) / curvatures[age]
            add_multiple(step, -weights[age], solver.changes + start, size)
            hold(solver, step)
    solver.preconditioner.solve(solver, step)
    if solver.preconditioner.rescales and newest >= 0:
        start = pair_start(solver, newest)
        scale_by(step, 1 / size_of_hessian(solver, start, curvatures[newest]), size)
    for age in reversed(range(kept_pairs(solver))):
        start = pair_start(solver, age)
        if curvatures[age] > 0:
            correction = dot(solver.changes + start, step, size) / curvatures[age]
            add_multiple(step, weights[age] - correction, solver.moves + start, size)
            hold(solver, step)
