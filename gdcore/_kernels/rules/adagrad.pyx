cdef inline real adagrad(const Coefficients* c, real x, real g, real* state) noexcept nogil:
    state[0] = fma(g, g, state[0])
    cdef real rate = adaptive_rate(c, state[0])
    return apply_l1(c, x - rate * g, rate)


cdef void apply_adagrad(const Coefficients* given, const Span* span) noexcept nogil:
    cdef Coefficients c = given[0]
    if c.rule.lr_decay:
        c.lr = <real>(c.rule.lr / (1 + (c.step - 1) * c.rule.lr_decay))
    apply_loop(adagrad, 1, c, span)


cdef void describe_adagrad(Rule* rule, RuleRow* row) noexcept nogil:
    start_row(row, rule, "adagrad", lr=1e-2, weight_decay=0)
    add_setting(row, "eps", &rule.eps, 1e-10, nonnegative())
    add_setting(row, "lr_decay", &rule.lr_decay, 0, nonnegative())
    add_setting(row, "initial_accumulator_value", &rule.initial_square, 0, nonnegative())
    add_slot(row, "square", UNSIGNED).start = rule.initial_square
    rule.traits.starts_slots = rule.initial_square != 0
    rule.traits.is_normalized = rule.traits.idle_is_linear = True
    rule.traits.idle_l1_adds_up = rule.lr_decay == 0
