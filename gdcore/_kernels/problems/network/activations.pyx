# From a unit's weighted sum to its output: the bias, the activation and dropout.

cdef struct Activated:
    real value, slope

ctypedef Activated (*ActivationFunction)(real z) noexcept nogil


cdef inline Activated relu(real z) noexcept nogil:
    return Activated(greater(0, z), <real>1 if z > 0 else <real>0)


cdef inline Activated hyperbolic_tangent(real z) noexcept nogil:
    cdef real value = <real>1 - <real>2 / (exponential(z + z) + <real>1)
    return Activated(value, fma(-value, value, <real>1))


cdef inline Activated sigmoid(real z) noexcept nogil:
    cdef real value = <real>1 / (<real>1 + exponential(-z))
    return Activated(value, value * (<real>1 - value))


cdef inline uint32_t hash32(uint32_t z) noexcept nogil:
    """MurmurHash3's last task. Its 32-bit products vectorize, unlike those of `random_bits`."""
    z = (z ^ z >> 16) * 0x85EBCA6BU
    z = (z ^ z >> 13) * 0xC2B2AE35U
    return z ^ z >> 16


cdef inline bint uses_dropout(const Chunk* chunk) noexcept nogil:
    return chunk.run != NULL and chunk.network.dropout > 0


cdef inline uint64_t dropout_key(const Run* run, uint64_t stream) noexcept nogil:
    """An epoch sees a row once, so each draw is a hash of the seed, epoch, row and unit."""
    return random_bits(random_bits(run.partition.seed, stream), run.state.cursor.epoch)


cdef void draw_row_keys(Chunk* chunk) noexcept nogil:
    cdef uint64_t key = dropout_key(chunk.run, 1)
    for i in range(chunk.count):
        chunk.row_keys[i] = <uint32_t>random_bits(key, batch_row(&chunk.batch, chunk.start + i))


cdef void drop_out(const Chunk* chunk, const LayerPart* units) noexcept nogil:
    cdef double rate = chunk.network.dropout
    cdef uint32_t unit_key, threshold = <uint32_t>(rate * 4294967296.0)
    cdef uint64_t key = dropout_key(chunk.run, 2)
    cdef real factor, boost = <real>(1 / (1 - rate))
    cdef real* outputs = chunk.outputs + line_of(chunk, units)
    cdef real* gates = chunk.gates + line_of(chunk, units)
    cdef int64_t i, u, count = whole_vectors(chunk.count), pitch = chunk.pitch
    for u in range(units.count):
        unit_key = <uint32_t>random_bits(key, units.layer.first + units.first + u)
        for i in range(count):
            factor = boost if hash32(chunk.row_keys[i] ^ unit_key) >= threshold else <real>0
            outputs[u * pitch + i] *= factor
            gates[u * pitch + i] *= factor


cdef inline void activate_each(
    ActivationFunction function, const Chunk* chunk, const LayerPart* units
) noexcept nogil:
    cdef const real* biases = units.layer.biases + units.first
    cdef real* outputs = chunk.outputs + line_of(chunk, units)
    cdef real* gates = chunk.gates + line_of(chunk, units)
    cdef int64_t i, u, count = whole_vectors(chunk.count), pitch = chunk.pitch
    cdef Activated activated
    cdef real bias
    for u in range(units.count):
        bias = biases[u]
        for i in range(count):
            activated = function(outputs[u * pitch + i] + bias)
            outputs[u * pitch + i], gates[u * pitch + i] = activated.value, activated.slope


cdef void activate(const Chunk* chunk, const LayerPart* units) noexcept nogil:
    if chunk.network.activation == RELU:
        activate_each(relu, chunk, units)
    elif chunk.network.activation == TANH:
        activate_each(hyperbolic_tangent, chunk, units)
    else:
        activate_each(sigmoid, chunk, units)
    if uses_dropout(chunk):
        drop_out(chunk, units)
