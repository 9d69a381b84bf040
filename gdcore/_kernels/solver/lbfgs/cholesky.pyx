# Cholesky's factorization RᵀR of a symmetric matrix, in place in its upper triangle.
#
# The diagonal holds the reciprocals of R's. A variable whose pivot is too small is dropped: its
# row is zero, and so is its entry in every solution.

cdef enum:
    PIVOT_BLOCK = 20    # rows that are brought up to date together
    EARLIER_ROWS = 128  # by so many earlier ones at a time
    COLUMN_SHARE = 256  # for one thread
    BORDER_SHARE = 64   # likewise, of appended columns

cdef struct PivotBlock:
    const Square* matrix
    int64_t first, count
    int64_t top  # the factor's first row, which is negative if some lie above the matrix
    int64_t column, share  # the first that it has to update, and how many go to a thread


cdef inline double* row_of(const Square* matrix, int64_t row) noexcept nogil:
    return matrix.values + row * matrix.pitch


cdef inline double diagonal_of(const Square* matrix, int64_t row) noexcept nogil:
    return matrix.values[row * (matrix.pitch + 1)]


cdef void eliminate(
    const PivotBlock* block, int64_t earlier, int64_t column, int64_t width
) noexcept nogil:
    """Subtracts the factor's rows from `earlier` up to the block, in some of its columns."""
    cdef const Square* matrix = block.matrix
    cdef const real* rows[EARLIER_ROWS]
    cdef real factors[PIVOT_BLOCK * EARLIER_ROWS]
    cdef Product p = Product(
        &rows[0], 0, width, <real*>row_of(matrix, block.first) + column, block.count, matrix.pitch,
        &factors[0], EARLIER_ROWS, NULL,
    )
    while earlier < block.first:
        p.count = min(<int64_t>EARLIER_ROWS, block.first - earlier)
        for i in range(p.count):
            rows[i] = <const real*>row_of(matrix, earlier + i) + column
            for k in range(block.count):
                factors[k * EARLIER_ROWS + i] = -row_of(matrix, earlier + i)[block.first + k]
        combine(&p, True)
        earlier += p.count


cdef void eliminate_share(void* context, int64_t share) noexcept nogil:
    cdef const PivotBlock* block = <const PivotBlock*>context
    cdef int64_t column = block.column + share * block.share
    eliminate(block, block.top, column, min(block.share, block.matrix.size - column))


cdef void factorize(
    Solver* solver, const Square* matrix, const double* floors, int64_t known=0, int64_t above=0
) noexcept nogil:
    """Factorizes a matrix, and drops each variable whose pivot is not above its floor.

    Its leading `known` variables may have been factorized before the others were appended. So many
    rows of the factor may lie just `above` it, for variables that have been eliminated.
    """
    cdef PivotBlock block = PivotBlock(matrix, 0, 0, -above, 0, 0), one_row = block
    cdef int64_t j, end, column, size = matrix.size
    cdef double* row
    while max(block.first, known) < size and may_go_on(solver):
        end = known if block.first < known else size
        block.count = min(<int64_t>PIVOT_BLOCK, end - block.first)
        block.column = max(block.first, known)
        block.share = BORDER_SHARE if block.first < known else COLUMN_SHARE
        parallel(
            eliminate_share, &block, (size - block.column - 1) // block.share + 1,
            solver.job.threads if block.first > EARLIER_ROWS else 1,
        )
        for j in range(block.first, block.first + block.count):
            row, column = row_of(matrix, j), max(j, known)
            one_row.first, one_row.count = j, 1
            eliminate(&one_row, block.first, column, size - column)
            if j >= known:
                row[j] = 1 / sqrt(row[j]) if row[j] > floors[j] else 0
                column += 1
            scale_by(row + column, row[j], size - column)
        block.first += block.count


cdef void solve_lower(const Square* factor, double* vector) noexcept nogil:
    """Replaces the vector by R⁻ᵀ times it."""
    cdef const double* row
    for j in range(factor.size):
        row = row_of(factor, j)
        vector[j] *= row[j]
        add_multiple(vector + j + 1, -vector[j], row + j + 1, factor.size - j - 1)


cdef void solve_upper(const Square* factor, double* vector) noexcept nogil:
    """Replaces the vector by R⁻¹ times it."""
    cdef const double* row
    for j in reversed(range(factor.size)):
        row = row_of(factor, j)
        vector[j] = (vector[j] - dot(row + j + 1, vector + j + 1, factor.size - j - 1)) * row[j]


cdef inline void solve_factored(const Square* factor, double* vector) noexcept nogil:
    solve_lower(factor, vector)
    solve_upper(factor, vector)


cdef void drop_variable(const Square* factor, int64_t dropped) noexcept nogil:
    """Makes it the factor of the matrix without one variable, by Givens rotations."""
    cdef double* spare = row_of(factor, dropped)
    cdef double* row
    cdef double tangent, cosine, sine, entry
    spare[dropped] = 0
    for j in range(dropped + 1, factor.size):
        row = row_of(factor, j)
        tangent, spare[j] = spare[j] * row[j], 0
        if tangent:
            cosine = 1 / sqrt(1 + tangent * tangent)
            sine = tangent * cosine
            row[j] *= cosine
            for i in range(j + 1, factor.size):
                entry = row[i]
                row[i] = cosine * entry + sine * spare[i]
                spare[i] = cosine * spare[i] - sine * entry
