# What a unit does to its sum: the bias, the activation and dropout.

cdef struct Response:
    real value, slope

ctypedef Response (*Respond)(real z) noexcept nogil


cdef inline Response identity(real z) noexcept nogil:
    return Response(z, 1)


cdef inline Response relu(real z) noexcept nogil:
    return Response(greater(0, z), <real>1 if z > 0 else <real>0)


cdef inline Response hyperbolic_tangent(real z) noexcept nogil:
    cdef real value = <real>1 - <real>2 / (exponential(z + z) + <real>1)
    return Response(value, fma(-value, value, <real>1))


cdef inline Response logistic(real z) noexcept nogil:
    cdef real value = <real>1 / (<real>1 + exponential(-z))
    return Response(value, value * (<real>1 - value))


cdef inline uint32_t scramble(uint32_t z) noexcept nogil:
    """MurmurHash3's last stage. Its 32-bit products vectorize, unlike those of `random_bits`."""
    z = (z ^ z >> 16) * 0x85EBCA6BU
    z = (z ^ z >> 13) * 0xC2B2AE35U
    return z ^ z >> 16


cdef inline bint drops(const Chunk* chunk) noexcept nogil:
    return chunk.run != NULL and chunk.network.dropout > 0


cdef inline uint64_t dropout_key(const Run* run, uint64_t stream) noexcept nogil:
    """An epoch meets a row once, so the seed, the epoch, the row and the unit name a draw."""
    return random_bits(random_bits(run.partition.seed, stream), run.state.cursor.epoch)


cdef void draw_row_keys(Chunk* chunk) noexcept nogil:
    cdef uint64_t key = dropout_key(chunk.run, 1)
    cdef int64_t i
    for i in range(chunk.count):
        chunk.row_keys[i] = <uint32_t>random_bits(key, batch_row(chunk.batch, chunk.start + i))


cdef void drop_out(const Chunk* chunk, const Units* units) noexcept nogil:
    cdef double share = chunk.network.dropout
    cdef uint32_t unit_key, threshold = <uint32_t>(share * 4294967296.0)
    cdef uint64_t key = dropout_key(chunk.run, 2)
    cdef real factor, boost = <real>(1 / (1 - share))
    cdef int64_t i, u, count = whole_vectors(chunk.count), pitch = chunk.pitch
    for u in range(units.count):
        unit_key = <uint32_t>random_bits(key, units.first + u)
        for i in range(count):
            factor = boost if scramble(chunk.row_keys[i] ^ unit_key) >= threshold else <real>0
            units.outputs[u * pitch + i] *= factor
            units.deltas[u * pitch + i] *= factor


cdef inline void respond_each(
    Respond respond, const Chunk* chunk, const Units* units
) noexcept nogil:
    cdef const real* biases = chunk.x + chunk.network.problem.penalty.count + units.first
    cdef real* outputs = units.outputs
    cdef real* deltas = units.deltas
    cdef int64_t i, u, count = whole_vectors(chunk.count), pitch = chunk.pitch
    cdef Response response
    cdef real bias
    for u in range(units.count):
        bias = biases[u]
        for i in range(count):
            response = respond(outputs[u * pitch + i] + bias)
            outputs[u * pitch + i], deltas[u * pitch + i] = response.value, response.slope


cdef void activate(const Chunk* chunk, const Units* units) noexcept nogil:
    cdef const Network* network = chunk.network
    if is_top(chunk, units.layer):
        respond_each(identity, chunk, units)
        return
    if network.activation == RELU:
        respond_each(relu, chunk, units)
    elif network.activation == TANH:
        respond_each(hyperbolic_tangent, chunk, units)
    else:
        respond_each(logistic, chunk, units)
    if drops(chunk):
        drop_out(chunk, units)
