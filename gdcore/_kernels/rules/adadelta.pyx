cdef inline void adadelta(
    Coefficients c, real* x, const real* gradient, const Span* span, int64_t size
) noexcept nogil:
    """s is the mean square of the gradients, and u that of the steps before the rate."""
    cdef real* s = real_slot(span, 0)
    cdef real* u = real_slot(span, 1)
    cdef real eps = greater(<real>c.rule.eps, <real>1e7 * TINY)
    cdef real g, mean_square, ratio, delta
    cdef int64_t i
    for i in range(size):
        g = seen_gradient(&c, gradient[i], x[i])
        mean_square = fma(c.beta2, s[i], c.rest2 * g * g)
        ratio = root((u[i] + eps) / (mean_square + eps))
        delta = ratio * g
        x[i] = apply_l1(&c, fma(-c.lr, delta, x[i]), c.lr * ratio, i)
        s[i], u[i] = mean_square, fma(c.beta2, u[i], c.rest2 * delta * delta)


cdef void apply_adadelta(const Coefficients* c, const Span* span) noexcept nogil:
    apply_loop(adadelta, c, span)


cdef void describe_adadelta(Rule* rule, RuleRow* row) noexcept nogil:
    start_row(row, rule, "adadelta", lr=1, weight_decay=0)
    add_setting(row, "rho", &rule.beta2, 0.9, up_to_one())
    add_setting(row, "eps", &rule.eps, 1e-6, nonnegative())
    add_slot(row, "square", SQUARES)
    add_slot(row, "step_square", SQUARES)
    rule.traits.is_normalized = True
