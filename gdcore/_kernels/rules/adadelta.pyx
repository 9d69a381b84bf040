cdef inline real adadelta(const Coefficients* c, real x, real g, real* state) noexcept nogil:
    """The state is the mean square of the gradients, and that of the steps before the rate."""
    cdef real eps = greater(<real>c.rule.eps, <real>1e7 * TINY)
    cdef real ratio = root((state[1] + eps) / (running_square(c, &state[0], g) + eps))
    running_square(c, &state[1], ratio * g)
    return apply_l1(c, fma(-c.lr, ratio * g, x), c.lr * ratio)


cdef void apply_adadelta(const Coefficients* c, const Span* span) noexcept nogil:
    apply_loop(adadelta, 2, c[0], span)


cdef void describe_adadelta(Rule* rule, RuleRow* row) noexcept nogil:
    start_row(row, rule, "adadelta", lr=1, weight_decay=0)
    add_setting(row, "rho", &rule.beta2, 0.9, up_to_one())
    add_setting(row, "eps", &rule.eps, 1e-6, nonnegative())
    add_slot(row, "square", UNSIGNED)
    add_slot(row, "step_square", UNSIGNED)
    rule.traits.is_normalized = True
