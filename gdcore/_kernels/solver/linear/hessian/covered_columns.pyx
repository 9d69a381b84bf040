# Under bounds or L1, the Hessian covers the columns in use and those most pulled into use.

cdef enum:
    SPARE_COLUMNS = 100  # that it covers beyond those in use


cdef inline double pull_on(
    const Solver* solver, int64_t j, double x, double slope, double l1
) noexcept nogil:
    """How fast the objective falls as parameter j leaves x, in the better direction."""
    cdef double pull = -INFINITY
    if not solver.low or x < solver.high[j]:
        pull = -slope - (l1 if x >= 0 else -l1)
    if not solver.low or x > solver.low[j]:
        pull = max(pull, slope + (l1 if x > 0 else -l1))
    return pull


cdef double column_pull(const LinearSolver* m, const Iterate* point, int64_t column) noexcept nogil:
    """Tells how hard a column is pulled from rest; infinite for one that is in use."""
    cdef const Solver* solver = &m.solver
    cdef double x, l1, most = -INFINITY
    cdef int64_t j
    if not is_live(m, column):
        return most
    for k in range(m.shape.outputs):
        j = index_of(m, k, column)
        x, l1 = point.x[j], solver.l1[j] if solver.l1 else 0
        if (not solver.low or solver.low[j] < x < solver.high[j]) and (x or not l1):
            return INFINITY
        most = max(most, pull_on(solver, j, x, point.gradient[j], l1))
    return most * sqrt(m.columns.inverse_spread[column])


cdef int64_t working_count(const LinearSolver* m) noexcept nogil:
    """Counts the columns in use, and up to as many again of those that are pulled into use."""
    cdef int64_t j, used = 0, pulled = 0, width = m.shape.width
    cdef double rank
    if width <= 2 * SPARE_COLUMNS or not m.solver.face.free:
        return width
    for j in range(width):
        rank = column_pull(m, &m.solver.here, j)
        used += rank == INFINITY
        pulled += 0 < rank < INFINITY
    return min(width, used + max(<int64_t>SPARE_COLUMNS, min(used, 2 * pulled)))


cdef void select_largest(
    const double* ranks, int64_t size, int64_t count, int64_t* chosen
) noexcept nogil:
    """Lists, in order, where the `count` largest ranks are. It bisects on a threshold's bits."""
    cdef uint64_t trial, threshold = 0
    cdef int64_t j, above, ties = count
    cdef int bit
    for bit in reversed(range(64)):
        trial, above = threshold | <uint64_t>1 << bit, 0
        for j in range(size):
            above += ordered_bits(ranks[j]) >= trial
        if above >= count:
            threshold = trial
    for j in range(size):
        ties -= ordered_bits(ranks[j]) > threshold
    for j in range(size):
        if ordered_bits(ranks[j]) > threshold or (ordered_bits(ranks[j]) == threshold and ties):
            ties -= ordered_bits(ranks[j]) == threshold
            chosen[0], chosen = j, chosen + 1


cdef inline uint64_t ordered_bits(double x) noexcept nogil:
    cdef uint64_t pattern = to_bits(x)
    return ~pattern if pattern >> 63 else pattern | <uint64_t>1 << 63


cdef void choose_columns(LinearSolver* m) noexcept nogil:
    """Ranks them at the anchor, which takes a pass if the run has moved on since."""
    cdef Iterate anchor = m.solver.here
    cdef double* ranks = m.solver.scratch
    if m.progress.age or m.progress.anchor_smoothing != m.progress.smoothing:
        anchor = Iterate(m.anchor, m.solver.there.gradient, 0)
        evaluate(m, &anchor, NULL, m.progress.anchor_smoothing)
    for j in range(m.shape.width):
        ranks[j] = column_pull(m, &anchor, j)
    select_largest(ranks, m.shape.width, m.progress.plan.count, m.hessian.columns)
