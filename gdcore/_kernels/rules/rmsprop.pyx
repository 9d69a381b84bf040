cdef inline void rmsprop(
    Coefficients c, real* x, const real* gradient, real* s, real* m, real* v, int64_t size
) noexcept nogil:
    """The mean m, which centres the square, and the velocity v may each be null."""
    cdef real g, mean, mean_square, spread, rate, velocity, lr = c.lr
    cdef real steady = steady_rate(&c)
    cdef int64_t i
    if v:  # the rate then multiplies the velocity, on its way out
        c.lr = 1
    for i in range(size):
        g = seen_gradient(&c, gradient[i], x[i])
        s[i] = mean_square = spread = fma(c.beta2, s[i], c.rest2 * g * g)
        if m:
            m[i] = mean = fma(c.beta2, m[i], c.rest2 * g)
            spread = greater(0, fma(-mean, mean, mean_square))  # rounding can take it below 0
        rate = adaptive_rate(&c, spread)
        if v:
            v[i] = velocity = fma(c.momentum, v[i], rate * g)
            x[i] = apply_l1(&c, fma(-lr, velocity, x[i]), steady * rate, i)
        else:
            x[i] = apply_l1(&c, x[i] - rate * g, rate, i)
