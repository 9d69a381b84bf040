# The columns' statistics. X is never changed: centring and scaling are the preconditioner's work.

cdef extern from *:
    # A squared mean's share of the mean square, from which a column is shifted.
    const double FAR_SPARSE "0.98"
    const double FAR_DENSE "0.5"  # the same share in a dense matrix, where a shift costs nothing
    # Of the mean square: a smaller spread has lost half of its digits.
    const double CANCELLED_SPREAD "1e-9"


cdef bint take_moments(LinearSolver* m, const double* shift) noexcept nogil:
    cdef Request request = new_request(MOMENTS, NULL)
    request.shift = shift
    return ask(m, &request, m.columns.mean)


cdef inline void move_shift(const ColumnSurvey* c, int64_t j) noexcept nogil:
    """Moves a column's shift to its mean."""
    c.shift[j] += c.mean[j]
    c.spread[j] -= c.mean[j] * c.mean[j]
    c.mean[j] = 0


cdef void shift_far_columns(LinearSolver* m) noexcept nogil:
    """Shifts the columns that a Hessian could not tell from the intercept's ones."""
    cdef ColumnSurvey* c = &m.columns
    # A shift slows the passes over a sparse X, so there it is kept for columns that need it.
    cdef double far = FAR_SPARSE if m.shape.sparse else FAR_DENSE
    cdef bint cancels = False
    for j in range(m.shape.width):
        if square(c.mean[j]) > far * c.spread[j]:
            move_shift(c, j)
            c.has_shift = True
            cancels |= c.spread[j] < CANCELLED_SPREAD * square(c.size[j])
    for j in range(m.shape.width if cancels and take_moments(m, c.shift) else 0):
        if c.shift[j]:
            move_shift(c, j)
        if c.spread[j] > square(ENTRY_ULPS * DBL_EPSILON * c.size[j]):
            continue
        # A constant column adds nothing to an intercept that is free.
        c.spread[j] = square(c.size[j]) if has_bounded_intercept(m) else 0


cdef void survey_columns(LinearSolver* m) noexcept nogil:
    cdef ColumnSurvey* c = &m.columns
    cdef Request request = new_request(TARGET_MEANS, NULL)
    cdef int64_t j, width = m.shape.width
    cdef bint underflows
    clear(c.shift, width)
    if not (ask(m, &request, m.target_means) and take_moments(m, c.zeros)):
        return
    for j in range(width + 1):
        c.size[j] = sqrt(c.spread[j])
        underflows = c.spread[j] < DBL_MIN and c.mean[j] and not is_penalized(m, j)
        if underflows or not isfinite(c.size[j]):
            c.unsquarable, m.solver.status = j, NOT_FINITE
            return
    if m.shape.intercept:
        shift_far_columns(m)
    else:
        c.spread[width] = 0
    for j in range(width + 1):
        c.inverse_spread[j] = 1 / c.spread[j] if c.spread[j] >= DBL_MIN else 0


cdef inline void weigh_column(LinearSolver* m, int64_t j, double spread) noexcept nogil:
    """Notes a column's size, given its shifted mean square under the rows' curvatures."""
    m.columns.weighted_size[j] = min(m.columns.size[j], sqrt(spread) + fabs(m.columns.shift[j]))


cdef inline bint is_penalized(const LinearSolver* m, int64_t j) noexcept nogil:
    return m.l2[j] > 0 or (m.solver.l1 != NULL and m.solver.l1[j] > 0)


cdef inline bint is_live(const LinearSolver* m, int64_t column) noexcept nogil:
    return m.columns.inverse_spread[column] > 0


cdef double resolution(const LinearSolver* m, int64_t column) noexcept nogil:
    """The share of a column's spread that the rounding of its entries could make up."""
    cdef double eps = FLT_EPSILON if m.shape.single else DBL_EPSILON
    return square(eps * m.columns.size[column]) * m.columns.inverse_spread[column]
