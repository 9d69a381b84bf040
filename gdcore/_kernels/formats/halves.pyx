# The 16-bit floats, by integer arithmetic that vectorizes on every instruction set.

cdef enum:  # bits of a float32
    MAGNITUDE_BITS = 0x7FFFFFFF
    INFINITE_BITS = 0x7F800000
    FLOAT16_REBIAS = (127 - 15) << 23
    FLOAT16_TINY = (127 - 14) << 23      # its least normal number
    FLOAT16_OVERFLOW = (127 + 16) << 23


cdef inline uint32_t float_bits(float x) noexcept nogil:
    cdef uint32_t pattern
    memcpy(&pattern, &x, sizeof(float))
    return pattern


cdef inline float bits_float(uint32_t pattern) noexcept nogil:
    cdef float x
    memcpy(&x, &pattern, sizeof(float))
    return x


cdef inline float from_bfloat16(uint32_t half) noexcept nogil:
    return bits_float(half << 16)


cdef inline uint32_t to_bfloat16(float x, uint32_t carry) noexcept nogil:
    """Adds `carry` to the 16 bits that are dropped. It could turn a NaN into a number."""
    cdef uint32_t pattern = float_bits(x) + carry
    return (<uint32_t>0x7FC00000 if x != x else pattern) >> 16


cdef inline uint32_t nearest_bfloat16(float x) noexcept nogil:
    """Ties go to even."""
    return to_bfloat16(x, 0x7FFFU + (float_bits(x) >> 16 & 1U))


cdef inline float from_float16(uint32_t half) noexcept nogil:
    cdef int32_t size = half & 0x7FFFU
    cdef uint32_t normal = (size << 13) + <int32_t>FLOAT16_REBIAS
    cdef uint32_t subnormal = float_bits(<float>size * <float>(1.0 / (1 << 24)))
    normal = normal | <uint32_t>INFINITE_BITS if size >= 0x7C00 else normal
    return bits_float((subnormal if size < 0x400 else normal) | (half & 0x8000U) << 16)


cdef inline uint32_t to_float16(float x) noexcept nogil:
    """To the nearest, and ties to even."""
    cdef int32_t size = float_bits(x) & <uint32_t>MAGNITUDE_BITS
    cdef uint32_t half = <uint32_t>size - <uint32_t>FLOAT16_REBIAS
    half = (half + 0xFFFU + (half >> 13 & 1U)) >> 13
    # The last bit of a float32 near a half is worth 2⁻²⁴, as is that of a subnormal float16.
    cdef uint32_t subnormal = float_bits(bits_float(size) + <float>0.5) - float_bits(<float>0.5)
    half = subnormal if size < <int32_t>FLOAT16_TINY else half
    half = 0x7C00U if size >= <int32_t>FLOAT16_OVERFLOW else half
    half = 0x7E00U if size > <int32_t>INFINITE_BITS else half
    return half | (float_bits(x) >> 16 & 0x8000U)


cdef void adopt_changes(
    Format format, const uint16_t* halves, real* master, int64_t size
) noexcept nogil:
    """A weight that is not its master's rounding was set by its owner, and replaces the master."""
    cdef bint is_kept
    if format == BFLOAT16:
        for i in range(size):
            is_kept = nearest_bfloat16(<float>master[i]) == halves[i]
            master[i] = master[i] if is_kept else from_bfloat16(halves[i])
    else:
        for i in range(size):
            is_kept = to_float16(<float>master[i]) == halves[i]
            master[i] = master[i] if is_kept else from_float16(halves[i])
