# The preconditioner: a diagonal estimate of the inverse Hessian, which learns each parameter's
# units from the steps.

cdef enum:
    SEGMENT = 512  # entries: several vectors' worth fit in the first-level cache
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
    cdef int64_t j
    if largest < TINY_SIZE or (largest < SMALL_SHARE and effect <= visible):
        least_size, steepest = 1, max(visible, steepest)
    for j in range(solver.size):
        steepest = max(steepest, fabs(slope[j]) / max(fabs(solver.here.x[j]), least_size))
    for j in range(solver.size):
        f.diagonal[j] = 0.5 / steepest if steepest > DBL_MIN else 1


cdef struct PairSizes:  # of a move s and a change y, by the diagonal D
    double curvature  # s · y
    double modelled   # s · D⁻¹s
    double changed    # y · Dy, over the free parameters


cdef PairSizes measure_newest_pair(FunctionSolver* f, double* terms) noexcept nogil:
    """`terms` gets each parameter's part of `modelled`."""
    cdef const Solver* solver = &f.solver
    cdef PairSizes sizes = PairSizes(0, 0, 0)
    cdef double scaled_change[SEGMENT]
    cdef const double* move
    cdef const double* change
    cdef int64_t j, segment, first, size, start = pair_start(solver, 0)
    for segment in range((solver.size - 1) // SEGMENT + 1):
        first = segment * SEGMENT
        move, change = solver.moves + start + first, solver.changes + start + first
        size = min(<int64_t>SEGMENT, solver.size - first)
        for j in range(size):
            terms[first + j] = move[j] / f.diagonal[first + j]
            scaled_change[j] = change[j] * f.diagonal[first + j]
        if solver.face.free:
            multiply_each(scaled_change, solver.face.free + first, size)
        sizes.curvature += dot(move, change, size)
        sizes.modelled += dot(terms + first, move, size)
        sizes.changed += dot(scaled_change, change, size)
        multiply_each(terms + first, move, size)
    return sizes


cdef void restart_diagonal(FunctionSolver* f) noexcept nogil:
    """Sizes it by the step that left a stationary start, whose curvature says nothing of others."""
    cdef Solver* solver = &f.solver
    cdef double distance = norm(solver.moves + pair_start(solver, 0), solver.size)
    cdef double entry = distance / (solver.here.value - solver.there.value) * distance / 2
    cdef int64_t j
    for j in range(solver.size if 0 < entry < INFINITY else 0):
        f.diagonal[j] = entry
    forget_pairs(solver)


cdef void update_diagonal(FunctionSolver* f) noexcept nogil:
    """Matches its overall size to the newest pair, then takes the diagonal of its BFGS update."""
    cdef Solver* solver = &f.solver
    cdef const double* change = solver.changes + pair_start(solver, 0)
    cdef const double* is_free = solver.face.free
    cdef double* diagonal = f.diagonal
    cdef double* terms = solver.step  # the step has been taken, so its array is free
    cdef PairSizes sizes = measure_newest_pair(f, terms)
    if not 0 < sizes.curvature < INFINITY:
        # Along a concave line, only the search has shown how long a step may be.
        scale_by(diagonal, clamp(2 * solver.progress.length, 1, MOST_LENGTHENING), solver.size)
        return
    cdef double per_curvature = 1 / sizes.curvature, per_modelled = 1 / sizes.modelled
    cdef double stiffening = sizes.changed * per_curvature
    cdef double kept, added, updated
    cdef int64_t j
    for j in range(solver.size):
        kept = max(1 - terms[j] * per_modelled, LEAST_KEPT)
        added = change[j] * diagonal[j] * (is_free[j] if is_free else 1) * change[j]
        updated = diagonal[j] / (stiffening * kept + added * per_curvature)
        diagonal[j] = updated if (updated > 0) & (updated < INFINITY) else diagonal[j]


# A parameter whose entry is far too small never moves, so its entry is never corrected. These
# two fresh guesses are tried before a run stops.

cdef void diagonal_from_sizes(const Solver* solver, double* guess) noexcept nogil:
    """Takes each parameter's size as its unit, for a step of at most 0.1%."""
    cdef const double* slope = least_subgradient(solver)
    cdef double largest = largest_magnitude(solver.here.x, solver.size), steepest = DBL_MIN
    cdef int64_t j
    for j in range(solver.size):
        guess[j] = fabs(solver.here.x[j])
        if guess[j] < TINY_SIZE:
            guess[j] = max(largest, TINY_SIZE) if largest else 1
        steepest = max(steepest, fabs(slope[j]) * guess[j])
    for j in range(solver.size):
        guess[j] *= guess[j] * (SMALL_SHARE / steepest)


cdef void diagonal_from_pairs(Solver* solver, double* guess) noexcept nogil:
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
    diagonal_from_sizes(solver, guess)
    for j in range(size):
        if least[j] > DBL_MIN:
            guess[j] = 1 / least[j]
