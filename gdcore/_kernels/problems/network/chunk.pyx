# A chunk is some rows of a batch, with the workspace for their forward and backward passes.
#
# The units of all the layers are numbered consecutively. A "line" is a unit's array with an entry
# for each row, so that products and activations vectorize across the rows. Each unit has a line of
# outputs and a line of deltas.

cdef enum:
    CHUNK_TILES = 8
    CHUNK_ROWS = CHUNK_TILES * <int>TILE
    LEAST_SHARE_WORK = 1 << 19  # multiplications in one product, to repay a thread's start
    UPDATE_ROWS = 8  # a weight's update costs about as much as its products with so many rows
    PACKED_SPARSITY = 16  # up to this many columns for each stored value, dense products are faster
    TRANSPOSE_UNITS = 24  # repay transposing their inputs from lines to rows, or back
    TRANSPOSE_WIDTH = 8 * <int>LANES  # a narrower dot product mostly adds up its lanes

cdef struct Layer:
    int64_t inputs, units
    int64_t weights  # where they begin in x, as (units, inputs)
    int64_t first    # the number of its first unit
    int64_t shares   # of its units, one for each thread
    # Its inputs may be held both as lines and as rows, if transposing costs less than it saves.
    real* input_lines  # null if the first layer takes rows
    real* input_rows   # for each share; null if the gradient takes lines
    int64_t row_pitch, share_pitch

cdef struct Chunk:
    const Network* network
    Layer* layers
    int threads
    int64_t capacity  # in rows
    int64_t pitch     # of the units' lines
    real* outputs
    real* deltas  # the activation's slope after the forward pass, the loss's after the backward
    const real** lines  # of the outputs
    real* ones
    real* scores  # of one tile
    bint packs  # the rows of X are copied as dense ones

    const real* x
    real* gradient
    int64_t count
    real scale  # of the loss
    Tile tiles[CHUNK_TILES]
    const Batch* batch
    int64_t start  # in the batch
    const Run* run  # null outside training, which turns dropout off
    uint32_t row_keys[CHUNK_ROWS]

cdef struct UnitShare:  # one thread's share of a layer
    const Layer* layer
    int64_t share, first, count
    const real* weights
    real* gradient  # of the weights
    real* outputs
    real* deltas


cdef inline int64_t odd_pitch(int64_t size) noexcept nogil:
    """An odd number of cache lines, so that the entries of a column do not evict each other."""
    return (whole_lines(size * sizeof(real)) | CACHE_LINE) // sizeof(real)


cdef inline int64_t multiple_of_4(int64_t size) noexcept nogil:
    return (size + 3) // 4 * 4


cdef inline int64_t tile_count(const Chunk* chunk) noexcept nogil:
    return (chunk.count - 1) // TILE + 1


cdef inline int64_t batch_row(const Batch* batch, int64_t position) noexcept nogil:
    return batch.rows[position] if batch.rows else position


cdef inline bint is_output_layer(const Chunk* chunk, const Layer* layer) noexcept nogil:
    return layer == chunk.layers + chunk.network.depth - 1


cdef inline UnitShare share_of(
    const Chunk* chunk, const Layer* layer, int64_t share
) noexcept nogil:
    cdef int64_t first = layer.units * share // layer.shares
    cdef int64_t weights = layer.weights + first * layer.inputs
    cdef int64_t line = (layer.first + first) * chunk.pitch
    cdef real* gradient = chunk.gradient + weights if chunk.gradient else <real*>NULL
    return UnitShare(
        layer, share, layer.first + first, layer.units * (share + 1) // layer.shares - first,
        chunk.x + weights, gradient, chunk.outputs + line, chunk.deltas + line,
    )


cdef inline real* input_rows(const UnitShare* units) noexcept nogil:
    return units.layer.input_rows + units.share * units.layer.share_pitch


cdef void open_layer(Job* job, const Chunk* chunk, Layer* layer) noexcept nogil:
    cdef int64_t lines, rows = multiple_of_4(chunk.capacity)
    cdef int64_t work = layer.inputs * layer.units * (rows + UPDATE_ROWS)
    layer.shares = max(1, min(<int64_t>chunk.threads, layer.units, work // LEAST_SHARE_WORK))
    if layer.first:
        layer.input_lines = chunk.outputs + (layer.first - layer.inputs) * chunk.pitch
        if layer.units < TRANSPOSE_UNITS:
            return
    elif not chunk.packs:
        rows = 1  # room for a unit's weights
    elif layer.inputs <= TRANSPOSE_WIDTH and layer.units >= TRANSPOSE_UNITS:
        lines = layer.shares * multiple_of_4(layer.inputs)
        layer.input_lines = reserve_reals(job, lines * chunk.pitch)
    layer.row_pitch = odd_pitch(layer.inputs)
    layer.share_pitch = rows * layer.row_pitch
    layer.input_rows = reserve_reals(job, layer.shares * layer.share_pitch)


cdef inline real* reserve_reals(Job* job, int64_t count) noexcept nogil:
    return <real*>reserve(job, count * sizeof(real))


cdef void open_chunk(Job* job, Chunk* chunk, int64_t capacity, int threads) noexcept nogil:
    cdef const Network* network = <const Network*>job.problem
    cdef int64_t i, weights = 0, units = network.problem.size - network.problem.penalty.count
    cdef Layer* layer
    chunk.network, chunk.capacity, chunk.threads = network, capacity, threads
    chunk.pitch = odd_pitch(capacity)
    chunk.packs = row_entries(&network.matrix) * PACKED_SPARSITY >= network.matrix.width
    chunk.layers = <Layer*>reserve(job, network.depth * sizeof(Layer))
    chunk.outputs = reserve_reals(job, units * chunk.pitch)
    chunk.deltas = reserve_reals(job, units * chunk.pitch)
    chunk.lines = <const real**>reserve(job, units * sizeof(real*))
    chunk.ones = reserve_reals(job, capacity)
    chunk.scores = reserve_reals(job, network.targets.outputs * TILE)
    if job.out_of_memory:
        return
    for i in range(units):
        chunk.lines[i] = chunk.outputs + i * chunk.pitch
    for i in range(capacity):
        chunk.ones[i] = 1
    units = 0
    for i in range(network.depth):
        layer = &chunk.layers[i]
        layer.inputs, layer.units = network.sizes[i], network.sizes[i + 1]
        layer.weights, layer.first = weights, units
        open_layer(job, chunk, layer)
        weights += layer.inputs * layer.units
        units += layer.units


cdef void cut_chunk(Chunk* chunk, const Batch* batch, int64_t start, int64_t count) noexcept nogil:
    cdef int64_t t
    chunk.batch, chunk.start, chunk.count = batch, start, count
    chunk.scale = <real>1 / <real>batch.count
    for t in range(tile_count(chunk)):
        cut_tile(
            &chunk.tiles[t], batch, start + t * TILE, min(<int64_t>TILE, count - t * TILE), count
        )
        chunk.tiles[t].prefetches = False  # or each unit would prefetch the same sparse rows
