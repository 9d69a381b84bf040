cdef inline void rmsprop(
    Coefficients c, real* x, const real* gradient, real* s, real* m, real* v, int64_t size
) noexcept nogil:
    """The mean m, which centres the square, and the velocity v may each be null."""
    cdef real g, mean, mean_square, spread, rate, velocity, lr = c.lr
    cdef real steady = steady_rate(&c)
    cdef int64_t i
    if v:  # the rate then multiplies the velocity, on its way out
        c.lr = 1
    for i in range(size):
        g = seen_gradient(&c, gradient[i], x[i])
        s[i] = mean_square = spread = fma(c.beta2, s[i], c.rest2 * g * g)
        if m:
            m[i] = mean = fma(c.beta2, m[i], c.rest2 * g)
            spread = greater(0, fma(-mean, mean, mean_square))  # rounding can take it below 0
        rate = adaptive_rate(&c, spread)
        if v:
            v[i] = velocity = fma(c.momentum, v[i], rate * g)
            x[i] = apply_l1(&c, fma(-lr, velocity, x[i]), steady * rate, i)
        else:
            x[i] = apply_l1(&c, x[i] - rate * g, rate, i)


cdef inline void any_rmsprop(
    Coefficients c, real* x, const real* gradient, const Span* span, int64_t size
) noexcept nogil:
    cdef real* s = real_slot(span, 0)
    if c.rule.centered and c.rule.traits.has_momentum:
        rmsprop(c, x, gradient, s, real_slot(span, 1), real_slot(span, 2), size)
    elif c.rule.centered:
        rmsprop(c, x, gradient, s, real_slot(span, 1), NULL, size)
    elif c.rule.traits.has_momentum:
        rmsprop(c, x, gradient, s, NULL, real_slot(span, 1), size)
    else:
        rmsprop(c, x, gradient, s, NULL, NULL, size)


cdef void apply_rmsprop(const Coefficients* c, const Span* span) noexcept nogil:
    apply_loop(any_rmsprop, c, span)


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
        add_slot(row, "square", SQUARES)
    if rule.momentum:
        add_slot(row, "velocity", SIGNED).is_velocity = True
    rule.traits.is_normalized = True
    rule.traits.has_momentum = rule.momentum != 0
    rule.traits.idle_is_linear = row.slot_count == 1
    # At L1's optimum the gradient is steady but not zero, so its variance would vanish.
    rule.traits.refuses_l1 = rule.centered != 0
