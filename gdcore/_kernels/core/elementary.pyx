# Scalar functions without branches or calls, so that the loops around them vectorize.
#
# Cython writes every literal as a double, which would widen a float32 expression: hence the casts.

cdef enum:
    MANTISSA = 23 + 29 * (sizeof(real) == 8)
    EXPONENT_BIAS = 127 + 896 * (sizeof(real) == 8)
    EXP_TERMS = 7 + 6 * (sizeof(real) == 8)
    LOG_TERMS = 8 + 8 * (sizeof(real) == 8)

cdef struct SplitLog:  # log(x) = exponent · ln(2) + rest
    real exponent, rest


cdef inline real lesser(real a, real b) noexcept nogil:
    return a if a < b else b


cdef inline real greater(real a, real b) noexcept nogil:
    return a if a > b else b


cdef inline real clamp(real x, real low, real high) noexcept nogil:
    """Keeps a NaN in x."""
    return lesser(high, greater(low, x))


cdef inline real shrink(real x, real amount) noexcept nogil:
    """The proximal step of the L1 norm: towards zero, and no further."""
    return x - clamp(x, -amount, amount)


cdef inline real exponential(real x) noexcept nogil:
    """exp(x), as 2ⁿ exp(r) with |r| ≤ ln(2)/2."""
    cdef real limit = <real>((<int>EXPONENT_BIAS - 1) * 0.6931471805599453)
    # Adding this leaves the nearest integer, plus the exponent's bias, in the lowest bits.
    cdef real rounder = <real>((<uint64_t>3 << (MANTISSA - 1)) + EXPONENT_BIAS)
    cdef real inside = clamp(x, -limit, limit)
    cdef real shifted = fma(inside, <real>1.4426950408889634, rounder)
    cdef real n = shifted - rounder
    # ln(2) in two parts, of which the first multiplies without rounding.
    cdef real r = fma(n, <real>2.1219444005469058e-4, fma(n, <real>-0.693359375, inside))
    # The odd and the even powers are two chains, which the processor runs side by side.
    cdef double factorial = 6227020800.0 if sizeof(real) == 8 else 5040.0, falling = EXP_TERMS
    cdef real odd = <real>(1 / factorial), even = <real>(falling / factorial)
    cdef int term
    for term in range(1, (EXP_TERMS + 1) // 2):
        falling *= <int>EXP_TERMS + 1 - 2 * term
        odd = fma(odd, r * r, <real>(falling / factorial))
        falling *= <int>EXP_TERMS - 2 * term
        even = fma(even, r * r, <real>(falling / factorial))
    cdef real series = fma(odd, r, even)
    series *= from_bits(to_bits(shifted) << MANTISSA)
    series = <real>0 if x < -limit else series
    return <real>INFINITY if x > limit else series


cdef inline real log_one_plus(real x) noexcept nogil:
    """log(1 + x) for x in [-0.3, 1], as 2 atanh(x / (2 + x))."""
    cdef real ratio = x / (<real>2 + x)
    cdef real second = ratio * ratio, odd = 0, even = 0
    cdef int term
    for term in range(LOG_TERMS // 2):
        odd = fma(odd, second * second, <real>(2.0 / (2 * <int>LOG_TERMS - 4 * term - 1)))
        even = fma(even, second * second, <real>(2.0 / (2 * <int>LOG_TERMS - 4 * term - 3)))
    return ratio * fma(odd, second, even)


cdef inline SplitLog split_log(real x) noexcept nogil:
    """The rest is within ±ln(2)/2, or NaN unless x is a normal, positive number."""
    cdef bits least = to_bits(<real>0.7071067811865476)
    cdef bits moved = to_bits(x) + (to_bits(<real>1) - least)
    cdef real whole = <real>(<uint64_t>1 << MANTISSA)
    cdef real biased = from_bits(to_bits(whole) | moved >> MANTISSA) - whole
    cdef real mantissa = from_bits((moved & ((<bits>1 << MANTISSA) - 1)) + least)
    cdef real rest = log_one_plus(mantissa - <real>1) + <real>0 * x
    return SplitLog(biased - <real>EXPONENT_BIAS, rest if x >= TINY else <real>NAN)


cdef inline real logarithm(real x) noexcept nogil:
    cdef SplitLog parts = split_log(x)
    return fma(parts.exponent, <real>0.6931471805599453, parts.rest)
