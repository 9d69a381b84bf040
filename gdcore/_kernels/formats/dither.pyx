# The noise for stochastic rounding: a function of the seed, the step and the index alone.
#
# Each block of each array has a random phase, which advances by an irrational share of a turn from
# one element to the next, and by another from one step to the next. Every draw is uniform. One
# element's draws also cover the range evenly, so its rounding errors cancel over the steps, where
# those of independent draws would add up as a random walk. The price is that a draw depends on the
# earlier ones: an 8-bit value that decays apart from its block does so a few percent too fast.

cdef enum:
    WEIGHTS_STREAM = MOST_SLOTS  # a slot's stream is its number

cdef struct Dither:  # in units of 2⁻³² of the gap between two stored values
    uint32_t phase, stride


cdef inline Dither dither_at(uint64_t seed, int64_t step, int stream, int64_t first) noexcept nogil:
    """For the elements from `first` to the end of its block."""
    cdef uint64_t counter = <uint64_t>first // SCALE_BLOCK * (WEIGHTS_STREAM + 1) + stream
    cdef uint64_t draw = random_bits(seed, counter)
    cdef uint32_t stride = 0x9E3779B9U  # the golden ratio, less 1
    cdef uint32_t phase = <uint32_t>draw + <uint32_t>step * 0x6A09E667U  # √2 - 1
    return Dither(phase + <uint32_t>(<uint64_t>first % SCALE_BLOCK) * stride, stride)


cdef inline uint32_t phase_at(Dither dither, int offset) noexcept nogil:
    return dither.phase + <uint32_t>offset * dither.stride


cdef inline Dither to_nearest() noexcept nogil:
    return Dither(0x80000000U, 0)
