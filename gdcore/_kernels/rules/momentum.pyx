# The rate multiplies either the gradient on its way into the velocity, or the step on its way out.

cdef inline real steady_rate(const Coefficients* c) noexcept nogil:
    """The rate at which a steady gradient moves x. L1 must keep pace with it."""
    return c.lr / (<real>1 - c.momentum)


cdef inline void momentum(
    Coefficients c, real* x, const real* gradient, const Span* span, int64_t size
) noexcept nogil:
    cdef real* v = real_slot(span, 0)
    cdef real rate_in = c.lr if c.rule.lr_in_velocity else <real>1
    cdef real rate_out = <real>1 if c.rule.lr_in_velocity else c.lr
    cdef real rate = steady_rate(&c)
    cdef int64_t i
    if c.step > 1 and c.momentum:  # as in torch.optim, the first gradient is not dampened
        rate_in *= <real>(1 - c.rule.dampening)
        rate *= <real>(1 - c.rule.dampening)
    for i in range(size):
        v[i] = c.momentum * v[i] + rate_in * seen_gradient(&c, gradient[i], x[i])
        x[i] = apply_l1(&c, x[i] - rate_out * v[i], rate, i)


cdef inline void nesterov(
    Coefficients c, real* x, const real* gradient, const Span* span, int64_t size
) noexcept nogil:
    cdef real* v = real_slot(span, 0)
    cdef real rate_in = c.lr if c.rule.lr_in_velocity else <real>1
    cdef real rate_out = <real>1 if c.rule.lr_in_velocity else c.lr
    cdef real look_ahead = c.next_momentum if c.rule.lr_in_velocity else c.momentum
    cdef real g, rate = steady_rate(&c)
    cdef int64_t i
    for i in range(size):
        g = rate_in * seen_gradient(&c, gradient[i], x[i])
        v[i] = c.momentum * v[i] + g
        x[i] = apply_l1(&c, x[i] - rate_out * (g + look_ahead * v[i]), rate, i)


cdef void nesterov_answer(const Rule* rule, const Span* span, real* out) noexcept nogil:
    """x is the point ahead, at which the gradient is taken, if the rule `looks_ahead`."""
    cdef const real* x = <const real*>span.x
    cdef const real* v = real_slot(span, 0)
    cdef int64_t i
    for i in range(span.size):
        out[i] = x[i] + <real>rule.next_momentum * v[i] if rule.traits.looks_ahead else x[i]


cdef void apply_momentum(const Coefficients* c, const Span* span) noexcept nogil:
    apply_loop(momentum, c, span)


cdef void apply_nesterov(const Coefficients* c, const Span* span) noexcept nogil:
    apply_loop(nesterov, c, span)


cdef void describe_velocity(Rule* rule, RuleRow* row) noexcept nogil:
    add_setting(row, "momentum", &rule.momentum, 0.9, up_to_one())
    add_flag(row, "lr_in_velocity", &rule.lr_in_velocity).changes_state = True
    add_slot(row, "velocity", SIGNED).is_velocity = True
    rule.traits.has_momentum = rule.traits.idle_is_linear = rule.traits.decay_is_linear = True


cdef void describe_momentum(Rule* rule, RuleRow* row) noexcept nogil:
    start_row(row, rule, "momentum", lr=1e-3, weight_decay=0)
    describe_velocity(rule, row)
    add_setting(row, "dampening", &rule.dampening, 0, up_to_one())


cdef void describe_nesterov(Rule* rule, RuleRow* row) noexcept nogil:
    start_row(row, rule, "nesterov", lr=1e-3, weight_decay=0)
    describe_velocity(rule, row)
    add_setting(row, "next_momentum", &rule.next_momentum, 0.9, up_to_one()).argument = NULL
    rule.traits.looks_ahead = rule.lr_in_velocity != 0
