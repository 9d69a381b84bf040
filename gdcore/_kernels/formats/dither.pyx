# The noise for stochastic rounding. Each block has a random phase, which advances by an irrational
# share of a turn from one element to the next, so that every draw is uniform.
#
# For weights, the phase is a hash of the step, the block's weights and its first gradient. So the
# draws are independent, even where a new optimizer counts the same steps again.
#
# For state, the phases are stratified over the steps, in a random order. Rounding errors then
# cancel where those of independent draws would add up, which matters in 8 bits, and over any other
# pattern of steps their variance is still no more than that of independent draws.

cdef enum:
    UNSTRATIFIED_STEPS = 4  # a count that keeps being reset never gets beyond its first steps
    DIGEST_ROWS = 8

cdef struct Dither:  # in units of 2⁻³² of the gap between two stored values
    uint32_t phase, stride

cdef struct Noise:  # the phases at the start of a block
    uint32_t weights
    uint32_t state, between_slots


cdef inline uint32_t spread_bits(uint32_t x) noexcept nogil:
    return x ^ x >> 15


cdef inline uint32_t folded(uint32_t total, uint32_t bits) noexcept nogil:
    return (total << 3 | total >> 29) ^ bits


cdef inline uint32_t digest_of(const uint16_t* halves, int64_t size) noexcept nogil:
    """A number that almost any change of these weights changes.

    It takes their pairs as a table, and folds each column before the dearer mixing.
    """
    cdef uint32_t pair, column, place = 0, total = 0
    cdef int64_t i, j, columns = <uint64_t>size // (2 * DIGEST_ROWS)
    for j in range(columns):
        column = 0
        for i in range(DIGEST_ROWS):
            memcpy(&pair, halves + 2 * (i * columns + j), sizeof(pair))
            column = folded(column, pair)
        place += 0x9E3779B9U
        total += spread_bits(column) * (spread_bits(place) | 1U)
    for i in range(2 * DIGEST_ROWS * columns, size):
        total = folded(total, halves[i])
    return total


cdef inline uint32_t reversed_bits(uint32_t x) noexcept nogil:
    x = x >> 1 & 0x55555555U | (x & 0x55555555U) << 1
    x = x >> 2 & 0x33333333U | (x & 0x33333333U) << 2
    x = x >> 4 & 0x0F0F0F0FU | (x & 0x0F0F0F0FU) << 4
    x = x >> 8 & 0x00FF00FFU | (x & 0x00FF00FFU) << 8
    return x >> 16 | x << 16


cdef inline uint32_t stratified(uint64_t key, int64_t step) noexcept nogil:
    """Van der Corput's sequence, whose 2ᵏ steps from a multiple of 2ᵏ are evenly spaced.

    Each line is one to one and carries only upwards, so it shuffles them and keeps that spacing.
    """
    cdef uint32_t factor = <uint32_t>(key >> 32) | 1U, shift = <uint32_t>key
    cdef uint32_t x = reversed_bits(<uint32_t>step) * factor + shift
    x ^= x * 0x6C50B47CU
    return x * factor + (shift >> 16 | shift << 16)


cdef inline Noise draw_noise(
    uint64_t seed, int64_t first, int64_t step, uint64_t content, uint64_t repeats
) noexcept nogil:
    """For the block that holds element `first`. `content` stands for its weights and gradient."""
    cdef uint64_t key = random_bits(seed, <uint64_t>first // SCALE_BLOCK)
    cdef uint64_t draw = random_bits(key ^ content, <uint64_t>step + (repeats << 40))
    cdef uint32_t state = <uint32_t>draw if step < UNSTRATIFIED_STEPS else stratified(key, step)
    return Noise(<uint32_t>(draw >> 32), state, <uint32_t>(key >> 16))


cdef inline Dither dither_from(uint32_t phase, int64_t first) noexcept nogil:
    """For the elements from `first` to the end of its block."""
    cdef uint32_t stride = 0x9E3779B9U  # the golden ratio, less 1
    return Dither(phase + <uint32_t>(<uint64_t>first % SCALE_BLOCK) * stride, stride)


cdef inline Dither weights_dither(Noise noise, int64_t first) noexcept nogil:
    return dither_from(noise.weights, first)


cdef inline Dither slot_dither(Noise noise, int slot, int64_t first) noexcept nogil:
    return dither_from(noise.state + <uint32_t>slot * noise.between_slots, first)


cdef inline uint32_t phase_at(Dither dither, int offset) noexcept nogil:
    return dither.phase + <uint32_t>offset * dither.stride


cdef inline Dither to_nearest() noexcept nogil:
    return Dither(0x80000000U, 0)
