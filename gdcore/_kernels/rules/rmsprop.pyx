cdef inline real divided_step(Coefficients c, real x, real g, real spread, real* v) noexcept nogil:
    """Along g over the root of the spread. The velocity v may be null."""
    cdef real lr = c.lr, steady = steady_rate(&c)
    if v:  # the rate then multiplies the velocity, on its way out
        c.lr = 1
    cdef real rate = adaptive_rate(&c, spread)
    if not v:
        return apply_l1(&c, x - rate * g, rate)
    v[0] = fma(c.momentum, v[0], rate * g)
    return apply_l1(&c, fma(-lr, v[0], x), steady * rate)


cdef inline real rmsprop(const Coefficients* c, real x, real g, real* state) noexcept nogil:
    cdef real s = running_square(c, &state[0], g)
    return divided_step(c[0], x, g, s, &state[1] if c.slot_count == 2 else NULL)


cdef inline real centered(const Coefficients* c, real x, real g, real* state) noexcept nogil:
    cdef real s = running_square(c, &state[0], g)
    state[1] = fma(c.beta2, state[1], c.rest2 * g)
    cdef real variance = greater(0, fma(-state[1], state[1], s))  # rounding can take it below 0
    return divided_step(c[0], x, g, variance, &state[2] if c.slot_count == 3 else NULL)


cdef void apply_rmsprop(const Coefficients* c, const Span* span) noexcept nogil:
    if c.rule.centered and c.rule.traits.has_momentum:
        apply_loop(centered, 3, c[0], span)
    elif c.rule.centered:
        apply_loop(centered, 2, c[0], span)
    elif c.rule.traits.has_momentum:
        apply_loop(rmsprop, 2, c[0], span)
    else:
        apply_loop(rmsprop, 1, c[0], span)


cdef void describe_rmsprop(Rule* rule, RuleRow* row) noexcept nogil:
    start_row(row, rule, "rmsprop", lr=1e-2, weight_decay=0)
    add_setting(row, "beta", &rule.beta2, 0.99, below_one())
    add_setting(row, "eps", &rule.eps, 1e-8, nonnegative())
    add_flag(row, "eps_in_sqrt", &rule.eps_in_sqrt)
    add_flag(row, "centered", &rule.centered).changes_state = True
    add_setting(row, "momentum", &rule.momentum, 0, up_to_one()).changes_state = True
    if rule.centered:  # their difference cancels the leading digits
        add_slot(row, "square", EXACT)
        add_slot(row, "mean", EXACT)
    else:
        add_slot(row, "square", UNSIGNED)
    if rule.momentum:
        add_slot(row, "velocity", SIGNED).is_velocity = True
    rule.traits.is_normalized = True
    rule.traits.has_momentum = rule.momentum != 0
    rule.traits.idle_is_linear = row.slot_count == 1
    # At L1's optimum the gradient is steady but not zero, so its variance would vanish.
    rule.traits.refuses_l1 = rule.centered != 0
