cdef inline real adamax(const Coefficients* c, real x, real g, real* state) noexcept nogil:
    cdef real m = running_mean(c, &state[0], g)
    state[1] = greater(c.beta2 * state[1], magnitude(g) + c.eps_outside)
    cdef real rate = c.lr / state[1]
    return apply_l1(c, fma(-rate, m, x), rate)


cdef void apply_adamax(const Coefficients* given, const Span* span) noexcept nogil:
    cdef Coefficients c = given[0]
    c.lr /= c.bias1
    c.l1 *= c.bias1
    apply_loop(adamax, 2, c, span)


cdef void describe_adamax(Rule* rule, RuleRow* row) noexcept nogil:
    start_row(row, rule, "adamax", lr=2e-3, weight_decay=0)
    describe_mean(rule, row)
    add_slot(row, "peak", UNSIGNED)
