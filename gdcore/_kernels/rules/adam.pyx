cdef inline void fold_bias_corrections(Coefficients* c) noexcept nogil:
    """m̂ / (√ŝ + ε) is a constant times m / (√s + ε′), so they can leave the loop."""
    c.lr *= c.root_bias2 / c.bias1
    c.l1 *= c.bias1
    c.eps_inside *= c.root_bias2 * c.root_bias2
    if not c.rule.eps_uncorrected:
        c.eps_outside *= c.root_bias2


cdef inline void folded_adam(
    Coefficients c, real* x, const real* gradient, real* m, real* s, real* peak, int64_t size
) noexcept nogil:
    cdef real g, mean, mean_square, divisor, rate
    cdef int64_t i
    for i in range(size):
        g = seen_gradient(&c, gradient[i], x[i])
        mean = fma(c.beta1, m[i], c.rest1 * g)
        mean_square = divisor = fma(c.beta2, s[i], c.rest2 * g * g)
        if peak:
            peak[i] = divisor = greater(peak[i], mean_square)
        rate = adaptive_rate(&c, divisor)
        x[i] = apply_l1(&c, fma(-rate, mean, c.keep * x[i]), rate, i)
        m[i], s[i] = mean, mean_square


cdef inline void adam(
    Coefficients c, real* x, const real* gradient, real* m, real* s, real* peak, int64_t size
) noexcept nogil:
    """Also AdamW, whose decay arrives as `c.keep`. AMSGrad's `peak` may be null."""
    fold_bias_corrections(&c)
    folded_adam(c, x, gradient, m, s, peak, size)
