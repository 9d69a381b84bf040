# The functions of traced code, for one lane.
#
# A `quick_` function vectorizes, and is right to a few units in the last place wherever its answer
# is finite. For its other lanes the C library has the last word.

cimport libc.math as libm

cdef enum:
    SINE_TERMS = 7 + 4 * (sizeof(real) == 8)
    EXPONENT_DIGITS = 12  # binary ones, enough for any exponent


cdef inline real lane_where(bint condition, real a, real b) noexcept nogil:
    """Unlike a conditional expression it reads both, which lets a loop vectorize without masks."""
    return a if condition else b


cdef inline real lane_chain(real a, real b) noexcept nogil:
    """The chain rule's product, in which a zero outweighs even an infinity or a NaN."""
    cdef real product = <real>0 if a == 0 else a * b
    return <real>0 if b == 0 else product


cdef inline real quick_expm1(real a) noexcept nogil:
    cdef real series = 1, far = exponential(a) - <real>1
    for term in range(EXP_TERMS):
        series = fma(series * a, <real>(1.0 / (<int>EXP_TERMS + 1 - term)), 1)
    return a * series if magnitude(a) < <real>0.4 else far


cdef inline real lane_tanh(real a) noexcept nogil:
    cdef real less_one = quick_expm1(<real>-2 * magnitude(a))
    cdef real size = magnitude(less_one) / (<real>2 + less_one)
    return -size if a < 0 else size


cdef inline real quick_log1p(real a) noexcept nogil:
    cdef real rounded = <real>1 + a
    return logarithm(rounded) + (a - (rounded - <real>1)) / rounded


cdef inline real quick_power(real a, real b) noexcept nogil:
    """The whole part of b times a's exponent is taken out exactly, so that exp magnifies little."""
    cdef SplitLog parts = split_log(a)
    cdef real rounder = <real>((<uint64_t>3 << (MANTISSA - 1)) + EXPONENT_BIAS)
    cdef real leading = from_bits(to_bits(b) >> EXPONENT_DIGITS << EXPONENT_DIGITS)
    cdef real twos = parts.exponent * leading, rest = b * parts.rest
    cdef real shifted = twos + rounder
    cdef real fraction = fma(parts.exponent, b - leading, twos - (shifted - rounder))
    cdef real answer = exponential(fma(fraction, <real>0.6931471805599453, rest))
    answer *= from_bits(to_bits(shifted) << MANTISSA)
    answer = answer if magnitude(rest) < 2 else <real>NAN
    return answer if magnitude(twos) < <real>(<int>EXPONENT_BIAS - 8) else <real>NAN


cdef inline double nearest_whole(double x) noexcept nogil:
    return (x + 6755399441055744.0) - 6755399441055744.0  # 1.5 · 2⁵²


cdef inline real quick_sine(real x, double quarters) noexcept nogil:
    """sin(x + quarters · π/2), as ±sin(r) with |r| ≤ π/2."""
    cdef double n = nearest_whole(x * 0.3183098861837907 + 0.5 * quarters), k = 2 * n - quarters
    # π/2 in three parts, of which the first two multiply without rounding while k < 2²⁰.
    cdef double exact = x - k * 1.5707963267341256 - k * 6.077100506303966e-11
    cdef real r = <real>((exact - k * 2.0222662487959506e-21) * (
        1 - 2 * fabs(n - 2 * nearest_whole(0.5 * n))
    ))
    cdef real series = 0, r2 = r * r
    cdef double factorial = 51090942171709440000.0 if sizeof(real) == 8 else 6227020800.0
    cdef int term
    for term in range(1, SINE_TERMS):
        series = fma(series, -r2, <real>(1 / factorial))
        factorial /= (2 * (<int>SINE_TERMS - term) + 1) * 2 * (<int>SINE_TERMS - term)
    return clamp(fma(-r2 * series, r, r), -1, 1) if magnitude(x) < <real>1.6e6 else <real>NAN


cdef double from_library(int operation, double a, double b) noexcept nogil:
    if operation == EXP_OP:
        return libm.exp(a)
    elif operation == EXPM1_OP:
        return libm.expm1(a)
    elif operation == LOG_OP:
        return libm.log(a)
    elif operation == LOG1P_OP:
        return libm.log1p(a)
    elif operation == POWER_OP:
        return pow(a, b)
    elif operation == SIN_OP:
        return libm.sin(a)
    elif operation == COS_OP:
        return libm.cos(a)
    elif operation == ARCTAN2_OP:
        return libm.atan2(a, b)
    elif operation == ERF_OP:
        return libm.erf(a)
    return a if a == b else NAN if isnan(a - b) else max(a, b)  # logaddexp, with an infinity
