# The preconditioner: a diagonal estimate of the inverse Hessian, which learns each parameter's
# units from the steps.

cdef void apply_diagonal(Solver* solver, double* vector) noexcept nogil:
    multiply_each(vector, as_function(solver).diagonal, solver.size)


cdef void guess_diagonal(FunctionSolver* f) noexcept nogil:
    """Equal entries, for a first trial that changes no parameter by more than half of itself.

    Those far smaller than the largest are exempt, as they say nothing of their own scale.
    """
    cdef const Solver* solver = &f.solver
    cdef const double* slope = least_subgradient(solver)
    cdef double least_size = 1e-3 * largest_magnitude(solver.here.x, solver.size) or 1
    cdef double steepest = DBL_MIN
    cdef int64_t j
    for j in range(solver.size):
        steepest = max(steepest, fabs(slope[j]) / max(fabs(solver.here.x[j]), least_size))
    for j in range(solver.size):
        f.diagonal[j] = 0.5 / steepest if steepest > DBL_MIN else 1


cdef void update_diagonal(FunctionSolver* f) noexcept nogil:
    """Matches its overall size to the newest pair, then takes the diagonal of its BFGS update."""
    cdef Solver* solver = &f.solver
    cdef int64_t j, size = solver.size, start = pair_start(solver, 0)
    cdef const double* move = solver.moves + start
    cdef const double* change = solver.changes + start
    cdef double* diagonal = f.diagonal
    # The step has been taken, so its arrays are free.
    cdef double* scaled_move = solver.step
    cdef double* scaled_change = solver.end
    cdef double curvature = dot(move, change, size)
    if not 0 < curvature < INFINITY:
        # Along a concave line, only the search has shown how long a step may be.
        scale_by(diagonal, clamp(2 * solver.progress.length, 1, 1e3), size)
        return
    for j in range(size):
        scaled_move[j] = move[j] / diagonal[j]
    for j in range(size):
        scaled_change[j] = change[j] * diagonal[j]
    hold(solver, scaled_change)
    cdef double per_curvature = 1 / curvature, per_modelled = 1 / dot(scaled_move, move, size)
    cdef double stiffening = dot(scaled_change, change, size) * per_curvature
    cdef double kept, updated
    for j in range(size):
        kept = max(1 - scaled_move[j] * move[j] * per_modelled, 1e-8)
        updated = diagonal[j] / (stiffening * kept + scaled_change[j] * change[j] * per_curvature)
        diagonal[j] = updated if (updated > 0) & (updated < INFINITY) else diagonal[j]


# A parameter whose entry is far too small never moves, so its entry is never corrected. These
# two fresh guesses are tried before a run stops.

cdef void relative_diagonal(const Solver* solver, double* guess) noexcept nogil:
    """Takes each parameter's size as its unit, for a step of at most 0.1%."""
    cdef const double* slope = least_subgradient(solver)
    cdef double largest = largest_magnitude(solver.here.x, solver.size), steepest = DBL_MIN
    cdef int64_t j
    for j in range(solver.size):
        guess[j] = fabs(solver.here.x[j])
        if guess[j] < 1e-100:  # its square must not underflow
            guess[j] = max(largest, 1e-100) if largest else 1
        steepest = max(steepest, fabs(slope[j]) * guess[j])
    for j in range(solver.size):
        guess[j] *= guess[j] * (1e-3 / steepest)


cdef void bold_diagonal(Solver* solver, double* guess) noexcept nogil:
    """Takes the least curvature that the pairs allow each parameter."""
    cdef double* least = solver.end
    cdef const double* change
    cdef double per_curvature
    cdef int64_t age, j, size = solver.size
    clear(least, size)
    for age in range(kept_pairs(solver)):
        change = solver.changes + pair_start(solver, age)
        per_curvature = 1 / dot(solver.moves + pair_start(solver, age), change, size)
        for j in range(size if 0 < per_curvature < INFINITY else 0):
            least[j] = max(least[j], change[j] * per_curvature * change[j])
    relative_diagonal(solver, guess)
    for j in range(size):
        if least[j] > DBL_MIN:
            guess[j] = 1 / least[j]
