# The proof that there is no finite optimum: a direction in which some rows gain and none lose.
#
# On the way out, Newton's steps keep changing those rows' scores while the gain vanishes. So does
# the way to a finite optimum that one huge entry hides, which is why a step alone proves nothing.

cdef extern from *:
    # A direction is known only so well: a change below this share of a score's terms is none.
    const double CANCELLED_CHANGE "1e-6"
    # Of a direction, as a share of its largest: usually what is left of the finite fit.
    const double SMALL_PART "1e-5"
    # A part of x that changes the scores by less may be rounding.
    const double LEAST_DIRECTION "1e-3"
    const double TINY_PART "1e-9", LARGE_PART "1e-2"  # tried next, for the sake of outliers


cdef inline bint is_open(const LinearSolver* m, int64_t j, double direction) noexcept nogil:
    """Whether a parameter can go that way for ever, at no cost."""
    cdef const Solver* solver = &m.solver
    if solver.low and isfinite(solver.high[j] if direction > 0 else solver.low[j]):
        return False
    return not is_penalized(m, j)


cdef inline double part_size(const LinearSolver* m, int64_t j) noexcept nogil:
    return fabs(m.recession[j]) * sqrt(m.columns.spread[column_for(m, j)])


cdef double load_direction(
    LinearSolver* m, const double* direction, double share, bint only_open
) noexcept nogil:
    """Puts a direction for the shifted columns into `recession`, and gives its largest part.

    It leaves out the parts below a share of that and, if asked to, the closed coefficients.
    """
    cdef double largest = 0
    copy(m.recession, direction, m.solver.size)
    shift_point(m, m.recession, m.columns.shift, 1)
    if not (only_open and m.solver.low):
        centre_classes(m, m.recession)
    for j in range(m.solver.size):
        if only_open and j < coefficients(m):
            m.recession[j] *= is_open(m, j, m.recession[j])
        largest = max(largest, part_size(m, j))
    for j in range(m.solver.size):
        m.recession[j] *= part_size(m, j) > share * largest
    return largest


cdef bint has_open_intercepts(const LinearSolver* m, double negligible) noexcept nogil:
    cdef int64_t k, b, width = m.shape.width
    cdef double unshifted
    for k in range(m.shape.outputs):
        b = coefficients(m) + k
        unshifted = m.recession[b] - dot(m.recession + k * width, m.columns.shift, width)
        if fabs(unshifted) > negligible and not is_open(m, b, unshifted):
            return False
    return True


cdef bint count_rows(LinearSolver* m, double unfelt, double* counts) noexcept nogil:
    """Counts the rows that gain and that lose along the solver's `recession`."""
    cdef Request request = new_request(RECESSION, m.recession)
    request.shift, request.rounding = m.columns.shift, unfelt
    return ask(m, &request, counts)


cdef bint recedes(LinearSolver* m, const double* direction, double least=0) noexcept nogil:
    """If so, the solver's `recession` holds the direction. Its largest part must exceed `least`.

    Beside an outlier, its small parts may be real, or seem larger than they are.
    """
    cdef double counts[<int>ROW_CHANGES]
    cdef double share, largest
    for share in (SMALL_PART, TINY_PART, LARGE_PART):
        largest = load_direction(m, direction, share, True)
        if not (least < largest < INFINITY and has_open_intercepts(m, share * largest)):
            continue
        if is_zero(m.recession, coefficients(m)) and not lacks_a_class(m):  # this spares the pass
            continue
        if count_rows(m, CANCELLED_CHANGE, counts):
            if counts[<int>GAINING] > 0 and counts[<int>LOSING] == 0:
                return True
    return False


cdef bint has_separating_column(LinearSolver* m) noexcept nogil:
    """Whether some coefficients recede each by itself, as that of a rare level often does."""
    cdef Request request = new_request(LOSERS, NULL)
    cdef double* losers = m.sums
    cdef double* direction = m.solver.scratch
    cdef int64_t j, coefs = coefficients(m)
    cdef bint may_be_open = False
    for j in range(m.shape.width):
        may_be_open |= not is_penalized(m, j)
    request.shift = m.columns.zeros
    if not (may_be_open and m.shape.sparse and ask(m, &request, losers)):
        return False
    clear(direction, m.solver.size)
    for j in range(coefs):
        direction[j] = <double>(losers[coefs + j] == 0) - <double>(losers[j] == 0)
        direction[j] *= sqrt(m.columns.inverse_spread[column_for(m, j)])
    return not is_zero(direction, coefs) and recedes(m, direction)


cdef bint lacks_a_class(LinearSolver* m) noexcept nogil:
    """Whether a class or every count is missing. Only then can intercepts recede alone."""
    for k in range(m.shape.outputs):
        if m.target_means[k] <= 0 or has_one_class(m, k):
            return True
    return False


cdef bint has_absent_class(LinearSolver* m) noexcept nogil:
    """Whether a class has no rows: its intercept falls for ever, even below all rounding."""
    cdef double* direction = m.solver.scratch
    if not (is_multiclass(&m.loss) and m.shape.intercept):
        return False
    clear(direction, m.solver.size)
    for k in range(m.shape.outputs):
        direction[coefficients(m) + k] = -1 if m.target_means[k] <= 0 else 0
    return not is_zero(direction, m.solver.size) and recedes(m, direction)
