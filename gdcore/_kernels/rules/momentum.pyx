# The rate multiplies either the gradient on its way into the velocity, or the step on its way out.

cdef inline real steady_rate(const Coefficients* c) noexcept nogil:
    """The rate at which a steady gradient moves x. L1 must keep pace with it."""
    return c.lr / (<real>1 - c.momentum)


cdef inline real momentum(const Coefficients* c, real x, real g, real* state) noexcept nogil:
    """The state is the velocity, in which the gradient has the weight `c.rest1`."""
    cdef real rate_in = c.lr if c.rule.lr_in_velocity else <real>1
    cdef real rate_out = <real>1 if c.rule.lr_in_velocity else c.lr
    state[0] = c.momentum * state[0] + rate_in * c.rest1 * g
    return apply_l1(c, x - rate_out * state[0], steady_rate(c) * c.rest1)


cdef inline real nesterov(const Coefficients* c, real x, real g, real* state) noexcept nogil:
    cdef real rate_in = c.lr if c.rule.lr_in_velocity else <real>1
    cdef real rate_out = <real>1 if c.rule.lr_in_velocity else c.lr
    cdef real look_ahead = <real>c.rule.next_momentum if c.rule.lr_in_velocity else c.momentum
    state[0] = c.momentum * state[0] + rate_in * g
    return apply_l1(c, x - rate_out * (rate_in * g + look_ahead * state[0]), steady_rate(c))


cdef void nesterov_answer(const Rule* rule, real* x, const Span* span) noexcept nogil:
    """x is the point ahead, at which the gradient is taken, if the rule `looks_ahead`."""
    for i in range(span.size if rule.traits.looks_ahead else 0):
        x[i] += <real>rule.next_momentum * real_slot(span, 0)[i]


cdef void apply_momentum(const Coefficients* given, const Span* span) noexcept nogil:
    cdef Coefficients c = given[0]
    if c.step > 1 and c.momentum:  # as in torch.optim, the first gradient is not dampened
        c.rest1 = <real>(1 - c.rule.dampening)
    apply_loop(momentum, 1, c, span)


cdef void apply_nesterov(const Coefficients* c, const Span* span) noexcept nogil:
    apply_loop(nesterov, 1, c[0], span)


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
