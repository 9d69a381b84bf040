# The rows of a dense or CSR matrix, and a row's two products with a vector.
#
# A loop over a `Row` serves both widths of index. Only the two products repay a copy for each.

cdef enum:
    MOST_PREFETCHED = 1024  # entries of a row; the processor follows a longer one by itself
    # Rows of a batch by which each prefetch leads, since it must read what the one before fetched
    STARTS_AHEAD = 24
    ENTRIES_AHEAD = 12

ctypedef fused index_t:
    int32_t
    int64_t

ctypedef fused stored_t:  # the solver reads float32 too, though it computes in float64
    float
    double

cdef struct Row:  # consecutive entries of a matrix
    const real* values
    const void* columns  # null if it is dense
    int64_t count
    bint wide


cdef inline int64_t index_at(const void* indices, bint wide, int64_t i) noexcept nogil:
    return (<const int64_t*>indices)[i] if wide else (<const int32_t*>indices)[i]


cdef inline const void* index_address(const void* indices, bint wide, int64_t i) noexcept nogil:
    return <const int32_t*>indices + (2 * i if wide else i)


cdef inline int64_t row_start(const Matrix* matrix, int64_t row) noexcept nogil:
    return index_at(matrix.starts, matrix.wide, row)


cdef inline int64_t column_at(const Matrix* matrix, int64_t position) noexcept nogil:
    return index_at(matrix.columns, matrix.wide, position)


cdef inline int64_t column_of(Row row, int64_t j) noexcept nogil:
    return index_at(row.columns, row.wide, j)


cdef inline int64_t row_entries(const Matrix* matrix) noexcept nogil:
    """The mean number of stored values in a row, and at least 1."""
    if matrix.starts:
        return row_start(matrix, matrix.rows) // matrix.rows + 1
    return max(matrix.width, 1)


cdef inline Row sparse_slice(Row row, int64_t first, int64_t last) noexcept nogil:
    cdef const void* columns = index_address(row.columns, row.wide, first)
    return Row(row.values + first, columns, last - first, row.wide)


cdef inline Row stored_rows(const Matrix* matrix, int64_t first, int64_t last) noexcept nogil:
    """The entries of rows first to last, end to end."""
    cdef const real* values = <const real*>matrix.values
    if not matrix.starts:
        return Row(values + first * matrix.width, NULL, (last - first) * matrix.width, False)
    cdef Row entries = Row(values, matrix.columns, 0, matrix.wide)
    return sparse_slice(entries, row_start(matrix, first), row_start(matrix, last))


cdef inline Row stored_row(const Matrix* matrix, int64_t row) noexcept nogil:
    return stored_rows(matrix, row, row + 1)


cdef inline Row row_at(const Matrix* matrix, const Batch* batch, int64_t i) noexcept nogil:
    """The batch's row i, which may lie beyond it, or else the last that is known."""
    return stored_row(matrix, batch_row(batch, min(i, batch.known - 1)))


cdef inline Row upcoming_row(const Matrix* matrix, const Batch* batch, int64_t i) noexcept nogil:
    """The one to prefetch while the batch's row i is read. It fetches where a later one starts."""
    if matrix.starts and i + STARTS_AHEAD < batch.known:
        prefetch(index_address(matrix.starts, matrix.wide, batch_row(batch, i + STARTS_AHEAD)))
    return row_at(matrix, batch, i + ENTRIES_AHEAD)


cdef inline void prefetch_row_values(Row row) noexcept nogil:
    prefetch_all(row.values, min(row.count, MOST_PREFETCHED) * sizeof(real))


cdef inline void prefetch_row_columns(Row row) noexcept nogil:
    if row.columns:
        prefetch_all(row.columns, min(row.count, MOST_PREFETCHED) * (8 if row.wide else 4))


cdef inline int64_t count_below(Row row, int64_t column) noexcept nogil:
    """The entries before a column, by a binary search with no branch on what it finds."""
    cdef int64_t half, below = 0, count = row.count
    while count > 1:
        half = count // 2
        below += half * (column_of(row, below + half - 1) < column)
        count -= half
    return below + (count > 0 and column_of(row, below) < column)


cdef inline real sparse_dot(Row row, const index_t* columns, const real* coef) noexcept nogil:
    cdef real sums[4]
    for i in range(4):
        sums[i] = 0
    for block in range(row.count // 4):
        for i in range(4):
            sums[i] = fma(row.values[4 * block + i], coef[columns[4 * block + i]], sums[i])
    for i in range(row.count // 4 * 4, row.count):
        sums[0] = fma(row.values[i], coef[columns[i]], sums[0])
    return (sums[0] + sums[1]) + (sums[2] + sums[3])


cdef inline real row_dot(Row row, const real* coef) noexcept nogil:
    if not row.columns:
        return dense_dot(row.values, coef, row.count)
    if row.wide:
        return sparse_dot(row, <const int64_t*>row.columns, coef)
    return sparse_dot(row, <const int32_t*>row.columns, coef)


cdef inline void sparse_add(Row row, const index_t* columns, real factor, real* out) noexcept nogil:
    """The columns differ, so four entries can be read before any is written."""
    cdef real sums[4]
    cdef int64_t places[4]
    for block in range(row.count // 4):
        for i in range(4):
            places[i] = columns[4 * block + i]
            sums[i] = fma(factor, row.values[4 * block + i], out[places[i]])
        for i in range(4):
            out[places[i]] = sums[i]
    for i in range(row.count // 4 * 4, row.count):
        out[columns[i]] = fma(factor, row.values[i], out[columns[i]])


cdef inline void row_add(Row row, real factor, real* out) noexcept nogil:
    """Adds factor · row."""
    if not factor:
        return
    if not row.columns:
        for j in range(row.count):
            out[j] = fma(factor, row.values[j], out[j])
    elif row.wide:
        sparse_add(row, <const int64_t*>row.columns, factor, out)
    else:
        sparse_add(row, <const int32_t*>row.columns, factor, out)
