cdef inline real sgd(const Coefficients* c, real x, real g, real* state) noexcept nogil:
    return apply_l1(c, x - c.lr * g, c.lr)


cdef void apply_sgd(const Coefficients* c, const Span* span) noexcept nogil:
    apply_loop(sgd, 0, c[0], span)


cdef void describe_sgd(Rule* rule, RuleRow* row) noexcept nogil:
    start_row(row, rule, "sgd", lr=1e-3, weight_decay=0)
    rule.traits.is_plain = rule.traits.idle_is_linear = rule.traits.decay_is_linear = True
