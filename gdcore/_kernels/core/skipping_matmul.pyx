# The product of two matrices that skips the zeros of the first, as ReLU leaves in half its outputs.
#
# Each row of a lists its non-zeros in a mask, and adds those rows of a block of b. The block stays
# in the first-level cache, which can feed a vector to each multiplication. The terms are added in
# their order, so the sums are those of `matmul`.

cdef enum:
    SKIPPING_VECTORS = 8  # sums under way, so that none waits for its last term
    SKIPPING_PANEL = SKIPPING_VECTORS * <int>LANES
    MASK_TERMS = 64

cdef struct Block:  # some rows of a matrix, in some of its columns
    const real* start
    int64_t pitch, rows, columns


cdef inline bint repays_skipping(int64_t columns) noexcept nogil:
    """Whether a product with so many columns is faster for skipping half its terms."""
    return sizeof(vector) >= 32 and 4 * columns >= 3 * SKIPPING_PANEL


cdef inline int64_t panel_columns(int64_t left) noexcept nogil:
    """Of the next panel, so that all are about as wide."""
    return min(left, whole_vectors((left - 1) // ((left - 1) // SKIPPING_PANEL + 1) + 1))


cdef inline uint64_t nonzero_terms(const real* row, int64_t terms) noexcept nogil:
    cdef uint64_t mask = 0
    for v in range(MASK_TERMS // LANES):
        if v * LANES < terms:
            mask |= <uint64_t>nonzero_lanes(load(row + v * LANES)) << v * LANES
    return mask & ~<uint64_t>0 >> (MASK_TERMS - terms)


cdef inline void skipping_rows(Matmul m, Block upcoming, int vectors) noexcept nogil:
    """Each mask is found a row early, so that the end of its loop is soon known."""
    cdef vector sums[SKIPPING_VECTORS]
    cdef vector factor
    cdef const real* b
    cdef uint64_t mask, next_mask = nonzero_terms(m.a, m.terms)
    cdef int k, v, last = <int>m.columns - (vectors - 1) * LANES
    for i in range(m.rows):
        mask, next_mask = next_mask, nonzero_terms(m.a + m.by_row * (i + 1 < m.rows), m.terms)
        if i < upcoming.rows:
            prefetch_all(upcoming.start + i * upcoming.pitch, upcoming.columns * sizeof(real))
        for v in range(vectors):
            sums[v] = splat(0)
        for v in range(vectors if m.add else 0):
            sums[v] = load_some(m.c + v * LANES, last if v == vectors - 1 else LANES)
        while mask:
            k = lowest_bit(mask)
            mask &= mask - 1
            factor, b = splat(m.a[k]), m.b + k * m.b_pitch
            for v in range(vectors):
                sums[v] = multiply_add(factor, load(b + v * LANES), sums[v])
        for v in range(vectors):
            store_some(m.c + v * LANES, sums[v], last if v == vectors - 1 else LANES)
        m.a, m.c = m.a + m.by_row, m.c + m.c_pitch


cdef void skipping_block(const Matmul* m, Block upcoming) noexcept nogil:
    """For one panel of columns and mask of terms. The rows of a and b are read in whole vectors."""
    cdef int64_t vectors = whole_vectors(m.columns) // LANES
    if vectors == 8:
        skipping_rows(m[0], upcoming, 8)
    elif vectors == 7:
        skipping_rows(m[0], upcoming, 7)
    elif vectors == 6:
        skipping_rows(m[0], upcoming, 6)
    elif vectors == 5:
        skipping_rows(m[0], upcoming, 5)
    else:
        skipping_rows(m[0], upcoming, 4)


cdef void skipping_matmul(const Matmul* whole) noexcept nogil:
    """As `matmul`, for columns that repay skipping, an a of rows, and a b of an odd pitch."""
    cdef Matmul m = whole[0]
    cdef const real* upcoming
    cdef int64_t j, term, column = 0
    while column < whole.columns:
        m.columns, m.c = panel_columns(whole.columns - column), whole.c + column
        for j in range((whole.terms - 1) // MASK_TERMS + 1):
            term = j * MASK_TERMS
            m.terms, m.add = min(<int64_t>MASK_TERMS, whole.terms - term), whole.add or term > 0
            m.a, m.b = whole.a + term, whole.b + term * m.b_pitch + column
            upcoming = m.b + m.terms * m.b_pitch
            if term + m.terms == whole.terms:
                upcoming = whole.b + column + m.columns
            skipping_block(&m, Block(upcoming, m.b_pitch, min(whole.terms, MASK_TERMS), m.columns))
        column += m.columns


cdef inline void copy_padded(real* target, const real* source, int64_t size) noexcept nogil:
    """Fills the last vector with zeros."""
    for j in range(whole_vectors(size) // LANES):
        store(target + j * LANES, load_some(source + j * LANES, <int>min(LANES, size - j * LANES)))


cdef inline int64_t skipping_room(int64_t columns) noexcept nogil:
    return (MASK_TERMS + columns) * SKIPPING_PANEL


cdef void matmul_skipping_b(const Matmul* whole, real* room) noexcept nogil:
    """As `matmul`, but b is given transposed, and its zeros are skipped.

    It finds c's transpose, in `skipping_room` numbers, for rows of a that repay skipping.
    """
    cdef Matmul m = Matmul(
        whole.columns, 0, 0, NULL, whole.b_pitch, 1, room, SKIPPING_PANEL,
        room + skipping_room(0), SKIPPING_PANEL, False,
    )
    cdef const real* a
    cdef Block upcoming
    cdef int64_t j, k, term, row = 0
    while row < whole.rows:
        m.columns = panel_columns(whole.rows - row)
        for j in range((whole.terms - 1) // MASK_TERMS + 1):
            term = j * MASK_TERMS
            m.terms, m.add = min(<int64_t>MASK_TERMS, whole.terms - term), term > 0
            m.a, a = whole.b + term, whole.a + row * whole.by_row + term * whole.by_term
            if whole.by_term == 1:
                transpose(a, whole.by_row, m.columns, room, SKIPPING_PANEL, m.terms)
                upcoming = Block(a + m.terms, whole.by_row, m.columns, m.terms)
            else:
                for k in range(m.terms):
                    copy_padded(room + k * SKIPPING_PANEL, a + k * whole.by_term, m.columns)
                upcoming = Block(a + m.terms * whole.by_term, whole.by_term, m.terms, m.columns)
            skipping_block(&m, upcoming)
        transpose(m.c, m.c_pitch, m.rows, whole.c + row * whole.c_pitch, whole.c_pitch, m.columns)
        row += m.columns
