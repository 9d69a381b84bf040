cdef inline void adagrad(
    Coefficients c, real* x, const real* gradient, real* s, int64_t size
) noexcept nogil:
    cdef real g, rate
    cdef int64_t i
    if c.rule.lr_decay:
        c.lr = <real>(c.rule.lr / (1 + (c.step - 1) * c.rule.lr_decay))
    for i in range(size):
        g = seen_gradient(&c, gradient[i], x[i])
        s[i] = fma(g, g, s[i])
        rate = adaptive_rate(&c, s[i])
        x[i] = apply_l1(&c, x[i] - rate * g, rate, i)
