# A tile's rows of a dense or CSR matrix, against coefficients of shape (outputs, width).

cdef enum:
    TILE_BYTES = 1 << 14  # half of a first-level cache

ctypedef fused index_t:
    int32_t
    int64_t


cdef inline int64_t row_start(const Matrix* matrix, int64_t row) noexcept nogil:
    if matrix.wide:
        return (<const int64_t*>matrix.starts)[row]
    return (<const int32_t*>matrix.starts)[row]


cdef inline int64_t column_at(const Matrix* matrix, int64_t position) noexcept nogil:
    if matrix.wide:
        return (<const int64_t*>matrix.columns)[position]
    return (<const int32_t*>matrix.columns)[position]


cdef inline int64_t row_entries(const Matrix* matrix) noexcept nogil:
    """The mean number of stored values in a row, and at least 1."""
    if matrix.starts:
        return row_start(matrix, matrix.rows) // matrix.rows + 1
    return max(matrix.width, 1)


cdef int64_t tile_rows(const Matrix* matrix, int64_t outputs) noexcept nogil:
    """With one output the rows are read twice in quick succession, so they should stay in cache.
    With several, the coefficients are the larger traffic, and a full tile spreads it."""
    if outputs > 1:
        return TILE
    cdef int64_t rows = TILE_BYTES // (row_entries(matrix) * <int64_t>sizeof(real))
    return max(<int64_t>DOT_ROWS, min(<int64_t>TILE, rows // DOT_ROWS * DOT_ROWS))


cdef inline void point_at_rows(
    const Matrix* matrix, const int64_t* rows, int64_t count, const real** pointers
) noexcept nogil:
    cdef const real* values = <const real*>matrix.values
    cdef int64_t i, width = matrix.width
    for i in range(count):
        pointers[i] = values + rows[i] * width


cdef inline Product dense_product(
    const Matrix* matrix, const Tile* tile, const real** pointers, const real* coef,
    int64_t outputs, const real* scores,
) noexcept nogil:
    """`pointers` is room for the tile's rows and its upcoming ones."""
    point_at_rows(matrix, tile.rows, tile.count, pointers)
    point_at_rows(matrix, tile.upcoming, tile.count, pointers + TILE)
    return Product(
        pointers, tile.count, matrix.width, <real*>coef, outputs, matrix.width, <real*>scores,
        TILE, pointers + TILE,
    )


cdef inline real sparse_dot(
    const index_t* columns, const real* values, int64_t count, const real* coef
) noexcept nogil:
    cdef real sums[4]
    cdef int64_t block, i
    for i in range(4):
        sums[i] = 0
    for block in range(count // 4):
        for i in range(4):
            sums[i] = fma(values[4 * block + i], coef[columns[4 * block + i]], sums[i])
    for i in range(count // 4 * 4, count):
        sums[0] = fma(values[i], coef[columns[i]], sums[0])
    return (sums[0] + sums[1]) + (sums[2] + sums[3])


cdef inline void sparse_add(
    const index_t* columns, const real* values, int64_t count, real factor, real* out
) noexcept nogil:
    """The columns differ, so four entries can be read before any is written. The prefetches keep
    the memory busy through this loop, whose own row is already in cache."""
    cdef real sums[4]
    cdef int64_t block, i
    for block in range(count // 4):
        prefetch(<const void*>(<uintptr_t>(values + 4 * block) + TILE_BYTES))
        prefetch(<const void*>(<uintptr_t>(columns + 4 * block) + TILE_BYTES // 2))
        for i in range(4):
            sums[i] = fma(factor, values[4 * block + i], out[columns[4 * block + i]])
        for i in range(4):
            out[columns[4 * block + i]] = sums[i]
    for i in range(count // 4 * 4, count):
        out[columns[i]] = fma(factor, values[i], out[columns[i]])


cdef inline void prefetch_row(
    const index_t* starts, int64_t row, const void* array, int64_t itemsize
) noexcept nogil:
    """The beginning of a row: the processor follows a longer one by itself."""
    cdef int64_t count = min(starts[row + 1] - starts[row], 256)
    prefetch_all(<const char*>array + starts[row] * itemsize, count * itemsize)


cdef void score_sparse(
    const Matrix* matrix, const index_t* columns, const Tile* tile, const real* coef,
    int64_t outputs, real* scores,
) noexcept nogil:
    cdef const index_t* starts = <const index_t*>matrix.starts
    cdef const real* values = <const real*>matrix.values
    cdef int64_t i, k, first, count
    for i in range(tile.count):
        if tile.shuffled:
            prefetch_row(starts, tile.upcoming[i], columns, sizeof(index_t))
        first = starts[tile.rows[i]]
        count = starts[tile.rows[i] + 1] - first
        for k in range(outputs):
            scores[k * TILE + i] = sparse_dot(
                columns + first, values + first, count, coef + k * matrix.width
            )


cdef void spread_sparse(
    const Matrix* matrix, const index_t* columns, const Tile* tile, const real* slopes,
    int64_t outputs, real* out,
) noexcept nogil:
    cdef const index_t* starts = <const index_t*>matrix.starts
    cdef const real* values = <const real*>matrix.values
    cdef int64_t i, j, k, first, count
    cdef real* target
    cdef real slope
    for i in range(tile.count):
        if tile.shuffled:
            prefetch_row(starts, tile.upcoming[i], values, sizeof(real))
        first = starts[tile.rows[i]]
        count = starts[tile.rows[i] + 1] - first
        for k in range(outputs):
            slope, target = slopes[k * TILE + i], out + k * matrix.width
            if slope and not tile.shuffled:
                sparse_add(columns + first, values + first, count, slope, target)
            elif slope:
                for j in range(first, first + count):
                    target[columns[j]] = fma(slope, values[j], target[columns[j]])


cdef void score_tile(
    const Matrix* matrix, const Tile* tile, const real* coef, int64_t outputs, real* scores
) noexcept nogil:
    """scores[k, i] = coef[k] · row i"""
    cdef const real* pointers[2 * TILE]
    cdef Product product
    if not matrix.starts:
        product = dense_product(matrix, tile, pointers, coef, outputs, scores)
        dots(&product)
    elif matrix.wide:
        score_sparse(matrix, <const int64_t*>matrix.columns, tile, coef, outputs, scores)
    else:
        score_sparse(matrix, <const int32_t*>matrix.columns, tile, coef, outputs, scores)


cdef void spread_tile(
    const Matrix* matrix, const Tile* tile, const real* slopes, int64_t outputs, real* out, bint add
) noexcept nogil:
    """out[k] = Σᵢ slopes[k, i] · row i, plus its former value if `add`."""
    cdef const real* pointers[2 * TILE]
    cdef Product product
    if not matrix.starts:
        product = dense_product(matrix, tile, pointers, out, outputs, slopes)
        combine(&product, add)
        return
    if not add:
        memset(out, 0, outputs * matrix.width * sizeof(real))
    if matrix.wide:
        spread_sparse(matrix, <const int64_t*>matrix.columns, tile, slopes, outputs, out)
    else:
        spread_sparse(matrix, <const int32_t*>matrix.columns, tile, slopes, outputs, out)
