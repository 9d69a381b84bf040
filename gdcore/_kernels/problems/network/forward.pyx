# The forward pass of a chunk, a layer at a time, and its loss.

cdef enum:
    LEAST_LOSS_WORK = 1 << 15  # multiplications, to repay a member's part of the rows


cdef void weigh_lines(
    const Chunk* chunk, const LayerPart* units, int64_t row, int64_t rows
) noexcept nogil:
    """The units' weighted sums of their inputs, for some of the chunk's rows."""
    cdef const Layer* layer = units.layer
    cdef Matmul m = Matmul(
        units.count, whole_vectors(rows), layer.inputs,
        layer.coefs + units.first * layer.inputs, layer.inputs, 1,
        layer.input_lines + row, chunk.pitch,
        chunk.outputs + line_of(chunk, units) + row, chunk.pitch, False,
    )
    if layer.skips_inputs and repays_skipping(units.count):
        m.columns, m.b, m.b_pitch = rows, layer.input_rows, layer.row_pitch
        matmul_skipping_b(&m, units.scratch)
    else:
        matmul(&m)


cdef void forward_units(Chunk* chunk, const LayerPart* units) noexcept nogil:
    cdef const Layer* layer = units.layer
    cdef const Layer* following = layer + 1
    reclaim(chunk, units, chunk.outputs)
    if layer.input_lines:
        weigh_lines(chunk, units, 0, chunk.count)
    elif chunk.packs:
        forward_rows(chunk, units)
    else:
        forward_sparse(chunk, units)
    if layer == output_layer(chunk):
        return
    activate(chunk, units)
    if following.skips_inputs or (chunk.gradient and following.input_rows):
        transpose(
            chunk.outputs + line_of(chunk, units), chunk.pitch, units.count,
            following.input_rows + units.first, following.row_pitch, chunk.count,
        )


cdef inline bint is_shared_by_rows(const Layer* last) noexcept nogil:
    """An output layer of few units is, since each member would otherwise read all its inputs."""
    return last.first and not last.input_rows


cdef void score_rows(Chunk* chunk, const LayerPart* rows) noexcept nogil:
    """Finds the loss of some whole tiles, and the deltas of the output layer."""
    cdef const Layer* last = rows.layer
    cdef LayerPart units = LayerPart(last, 0, 1, 0, last.units, rows.scratch)
    cdef real* scores = rows.scratch
    cdef real bias, scale = <real>1 / <real>chunk.batch.count
    cdef int64_t count, place
    cdef Tile tile
    if is_shared_by_rows(last):
        weigh_lines(chunk, &units, rows.first, rows.count)
    for t in range(rows.first // TILE, (rows.first + rows.count - 1) // TILE + 1):
        place, count = last.first * chunk.pitch + t * TILE, min(TILE, chunk.count - t * TILE)
        cut_tile(&tile, &chunk.batch, chunk.start + t * TILE, count, chunk.count)
        for k in range(last.units):
            bias = last.biases[k] if last.biases else <real>0
            for i in range(count):
                scores[k * TILE + i] = chunk.outputs[place + k * chunk.pitch + i] + bias
        chunk.values[t] = tile_loss(&chunk.network.targets, &tile, scores, scale)
        for k in range(last.units):
            for i in range(whole_vectors(count) // LANES):
                store(
                    chunk.deltas + place + k * chunk.pitch + i * LANES,
                    load(scores + k * TILE + i * LANES),
                )


cdef void forward_layers(Chunk* chunk, int64_t depth) noexcept nogil:
    """Fills the lines of the first `depth` layers. The output layer's lack its biases."""
    cdef const Layer* first = chunk.layers
    if uses_dropout(chunk):
        draw_row_keys(chunk)
    if chunk.packs:
        share_out(pack_columns, chunk, first, first.inputs, LINE_REALS, first.most_parts)
    for i in range(depth):
        by_units(forward_units, chunk, &chunk.layers[i])


cdef double forward(Chunk* chunk) noexcept nogil:
    """Returns the chunk's weighted loss."""
    cdef const Layer* last = output_layer(chunk)
    cdef int64_t i, cost = last.units * (LOSS_COST + last.inputs * is_shared_by_rows(last))
    cdef double value = 0
    forward_layers(chunk, chunk.network.depth - is_shared_by_rows(last))
    share_out(score_rows, chunk, last, chunk.count, TILE, chunk.count * cost // LEAST_LOSS_WORK)
    for i in range((chunk.count - 1) // TILE + 1):
        value += chunk.values[i]
    return value
