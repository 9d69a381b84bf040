# The preconditioner: a diagonal estimate of the inverse Hessian, which learns each parameter's
# units from the steps.

cdef enum:
    MOST_LENGTHENING = 1000  # of the next step, on the word of one search

cdef extern from *:
    const double TINY_SIZE "1e-100"  # a size whose square is in danger of underflow
    const double SMALL_SHARE "1e-3"  # of the largest parameter: a smaller one is as good as zero
    const double LEAST_KEPT "1e-8"  # of an entry's curvature, which must stay positive


cdef void apply_diagonal(Solver* solver, double* vector) noexcept nogil:
    multiply_each(vector, as_function(solver).diagonal, solver.size)


cdef void guess_diagonal(FunctionSolver* f) noexcept nogil:
    """Sets equal entries, for a first trial that changes no parameter by more than half of itself.

    A parameter near zero says nothing of its own scale. If all are so near that doubling them would
    hardly show in the value, they count as of size 1.
    """
    cdef const Solver* solver = &f.solver
    cdef const double* slope = least_subgradient(solver)
    cdef double largest = largest_magnitude(solver.here.x, solver.size)
    cdef double least_size = SMALL_SHARE * largest, steepest = DBL_MIN
    cdef double visible = sqrt(f.epsilon) * fabs(solver.here.value)
    cdef double effect = largest * largest_magnitude(slope, solver.size)
    if largest < TINY_SIZE or (largest < SMALL_SHARE and effect <= visible):
        least_size, steepest = 1, max(visible, steepest)
    for j in range(solver.size):
        steepest = max(steepest, fabs(slope[j]) / max(fabs(solver.here.x[j]), least_size))
    for j in range(solver.size):
        f.diagonal[j] = 0.5 / steepest if steepest > DBL_MIN else 1


cdef void restart_diagonal(FunctionSolver* f) noexcept nogil:
    """Sizes it by the step that left a stationary start, whose curvature says nothing of others."""
    cdef Solver* solver = &f.solver
    cdef double distance = norm(solver.moves + pair_start(solver, 0), solver.size)
    cdef double entry = distance / (solver.here.value - solver.there.value) * distance / 2
    for j in range(solver.size if 0 < entry < INFINITY else 0):
        f.diagonal[j] = entry
    forget_pairs(solver)


cdef void update_diagonal(FunctionSolver* f) noexcept nogil:
    """Matches its overall size to the newest pair, then takes the diagonal of its BFGS update."""
    cdef Solver* solver = &f.solver
    cdef const double* move = solver.moves + pair_start(solver, 0)
    cdef const double* change = solver.changes + pair_start(solver, 0)
    cdef double* diagonal = f.diagonal
    cdef double* modelled_change = solver.step  # the step has been taken, so its arrays are free
    cdef double* modelled_move = solver.end
    cdef int64_t j, size = solver.size
    cdef double curvature = dot(move, change, size), kept, added, updated
    cached_curvatures(solver)[pair_row(solver, 0)] = curvature
    if not 0 < curvature < INFINITY:
        # Along a concave line, only the search has shown how long a step may be.
        scale_by(diagonal, clamp(2 * solver.progress.length, 1, MOST_LENGTHENING), size)
        return
    for j in range(size):
        modelled_change[j] = move[j] / diagonal[j]
        modelled_move[j] = change[j] * diagonal[j]
    hold(solver, modelled_move)
    cdef double per_curvature = 1 / curvature, per_modelled = 1 / dot(modelled_change, move, size)
    cdef double stiffening = dot(modelled_move, change, size) * per_curvature
    for j in range(size):
        kept = max(1 - modelled_change[j] * move[j] * per_modelled, LEAST_KEPT)
        added = modelled_move[j] * change[j]
        updated = diagonal[j] / (stiffening * kept + added * per_curvature)
        diagonal[j] = updated if (updated > 0) & (updated < INFINITY) else diagonal[j]


cdef void guess_afresh(Solver* solver, int64_t pairs, double* guess) noexcept nogil:
    """Guesses another diagonal, since a parameter whose entry is far too small never corrects it.

    Each parameter gets the least curvature that so many of the newest pairs allow it. If they show
    none, its size is its unit, for a step of at most 0.1%.
    """
    cdef const double* slope = least_subgradient(solver)
    cdef const double* change
    cdef double* least = solver.end
    cdef int64_t age, j, size = solver.size
    cdef double per_curvature, largest = largest_magnitude(solver.here.x, size), steepest = DBL_MIN
    clear(least, size)
    for age in range(pairs):
        change = solver.changes + pair_start(solver, age)
        per_curvature = 1 / dot(solver.moves + pair_start(solver, age), change, size)
        for j in range(size if 0 < per_curvature < INFINITY else 0):
            least[j] = max(least[j], change[j] * per_curvature * change[j])
    for j in range(size):
        guess[j] = fabs(solver.here.x[j])
        if guess[j] < TINY_SIZE:
            guess[j] = max(largest, TINY_SIZE) if largest else 1
        steepest = max(steepest, fabs(slope[j]) * guess[j])
    for j in range(size):
        guess[j] *= guess[j] * (SMALL_SHARE / steepest)
        guess[j] = 1 / least[j] if least[j] > DBL_MIN else guess[j]
