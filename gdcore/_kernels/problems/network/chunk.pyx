# A chunk is some rows of a batch, with the workspace for their forward and backward passes.
#
# The units of all the layers are numbered consecutively. A "line" is a unit's array with an entry
# for each row, so that products and activations vectorize across the rows.
#
# A team shares a layer by its units. No sum is split between members, so the bits do not depend on
# their number, and each unit's weights and state stay in the cache of one core.

cdef enum:
    CHUNK_TILES = 16
    CHUNK_ROWS = CHUNK_TILES * <int>TILE

cdef struct Layer:
    int64_t inputs, units
    int64_t weights  # where they begin in x, as (units, inputs)
    int64_t first    # the number of its first unit
    const real* coefs
    const real* biases  # null for a linear model without an intercept
    int64_t most_parts, grain  # its parts begin on multiples of so many units
    int64_t block_units  # whose gradient is found at once, and used while it is in the cache
    # Its inputs may be held both as lines and as rows, if transposing costs less than it saves.
    real* input_lines  # null if the first layer takes rows
    real* input_rows   # null if the gradient takes lines, or X's own sparse rows
    int64_t row_pitch
    bint skips_inputs, skips_deltas  # their zeros, in its forward pass and in its gradient
    real* delta_rows  # unless null, the layer before it skips their zeros too
    int64_t delta_pitch

cdef struct Chunk:
    # What changes from step to step
    Batch batch
    int64_t start, count  # in the batch
    Descent descent

    const Network* network
    Layer* layers
    int threads
    int64_t capacity  # in rows
    int64_t pitch     # of the lines
    real* outputs
    real* gates   # the slopes of the activations
    real* deltas  # the slopes of the loss
    const real** lines  # of the outputs
    real* ones
    char* scratch  # for each part
    int64_t scratch_bytes
    bint packs  # the rows of X are copied as dense ones

    real* gradient
    const Run* run  # null outside training, which turns dropout off
    const Parameters* stepped  # unless null, the descent takes the weights' gradient as it is found
    bint adds  # to the gradient, which is otherwise overwritten
    double values[CHUNK_TILES]  # each tile's loss
    uint32_t row_keys[CHUNK_ROWS]

cdef struct LayerPart:  # one member's units
    const Layer* layer
    int64_t part, parts
    int64_t first, count  # within the layer
    real* scratch

ctypedef void (*LayerTask)(Chunk* chunk, const LayerPart* units) noexcept nogil

cdef struct LayerPhase:
    LayerTask task
    Chunk* chunk
    const Layer* layer
    int64_t parts, size, grain


cdef inline int64_t layer_size(const Network* network, int64_t i) noexcept nogil:
    """As `sizes[i]`, which a linear model lacks."""
    if network.sizes:
        return network.sizes[i]
    return network.targets.outputs if i else network.matrix.width


cdef inline int64_t unit_count(const Network* network) noexcept nogil:
    cdef int64_t i, units = 0
    for i in range(network.depth):
        units += layer_size(network, i + 1)
    return units


cdef inline const Layer* output_layer(const Chunk* chunk) noexcept nogil:
    return chunk.layers + chunk.network.depth - 1


cdef inline int64_t line_of(const Chunk* chunk, const LayerPart* units) noexcept nogil:
    """Where the first of the units has its line."""
    return (units.layer.first + units.first) * chunk.pitch


cdef inline void reclaim(const Chunk* chunk, const LayerPart* units, real* lines) noexcept nogil:
    """Takes back the first of the units' lines, which other members have read, to write them."""
    cdef int64_t size = units.count * chunk.pitch * sizeof(real)
    if units.parts > 1:
        prefetch_to_write(lines + line_of(chunk, units), min(size, <int64_t>TILE_BYTES))


cdef void point_at_layers(Chunk* chunk, const real* x) noexcept nogil:
    cdef const Problem* problem = &chunk.network.problem
    for i in range(chunk.network.depth):
        chunk.layers[i].coefs = x + chunk.layers[i].weights
        if problem.size > problem.penalty.count:
            chunk.layers[i].biases = x + problem.penalty.count + chunk.layers[i].first


cdef inline Row chunk_row(const Chunk* chunk, int64_t i) noexcept nogil:
    return row_at(&chunk.network.matrix, &chunk.batch, chunk.start + i)


cdef inline bint weightless(const Chunk* chunk, int64_t i) noexcept nogil:
    """A row of zero weight is read as zeros, since its own values might overflow."""
    cdef const real* weights = <const real*>chunk.network.targets.weights
    return weights != NULL and weights[batch_row(&chunk.batch, chunk.start + i)] == 0


cdef void run_layer_part(void* context, int64_t part) noexcept nogil:
    cdef LayerPhase phase = (<const LayerPhase*>context)[0]
    cdef int64_t first = part_start(phase.size, part, phase.parts, phase.grain)
    cdef int64_t last = part_start(phase.size, part + 1, phase.parts, phase.grain)
    cdef real* scratch = <real*>(phase.chunk.scratch + part * phase.chunk.scratch_bytes)
    cdef LayerPart units = LayerPart(phase.layer, part, phase.parts, first, last - first, scratch)
    phase.task(phase.chunk, &units)


cdef inline void share_out(
    LayerTask task, Chunk* chunk, const Layer* layer, int64_t size, int64_t grain, int64_t most
) noexcept nogil:
    """Runs the task on up to `most` parts of `size` things, which need not be the layer's units."""
    cdef int64_t parts = part_count(min(most, (size + grain - 1) // grain), chunk.threads)
    cdef LayerPhase phase = LayerPhase(task, chunk, layer, parts, size, grain)
    each_part(run_layer_part, &phase, parts)


cdef void by_units(LayerTask task, Chunk* chunk, const Layer* layer) noexcept nogil:
    share_out(task, chunk, layer, layer.units, layer.grain, layer.most_parts)


cdef void add_to_gradient(
    const Chunk* chunk, int64_t first, int64_t size, const real* found
) noexcept nogil:
    cdef real* gradient = chunk.gradient + first
    if chunk.adds:
        for j in range(size):
            gradient[j] += found[j]
    else:
        memcpy(gradient, found, size * sizeof(real))


cdef void deliver(const Chunk* chunk, int64_t first, int64_t size, real* found) noexcept nogil:
    """Passes on the gradient of `size` weights, to their update or to the whole gradient."""
    if chunk.stepped:
        descend(&chunk.descent, chunk.stepped, first, first + size, found)
    else:
        add_to_gradient(chunk, first, size, found)
