# The backward pass of a chunk: the deltas of each layer, and then the gradient of its weights,
# which may go straight into their update.

cdef void find_deltas(Chunk* chunk, const LayerPart* units) noexcept nogil:
    """Backpropagates the next layer's deltas. The output layer has them from the loss."""
    if units.layer == output_layer(chunk):
        return
    cdef const Layer* following = units.layer + 1
    cdef const real* gates = chunk.gates + line_of(chunk, units)
    cdef real* deltas = chunk.deltas + line_of(chunk, units)
    cdef Matmul m = Matmul(
        units.count, whole_vectors(chunk.count), following.units,
        following.coefs + units.first, 1, following.inputs,
        chunk.deltas + following.first * chunk.pitch, chunk.pitch, deltas, chunk.pitch, False,
    )
    reclaim(chunk, units, chunk.deltas)
    if following.delta_rows and repays_skipping(units.count):
        m.columns, m.b, m.b_pitch = chunk.count, following.delta_rows, following.delta_pitch
        matmul_skipping_b(&m, units.scratch)
    else:
        matmul(&m)
    for i in range(units.count * chunk.pitch):
        deltas[i] *= gates[i]
    if units.layer.delta_rows:
        transpose(
            deltas, chunk.pitch, units.count,
            units.layer.delta_rows + units.first, units.layer.delta_pitch, chunk.count,
        )


cdef void backward_biases(Chunk* chunk, const LayerPart* units) noexcept nogil:
    """The biases share cache lines across the members, so their update is left to the leader."""
    if not units.layer.biases:
        return
    cdef int64_t first = chunk.network.problem.penalty.count + units.layer.first + units.first
    cdef Product p = Product(
        <const real**>&chunk.ones, 1, chunk.count, chunk.deltas + line_of(chunk, units),
        units.count, chunk.pitch, units.scratch, 1, NULL,
    )
    dots(&p)
    add_to_gradient(chunk, first, units.count, units.scratch)


cdef void backward_weights(Chunk* chunk, const LayerPart* units) noexcept nogil:
    cdef const Layer* layer = units.layer
    cdef int64_t unit, done = 0
    cdef Matmul m = Matmul(
        0, layer.inputs, chunk.count, NULL, chunk.pitch, 1, layer.input_rows, layer.row_pitch,
        units.scratch, layer.inputs, False,
    )
    backward_biases(chunk, units)
    if not layer.input_rows:
        backward_sparse(chunk, units)
        return
    while done < units.count:
        unit, m.rows = units.first + done, min(layer.block_units, units.count - done)
        m.a = chunk.deltas + (layer.first + unit) * chunk.pitch
        if layer.skips_deltas:
            skipping_matmul(&m)
        else:
            matmul(&m)
        deliver(chunk, layer.weights + unit * layer.inputs, m.rows * layer.inputs, units.scratch)
        done += m.rows


cdef void backward_few_units(Chunk* chunk, const LayerPart* inputs) noexcept nogil:
    """As `backward_weights` for a layer whose inputs are only lines, and is shared by them."""
    cdef const Layer* layer = inputs.layer
    cdef LayerPart units = LayerPart(layer, 0, 1, 0, layer.units, inputs.scratch)
    cdef Product p = Product(
        chunk.lines + layer.first - layer.inputs + inputs.first, inputs.count, chunk.count,
        chunk.deltas + layer.first * chunk.pitch, layer.units, chunk.pitch,
        inputs.scratch, inputs.count, NULL,
    )
    if inputs.part == 0:
        backward_biases(chunk, &units)
    dots(&p)
    for u in range(layer.units):
        deliver(
            chunk, layer.weights + u * layer.inputs + inputs.first, inputs.count,
            inputs.scratch + u * inputs.count,
        )


cdef void backward_first_layer(Chunk* chunk, const LayerPart* units) noexcept nogil:
    find_deltas(chunk, units)
    backward_weights(chunk, units)


cdef void backward(Chunk* chunk) noexcept nogil:
    """A layer's weights may change only once the deltas before it have been found."""
    cdef const Layer* layer
    for i in reversed(range(1, chunk.network.depth - 1)):
        by_units(find_deltas, chunk, &chunk.layers[i])
    by_units(backward_first_layer, chunk, chunk.layers)
    for i in range(1, chunk.network.depth):
        layer = &chunk.layers[i]
        if layer.input_rows:
            by_units(backward_weights, chunk, layer)
        else:
            share_out(backward_few_units, chunk, layer, layer.inputs, LINE_REALS, layer.most_parts)
