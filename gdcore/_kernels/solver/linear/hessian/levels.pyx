# The levels of a category: consecutive columns of which no row has two.
#
# Their block of the Hessian is diagonal, so they are eliminated first, and leave a dense matrix of
# the other columns alone: their Schur complement. That is Cholesky's method in a sparse form.

cdef enum:
    LEAST_LEVELS = 32  # with fewer, a dense Hessian is as quick
    FIRST_SCAN = 64    # one row in so many is enough to rule out most matrices


cdef void scan_for_levels(LinearSolver* m, int64_t rows, int64_t* earliest) noexcept nogil:
    """Finds the longest such run in the first rows. No run with column j starts before
    `earliest[j]`."""
    cdef const Matrix* X = &m.rows.matrix
    cdef int64_t row, j, column, after, first = 0
    for row in range(rows):
        after = 0
        for j in range(row_start(X, row), row_start(X, row + 1)):
            column = column_at(X, j)
            earliest[column], after = max(earliest[column], after), column + 1
    m.levels = 0
    for j in range(X.width):
        first = j + 1 if m.columns.shift[j] else max(first, earliest[j])  # a shift fills a column
        if j + 1 - first > m.levels:
            m.first_level, m.levels = first, j + 1 - first
    if m.levels < max(<int64_t>LEAST_LEVELS, X.width - m.levels):
        m.levels = 0


cdef void find_levels(LinearSolver* m) noexcept nogil:
    """Notes a category that has most of the columns. Steps under bounds or L1 cannot use one."""
    m.levels = 0
    if not (m.rows and m.shape.sparse) or m.solver.face.free:
        return
    cdef int64_t* earliest = <int64_t*>reserve(&m.estimate, m.shape.width * sizeof(int64_t))
    if has_memory(m, &m.estimate):
        scan_for_levels(m, m.shape.rows // FIRST_SCAN, earliest)
    if m.levels:
        scan_for_levels(m, m.shape.rows, earliest)


cdef inline double* level_diagonal(const Square* others, int64_t levels) noexcept nogil:
    """The levels' rows lie just above the matrix of the others, and their diagonal above those."""
    return row_of(others, -levels) - levels


cdef void factorize_with_levels(
    Solver* solver, const Square* others, int64_t levels, const double* floors
) noexcept nogil:
    """Factorizes a matrix in the form of `hessian_entries`. There may be no levels."""
    cdef double* diagonal = level_diagonal(others, levels)
    for i in range(levels):
        diagonal[i] = 1 / sqrt(diagonal[i]) if diagonal[i] > floors[i] else 0
        scale_by(row_of(others, i - levels), diagonal[i], others.size)
    factorize(solver, others, floors + levels, 0, levels)


cdef void solve_with_levels(const Square* others, int64_t levels, double* vector) noexcept nogil:
    """Solves by that factor, for a vector that has the levels first."""
    cdef const double* diagonal = level_diagonal(others, levels)
    cdef double* rest = vector + levels
    for i in range(levels):
        vector[i] *= diagonal[i]
        add_multiple(rest, -vector[i], row_of(others, i - levels), others.size)
    solve_factored(others, rest)
    for i in range(levels):
        vector[i] = (vector[i] - dot(row_of(others, i - levels), rest, others.size)) * diagonal[i]
