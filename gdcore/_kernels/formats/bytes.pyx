# State in 8 bits. A value is divided by its block's factor and cut to a few bits of mantissa. Its
# code is its place among such numbers, counted from the block's base.
#
# The factor is the mantissa of the block's largest value, so values that decay together keep their
# codes, and gather no rounding errors. Moving the base rounds nothing.
#
# The codes reach down from the block's largest value. With three bits of mantissa that is 15
# powers of two for a signed slot and 31 for an unsigned one, and each bit less doubles it. A block
# has four bits if all its values are then in reach. Else it has three, or as few as one if its
# typical values need that, as they do beside one huge entry.
#
# A value out of reach errs towards a shorter step: a signed one becomes 0, and an unsigned one,
# which divides, rises to the lowest code.

cdef enum:
    FINEST_SHIFT = 19  # the bits of a float32 that are dropped
    MOST_COARSENESS = 3
    REACH_BELOW_TYPICAL = 7  # powers of two; twice as many for squares
    LARGEST_CODED = 0x7F000000  # rounding a larger value up might give an infinity
    # A scale has the leading bits of the base, and then these.
    FACTOR_BITS = 0x7FFF8  # the first 16 of its mantissa
    HAS_NOT_FINITE = 4
    COARSENESS_BITS = 3
    COUNTED = 1 << 16  # above the sum of a block's exponents, so one sum has both


cdef struct Extremes:  # of a block's magnitudes that are not zero, as bits
    uint32_t below_smallest  # one less, since that wraps a zero out of the way
    int32_t largest


cdef inline int32_t nan_code(bint is_signed) noexcept nogil:
    """The highest code. The one below it is infinity."""
    return 127 if is_signed else 255


cdef inline int32_t size_bits(float x) noexcept nogil:
    return float_bits(x) & <uint32_t>MAGNITUDE_BITS


cdef inline Extremes extremes_of(const real* values, int64_t size) noexcept nogil:
    cdef uint32_t below, lowest = <uint32_t>MAGNITUDE_BITS - 1U
    cdef int32_t pattern, largest = 0
    for i in range(size):
        pattern = size_bits(<float>values[i])
        below = <uint32_t>pattern - 1U
        largest = pattern if pattern > largest else largest
        lowest = below if below < lowest else lowest
    return Extremes(lowest, largest)


cdef inline int32_t typical_exponent(const real* values, int64_t size) noexcept nogil:
    """The mean over the values that are not zero, of which there must be one."""
    cdef int32_t pattern, total = 0
    for i in range(size):
        pattern = size_bits(<float>values[i])
        total += (pattern >> 23) + <int32_t>COUNTED if pattern else 0
    return total % COUNTED // (total // COUNTED)


cdef inline float factor_of(int32_t scale) noexcept nogil:
    return bits_float(float_bits(1) | (scale & FACTOR_BITS) << 4)


cdef inline int32_t choose_coarseness(
    bint is_signed, const real* values, int64_t size, Extremes extremes
) noexcept nogil:
    """How many bits of mantissa, of the four, the block gives up."""
    cdef int32_t codes = nan_code(is_signed) - 2, coarseness
    # Dividing by the factor changes a difference of bits by less than a quarter of a power of two.
    cdef int32_t spread = extremes.largest - <int32_t>extremes.below_smallest + (1 << 21)
    for coarseness in range(2):
        if spread >> (FINEST_SHIFT + coarseness) < codes - 2:
            return coarseness
    cdef int32_t reach = (extremes.largest >> 23) - typical_exponent(values, size)
    reach += REACH_BELOW_TYPICAL if is_signed else 2 * REACH_BELOW_TYPICAL
    for coarseness in range(1, MOST_COARSENESS):
        if reach <= codes >> (23 - FINEST_SHIFT - coarseness):
            return coarseness
    return MOST_COARSENESS


cdef inline int32_t scale_of(
    bint is_signed, int32_t last_place, int32_t factor, int32_t coarseness
) noexcept nogil:
    """That which gives the last finite code to the number at `last_place`."""
    cdef int32_t base = max(last_place - (nan_code(is_signed) - 2), 0)
    return base << (FINEST_SHIFT + coarseness) | factor | coarseness


cdef inline uint8_t to_code(
    bint is_signed, float quotient, int32_t scale, uint32_t phase
) noexcept nogil:
    """For a value that is divided by the factor already."""
    cdef int32_t shift = FINEST_SHIFT + (scale & COARSENESS_BITS)
    cdef int32_t pattern = size_bits(quotient), noise = phase >> (32 - shift)
    cdef int32_t code = ((pattern + noise) >> shift) - (scale >> shift)
    cdef int32_t lowest = 0 if is_signed else pattern if pattern < 1 else 1
    code = code if code > lowest else lowest
    return code | (float_bits(quotient) >> 24 & 0x80U if is_signed else 0U)


cdef inline float from_code(bint is_signed, uint32_t byte, int32_t scale) noexcept nogil:
    """For a finite value."""
    cdef int32_t shift = FINEST_SHIFT + (scale & COARSENESS_BITS)
    cdef uint32_t code = byte & <uint32_t>nan_code(is_signed)
    cdef uint32_t pattern = (code << shift) + (<uint32_t>scale >> shift << shift)
    return factor_of(scale) * bits_float((pattern if code else 0U) | (byte ^ code) << 24)


cdef inline int32_t quantize(
    bint is_signed, const real* values, uint8_t* codes, int64_t size, Dither dither,
    const int32_t* former,
) noexcept nogil:
    """Codes one block, and returns its scale.

    Given its former scale, it keeps that factor, so that unchanged values are not rounded again.
    """
    cdef Extremes extremes = extremes_of(values, size)
    cdef const real* coded = values
    cdef real finite[SCALE_BLOCK]
    cdef real limit = bits_float(LARGEST_CODED)
    cdef bint is_finite = extremes.largest <= LARGEST_CODED
    if not is_finite:  # the other values are coded as if the NaNs and infinities were not there
        for i in range(size):
            finite[i] = clamp(values[i], -limit, limit) if isfinite(<float>values[i]) else 0
        coded, extremes = &finite[0], extremes_of(finite, size)

    # A new factor is rounded up, so that the largest value cannot be.
    cdef int32_t factor = (former[0] if former else (extremes.largest + 127) >> 4) & FACTOR_BITS
    cdef float inverse = <float>1 / factor_of(factor)
    cdef int32_t coarseness = choose_coarseness(is_signed, coded, size, extremes)
    cdef int32_t top = size_bits(bits_float(extremes.largest) * inverse) >> FINEST_SHIFT
    cdef int32_t scale = scale_of(is_signed, (top >> coarseness) + 1, factor, coarseness)
    for i in range(size):
        codes[i] = to_code(is_signed, <float>coded[i] * inverse, scale, dither.phase)
        dither.phase += dither.stride

    for i in range(0 if is_finite else size):
        if isnan(values[i]):
            codes[i] = nan_code(is_signed)
        elif not isfinite(<float>values[i]):
            codes[i] = nan_code(is_signed) - 1 | (0x80 if values[i] < 0 else 0)
    return scale if is_finite else scale | HAS_NOT_FINITE


cdef inline bint codes_exactly(
    bint is_signed, const real* values, uint8_t* codes, int64_t size, int32_t scale
) noexcept nogil:
    cdef float inverse = <float>1 / factor_of(scale)
    for i in range(size):
        codes[i] = to_code(is_signed, <float>values[i] * inverse, scale, to_nearest().phase)
        if from_code(is_signed, codes[i], scale) != values[i]:
            return False
    return True


cdef bint restore_codes(
    bint is_signed, const real* values, uint8_t* codes, int64_t size, int32_t* scale
) noexcept nogil:
    """Codes a block without loss if it came from `dequantize`, by trying each scale it could have.

    So a checkpoint may hold the values in place of the codes, and restore the same numbers.
    """
    cdef Extremes extremes = extremes_of(values, size)
    cdef int32_t mantissa, factor, top, coarseness, shift
    if extremes.largest > LARGEST_CODED:
        return False
    cdef float largest = bits_float(extremes.largest)
    for mantissa in range(16, 32):  # that of the largest value's code, in sixteenths
        factor = float_bits(largest / <float>mantissa) >> 4 & FACTOR_BITS
        top = float_bits(largest / factor_of(factor))
        for coarseness in range(MOST_COARSENESS + 1):
            shift = FINEST_SHIFT + coarseness
            if top >> shift << shift == top:
                scale[0] = scale_of(is_signed, top >> shift, factor, coarseness)
                if codes_exactly(is_signed, values, codes, size, scale[0]):
                    return True
    return False


cdef void dequantize(
    bint is_signed, const uint8_t* codes, real* values, int64_t size, int32_t scale
) noexcept nogil:
    cdef int32_t code, nan = nan_code(is_signed)
    for i in range(size):
        values[i] = from_code(is_signed, codes[i], scale)
    for i in range(size if scale & HAS_NOT_FINITE else 0):
        code = codes[i] & nan
        if code >= nan - 1:
            values[i] = NAN if code == nan else INFINITY if code == codes[i] else -INFINITY
