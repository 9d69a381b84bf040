# The two products of scattered rows with a small matrix, blocked to stay in registers.
#
# The `_block` functions are inlined with constant sizes, which unrolls their inner loops.

cdef enum:
    DOT_ROWS = 4
    DOT_OUTPUTS = 3 + 2 * (<int>REGISTERS == 32)
    COMBINE_OUTPUTS = 6
    COMBINE_VECTORS = 2 + 2 * (<int>REGISTERS == 32)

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

cdef struct Terms:  # of the sums that `combine` takes
    int64_t stride  # between the scores of two rows
    bint add        # the matrix's former value is the first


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


cdef inline real dense_dot(const real* a, const real* b, int64_t size) noexcept nogil:
    """For one short row, where setting up `dots` would take longer than the product."""
    cdef vector even = splat(0), odd = splat(0)  # two sums, so that neither waits for the other
    cdef int64_t at = 0
    cdef int count
    while at + 2 * LANES <= size:
        even = multiply_add(load(a + at), load(b + at), even)
        odd = multiply_add(load(a + at + LANES), load(b + at + LANES), odd)
        at += 2 * LANES
    while at < size:
        count = min(<int64_t>LANES, size - at)
        odd = multiply_add(load_part(a + at, count), load_part(b + at, count), odd)
        at += count
    return sum_lanes(multiply_add(even, splat(1), odd))


cdef inline void dot_columns(
    vector* sums, const real** rows, int count, const real* matrix, int64_t pitch, int outputs,
    int64_t column, int lanes,
) noexcept nogil:
    cdef vector weights[DOT_OUTPUTS]
    cdef vector values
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
    cdef int i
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
    const Product* p, Terms terms, int64_t output, int outputs, int64_t column, int vectors,
    int lanes,
) noexcept nogil:
    """The last of the vectors has so many `lanes`."""
    cdef vector sums[COMBINE_OUTPUTS * COMBINE_VECTORS]
    cdef vector values[COMBINE_VECTORS]
    cdef int used[COMBINE_VECTORS]
    cdef vector factor
    cdef real* matrix = p.matrix + output * p.pitch + column
    cdef const real* scores = p.scores + output * p.stride
    cdef bint prefetches = output == 0 and p.upcoming != NULL
    cdef int64_t i, pitch = p.pitch, stride = p.stride
    for v in range(vectors):
        used[v] = lanes if v == vectors - 1 else LANES
    for k in range(outputs):
        for v in range(vectors):
            sums[k * vectors + v] = (
                load_some(matrix + k * pitch + v * LANES, used[v]) if terms.add else splat(0)
            )
    for i in range(p.count):
        if prefetches and i & 1:
            for v in range(vectors):
                prefetch(p.upcoming[i] + column + v * LANES)
            if column + vectors * LANES >= p.width:
                prefetch_end(p.upcoming[i], p.width)
        for v in range(vectors):
            values[v] = load_some(p.rows[i] + column + v * LANES, used[v])
        for k in range(outputs):
            factor = splat(scores[k * stride + i * terms.stride])
            for v in range(vectors):
                sums[k * vectors + v] = multiply_add(factor, values[v], sums[k * vectors + v])
    for k in range(outputs):
        for v in range(vectors):
            store_some(matrix + k * pitch + v * LANES, sums[k * vectors + v], used[v])


cdef inline void combine_columns(
    const Product* p, Terms terms, int64_t column, int vectors, int lanes
) noexcept nogil:
    cdef int64_t output = 0
    while output + COMBINE_OUTPUTS <= p.outputs:
        combine_block(p, terms, output, COMBINE_OUTPUTS, column, vectors, lanes)
        output += COMBINE_OUTPUTS
    if output + 4 <= p.outputs:
        combine_block(p, terms, output, 4, column, vectors, lanes)
        output += 4
    if output + 2 <= p.outputs:
        combine_block(p, terms, output, 2, column, vectors, lanes)
        output += 2
    if output < p.outputs:
        combine_block(p, terms, output, 1, column, vectors, lanes)


cdef inline void combine_terms(const Product* p, Terms terms) noexcept nogil:
    cdef int64_t column = 0
    while column + COMBINE_VECTORS * LANES <= p.width:
        combine_columns(p, terms, column, COMBINE_VECTORS, LANES)
        column += COMBINE_VECTORS * LANES
    if COMBINE_VECTORS > 2 and column + 2 * LANES <= p.width:
        combine_columns(p, terms, column, 2, LANES)
        column += 2 * LANES
    if column + LANES < p.width:
        combine_columns(p, terms, column, 2, <int>(p.width - column - LANES))
    elif column < p.width:
        combine_columns(p, terms, column, 1, <int>(p.width - column))


cdef void combine(const Product* p, bint add) noexcept nogil:
    """matrix[k] = Σᵢ scores[k, i] rows[i], plus its former value if `add`."""
    combine_terms(p, Terms(1, add))
