# Which columns are in the working set.

cdef enum:
    LEAST_GROWTH = 30
    FIRST_GROWTH = 100


cdef inline double rank_of(double pull, double l1, double scale) noexcept nogil:
    """Ranks a parameter at zero. A copy of a column in use is pulled by rounding alone."""
    if not scale or pull == -INFINITY:
        return -INFINITY
    return (pull - (1 + ROUNDED_PULL) * l1) * scale if l1 else INFINITY


cdef void rank_here(Screen* s, double strength) noexcept nogil:
    """Ranks the columns by the gradient at the whole model's present point."""
    cdef const LinearSolver* m = s.whole
    cdef const Iterate* here = &m.solver.here
    cdef int64_t j
    cdef double slope, pull, l1, rank
    for k in range(m.shape.outputs):
        for column in range(m.shape.width):
            j = k * m.shape.width + column
            slope = here.gradient[j] - s.centres[column] * here.gradient[coefficients(m) + k]
            pull, l1 = pull_on(&m.solver, j, 0, slope, 0), term_at(&s.l1, strength, j)
            rank = INFINITY if here.x[j] else rank_of(pull, l1, s.scales[column])
            s.ranks[column] = max(s.ranks[column], rank) if k else rank


cdef int64_t count_pulled_outside(const Screen* s) noexcept nogil:
    cdef const double* ranks = s.ranks
    cdef int64_t j, count = 0
    for j in range(s.whole.shape.width):
        count += ranks[j] > 0
    for j in range(s.set.count):
        count -= ranks[s.set.columns[j]] > 0
    return count


cdef void choose_set(Screen* s, bint prunes) noexcept nogil:
    """The columns in use, and up to as many again by their ranks.

    Unless it `prunes`, the set only grows, so that the rounds at one strength come to an end.
    """
    cdef double* ranks = s.ranks
    cdef int64_t j, used = 0, kept = 0, pulled = 0, width = s.whole.shape.width
    for j in range(width):
        used += ranks[j] == INFINITY
    for j in range(0 if prunes else s.set.count):
        ranks[s.set.columns[j]] = INFINITY
    for j in range(width):
        kept += ranks[j] == INFINITY
        pulled += 0 < ranks[j] < INFINITY
    cdef int64_t most = max(<int64_t>FIRST_GROWTH, used)
    cdef int64_t growth = min(most, LEAST_GROWTH + pulled + pulled // 2)
    s.set.count = width if width < LEAST_SCREENED else min(width, kept + growth)
    select_largest(ranks, width, s.set.count, s.set.columns)
