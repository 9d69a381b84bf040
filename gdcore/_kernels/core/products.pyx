# The two products of scattered rows with a small matrix, blocked to stay in registers.
#
# The `_block` functions are inlined with constant sizes, which unrolls their inner loops.

cdef enum:
    DOT_ROWS = 4
    DOT_OUTPUTS = 3 + 2 * (<int>REGISTERS == 32)
    COMBINE_OUTPUTS = 5
    COMBINE_VECTORS = 2 + 2 * (<int>REGISTERS == 32)
    COMBINE_ROWS = (1 << 14) // (COMBINE_VECTORS * sizeof(vector))  # half of a first-level cache
    LONE_VECTORS = 8  # one output alone needs more sums under way, or each waits for the last
    LINE_VECTORS = <int>CACHE_LINE // sizeof(vector)

cdef struct Product:
    const real** rows
    int64_t count, width
    real* matrix  # `outputs` rows of `width`, `pitch` apart
    int64_t outputs, pitch
    real* scores  # of output k and row i, at k * stride + i
    int64_t stride
    # `count` rows to prefetch, or null. `dots` takes the even ones and `combine` the odd ones:
    # spread through both loops, the prefetches keep the memory busy and never fill its queue.
    const real** upcoming


cdef inline int64_t whole_vectors(int64_t size) noexcept nogil:
    return (size + LANES - 1) // LANES * LANES


cdef inline void prefetch_end(const real* row, int64_t width) noexcept nogil:
    """The end of the row's last vector: a load waits even for the lanes that it leaves out."""
    prefetch(<const void*>(<uintptr_t>row + whole_vectors(width) * sizeof(real) - 1))


cdef inline vector load_some(const real* source, int lanes) noexcept nogil:
    return load(source) if lanes == LANES else load_part(source, lanes)


cdef inline void store_some(real* target, vector values, int lanes) noexcept nogil:
    if lanes == LANES:
        store(target, values)
    else:
        store_part(target, values, lanes)


cdef inline void dot_columns(
    vector* sums, const real** rows, int count, const real* matrix, int64_t pitch, int outputs,
    int64_t column, int lanes,
) noexcept nogil:
    cdef vector weights[DOT_OUTPUTS]
    cdef vector values
    cdef int i, k
    for k in range(outputs):
        weights[k] = load_some(matrix + k * pitch + column, lanes)
    for i in range(count):
        values = load_some(rows[i] + column, lanes)
        for k in range(outputs):
            sums[k * DOT_ROWS + i] = multiply_add(values, weights[k], sums[k * DOT_ROWS + i])


cdef inline void dot_block(
    const Product* p, int64_t row, int count, int64_t output, int outputs
) noexcept nogil:
    cdef vector sums[DOT_OUTPUTS * DOT_ROWS]
    cdef const real* rows[DOT_ROWS]
    cdef const real* upcoming[DOT_ROWS]
    cdef const real* matrix = p.matrix + output * p.pitch
    cdef real* scores = p.scores + output * p.stride + row
    cdef int64_t column = 0, width = p.width, pitch = p.pitch
    cdef int i, k
    for i in range(count):
        rows[i] = p.rows[row + i]
        for k in range(outputs):
            sums[k * DOT_ROWS + i] = splat(0)
    if p.upcoming and output == 0:
        for i in range((count + 1) // 2):
            upcoming[i] = p.upcoming[row + 2 * i]
        while column + LANES <= width:
            for i in range((count + 1) // 2):
                prefetch(upcoming[i] + column)
            dot_columns(sums, rows, count, matrix, pitch, outputs, column, LANES)
            column += LANES
        for i in range((count + 1) // 2):
            prefetch(upcoming[i] + min(column, width - 1))
            prefetch_end(upcoming[i], width)
    while column + LANES <= width:
        dot_columns(sums, rows, count, matrix, pitch, outputs, column, LANES)
        column += LANES
    if column < width:
        dot_columns(sums, rows, count, matrix, pitch, outputs, column, <int>(width - column))
    for k in range(outputs):
        i = k * DOT_ROWS
        if count == DOT_ROWS:
            sum_four(scores + k * p.stride, sums[i], sums[i + 1], sums[i + 2], sums[i + 3])
        else:
            scores[k * p.stride] = sum_lanes(sums[i])


cdef inline void dot_rows(const Product* p, int64_t row, int count) noexcept nogil:
    cdef int64_t output = 0
    while output + DOT_OUTPUTS <= p.outputs:
        dot_block(p, row, count, output, DOT_OUTPUTS)
        output += DOT_OUTPUTS
    while output + 2 <= p.outputs:
        dot_block(p, row, count, output, 2)
        output += 2
    if output < p.outputs:
        dot_block(p, row, count, output, 1)


cdef void dots(const Product* p) noexcept nogil:
    """scores[k, i] = matrix[k] · rows[i]"""
    cdef int64_t row = 0
    while row + DOT_ROWS <= p.count:
        dot_rows(p, row, DOT_ROWS)
        row += DOT_ROWS
    while row < p.count:
        dot_rows(p, row, 1)
        row += 1


cdef inline void combine_block(
    const Product* p, bint add, int64_t output, int outputs, int64_t column, int vectors, int lanes
) noexcept nogil:
    cdef vector sums[COMBINE_OUTPUTS * COMBINE_VECTORS]
    cdef vector values[COMBINE_VECTORS]
    cdef vector factor
    cdef real* matrix = p.matrix + output * p.pitch + column
    cdef const real* scores = p.scores + output * p.stride
    cdef bint prefetches = output == 0 and p.upcoming != NULL
    cdef int64_t i, pitch = p.pitch, stride = p.stride
    cdef int k, v
    for k in range(outputs):
        for v in range(vectors):
            sums[k * vectors + v] = (
                load_some(matrix + k * pitch + v * LANES, lanes) if add else splat(0)
            )
    for i in range(p.count):
        if prefetches and i & 1:
            for v in range(vectors):
                prefetch(p.upcoming[i] + column + v * LANES)
            if column + vectors * LANES >= p.width:
                prefetch_end(p.upcoming[i], p.width)
        for v in range(vectors):
            values[v] = load_some(p.rows[i] + column + v * LANES, lanes)
        for k in range(outputs):
            factor = splat(scores[k * stride + i])
            for v in range(vectors):
                sums[k * vectors + v] = multiply_add(factor, values[v], sums[k * vectors + v])
    for k in range(outputs):
        for v in range(vectors):
            store_some(matrix + k * pitch + v * LANES, sums[k * vectors + v], lanes)


cdef inline void combine_columns(
    const Product* p, bint add, int64_t column, int vectors, int lanes
) noexcept nogil:
    cdef int64_t output = 0
    while output + COMBINE_OUTPUTS <= p.outputs:
        combine_block(p, add, output, COMBINE_OUTPUTS, column, vectors, lanes)
        output += COMBINE_OUTPUTS
    while output + 2 <= p.outputs:
        combine_block(p, add, output, 2, column, vectors, lanes)
        output += 2
    if output < p.outputs:
        combine_block(p, add, output, 1, column, vectors, lanes)


cdef inline void combine_panel(const Product* p, bint add, int64_t column) noexcept nogil:
    """Takes the rows in blocks, which stay in the cache while all the outputs go over them."""
    cdef Product part = p[0]
    cdef int64_t block, first
    for block in range((p.count - 1) // COMBINE_ROWS + 1):
        first = block * COMBINE_ROWS
        part.count = min(<int64_t>COMBINE_ROWS, p.count - first)
        part.rows, part.scores = p.rows + first, p.scores + first
        if p.upcoming:
            part.upcoming = p.upcoming + first
        combine_columns(&part, add or block > 0, column, COMBINE_VECTORS, LANES)


cdef inline void combine_lone_block(
    const Product* p, bint add, int64_t column, int64_t end, int vectors
) noexcept nogil:
    """Vectors that would pass `end` stop there. Where they overlap, they store the same sums."""
    cdef vector sums[LONE_VECTORS]
    cdef int64_t places[LONE_VECTORS]
    cdef vector factor
    cdef const real* row
    cdef int64_t i
    cdef int v
    for v in range(vectors):
        places[v] = min(column + v * LANES, end - LANES)
        sums[v] = load(p.matrix + places[v]) if add else splat(0)
    for i in range(p.count):
        if p.upcoming and i & 1:
            for v in range((vectors - 1) // LINE_VECTORS + 1):
                prefetch(p.upcoming[i] + places[v * LINE_VECTORS])
            if end == p.width:
                prefetch_end(p.upcoming[i], p.width)
        row, factor = p.rows[i], splat(p.scores[i])
        for v in range(vectors):
            sums[v] = multiply_add(factor, load(row + places[v]), sums[v])
    for v in range(vectors):
        store(p.matrix + places[v], sums[v])


cdef void combine_lone(const Product* p, bint add) noexcept nogil:
    """`combine` for one output. The last block has at least a vector of columns to itself."""
    cdef int64_t column = 0, whole = LONE_VECTORS * LANES, half = whole // 2
    while p.width - column >= whole + LANES:
        combine_lone_block(p, add, column, column + whole, LONE_VECTORS)
        column += whole
    if p.width - column > whole:
        combine_lone_block(p, add, column, column + half, LONE_VECTORS // 2)
        column += half
    if p.width - column > half:
        combine_lone_block(p, add, column, p.width, LONE_VECTORS)
    else:
        combine_lone_block(p, add, column, p.width, LONE_VECTORS // 2)


cdef void combine(const Product* p, bint add) noexcept nogil:
    """matrix[k] = Σᵢ scores[k, i] rows[i], plus its former value if `add`."""
    cdef int64_t column = 0
    if p.outputs == 1 and p.width > LANES:
        combine_lone(p, add)
        return
    while column + COMBINE_VECTORS * LANES <= p.width:
        combine_panel(p, add, column)
        column += COMBINE_VECTORS * LANES
    if COMBINE_VECTORS > 2 and column + 2 * LANES <= p.width:
        combine_columns(p, add, column, 2, LANES)
        column += 2 * LANES
    if column + LANES <= p.width:
        combine_columns(p, add, column, 1, LANES)
        column += LANES
    if column < p.width:
        combine_columns(p, add, column, 1, <int>(p.width - column))
