# A network's first weights, by Glorot's uniform rule.
#
# x[i] comes from the i-th number of NumPy's `PCG64(seed)`, so a seed gives the same start in
# Python and in C. The generator is O'Neill's PCG XSL RR 128/64, seeded through her hash.

cdef enum:
    LEAST_DRAWN_PART = 1 << 16  # weights that repay a thread

cdef struct Wide:  # an integer of 128 bits
    uint64_t high, low

cdef struct Congruence:  # the map from a state to factor · state + increment
    Wide factor, increment

cdef struct Drawing:
    const Network* network
    real* x
    Congruence step
    Wide state  # before the first number
    int64_t parts


cdef inline Wide wide_multiply_add(Wide a, Wide b, Wide c) noexcept nogil:
    cdef uint64_t a0 = <uint32_t>a.low, a1 = a.low >> 32, b0 = <uint32_t>b.low, b1 = b.low >> 32
    cdef uint64_t middle = a1 * b0 + (a0 * b0 >> 32), low = a.low * b.low + c.low
    cdef uint64_t carry = a1 * b1 + (middle >> 32) + ((a0 * b1 + <uint32_t>middle) >> 32)
    return Wide(a.high * b.low + a.low * b.high + c.high + carry + (low < c.low), low)


cdef Wide state_after(Wide state, Congruence step, uint64_t count) noexcept nogil:
    """Takes so many steps at once, by repeated squaring."""
    while count:
        if count & 1:
            state = wide_multiply_add(step.factor, state, step.increment)
        step.increment = wide_multiply_add(step.factor, step.increment, step.increment)
        step.factor = wide_multiply_add(step.factor, step.factor, Wide(0, 0))
        count >>= 1
    return state


cdef inline uint32_t hash_word(uint32_t word, uint32_t* key, uint32_t factor) noexcept nogil:
    word ^= key[0]
    key[0] *= factor
    word *= key[0]
    return word ^ word >> 16


cdef void seed_drawing(Drawing* drawing, uint64_t seed) noexcept nogil:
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
    cdef Wide sum = wide_multiply_add(Wide(words[0], words[1]), Wide(0, 1), increment)
    drawing.step = Congruence(Wide(0x2360ED051FC65DA4ULL, 0x4385DF649FCCF645ULL), increment)
    drawing.state = state_after(sum, drawing.step, 1)


cdef void draw_weights(void* context, int64_t part) noexcept nogil:
    cdef Drawing drawing = (<const Drawing*>context)[0]
    cdef const int64_t* sizes = drawing.network.sizes
    cdef int64_t layer, end = 0, weights = drawing.network.problem.penalty.count
    cdef int64_t j = part_start(weights, part, drawing.parts, LINE_REALS)
    cdef int64_t last = part_start(weights, part + 1, drawing.parts, LINE_REALS)
    cdef Wide state = state_after(drawing.state, drawing.step, j)
    cdef uint64_t folded, turn
    cdef double unit
    for layer in range(drawing.network.depth):
        end += sizes[layer] * sizes[layer + 1]
        unit = sqrt(6.0 / (sizes[layer] + sizes[layer + 1])) / (1ULL << 63)
        while j < min(end, last):
            state = wide_multiply_add(drawing.step.factor, state, drawing.step.increment)
            folded, turn = state.high ^ state.low, state.high >> 58
            drawing.x[j] = <real>(<int64_t>(folded >> turn | folded << (-turn & 63)) * unit)
            j += 1


cdef void start_network(const Network* network, uint64_t seed, int threads, void* x) noexcept nogil:
    """Draws the weights, and clears the biases."""
    cdef int64_t weights = network.problem.penalty.count
    cdef Drawing drawing
    drawing.network, drawing.x = network, <real*>x
    drawing.parts = part_count(weights // LEAST_DRAWN_PART, resolve_threads(threads))
    seed_drawing(&drawing, seed)
    each_part(draw_weights, &drawing, drawing.parts)
    memset(drawing.x + weights, 0, (network.problem.size - weights) * sizeof(real))
