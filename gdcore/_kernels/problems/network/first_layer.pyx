# The two products of a network's first layer with the rows of X, standardized if it asks for that.
#
# Each share packs the rows for itself: that costs less than reading them from another core's cache.

cdef enum:
    PREFETCH_BYTES = 12 * CACHE_LINE  # at a time; more would fill the queue, and stall


cdef inline bint weightless(const Chunk* chunk, int64_t i) noexcept nogil:
    """A row of zero weight is read as zeros, since its own values might overflow."""
    cdef const real* weights = <const real*>chunk.network.targets.weights
    return weights != NULL and weights[batch_row(chunk.batch, chunk.start + i)] == 0


cdef void copy_row(const Chunk* chunk, int64_t i, real* packed) noexcept nogil:
    cdef const Matrix* matrix = &chunk.network.matrix
    cdef const real* shift = <const real*>chunk.network.shift
    cdef const real* scale = <const real*>chunk.network.scale
    cdef const real* values = <const real*>matrix.values
    cdef int64_t j, width = matrix.width, row = batch_row(chunk.batch, chunk.start + i)
    if weightless(chunk, i):
        memset(packed, 0, width * sizeof(real))
    elif matrix.starts:
        memset(packed, 0, width * sizeof(real))
        for j in range(row_start(matrix, row), row_start(matrix, row + 1)):
            packed[column_at(matrix, j)] = values[j]
        if scale:
            for j in range(width):
                packed[j] = (packed[j] - shift[j]) * scale[j]
    elif scale:
        for j in range(width):
            packed[j] = (values[row * width + j] - shift[j]) * scale[j]
    else:
        memcpy(packed, values + row * width, width * sizeof(real))


cdef void prefetch_slice(
    const Chunk* chunk, int64_t first, int64_t offset, int64_t size
) noexcept nogil:
    """Some bytes of each row in the group that starts at row `first` of the chunk."""
    cdef const Matrix* matrix = &chunk.network.matrix
    cdef int64_t position, row_bytes = matrix.width * sizeof(real)
    if matrix.starts:
        return
    first += chunk.start
    for position in range(first, min(first + DOT_ROWS, chunk.batch.known)):
        prefetch_all(
            <const char*>matrix.values + batch_row(chunk.batch, position) * row_bytes + offset,
            min(size, row_bytes - offset),
        )


cdef void forward_packed(const Chunk* chunk, const UnitShare* units) noexcept nogil:
    """Packs a group of rows, and takes it through all the units while the next one is fetched."""
    cdef int64_t width = units.layer.inputs, row_bytes = width * sizeof(real)
    cdef int64_t wanted = DOT_ROWS * row_bytes // PREFETCH_BYTES + 1
    cdef int64_t slice_units = ((units.count - 1) // (DOT_OUTPUTS * wanted) + 1) * DOT_OUTPUTS
    cdef int64_t slices = (units.count - 1) // slice_units + 1
    cdef int64_t slice_bytes = whole_lines(row_bytes // slices + 1)
    cdef const real* rows[DOT_ROWS]
    cdef Product p = Product(&rows[0], 0, width, NULL, 0, width, NULL, chunk.pitch, NULL)
    cdef real* packed = input_rows(units)
    cdef int64_t i, s, first = 0
    while first < chunk.count:
        p.count = min(<int64_t>DOT_ROWS, chunk.count - first)
        for i in range(p.count):
            copy_row(chunk, first + i, packed)
            rows[i] = packed
            packed += units.layer.row_pitch
        for s in range(slices):
            prefetch_slice(chunk, first + 2 * DOT_ROWS, s * slice_bytes, slice_bytes)
            p.matrix = <real*>units.weights + s * slice_units * width
            p.scores = units.outputs + s * slice_units * chunk.pitch + first
            p.outputs = min(slice_units, units.count - s * slice_units)
            dots(&p)
        first += p.count


cdef const real* pack_lines(const Chunk* chunk, const UnitShare* units) noexcept nogil:
    """Packs narrow rows, and returns them as lines."""
    cdef const Layer* layer = units.layer
    cdef real* lines = layer.input_lines + units.share * multiple_of_4(layer.inputs) * chunk.pitch
    cdef int64_t i
    for i in range(chunk.count):
        if i % DOT_ROWS == 0:
            prefetch_slice(chunk, i + chunk.count, 0, layer.inputs * sizeof(real))
        copy_row(chunk, i, input_rows(units) + i * layer.row_pitch)
    transpose(input_rows(units), layer.row_pitch, chunk.count, lines, chunk.pitch, layer.inputs)
    return lines


cdef void forward_sparse(const Chunk* chunk, const UnitShare* units) noexcept nogil:
    """Centred rows would be dense, so the weights are standardized in their place."""
    cdef const Network* network = chunk.network
    cdef const real* scale = <const real*>network.scale
    cdef const real* shift = <const real*>network.shift
    cdef int64_t i, j, t, u, width = units.layer.inputs
    cdef real* scaled = input_rows(units)
    cdef real at_shift = 0
    cdef Product centring = Product(&shift, 1, width, scaled, 1, width, &at_shift, 1, NULL)
    cdef const real* weights
    cdef real* line
    for u in range(units.count):
        weights, line = units.weights + u * width, units.outputs + u * chunk.pitch
        if scale:
            for j in range(width):
                scaled[j] = weights[j] * scale[j]
            dots(&centring)
            weights = scaled
        for t in range(tile_count(chunk)):
            score_tile(&network.matrix, &chunk.tiles[t], weights, 1, line + t * TILE)
        for i in range(chunk.count):
            line[i] = <real>0 if weightless(chunk, i) else line[i] - at_shift


cdef void sparse_weight_gradient(const Chunk* chunk, const UnitShare* units) noexcept nogil:
    cdef const Network* network = chunk.network
    cdef const real* scale = <const real*>network.scale
    cdef const real* shift = <const real*>network.shift
    cdef int64_t j, t, u, width = units.layer.inputs
    cdef real* gradient
    cdef const real* line
    cdef real total
    for u in range(units.count):
        gradient, line = units.gradient + u * width, units.deltas + u * chunk.pitch
        for t in range(tile_count(chunk)):
            tile_gradient(&network.matrix, &chunk.tiles[t], line + t * TILE, 1, gradient, t > 0)
        if scale:
            total = <real>add_up(itself, line, chunk.count, 1)
            for j in range(width):
                gradient[j] = fma(-total, shift[j], gradient[j]) * scale[j]
