cdef inline void rmsprop(
    Coefficients c, real* x, const real* gradient, real* s, int64_t size
) noexcept nogil:
    cdef real g, rate
    cdef int64_t i
    for i in range(size):
        g = seen_gradient(&c, gradient[i], x[i])
        s[i] = fma(c.beta2, s[i], c.rest2 * g * g)
        rate = adaptive_rate(&c, s[i])
        x[i] = apply_l1(&c, x[i] - rate * g, rate, i)
