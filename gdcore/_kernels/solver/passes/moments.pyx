# Weighted sums of the shifted rows and of their squares: by column, and by row.

cdef inline real moment_factor(const Pass* p, int64_t k, int64_t row) noexcept nogil:
    cdef real weight = weight_of(p.rows, row)
    if p.request.kind == MOMENTS or weight == 0:
        return weight
    return weight * own_curvature(p.rows, k, row)


cdef inline void add_column_moments(
    const Pass* p, const Slice* s, const real* factors, int64_t column, int lanes, real* first
) noexcept nogil:
    """For one vector of a dense tile's columns. The squares' sums follow the `first` moments."""
    cdef real* second = first + p.rows.matrix.width + 1
    cdef vector sums = splat(0), squares = splat(0), shift = load_some(p.shift + column, lanes)
    cdef vector entry, term
    for i in range(s.count):
        prefetch(<const void*>(<uintptr_t>(dense_row(s, i) + column) + TILE_BYTES))
        entry = multiply_add(shift, splat(-1), load_some(dense_row(s, i) + column, lanes))
        # The factor comes first: a row without weight may hold values whose squares overflow.
        term = multiply_add(entry, splat(factors[i]), splat(0))
        sums, squares = multiply_add(term, splat(1), sums), multiply_add(term, entry, squares)
    sums = multiply_add(sums, splat(1), load_some(first + column, lanes))
    squares = multiply_add(squares, splat(1), load_some(second + column, lanes))
    store_some(first + column, sums, lanes)
    store_some(second + column, squares, lanes)


cdef void dense_moments_task(const Pass* p, Slice* s, real* out) noexcept nogil:
    cdef int64_t i, k, width = p.rows.matrix.width
    cdef real factors[TILE]
    read_tile(p.rows, s)
    for k in range(p.sets):
        for i in range(s.count):
            factors[i] = moment_factor(p, k, s.first + i)
        for i in range(width // LANES):
            add_column_moments(p, s, factors, i * LANES, LANES, out)
        if width % LANES:
            add_column_moments(p, s, factors, width - width % LANES, width % LANES, out)
        out[width] += tile_sum(factors, s.count)
        out[2 * width + 1] = out[width]
        out += 2 * (width + 1)


cdef void sparse_moments_task(const Pass* p, Slice* s, real* out) noexcept nogil:
    cdef int64_t j, k, row, length = p.rows.matrix.width + 1
    cdef real factor, value
    cdef real* sums
    for row in range(s.first, s.first + s.count):
        list_entries(p, row, &s.entries)
        for k in range(p.sets):
            factor = moment_factor(p, k, row)
            for j in range(s.entries.count if factor else 0):
                sums, value = out + 2 * k * length + s.entries.columns[j], s.entries.values[j]
                sums[0] += factor * value
                sums[length] += factor * value * value


cdef Status sum_moments(Pass* p, double* out) noexcept nogil:
    cdef PassTask task = sparse_moments_task if p.rows.matrix.starts else dense_moments_task
    p.sets = p.outputs if p.request.kind == DIAGONAL else 1
    return sum_all(p, task, 2 * p.sets * (reading_cost(p) // p.outputs + p.shifted_count), out)


cdef real row_length(const Pass* p, int64_t row, Entries* entries) noexcept nogil:
    """Sums the squares of a shifted row, times the request's `scale`. Without that, its 1 is left
    out."""
    cdef const double* scale = p.request.scale
    cdef double* values = <double*>entries.values
    read_row(p, row, entries)
    if not scale:
        return dot(values, values, entries.count - 1)
    multiply_each(values, values, entries.count)
    cdef Row squares = Row(entries.values, NULL, entries.count, True)
    if p.rows.matrix.starts:
        squares.columns = entries.columns
    return row_dot(squares, <const real*>scale)


cdef void lengths_task(const Pass* p, Slice* s, real* out) noexcept nogil:
    """Fills the block's `lengths`. A row without weight has none."""
    for row in range(s.first, s.first + s.count):
        p.rows.lengths[row] = row_length(p, row, &s.entries) if weight_of(p.rows, row) else 0
