# Cholesky's factorization RᵀR of a symmetric matrix, in place in its upper triangle.
#
# The diagonal holds the reciprocals of R's. A variable whose pivot is too small is dropped: its
# row is zero, and so is its entry in every solution.

cdef enum:
    PIVOT_BLOCK = 20    # rows that are brought up to date together
    EARLIER_ROWS = 128  # by so many earlier ones at a time
    COLUMN_SHARE = 256  # for one thread
    BORDER_SHARE = 64   # likewise, of appended columns

cdef struct Square:
    double* values
    int64_t size, pitch

cdef struct PivotBlock:
    const Square* matrix
    int64_t first, count
    int64_t top  # the factor's first row, which is negative if some lie above the matrix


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
    cdef int64_t i, k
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
    cdef int64_t column = block.first + share * COLUMN_SHARE
    eliminate(block, block.top, column, min(<int64_t>COLUMN_SHARE, block.matrix.size - column))


cdef void border_share(void* context, int64_t share) noexcept nogil:
    """Computes a factor's known rows in some of the columns that have been appended to it."""
    cdef const PivotBlock* known = <const PivotBlock*>context
    cdef const Square* matrix = known.matrix
    cdef PivotBlock block = PivotBlock(matrix, 0, 0, 0), one_row = PivotBlock(matrix, 0, 1, 0)
    cdef int64_t j, column = known.count + share * BORDER_SHARE
    cdef int64_t width = min(<int64_t>BORDER_SHARE, matrix.size - column)
    while block.first < known.count:
        block.count = min(<int64_t>PIVOT_BLOCK, known.count - block.first)
        eliminate(&block, 0, column, width)
        for j in range(block.first, block.first + block.count):
            one_row.first = j
            eliminate(&one_row, block.first, column, width)
            scale_by(row_of(matrix, j) + column, diagonal_of(matrix, j), width)
        block.first += block.count


cdef void factorize_from(Solver* solver, PivotBlock block, const double* floors) noexcept nogil:
    """Computes the factor's rows from the block's first on, given those above it."""
    cdef const Square* matrix = block.matrix
    cdef PivotBlock one_row = PivotBlock(matrix, 0, 1, 0)
    cdef int64_t j, size = matrix.size
    cdef double* row
    cdef double reciprocal
    while block.first < size and may_go_on(solver):
        block.count = min(<int64_t>PIVOT_BLOCK, size - block.first)
        parallel(
            eliminate_share, &block, (size - block.first - 1) // COLUMN_SHARE + 1,
            solver.job.threads if block.first > EARLIER_ROWS else 1,
        )
        for j in range(block.first, block.first + block.count):
            one_row.first, row = j, row_of(matrix, j)
            eliminate(&one_row, block.first, j, size - j)
            reciprocal = 1 / sqrt(row[j]) if row[j] > floors[j] else 0
            scale_by(row + j, reciprocal, size - j)
            row[j] = reciprocal
        block.first += block.count


cdef void factorize(Solver* solver, const Square* matrix, const double* floors) noexcept nogil:
    """Factorizes a matrix, and drops each variable whose pivot is not above its floor."""
    factorize_from(solver, PivotBlock(matrix, 0, 0, 0), floors)


cdef void extend_factor(
    Solver* solver, const Square* matrix, const double* floors, int64_t known
) noexcept nogil:
    """Factorizes a matrix whose leading `known` variables have been factorized already."""
    cdef PivotBlock border = PivotBlock(matrix, 0, known, 0)
    cdef int64_t shares = (matrix.size - known + BORDER_SHARE - 1) // BORDER_SHARE
    parallel(border_share, &border, shares, solver.job.threads if known > EARLIER_ROWS else 1)
    factorize_from(solver, PivotBlock(matrix, known, 0, 0), floors)


cdef void solve_lower(const Square* factor, double* vector) noexcept nogil:
    """Replaces the vector by R⁻ᵀ times it."""
    cdef const double* row
    cdef int64_t j
    for j in range(factor.size):
        row = row_of(factor, j)
        vector[j] *= row[j]
        add_multiple(vector + j + 1, -vector[j], row + j + 1, factor.size - j - 1)


cdef void solve_upper(const Square* factor, double* vector) noexcept nogil:
    """Replaces the vector by R⁻¹ times it."""
    cdef const double* row
    cdef int64_t j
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
    cdef int64_t i, j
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
