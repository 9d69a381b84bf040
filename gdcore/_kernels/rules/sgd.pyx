cdef inline void sgd(
    Coefficients c, real* x, const real* gradient, const Span* span, int64_t size
) noexcept nogil:
    cdef int64_t i
    for i in range(size):
        x[i] = apply_l1(&c, x[i] - c.lr * seen_gradient(&c, gradient[i], x[i]), c.lr, i)


cdef void apply_sgd(const Coefficients* c, const Span* span) noexcept nogil:
    apply_loop(sgd, c, span)


cdef void describe_sgd(Rule* rule, RuleRow* row) noexcept nogil:
    start_row(row, rule, "sgd", lr=1e-3, weight_decay=0)
    rule.traits.is_plain = rule.traits.idle_is_linear = rule.traits.decay_is_linear = True
