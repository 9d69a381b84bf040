cdef inline void adagrad(
    Coefficients c, real* x, const real* gradient, const Span* span, int64_t size
) noexcept nogil:
    cdef real* s = real_slot(span, 0)
    cdef real g, rate
    cdef int64_t i
    if c.rule.lr_decay:
        c.lr = <real>(c.rule.lr / (1 + (c.step - 1) * c.rule.lr_decay))
    for i in range(size):
        g = seen_gradient(&c, gradient[i], x[i])
        s[i] = fma(g, g, s[i])
        rate = adaptive_rate(&c, s[i])
        x[i] = apply_l1(&c, x[i] - rate * g, rate, i)


cdef void apply_adagrad(const Coefficients* c, const Span* span) noexcept nogil:
    apply_loop(adagrad, c, span)


cdef void describe_adagrad(Rule* rule, RuleRow* row) noexcept nogil:
    start_row(row, rule, "adagrad", lr=1e-2, weight_decay=0)
    add_setting(row, "eps", &rule.eps, 1e-10, nonnegative())
    add_setting(row, "lr_decay", &rule.lr_decay, 0, nonnegative())
    add_setting(row, "initial_accumulator_value", &rule.initial_square, 0, nonnegative())
    add_slot(row, "square", SQUARES).start = rule.initial_square
    rule.traits.starts_slots = rule.initial_square != 0
    rule.traits.is_normalized = rule.traits.idle_is_linear = True
    rule.traits.idle_l1_adds_up = rule.lr_decay == 0
