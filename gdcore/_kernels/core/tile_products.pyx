# A tile's rows of a dense or CSR matrix, against coefficients of shape (outputs, width).

cdef enum:
    TILE_BYTES = 1 << 14  # half of a first-level cache
    SHORT_ROW = 32        # entries, on average
    SHORT_ROW_STEP = 16   # entries of a short row that get its slope without a branch


cdef int64_t tile_rows(const Matrix* matrix, int64_t outputs) noexcept nogil:
    """With one output the rows are read twice in quick succession, so they should stay in cache.
    With several, the coefficients are the larger traffic, and a full tile spreads it."""
    if outputs > 1:
        return TILE
    cdef int64_t rows = TILE_BYTES // (row_entries(matrix) * <int64_t>sizeof(real))
    return max(<int64_t>DOT_ROWS, min(<int64_t>TILE, rows // DOT_ROWS * DOT_ROWS))


cdef inline void point_at_rows(
    const Matrix* matrix, const int64_t* rows, int64_t count, int64_t column, const real** pointers
) noexcept nogil:
    cdef const real* values = <const real*>matrix.values + column
    cdef int64_t i, width = matrix.width
    for i in range(count):
        pointers[i] = values + rows[i] * width


cdef inline Product dense_product(
    const Matrix* matrix, const Tile* tile, const real** pointers, const real* coef,
    int64_t outputs, const real* scores,
) noexcept nogil:
    """`pointers` is room for the tile's rows and its upcoming ones."""
    point_at_rows(matrix, tile.rows, tile.count, 0, pointers)
    point_at_rows(matrix, tile.upcoming, tile.count, 0, pointers + TILE)
    return Product(
        pointers, tile.count, matrix.width, <real*>coef, outputs, matrix.width, <real*>scores,
        TILE, pointers + TILE,
    )


cdef inline bint has_short_rows(const Matrix* matrix, const Tile* tile) noexcept nogil:
    """Whether sparse rows lie end to end, and are so short that the mispredicted ends of unrolled
    loops would cost more than the arithmetic."""
    cdef int64_t first = tile.rows[0], last = first + tile.count
    return tile.consecutive and stored_rows(matrix, first, last).count <= SHORT_ROW * tile.count


cdef void score_short_rows(
    Matrix matrix, const Tile* tile, const real* coef, real* scores
) noexcept nogil:
    cdef int64_t i, j, first = tile.rows[0]
    cdef real total
    for i in range(tile.count):
        total = 0
        for j in range(row_start(&matrix, first + i), row_start(&matrix, first + i + 1)):
            total = fma((<const real*>matrix.values)[j], coef[column_at(&matrix, j)], total)
        scores[i] = total


cdef void short_rows_gradient(
    Matrix matrix, const Tile* tile, const real* slopes, real* out
) noexcept nogil:
    """Gives each entry its row's slope, and then takes all the entries in one loop."""
    cdef real factors[SHORT_ROW * TILE + SHORT_ROW_STEP]
    cdef int64_t i, j, v, first = tile.rows[0], start = row_start(&matrix, first)
    cdef Row entries = stored_rows(&matrix, first, first + tile.count)
    for i in range(tile.count):
        j = row_start(&matrix, first + i) - start
        while j < row_start(&matrix, first + i + 1) - start:  # the next row overwrites the excess
            for v in range(SHORT_ROW_STEP // LANES):
                store(factors + j + v * LANES, splat(slopes[i]))
            j += SHORT_ROW_STEP
    for j in range(entries.count):
        out[column_of(entries, j)] = fma(factors[j], entries.values[j], out[column_of(entries, j)])


cdef void score_tile(
    const Matrix* matrix, const Tile* tile, const real* coef, int64_t outputs, real* scores
) noexcept nogil:
    """scores[k, i] = coef[k] · row i"""
    cdef const real* pointers[2 * TILE]
    cdef Product product
    cdef int64_t i, k, width = matrix.width
    if not matrix.starts:
        product = dense_product(matrix, tile, pointers, coef, outputs, scores)
        dots(&product)
    elif has_short_rows(matrix, tile):
        for k in range(outputs):
            score_short_rows(matrix[0], tile, coef + k * width, scores + k * TILE)
    else:
        for i in range(tile.count):
            if not tile.consecutive:
                prefetch_row_columns(stored_row(matrix, tile.upcoming[i]))
                prefetch_row_values(stored_row(matrix, tile.upcoming[i]))
            for k in range(outputs):
                scores[k * TILE + i] = row_dot(stored_row(matrix, tile.rows[i]), coef + k * width)


cdef void tile_gradient(
    const Matrix* matrix, const Tile* tile, const real* slopes, int64_t outputs, real* out, bint add
) noexcept nogil:
    """out[k] = Σᵢ slopes[k, i] · row i, plus its former value if `add`."""
    cdef const real* pointers[2 * TILE]
    cdef Product product
    cdef int64_t i, k, width = matrix.width
    if not matrix.starts:
        product = dense_product(matrix, tile, pointers, out, outputs, slopes)
        combine(&product, add)
        return
    if not add:
        memset(out, 0, outputs * width * sizeof(real))
    for k in range(outputs):
        if has_short_rows(matrix, tile):
            short_rows_gradient(matrix[0], tile, slopes + k * TILE, out + k * width)
        else:
            for i in range(tile.count):
                row_add(stored_row(matrix, tile.rows[i]), slopes[k * TILE + i], out + k * width)
