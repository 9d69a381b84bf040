# Under bounds or L1, the Hessian covers the columns in use and those most pulled into use.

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


cdef void choose_columns(LinearSolver* m, const Iterate* anchor) noexcept nogil:
    cdef double* ranks = m.solver.scratch
    cdef int64_t j
    for j in range(m.shape.width):
        ranks[j] = column_pull(m, anchor, j)
    select_largest(ranks, m.shape.width, m.progress.plan.count, details_of(m).hessian.columns)
