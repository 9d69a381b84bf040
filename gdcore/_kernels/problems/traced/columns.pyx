# A pass over one fit's rows, a tile at a time, and how their data gets into registers.

cdef enum:
    DATA_AHEAD = 2 * TILE  # whose data is prefetched

cdef struct TracedPass:
    const Traced* traced
    const real* x
    int64_t fit
    Batch batch
    int64_t first  # the position in the batch from which a task's rows count
    real* entry_slopes  # for each of those rows
    bint is_inference   # it wants Pearson's sum, and the true curvature even where that is negative
    const real* basis   # unless null, slopes are wanted along these: see covariance.pyx

cdef struct TracedTile:  # a task's place among its rows, and what it has found there
    const TracedPass* p
    const Traced* traced
    real* registers
    real* seeds  # a register for each score
    real* sums   # a vector for each of the task's sums, after the registers
    int64_t first, count, last   # positions in the batch; `last` is the task's end
    int64_t first_asked, asked   # the rows that a callback has answered for
    bint differentiates, has_failed
    vector alignment  # of what follows
    real y[TILE]
    real weights[TILE]  # 0 beyond the tile's rows
    real losses[TILE]   # weighted
    real curvatures[TILE]
    real ones[TILE]


cdef TracedPass pass_of_fit(const Traced* traced, int64_t fit, const real* x) noexcept nogil:
    cdef int64_t rows = traced.problem.rows
    return TracedPass(traced, x, fit, Batch(NULL, rows, rows), 0, NULL, False, NULL)


cdef inline void read_values(
    const TracedTile* t, const stored_t* values, int64_t stride, real* out
) noexcept nogil:
    cdef const int64_t* rows = t.p.batch.rows
    cdef int64_t i, first = t.first, ahead = min(first + DATA_AHEAD, t.p.batch.known - t.count)
    if rows:
        for i in range(t.count):
            out[i] = <real>values[rows[first + i] * stride]
            prefetch_near(values + rows[ahead + i] * stride)
    elif stride == 1 and sizeof(stored_t) == sizeof(real):
        move_rows(out, values + first, t.count)
    else:
        for i in range(t.count):
            out[i] = <real>values[(first + i) * stride]


cdef void read_column(const TracedTile* t, const Column* column, real* out) noexcept nogil:
    cdef int64_t start = t.p.fit * column.by_fit
    if column.is_float32:
        read_values(t, <const float*>column.values + start, column.stride, out)
    else:
        read_values(t, <const double*>column.values + start, column.stride, out)
    pad_register(out, t.count)


cdef inline int64_t row_in_table(
    const Lookup* lookup, const Batch* batch, int64_t position
) noexcept nogil:
    """The index is the user's own array, which another thread may have changed since its check."""
    cdef int64_t row = lookup.index[batch_row(batch, position)]
    return row if <uint64_t>row < <uint64_t>lookup.rows else 0


cdef void read_lookup(const TracedTile* t, const Lookup* lookup, real* out) noexcept nogil:
    cdef const Batch* batch = &t.p.batch
    cdef const real* table = t.p.x + lookup.start
    cdef const real* entries
    cdef int64_t i, j, width = lookup.width, last = batch.known - 1
    for i in range(whole_vectors(t.count)):
        prefetch(lookup.index + batch_row(batch, min(t.first + DATA_AHEAD + i, last)))
        entries = table + row_in_table(lookup, batch, min(t.first + TILE + i, last)) * width
        prefetch_all(entries, width * sizeof(real))
        entries = table + row_in_table(lookup, batch, t.first + min(i, t.count - 1)) * width
        for j in range(width):
            out[j * TILE + i] = entries[j]
