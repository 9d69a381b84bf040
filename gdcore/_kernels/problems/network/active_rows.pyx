# The gradient of ReLU units. Each is inactive for many rows, whose zero deltas are skipped.
#
# That leaves one load for each multiplication, so the rows are cut into blocks that stay in the
# first-level cache while all the units go over them.

cdef enum:
    SKIPPING_PAYS = <int>REGISTERS == 16  # with more, the dense product's larger blocks are faster
    ACTIVE_VECTORS = 12
    LEAST_ACTIVE_VECTORS = 8  # fewer sums would not hide the latency of an addition
    ACTIVE_ROWS = 64
    ACTIVE_UNITS = 64

cdef struct Activity:  # for some units, the rows of a block in which the delta is not zero
    int64_t row_pitch
    int32_t counts[ACTIVE_UNITS]
    uint8_t rows[ACTIVE_UNITS][ACTIVE_ROWS]


cdef inline void list_active(Activity* activity, const Product* p) noexcept nogil:
    cdef const real* deltas = p.scores
    cdef int64_t i, u, count, rows = p.count, pitch = p.stride
    for u in range(p.outputs):
        count = 0
        for i in range(rows):
            activity.rows[u][count] = <uint8_t>i
            count += to_bits(deltas[u * pitch + i]) << 1 != 0
        activity.counts[u] = <int32_t>count


cdef inline void combine_active_block(
    const Product* p, const Activity* activity, bint add, int64_t column, int vectors
) noexcept nogil:
    cdef vector sums[ACTIVE_VECTORS]
    cdef vector factor
    cdef const real* start = p.rows[0] + column
    cdef int64_t pitch = activity.row_pitch
    cdef const real* row
    cdef const real* deltas
    cdef real* target
    cdef int64_t i, k, u
    cdef int v
    for u in range(p.outputs):
        target, deltas = p.matrix + u * p.pitch + column, p.scores + u * p.stride
        for v in range(vectors):
            sums[v] = load(target + v * LANES) if add else splat(0)
        for k in range(activity.counts[u]):
            i = activity.rows[u][k]
            row, factor = start + i * pitch, splat(deltas[i])
            for v in range(vectors):
                sums[v] = multiply_add(factor, load(row + v * LANES), sums[v])
        for v in range(vectors):
            store(target + v * LANES, sums[v])


cdef void combine_active_rows(const Product* p, int64_t row_pitch, bint add) noexcept nogil:
    cdef const real* rows[ACTIVE_ROWS]
    cdef Product rest = p[0]
    cdef Activity activity
    cdef int64_t i, column = 0
    activity.row_pitch = row_pitch
    list_active(&activity, p)
    while column + ACTIVE_VECTORS * LANES <= p.width:
        combine_active_block(p, &activity, add, column, ACTIVE_VECTORS)
        column += ACTIVE_VECTORS * LANES
    if column + LEAST_ACTIVE_VECTORS * LANES <= p.width:
        combine_active_block(p, &activity, add, column, LEAST_ACTIVE_VECTORS)
        column += LEAST_ACTIVE_VECTORS * LANES
    for i in range(p.count):
        rows[i] = p.rows[i] + column
    rest.rows, rest.matrix, rest.width = &rows[0], p.matrix + column, p.width - column
    combine(&rest, add)


cdef void combine_active(const Product* whole, int64_t row_pitch) noexcept nogil:
    """As `combine`, for scores that are often zero, and rows that are evenly spaced."""
    cdef Product p = whole[0]
    cdef int64_t row, unit = 0
    while unit < whole.outputs:
        p.outputs = min(<int64_t>ACTIVE_UNITS, whole.outputs - unit)
        p.matrix = whole.matrix + unit * p.pitch
        row = 0
        while row < whole.count:
            p.rows, p.count = whole.rows + row, min(<int64_t>ACTIVE_ROWS, whole.count - row)
            p.scores = whole.scores + unit * p.stride + row
            combine_active_rows(&p, row_pitch, row > 0)
            row += p.count
        unit += p.outputs
