cdef inline real rprop(const Coefficients* c, real x, real g, real* state) noexcept nogil:
    """The state is the previous gradient, and the step's length, which starts at lr."""
    cdef real cut = <real>c.rule.eta_minus, growth = <real>c.rule.eta_plus
    cdef real sign = sign_of(g), agreement = sign * state[0]  # the plain product could underflow
    cdef real factor = growth if agreement > 0 else cut if agreement < 0 else <real>1
    state[0] = <real>0 if agreement < 0 else g  # after a change of sign, it rests for a step
    state[1] = clamp(state[1] * factor, <real>c.rule.min_step, <real>c.rule.max_step)
    return x if agreement < 0 else fma(-state[1], sign, x)


cdef void apply_rprop(const Coefficients* c, const Span* span) noexcept nogil:
    apply_loop(rprop, 2, c[0], span)


cdef void describe_rprop(Rule* rule, RuleRow* row) noexcept nogil:
    start_row(row, rule, "rprop", lr=1e-2, weight_decay=0)
    add_setting(row, "eta_minus", &rule.eta_minus, 0.5, between(0, 1)).argument = "etas"
    add_setting(row, "eta_plus", &rule.eta_plus, 1.2, between(1, INFINITY)).argument = "etas"
    add_setting(row, "min_step", &rule.min_step, 1e-6, nonnegative()).argument = "step_sizes"
    add_setting(row, "max_step", &rule.max_step, 50, nonnegative()).argument = "step_sizes"
    add_slot(row, "previous", SIGNED)
    add_slot(row, "step_size", EXACT).start = rule.lr
    rule.traits.starts_slots = rule.traits.is_normalized = True
    rule.traits.adapts_lr = rule.traits.refuses_l1 = True
