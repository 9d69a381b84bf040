# The rows of X as a network's first layer takes them, standardized if it asks for that: packed as
# dense rows and lines, or left sparse.

cdef enum:
    PACKED_AHEAD = 4  # rows that are prefetched while others are packed
    MOST_PREFETCHED = (1 << 17) // sizeof(real)  # of the next chunk's values, by one member
    PREFETCHED_AT_ONCE = 12 * LINE_REALS  # more would fill the queue, and stall


cdef inline bint weightless(const Chunk* chunk, int64_t i) noexcept nogil:
    """A row of zero weight is read as zeros, since its own values might overflow."""
    cdef const real* weights = <const real*>chunk.network.targets.weights
    return weights != NULL and weights[batch_row(&chunk.batch, chunk.start + i)] == 0


cdef inline void copy_row(
    const Chunk* chunk, int64_t i, int64_t first, int64_t last, real* packed
) noexcept nogil:
    """Copies columns first to last of the chunk's row i."""
    cdef const Matrix* matrix = &chunk.network.matrix
    cdef const real* shift = <const real*>chunk.network.shift
    cdef const real* scale = <const real*>chunk.network.scale
    cdef const real* values = <const real*>matrix.values
    cdef int64_t j, row = batch_row(&chunk.batch, chunk.start + i)
    if weightless(chunk, i):
        memset(packed + first, 0, (last - first) * sizeof(real))
        return
    if matrix.starts:
        memset(packed + first, 0, (last - first) * sizeof(real))
        for j in range(row_start(matrix, row), row_start(matrix, row + 1)):
            if first <= column_at(matrix, j) < last:
                packed[column_at(matrix, j)] = values[j]
        values = packed
    else:
        values += row * matrix.width
    if scale:
        for j in range(first, last):
            packed[j] = (values[j] - shift[j]) * scale[j]
    elif not matrix.starts:
        memcpy(packed + first, values + first, (last - first) * sizeof(real))


cdef inline void prefetch_columns(
    const Chunk* chunk, int64_t i, int64_t first, int64_t last
) noexcept nogil:
    """Of row i of the chunk, which may lie beyond it."""
    cdef const Matrix* matrix = &chunk.network.matrix
    cdef const real* row
    if not matrix.starts and chunk.start + i < chunk.batch.known:
        row = <const real*>matrix.values + batch_row(&chunk.batch, chunk.start + i) * matrix.width
        prefetch_all(row + first, (last - first) * sizeof(real))


cdef void pack_columns(Chunk* chunk, const LayerPart* columns) noexcept nogil:
    cdef const Layer* layer = columns.layer
    cdef int64_t i, group, first = columns.first, last = first + columns.count
    cdef real* packed
    for group in range(whole_vectors(chunk.count) // LANES):
        for i in range(group * LANES, min((group + 1) * LANES, chunk.count)):
            packed = layer.input_rows + i * layer.row_pitch
            if columns.parts > 1 and i + 1 < chunk.count:
                prefetch_to_write(packed + layer.row_pitch + first, columns.count * sizeof(real))
            prefetch_columns(chunk, i + PACKED_AHEAD, first, last)
            copy_row(chunk, i, first, last, packed)
        if layer.input_lines:
            transpose(
                layer.input_rows + group * LANES * layer.row_pitch + first, layer.row_pitch, LANES,
                layer.input_lines + first * chunk.pitch + group * LANES, chunk.pitch, columns.count,
            )


cdef void pack_rows(Chunk* chunk) noexcept nogil:
    cdef const Layer* layer = chunk.layers
    share_out(pack_columns, chunk, layer, layer.inputs, LINE_REALS, layer.most_parts)


cdef void prefetch_next_chunk(
    const Chunk* chunk, const LayerPart* units, int64_t done, int64_t count
) noexcept nogil:
    """Fetches the columns that this member will pack next, a few rows for each `count` of its
    units, so that the memory is busy during their products."""
    cdef int64_t i, rows = chunk.count, width = units.layer.inputs
    cdef int64_t first = part_start(width, units.part, units.parts, LINE_REALS)
    cdef int64_t last = part_start(width, units.part + 1, units.parts, LINE_REALS)
    if rows * (last - first) <= MOST_PREFETCHED:
        for i in range(rows * done // units.count, rows * (done + count) // units.count):
            prefetch_columns(chunk, rows + i, first, last)


cdef void forward_rows(const Chunk* chunk, const LayerPart* units) noexcept nogil:
    """For a layer that does not repay making lines. Each group of rows goes through the units in
    slices, between which the member prefetches a piece of what it will pack for the next chunk."""
    cdef const Layer* layer = units.layer
    cdef int64_t low = part_start(layer.inputs, units.part, units.parts, LINE_REALS)
    cdef int64_t high = part_start(layer.inputs, units.part + 1, units.parts, LINE_REALS)
    cdef int64_t wanted = DOT_ROWS * (high - low) // PREFETCHED_AT_ONCE + 1
    cdef int64_t slice_units = ((units.count - 1) // (DOT_OUTPUTS * wanted) + 1) * DOT_OUTPUTS
    cdef int64_t slices = (units.count - 1) // slice_units + 1
    cdef int64_t i, s, unit, start, first = 0, piece = whole_vectors((high - low) // slices + 1)
    cdef const real* rows[DOT_ROWS]
    cdef Product p = Product(
        &rows[0], 0, layer.inputs, NULL, 0, layer.inputs, NULL, chunk.pitch, NULL
    )
    while first < chunk.count:
        p.count = min(<int64_t>DOT_ROWS, chunk.count - first)
        for i in range(p.count):
            rows[i] = layer.input_rows + (first + i) * layer.row_pitch
        for s in range(slices):
            start, unit = min(low + s * piece, high), units.first + s * slice_units
            for i in range(first, first + p.count):
                prefetch_columns(chunk, chunk.count + i, start, min(start + piece, high))
            p.matrix = <real*>chunk.x + unit * layer.inputs
            p.scores = chunk.outputs + unit * chunk.pitch + first
            p.outputs = min(slice_units, units.count - s * slice_units)
            dots(&p)
        first += p.count


cdef void forward_sparse(const Chunk* chunk, const LayerPart* units) noexcept nogil:
    """Centred rows would be dense, so the weights are standardized in their place."""
    cdef const Network* network = chunk.network
    cdef const real* scale = <const real*>network.scale
    cdef const real* shift = <const real*>network.shift
    cdef int64_t i, j, t, u, width = units.layer.inputs
    cdef real* scaled = units.scratch
    cdef real at_shift = 0
    cdef Product centring = Product(&shift, 1, width, scaled, 1, width, &at_shift, 1, NULL)
    cdef const real* weights
    cdef real* line
    for u in range(units.first, units.first + units.count):
        weights, line = chunk.x + u * width, chunk.outputs + u * chunk.pitch
        if scale:
            for j in range(width):
                scaled[j] = weights[j] * scale[j]
            dots(&centring)
            weights = scaled
        for t in range(tile_count(chunk)):
            score_tile(&network.matrix, &chunk.tiles[t], weights, 1, line + t * TILE)
        for i in range(chunk.count):
            line[i] = <real>0 if weightless(chunk, i) else line[i] - at_shift


cdef void sparse_unit_gradient(const Chunk* chunk, int64_t unit, real* gradient) noexcept nogil:
    cdef const Network* network = chunk.network
    cdef const real* scale = <const real*>network.scale
    cdef const real* shift = <const real*>network.shift
    cdef const real* line = chunk.deltas + unit * chunk.pitch
    cdef int64_t j, t
    cdef real total
    for t in range(tile_count(chunk)):
        tile_gradient(&network.matrix, &chunk.tiles[t], line + t * TILE, 1, gradient, t > 0)
    if scale:
        total = <real>add_up(itself, line, chunk.count, 1)
        for j in range(network.matrix.width):
            gradient[j] = fma(-total, shift[j], gradient[j]) * scale[j]
