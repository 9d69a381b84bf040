# A first layer on rows of X that are packed as dense ones, and standardized if it asks for that.

cdef enum:
    # Rows are prefetched while others are packed: so many of them, and more if they are short.
    PACKED_AHEAD = 4
    BYTES_AHEAD = 1 << 12


cdef inline void copy_row(
    const Chunk* chunk, int64_t i, int64_t first, int64_t last, real* packed
) noexcept nogil:
    """Copies columns first to last of the chunk's row i."""
    cdef const real* shift = <const real*>chunk.network.shift
    cdef const real* scale = <const real*>chunk.network.scale
    cdef Row row = chunk_row(chunk, i)
    cdef bint is_sparse = chunk.network.matrix.starts != NULL
    cdef const real* values = <const real*>packed if is_sparse else row.values
    if is_sparse or weightless(chunk, i):
        memset(packed + first, 0, (last - first) * sizeof(real))
    if weightless(chunk, i):
        return
    if is_sparse:
        for j in range(count_below(row, first), count_below(row, last)):
            packed[column_of(row, j)] = row.values[j]
    if scale:
        for j in range(first, last):
            packed[j] = (values[j] - shift[j]) * scale[j]
    elif not is_sparse:
        memcpy(packed + first, values + first, (last - first) * sizeof(real))


cdef void pack_columns(Chunk* chunk, const LayerPart* columns) noexcept nogil:
    cdef const Layer* layer = columns.layer
    cdef int64_t i, group, first = columns.first, last = first + columns.count
    cdef int64_t size = columns.count * sizeof(real)
    cdef int64_t ahead = PACKED_AHEAD + BYTES_AHEAD // (size + CACHE_LINE)
    for group in range(whole_vectors(chunk.count) // LANES):
        for i in range(group * LANES, min((group + 1) * LANES, chunk.count)):
            if not chunk.network.matrix.starts:
                prefetch_all(chunk_row(chunk, i + ahead).values + first, size)
            copy_row(chunk, i, first, last, layer.input_rows + i * layer.row_pitch)
        if layer.input_lines:
            transpose(
                layer.input_rows + group * LANES * layer.row_pitch + first, layer.row_pitch, LANES,
                layer.input_lines + first * chunk.pitch + group * LANES, chunk.pitch, columns.count,
            )


cdef void forward_rows(const Chunk* chunk, const LayerPart* units) noexcept nogil:
    """For a layer that does not repay making lines."""
    cdef const Layer* layer = units.layer
    cdef const real* rows[CHUNK_ROWS]
    cdef Product p = Product(
        &rows[0], chunk.count, layer.inputs, <real*>layer.coefs + units.first * layer.inputs,
        units.count, layer.inputs, chunk.outputs + line_of(chunk, units), chunk.pitch, NULL,
    )
    for i in range(chunk.count):
        rows[i] = layer.input_rows + i * layer.row_pitch
    dots(&p)
