cdef inline void adamax(
    Coefficients c, real* x, const real* gradient, real* m, real* u, int64_t size
) noexcept nogil:
    cdef real g, mean, peak, rate
    cdef int64_t i
    c.lr /= c.bias1
    c.l1 *= c.bias1
    for i in range(size):
        g = seen_gradient(&c, gradient[i], x[i])
        mean = fma(c.beta1, m[i], c.rest1 * g)
        peak = greater(c.beta2 * u[i], magnitude(g) + c.eps_outside)
        rate = c.lr / peak
        x[i] = apply_l1(&c, fma(-rate, mean, x[i]), rate, i)
        m[i], u[i] = mean, peak
