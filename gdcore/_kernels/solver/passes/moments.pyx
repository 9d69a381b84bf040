# Weighted sums of the shifted rows and of their squares: by column, and by row.

cdef inline real moment_factor(const Pass* p, int64_t k, int64_t row) noexcept nogil:
    cdef real weight = weight_of(p.rows, row)
    if p.request.kind == MOMENTS or weight == 0:
        return weight
    return weight * own_curvature(p.rows, p.outputs > 1, k, row)


cdef inline vector times(vector a, vector b) noexcept nogil:
    return multiply_add(a, b, splat(0))


cdef inline void add_column_moments(
    const real** rows, const real* factors, int64_t count, const real* shift, int64_t column,
    int lanes, real* first, real* second,
) noexcept nogil:
    """For one vector of columns. Even and odd rows have separate sums, which overlap in time."""
    cdef vector origin = times(load_some(shift + column, lanes), splat(-1))
    cdef vector sums[4]
    cdef vector entry, term
    cdef int64_t i
    cdef int half
    sums[0], sums[1] = load_some(first + column, lanes), load_some(second + column, lanes)
    sums[2] = sums[3] = splat(0)
    for i in range(count // 2):
        for half in range(2):
            prefetch(<const void*>(<uintptr_t>(rows[2 * i + half] + column) + TILE_BYTES))
            entry = multiply_add(load_some(rows[2 * i + half] + column, lanes), splat(1), origin)
            term = times(entry, splat(factors[2 * i + half]))
            sums[2 * half] = multiply_add(term, splat(1), sums[2 * half])
            sums[2 * half + 1] = multiply_add(term, entry, sums[2 * half + 1])
    store_part(first + column, multiply_add(sums[2], splat(1), sums[0]), lanes)
    store_part(second + column, multiply_add(sums[3], splat(1), sums[1]), lanes)


cdef void dense_moments_task(const Pass* p, Slice span, real* out, void* scratch) noexcept nogil:
    cdef int64_t i, k, count, kept, column, width = p.rows.matrix.width, first = span.first
    cdef const real* rows[TILE + 1]
    cdef real factors[TILE + 1]
    cdef real* sums
    cdef RowTile view
    while first < span.last:
        count = min(tile_rows(&p.rows.matrix, 1), span.last - first)
        read_tile(p.rows, first, count, &view, <real*>scratch)
        for k in range(p.sets):
            sums, kept = out + 2 * k * (width + 1), 0
            for i in range(count):  # a row without weight may hold values whose squares overflow
                rows[kept] = <const real*>view.matrix.values + view.tile.rows[i] * width
                factors[kept] = moment_factor(p, k, first + i)
                kept += factors[kept] != 0
            sums[width] += add_up(itself, factors, kept, 1)
            sums[2 * width + 1] = sums[width]
            rows[kept], factors[kept] = p.shift, 0  # makes an odd count even
            column = 0
            while column + LANES <= width:
                add_column_moments(
                    rows, factors, kept + 1, p.shift, column, LANES, sums, sums + width + 1
                )
                column += LANES
            if column < width:
                add_column_moments(
                    rows, factors, kept + 1, p.shift, column, <int>(width - column), sums,
                    sums + width + 1,
                )
        first += count


cdef void sparse_moments_task(const Pass* p, Slice span, real* out, void* scratch) noexcept nogil:
    """`out` is (sets, width + 1, 2), so that a column's two sums share a cache line."""
    cdef Entries entries = open_entries(p, scratch)
    cdef int64_t j, k, row
    cdef real factor, term
    cdef real* sums
    for row in range(span.first, span.last):
        list_entries(p, row, &entries)
        for k in range(p.sets):
            factor = moment_factor(p, k, row)
            for j in range(entries.count if factor else 0):
                sums = out + 2 * (k * (p.rows.matrix.width + 1) + entries.columns[j])
                term = factor * entries.values[j]
                sums[0], sums[1] = sums[0] + term, sums[1] + term * entries.values[j]


cdef Status sum_moments(Job* job, Pass* p, double* out) noexcept nogil:
    cdef const RowBlock* rows = p.rows
    cdef int64_t j, k, length = rows.matrix.width + 1
    cdef int64_t cost = 2 * p.sets * (reading_cost(rows) + p.shifted_count)
    if not rows.matrix.starts:
        return sum_all(job, dense_moments_task, p, cost, widening_room(rows, 1), out)
    cdef double* pairs = new_vector(job, p.request.size)
    if not pairs:
        return NO_MEMORY
    cdef Status status = sum_all(job, sparse_moments_task, p, cost, 2 * most_entries(p), pairs)
    for k in range(p.sets):
        for j in range(length):
            out[2 * k * length + j] = pairs[2 * (k * length + j)]
            out[(2 * k + 1) * length + j] = pairs[2 * (k * length + j) + 1]
    return status


cdef inline real row_length(const Pass* p, int64_t row, Entries* entries) noexcept nogil:
    """Sums the request's scale times the square of each entry of the shifted row."""
    cdef const double* scale = p.request.scale
    read_row(p, row, entries)
    multiply_each(<double*>entries.values, <double*>entries.values, entries.count)
    if p.rows.matrix.starts:
        return row_dot(Row(entries.values, entries.columns, entries.count, True), <real*>scale)
    return dot(<double*>entries.values, scale, entries.count)


cdef void lengths_task(const Pass* p, Slice span, real* out, void* scratch) noexcept nogil:
    """Fills the block's `lengths`. A row without weight has none."""
    cdef Entries entries = open_entries(p, scratch)
    cdef int64_t row
    for row in range(span.first, span.last):
        p.rows.lengths[row] = row_length(p, row, &entries) if weight_of(p.rows, row) else 0
