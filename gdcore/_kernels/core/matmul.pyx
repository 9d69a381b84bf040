# The product of two matrices, as `combine` on blocks that fit the first-level cache.
#
# Each element's terms are added in their order, so its bits do not depend on the blocks, nor on how
# a caller cuts the product among threads.

cdef enum:
    PANEL = COMBINE_VECTORS * <int>LANES  # columns that are taken together
    PANEL_TERMS = (24 << 10) // (PANEL * sizeof(real))  # so that b's block stays in the first level
    LANE_BITS = (<int>LANES > 1) + (<int>LANES > 2) + (<int>LANES > 4) + (<int>LANES > 8)

cdef struct Matmul:  # c[i, j] = Σₖ a[i, k] · b[k, j], plus its former value if `add`
    int64_t rows, columns, terms
    const real* a
    int64_t by_row, by_term  # the strides of a, one of which is 1
    const real* b
    int64_t b_pitch
    real* c
    int64_t c_pitch
    bint add


cdef inline int64_t odd_pitch(int64_t size) noexcept nogil:
    """An odd number of cache lines, so that the entries of a column do not evict each other."""
    return (whole_lines(size * sizeof(real)) | CACHE_LINE) // sizeof(real)


cdef void matmul(const Matmul* m) noexcept nogil:
    cdef const real* rows[PANEL_TERMS * COMBINE_VECTORS]
    cdef int64_t k, term, column = 0
    cdef int64_t most_terms = PANEL_TERMS * max(1, PANEL // whole_vectors(m.columns))
    cdef Product p = Product(&rows[0], 0, 0, NULL, m.rows, m.c_pitch, NULL, m.by_row, NULL)
    while column < m.columns:
        p.width, p.matrix = min(<int64_t>PANEL, m.columns - column), m.c + column
        term = 0
        while term < m.terms:
            p.count, p.scores = min(most_terms, m.terms - term), <real*>m.a + term * m.by_term
            for k in range(p.count):
                rows[k] = m.b + (term + k) * m.b_pitch + column
            combine_terms(&p, Terms(m.by_term, m.add or term > 0))
            term += p.count
        column += p.width


cdef inline void transpose_square(
    const real* source, int64_t source_pitch, int sources,
    real* target, int64_t target_pitch, int targets,
) noexcept nogil:
    """Interleaving the two halves of the rows, once for each bit of their number, transposes."""
    cdef vector rows[LANES]
    cdef vector zipped[LANES]
    cdef int i
    for i in range(LANES):
        rows[i] = load_some(source + i * source_pitch, targets) if i < sources else splat(0)
    for _ in range(LANE_BITS):
        for i in range(LANES // 2):
            zipped[2 * i] = zip_low(rows[i], rows[i + LANES // 2])
            zipped[2 * i + 1] = zip_high(rows[i], rows[i + LANES // 2])
        for i in range(LANES):
            rows[i] = zipped[i]
    for i in range(LANES):
        if i < targets:
            store(target + i * target_pitch, rows[i])


cdef void transpose(
    const real* source, int64_t source_pitch, int64_t sources,
    real* target, int64_t target_pitch, int64_t targets,
) noexcept nogil:
    """From `sources` rows to `targets` rows, which it fills with zeros to whole vectors."""
    cdef int height, width
    cdef const real* square
    cdef real* image
    for i in range(whole_vectors(sources) // LANES):
        for j in range(whole_vectors(targets) // LANES):
            height, width = min(LANES, sources - i * LANES), min(LANES, targets - j * LANES)
            square = source + LANES * (i * source_pitch + j)
            image = target + LANES * (j * target_pitch + i)
            if height == width == LANES:  # the usual case, specialized by its constants
                transpose_square(square, source_pitch, LANES, image, target_pitch, LANES)
            else:
                transpose_square(square, source_pitch, height, image, target_pitch, width)
