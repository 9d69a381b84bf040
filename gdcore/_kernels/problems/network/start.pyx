# A network's first weights, by Glorot's uniform rule.
#
# x[i] comes from the i-th number of NumPy's `PCG64(seed)`, so a seed gives the same start in
# Python and in C. The generator is O'Neill's PCG XSL RR 128/64, seeded through her hash.

cdef struct Wide:  # an integer of 128 bits
    uint64_t high, low

cdef struct Generator:
    Wide state, increment


cdef inline Wide wide_multiply_add(Wide a, Wide b, Wide c) noexcept nogil:
    cdef uint64_t a0 = <uint32_t>a.low, a1 = a.low >> 32, b0 = <uint32_t>b.low, b1 = b.low >> 32
    cdef uint64_t middle = a1 * b0 + (a0 * b0 >> 32), low = a.low * b.low + c.low
    cdef uint64_t carry = a1 * b1 + (middle >> 32) + ((a0 * b1 + <uint32_t>middle) >> 32)
    return Wide(a.high * b.low + a.low * b.high + c.high + carry + (low < c.low), low)


cdef inline uint64_t next_number(Generator* g) noexcept nogil:
    cdef Wide factor = Wide(0x2360ED051FC65DA4ULL, 0x4385DF649FCCF645ULL)
    g.state = wide_multiply_add(factor, g.state, g.increment)
    cdef uint64_t folded = g.state.high ^ g.state.low, turn = g.state.high >> 58
    return folded >> turn | folded << (-turn & 63)


cdef inline uint32_t hash_word(uint32_t word, uint32_t* key, uint32_t factor) noexcept nogil:
    word ^= key[0]
    key[0] *= factor
    word *= key[0]
    return word ^ word >> 16


cdef Generator seeded_generator(uint64_t seed) noexcept nogil:
    """As NumPy's `SeedSequence` does: it mixes a pool of four words, and hashes eight out."""
    cdef uint32_t pool[4]
    cdef uint64_t words[4]
    cdef uint32_t key = 0x43B0D7E5U, mixed
    cdef int i, j
    for i in range(4):
        pool[i] = hash_word(<uint32_t>(seed >> 32 * i) if i < 2 else 0, &key, 0x931E8875U)
    for i in range(4):
        for j in range(4):
            if i != j:
                mixed = 0xCA01F9DDU * pool[j] - 0x4973F715U * hash_word(pool[i], &key, 0x931E8875U)
                pool[j] = mixed ^ mixed >> 16
    key = 0x8B51F9DDU
    for i in range(4):
        words[i] = hash_word(pool[2 * i % 4], &key, 0x58F38DEDU)
        words[i] |= <uint64_t>hash_word(pool[2 * i % 4 + 1], &key, 0x58F38DEDU) << 32
    cdef Wide increment = Wide(words[2] << 1 | words[3] >> 63, words[3] << 1 | 1)
    cdef Wide state = wide_multiply_add(Wide(words[0], words[1]), Wide(0, 1), increment)
    cdef Generator generator = Generator(state, increment)
    next_number(&generator)
    return generator


cdef void start_network(const Network* network, uint64_t seed, void* start) noexcept nogil:
    """Draws the weights, and clears the biases."""
    cdef Generator generator = seeded_generator(seed)
    cdef const int64_t* sizes = network.sizes
    cdef real* x = <real*>start
    cdef int64_t layer, j
    cdef double unit
    for layer in range(network.depth):
        unit = sqrt(6.0 / (sizes[layer] + sizes[layer + 1])) / (1ULL << 63)
        for j in range(sizes[layer] * sizes[layer + 1]):
            x[j] = <real>(<int64_t>next_number(&generator) * unit)
        x += sizes[layer] * sizes[layer + 1]
    memset(x, 0, (network.problem.size - network.problem.penalty.count) * sizeof(real))
