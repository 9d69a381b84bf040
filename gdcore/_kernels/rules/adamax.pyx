cdef inline void adamax(
    Coefficients c, real* x, const real* gradient, const Span* span, int64_t size
) noexcept nogil:
    cdef real* m = real_slot(span, 0)
    cdef real* u = real_slot(span, 1)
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


cdef void apply_adamax(const Coefficients* c, const Span* span) noexcept nogil:
    apply_loop(adamax, c, span)


cdef void describe_adamax(Rule* rule, RuleRow* row) noexcept nogil:
    start_row(row, rule, "adamax", lr=2e-3, weight_decay=0)
    describe_mean(rule, row)
    add_slot(row, "peak", MAGNITUDES)
