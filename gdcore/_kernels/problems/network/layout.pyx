# The workspace of a chunk, and the way in which each layer takes its products.

cdef enum:
    LEAST_PART_WORK = 1 << 17  # multiplications in one product, to repay a member's part
    UPDATE_ROWS = 8  # a weight's update costs about as much as its products with so many rows
    PACKED_SPARSITY = 16  # up to this many columns for each stored value, dense products are faster
    TRANSPOSE_UNITS = 24  # repay transposing their inputs from lines to rows, or back
    TRANSPOSE_WIDTH = 8 * <int>LANES  # a narrower dot product mostly adds up its lanes
    CACHED_INPUTS = (1 << 19) // sizeof(real)  # that stay in the second-level cache
    BLOCK_WEIGHTS = (1 << 13) // sizeof(real)  # whose gradient stays in the first-level cache
    LEAST_BLOCK = 4  # times `COMBINE_OUTPUTS` units repay bringing their inputs there
    SKIPPING_ROWS = 64  # repay copying a block of weights, so that zeros can be skipped


cdef void open_skipping(Job* job, const Chunk* chunk, Layer* layer) noexcept nogil:
    """For a layer whose inputs are held as rows. ReLU zeroes a unit's delta with its output."""
    cdef bint repays_copies = layer.first > 0 and chunk.capacity >= SKIPPING_ROWS
    layer.skips_inputs = repays_copies and layer.inputs >= MASK_TERMS
    if layer == output_layer(chunk) or chunk.capacity < TILE or not repays_skipping(layer.inputs):
        return
    layer.skips_deltas = True
    layer.block_units = min(max(layer.block_units, MASK_TERMS), layer.units)
    if repays_copies and layer.units >= MASK_TERMS:
        layer.grain, layer.delta_pitch = LANES, odd_pitch(layer.units)
        layer.delta_rows = reserve_reals(job, chunk.capacity * layer.delta_pitch)


cdef int64_t open_layer(Job* job, const Chunk* chunk, Layer* layer) noexcept nogil:
    """Returns the numbers that a part's scratch must hold for it."""
    cdef int64_t rows = chunk.capacity, size = layer.inputs * layer.units
    cdef bint transposes = layer.units >= TRANSPOSE_UNITS
    cdef bint is_cached = rows * layer.inputs <= CACHED_INPUTS
    cdef bint is_large = rows >= TILE and (size > CACHED_INPUTS or not is_cached)
    layer.most_parts, layer.grain = max(1, size * (rows + UPDATE_ROWS) // LEAST_PART_WORK), 2
    cdef int64_t fitting = BLOCK_WEIGHTS // (COMBINE_OUTPUTS * layer.inputs + 1) + 1
    cdef int64_t block = COMBINE_OUTPUTS * max(fitting, LEAST_BLOCK * (1 if is_cached else 2))
    layer.block_units = min(block, layer.units)
    if layer.first:
        layer.input_lines = chunk.outputs + (layer.first - layer.inputs) * chunk.pitch
        if not transposes:
            return size
        layer[-1].grain = LANES  # each part of that layer transposes its own outputs
    elif not chunk.packs:
        if layer.units < LANES or rows * row_entries(&chunk.network.matrix) < layer.inputs:
            layer.block_units = 1
            return layer.inputs
        layer.block_units = LANES
        return (2 * whole_vectors(layer.inputs) + rows) * LANES  # see `SparseBlock`
    elif transposes and (is_large or layer.inputs <= TRANSPOSE_WIDTH):
        layer.input_lines = reserve_reals(job, layer.inputs * chunk.pitch)
    layer.row_pitch = odd_pitch(layer.inputs)
    layer.input_rows = reserve_reals(job, whole_vectors(rows) * layer.row_pitch)
    if chunk.network.activation == RELU:
        open_skipping(job, chunk, layer)
    return layer.block_units * layer.inputs


cdef void open_chunk(
    Job* job, Chunk* chunk, const Network* network, int64_t capacity, int threads
) noexcept nogil:
    cdef int64_t i, weights = 0, units = unit_count(network)
    cdef int64_t scratch = max(skipping_room(capacity), network.targets.outputs * TILE)
    cdef Layer* layer
    chunk.network, chunk.capacity, chunk.threads = network, capacity, threads
    chunk.pitch = odd_pitch(capacity) if capacity > TILE else whole_vectors(capacity)
    chunk.packs = row_entries(&network.matrix) * PACKED_SPARSITY >= network.matrix.width
    chunk.layers = <Layer*>reserve(job, network.depth * sizeof(Layer))
    chunk.outputs = reserve_reals(job, units * chunk.pitch)
    chunk.gates = reserve_reals(job, (units - network.targets.outputs) * chunk.pitch)
    chunk.deltas = reserve_reals(job, units * chunk.pitch)
    chunk.lines = <const real**>reserve(job, units * sizeof(real*))
    chunk.ones = reserve_reals(job, capacity)
    if job.out_of_memory:
        return
    for i in range(units):
        chunk.lines[i] = chunk.outputs + i * chunk.pitch
    for i in range(capacity):
        chunk.ones[i] = 1
    units = 0
    for i in range(network.depth):
        layer = &chunk.layers[i]
        layer.inputs, layer.units = layer_size(network, i), layer_size(network, i + 1)
        layer.weights, layer.first = weights, units
        scratch = max(scratch, layer.units, open_layer(job, chunk, layer))
        weights += layer.inputs * layer.units
        units += layer.units
    chunk.scratch_bytes = line_pairs(scratch * sizeof(real))
    chunk.scratch = <char*>reserve_uncleared(job, threads * chunk.scratch_bytes)
