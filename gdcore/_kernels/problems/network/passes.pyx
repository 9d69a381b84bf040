# The forward and backward passes of a chunk, a layer at a time.
#
# Threads share a layer by its units. No sum is split between them, so the bits do not depend on
# their number, and each unit's weights and state stay in the cache of one core.

ctypedef void (*LayerTask)(
    const Chunk* chunk, const UnitShare* units, const void* argument
) noexcept nogil

cdef struct LayerJob:
    LayerTask task
    const Chunk* chunk
    const Layer* layer
    const void* argument


cdef void run_share(void* context, int64_t share) noexcept nogil:
    cdef const LayerJob* job = <const LayerJob*>context
    cdef UnitShare units = share_of(job.chunk, job.layer, share)
    job.task(job.chunk, &units, job.argument)


cdef void run_layer(
    LayerTask task, const Chunk* chunk, int64_t layer, const void* argument
) noexcept nogil:
    cdef LayerJob job = LayerJob(task, chunk, &chunk.layers[layer], argument)
    if job.layer.shares == 1:
        run_share(&job, 0)
    else:
        parallel(run_share, &job, job.layer.shares, chunk.threads)


cdef void forward_units(const Chunk* chunk, const UnitShare* units, const void* _) noexcept nogil:
    cdef const Layer* layer = units.layer
    cdef Matmul m = Matmul(
        units.weights, layer.inputs, 1, layer.input_lines, units.outputs, layer.inputs,
        units.count, chunk.pitch,
    )
    if layer.input_lines:
        if not layer.first:
            m.source = pack_lines(chunk, units)
        matmul(&m, chunk.count, False)
    elif chunk.packs:
        forward_packed(chunk, units)
    else:
        forward_sparse(chunk, units)
    activate(chunk, units)


cdef double chunk_loss(const Chunk* chunk) noexcept nogil:
    """Returns the chunk's weighted loss, and sets the deltas of the last layer."""
    cdef const Layer* last = &chunk.layers[chunk.network.depth - 1]
    cdef const Tile* tile
    cdef double value = 0
    cdef int64_t k, t, place
    for t in range(tile_count(chunk)):
        tile = &chunk.tiles[t]
        place = last.first * chunk.pitch + t * TILE
        for k in range(last.units):
            memcpy(
                chunk.scores + k * TILE, chunk.outputs + place + k * chunk.pitch,
                tile.count * sizeof(real),
            )
        value += tile_loss(&chunk.network.targets, tile, chunk.scores, chunk.scale)
        for k in range(last.units):
            memcpy(
                chunk.deltas + place + k * chunk.pitch, chunk.scores + k * TILE,
                tile.count * sizeof(real),
            )
    return value


cdef double forward(Chunk* chunk) noexcept nogil:
    cdef int64_t layer
    if uses_dropout(chunk):
        draw_row_keys(chunk)
    for layer in range(chunk.network.depth):
        run_layer(forward_units, chunk, layer, NULL)
    return chunk_loss(chunk)


cdef void backward_deltas(const Chunk* chunk, const UnitShare* units, const void* _) noexcept nogil:
    """Backpropagates the next layer's deltas. The output layer has them from the loss."""
    cdef const Layer* following = units.layer + 1
    if is_output_layer(chunk, units.layer):
        return
    cdef Matmul m = Matmul(
        chunk.x + following.weights + units.first - units.layer.first, 1, following.inputs,
        chunk.deltas + following.first * chunk.pitch, units.deltas, following.units, units.count,
        chunk.pitch,
    )
    matmul(&m, chunk.count, True)


cdef void weight_gradient(const Chunk* chunk, const UnitShare* units) noexcept nogil:
    cdef const Layer* layer = units.layer
    cdef const real* rows[CHUNK_ROWS]
    cdef int64_t i
    if layer.first:
        transpose(
            layer.input_lines, chunk.pitch, layer.inputs,
            input_rows(units), layer.row_pitch, chunk.count,
        )
    for i in range(chunk.count):
        rows[i] = input_rows(units) + i * layer.row_pitch
    cdef Product p = Product(
        &rows[0], chunk.count, layer.inputs, units.gradient, units.count, layer.inputs,
        units.deltas, chunk.pitch, NULL,
    )
    if (
        SKIPPING_PAYS
        and chunk.network.activation == RELU
        and not is_output_layer(chunk, layer)
        and layer.inputs >= LEAST_ACTIVE_VECTORS * LANES
    ):
        combine_active(&p, layer.row_pitch)
    else:
        combine(&p, False)


cdef void backward_units(const Chunk* chunk, const UnitShare* units, const void* _) noexcept nogil:
    cdef const Layer* layer = units.layer
    cdef real* biases = chunk.gradient + chunk.network.problem.penalty.count + units.first
    cdef Product p = Product(
        <const real**>&chunk.ones, 1, chunk.count, units.deltas, units.count, chunk.pitch,
        biases, 1, NULL,
    )
    backward_deltas(chunk, units, NULL)
    dots(&p)
    if not layer.input_rows:
        p.rows, p.count = chunk.lines + layer.first - layer.inputs, layer.inputs
        p.scores, p.stride = units.gradient, layer.inputs
        dots(&p)
    elif layer.first or chunk.packs:
        weight_gradient(chunk, units)
    else:
        sparse_weight_gradient(chunk, units)


cdef void backward(const Chunk* chunk, LayerTask task) noexcept nogil:
    cdef int64_t layer
    for layer in reversed(range(chunk.network.depth)):
        run_layer(task, chunk, layer, NULL)
