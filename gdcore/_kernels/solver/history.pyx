# The last few steps, and the direction that L-BFGS makes of them.

cdef inline int64_t kept_pairs(const Solver* solver) noexcept nogil:
    return min(solver.progress.pairs, solver.memory)


cdef inline int64_t pair_row(const Solver* solver, int64_t age) noexcept nogil:
    """Where a pair is in the ring. The newest has the age 0."""
    return (solver.progress.pairs - 1 - age) % solver.memory


cdef inline int64_t pair_start(const Solver* solver, int64_t age) noexcept nogil:
    """Likewise, in `moves` and `changes`."""
    return pair_row(solver, age) * solver.size


cdef inline double* cached_curvatures(const Solver* solver) noexcept nogil:
    """move · change for each row of the ring, or 0 where that is not known."""
    return solver.weights + solver.memory


cdef void forget_pairs(Solver* solver) noexcept nogil:
    solver.progress.pairs = 0
    clear(cached_curvatures(solver), solver.memory)


cdef void remember_step(Solver* solver) noexcept nogil:
    solver.progress.pairs += 1
    cached_curvatures(solver)[pair_row(solver, 0)] = 0
    cdef int64_t start = pair_start(solver, 0)
    subtract(solver.moves + start, solver.there.x, solver.here.x, solver.size)
    subtract(solver.changes + start, solver.there.gradient, solver.here.gradient, solver.size)


cdef inline void hold(const Solver* solver, double* vector) noexcept nogil:
    """Clears the entries of the parameters that cannot move."""
    if solver.face.free:
        multiply_each(vector, solver.face.free, solver.size)


cdef inline double pair_curvature(const Solver* solver, int64_t row) noexcept nogil:
    """move · change, over the free parameters."""
    cdef int64_t start = row * solver.size
    if not solver.face.free:
        return cached_curvatures(solver)[row] or dot(
            solver.moves + start, solver.changes + start, solver.size
        )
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
    cdef double* curvatures = cached_curvatures(solver)
    cdef int64_t age, row, j, size = solver.size, newest = -1
    cdef double correction
    for j in range(size):
        step[j] = -gradient[j]
    hold(solver, step)
    for age in range(kept_pairs(solver)):
        row = pair_row(solver, age)
        curvatures[row] = pair_curvature(solver, row)
        if curvatures[row] > 0:  # any other pair would make the model indefinite
            newest = row if newest < 0 else newest
            weights[row] = dot(solver.moves + row * size, step, size) / curvatures[row]
            add_multiple(step, -weights[row], solver.changes + row * size, size)
            hold(solver, step)
    solver.preconditioner.solve(solver, step)
    if solver.preconditioner.rescales and newest >= 0:
        scale_by(step, 1 / size_of_hessian(solver, newest * size, curvatures[newest]), size)
    for age in reversed(range(kept_pairs(solver))):
        row = pair_row(solver, age)
        if curvatures[row] > 0:
            correction = dot(solver.changes + row * size, step, size) / curvatures[row]
            add_multiple(step, weights[row] - correction, solver.moves + row * size, size)
            hold(solver, step)
