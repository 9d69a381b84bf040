# A first layer on sparse rows. Centred rows would be dense, so it standardizes the weights.
#
# Its units go one at a time, unless a chunk has more entries than X has columns. That repays
# transposing the weights of a vector of units, so that each entry is one operation for them all.

cdef struct SparseBlock:  # some units, and the parts of their scratch
    int64_t first, count
    real* by_unit    # a row for each, `pitch` apart
    int64_t pitch
    real* by_column  # a vector for each column of X,
    real* by_row     # and for each row of the chunk


cdef inline SparseBlock sparse_block(const LayerPart* units, int64_t done) noexcept nogil:
    cdef int64_t most = units.layer.block_units, pitch = whole_vectors(units.layer.inputs)
    return SparseBlock(
        units.first + done, min(most, units.count - done), units.scratch, pitch,
        units.scratch + most * pitch, units.scratch + 2 * most * pitch,
    )


cdef void score_block(const Chunk* chunk, SparseBlock block) noexcept nogil:
    """Fills the units' lines, by the weights in `by_unit`."""
    cdef real* lines = chunk.outputs + block.first * chunk.pitch
    cdef vector weights, even, odd  # two sums, so that neither waits for the other
    cdef Row row
    if chunk.layers.block_units == 1:
        for i in range(chunk.count):
            lines[i] = row_dot(chunk_row(chunk, i), block.by_unit)
        return
    transpose(block.by_unit, block.pitch, block.count, block.by_column, LANES, chunk.layers.inputs)
    for i in range(chunk.count):
        row, even, odd = chunk_row(chunk, i), splat(0), splat(0)
        for j in range(row.count):
            weights = load(block.by_column + column_of(row, j) * LANES)
            even, odd = odd, multiply_add(splat(row.values[j]), weights, even)
        store(block.by_row + i * LANES, multiply_add(even, splat(1), odd))
    transpose(block.by_row, LANES, chunk.count, lines, chunk.pitch, block.count)


cdef void block_gradient(const Chunk* chunk, SparseBlock block) noexcept nogil:
    """Fills `by_unit`, by the units' deltas."""
    cdef const real* lines = chunk.deltas + block.first * chunk.pitch
    cdef int64_t i, j, width = chunk.layers.inputs
    cdef vector deltas
    cdef real* sums
    cdef Row row
    if chunk.layers.block_units == 1:
        memset(block.by_unit, 0, width * sizeof(real))
        for i in range(chunk.count):
            row_add(chunk_row(chunk, i), lines[i], block.by_unit)
        return
    transpose(lines, chunk.pitch, block.count, block.by_row, LANES, chunk.count)
    memset(block.by_column, 0, width * sizeof(vector))
    for i in range(chunk.count):
        row, deltas = chunk_row(chunk, i), load(block.by_row + i * LANES)
        for j in range(row.count):
            sums = block.by_column + column_of(row, j) * LANES
            store(sums, multiply_add(splat(row.values[j]), deltas, load(sums)))
    transpose(block.by_column, LANES, width, block.by_unit, block.pitch, block.count)


cdef void forward_sparse(const Chunk* chunk, const LayerPart* units) noexcept nogil:
    cdef const real* scale = <const real*>chunk.network.scale
    cdef const real* shift = <const real*>chunk.network.shift
    cdef int64_t i, j, u, done = 0, width = units.layer.inputs
    cdef const real* weights
    cdef real* line
    cdef real at_shift = 0
    cdef SparseBlock block
    while done < units.count:
        block = sparse_block(units, done)
        weights = units.layer.coefs + block.first * width
        if not scale:
            block.by_unit, block.pitch = <real*>weights, width
        for u in range(block.count if scale else 0):
            for j in range(width):
                block.by_unit[u * block.pitch + j] = weights[u * width + j] * scale[j]
        score_block(chunk, block)
        for u in range(block.count):
            line = chunk.outputs + (block.first + u) * chunk.pitch
            if scale:
                at_shift = dense_dot(block.by_unit + u * block.pitch, shift, width)
            for i in range(chunk.count):
                line[i] = <real>0 if weightless(chunk, i) else line[i] - at_shift
        done += block.count


cdef void backward_sparse(const Chunk* chunk, const LayerPart* units) noexcept nogil:
    cdef const real* scale = <const real*>chunk.network.scale
    cdef const real* shift = <const real*>chunk.network.shift
    cdef int64_t j, u, done = 0, width = units.layer.inputs
    cdef real* gradient
    cdef real total
    cdef SparseBlock block
    while done < units.count:
        block = sparse_block(units, done)
        block_gradient(chunk, block)
        for u in range(block.first, block.first + block.count):
            gradient = block.by_unit + (u - block.first) * block.pitch
            if scale:
                total = <real>add_up(itself, chunk.deltas + u * chunk.pitch, chunk.count, 1)
                for j in range(width):
                    gradient[j] = fma(-total, shift[j], gradient[j]) * scale[j]
            deliver(chunk, u * width, width, gradient)
        done += block.count
