# A chunk is some rows of a batch on their way up and down a network.
#
# The units of all the layers are numbered through. Each has a line of outputs and a line of deltas,
# with an entry for each row, so that products and activations vectorize across the rows.

cdef enum:
    CHUNK_TILES = 8
    CHUNK_ROWS = CHUNK_TILES * <int>TILE

cdef struct Layer:
    int64_t inputs, units
    int64_t weights  # where they begin in x, as (units, inputs)
    int64_t first    # the number of its first unit
    int64_t shares   # of its units, one for each thread

cdef struct Chunk:
    const Network* network
    Layer* layers
    int threads
    int64_t capacity  # in rows
    int64_t pitch     # of the units' lines
    real* outputs
    real* deltas  # on the way up the slope of the activation, and on the way down that of the loss
    const real** lines  # of the outputs
    real* ones
    real* scores  # of one tile
    bint packs  # the rows of X are copied as dense ones
    int64_t packed_pitch
    real* packed  # for each share of the first layer, the rows or else room for one

    const real* x
    real* gradient
    int64_t count
    real scale  # of the loss
    Tile tiles[CHUNK_TILES]
    const Batch* batch
    int64_t start  # in the batch
    const Run* run  # null when nothing is trained, and so nothing is dropped
    uint32_t row_keys[CHUNK_ROWS]

cdef struct Units:  # one share of a layer
    const Layer* layer
    int64_t share, first, count
    const real* weights
    real* gradient  # of the weights
    real* outputs
    real* deltas


cdef inline int64_t odd_pitch(int64_t size) noexcept nogil:
    """An odd number of cache lines, so that the entries of a column do not evict each other."""
    return (whole_lines(size * sizeof(real)) | CACHE_LINE) // sizeof(real)


cdef inline int64_t whole_vectors(int64_t size) noexcept nogil:
    return (size + LANES - 1) // LANES * LANES


cdef inline int64_t tile_count(const Chunk* chunk) noexcept nogil:
    return (chunk.count - 1) // TILE + 1


cdef inline int64_t batch_row(const Batch* batch, int64_t position) noexcept nogil:
    return batch.rows[position] if batch.rows else position


cdef inline Units share_of(const Chunk* chunk, const Layer* layer, int64_t share) noexcept nogil:
    cdef int64_t first = layer.units * share // layer.shares
    cdef int64_t weights = layer.weights + first * layer.inputs
    cdef int64_t line = (layer.first + first) * chunk.pitch
    cdef real* gradient = chunk.gradient + weights if chunk.gradient else <real*>NULL
    return Units(
        layer, share, layer.first + first, layer.units * (share + 1) // layer.shares - first,
        chunk.x + weights, gradient, chunk.outputs + line, chunk.deltas + line,
    )


cdef enum:
    LEAST_SHARE_WORK = 1 << 18  # multiplications in one product, to repay a thread's start
    UPDATE_ROWS = 8  # a weight's update costs about as much as its products with so many rows
    PACKED_SPARSITY = 16  # up to this many columns for each stored value, dense products are faster


cdef void open_chunk(Job* job, Chunk* chunk, int64_t capacity, int threads) noexcept nogil:
    cdef const Network* network = <const Network*>job.problem
    cdef int64_t i, work, weights = 0, units = 0, width = network.matrix.width
    cdef Layer* layer
    chunk.network, chunk.capacity, chunk.threads = network, capacity, threads
    chunk.layers = <Layer*>reserve(job, network.depth * sizeof(Layer))
    if job.starved:
        return
    for i in range(network.depth):
        layer = &chunk.layers[i]
        layer[0] = Layer(network.sizes[i], network.sizes[i + 1], weights, units, 1)
        work = layer.inputs * layer.units * (capacity + UPDATE_ROWS)
        layer.shares = max(1, min(<int64_t>threads, layer.units, work // LEAST_SHARE_WORK))
        weights += layer.inputs * layer.units
        units += layer.units

    chunk.pitch, chunk.packed_pitch = odd_pitch(capacity), odd_pitch(width)
    chunk.packs = row_entries(&network.matrix) * PACKED_SPARSITY >= width
    chunk.packed = <real*>reserve(
        job, chunk.layers[0].shares * packed_size(chunk) * sizeof(real)
    )
    chunk.outputs = <real*>reserve(job, units * chunk.pitch * sizeof(real))
    chunk.deltas = <real*>reserve(job, units * chunk.pitch * sizeof(real))
    chunk.lines = <const real**>reserve(job, units * sizeof(real*))
    chunk.ones = <real*>reserve(job, capacity * sizeof(real))
    chunk.scores = <real*>reserve(job, network.targets.outputs * TILE * sizeof(real))
    if job.starved:
        return
    for i in range(units):
        chunk.lines[i] = chunk.outputs + i * chunk.pitch
    for i in range(capacity):
        chunk.ones[i] = 1


cdef inline int64_t packed_size(const Chunk* chunk) noexcept nogil:
    return chunk.packed_pitch * (chunk.capacity if chunk.packs else 1)


cdef void cut_chunk(Chunk* chunk, const Batch* batch, int64_t start, int64_t count) noexcept nogil:
    cdef int64_t t
    chunk.batch, chunk.start, chunk.count = batch, start, count
    chunk.scale = <real>1 / <real>batch.count
    for t in range(tile_count(chunk)):
        cut_tile(
            &chunk.tiles[t], batch, start + t * TILE, min(<int64_t>TILE, count - t * TILE), count
        )
        chunk.tiles[t].shuffled = False  # or each unit would prefetch the same sparse rows
