cdef void adam(
    Coefficients c, real* x, const real* gradient, real* m, real* s, int64_t size
) noexcept nogil:
    """Also AdamW, whose decay arrives as `c.keep`."""
    cdef real g, mean, mean_square, rate
    cdef int64_t i
    for i in range(size):
        g = seen_gradient(&c, gradient[i], x[i])
        mean = fma(c.beta1, m[i], c.rest1 * g)
        mean_square = fma(c.beta2, s[i], c.rest2 * g * g)
        rate = adaptive_rate(&c, mean_square * c.unbias2)
        x[i] = shrink(fma(-rate, mean * c.unbias1, c.keep * x[i]), rate * c.l1)
        m[i], s[i] = mean, mean_square
