cdef inline void fold_bias_corrections(Coefficients* c) noexcept nogil:
    """m̂ / (√ŝ + ε) is a constant times m / (√s + ε′), so they can leave the loop."""
    c.lr *= c.root_bias2 / c.bias1
    c.l1 *= c.bias1
    c.eps_inside *= c.root_bias2 * c.root_bias2
    if not c.rule.eps_uncorrected:
        c.eps_outside *= c.root_bias2


cdef inline real adam(const Coefficients* c, real x, real g, real* state) noexcept nogil:
    """Also AdamW, whose decay arrives as `c.keep`."""
    cdef real m = running_mean(c, &state[0], g)
    cdef real s = running_square(c, &state[1], g)
    if c.slot_count == 3:  # AMSGrad
        state[2] = s = greater(state[2], s)
    cdef real rate = adaptive_rate(c, s)
    return apply_l1(c, fma(-rate, m, c.keep * x), rate)


cdef void apply_adam(const Coefficients* given, const Span* span) noexcept nogil:
    cdef Coefficients c = given[0]
    fold_bias_corrections(&c)
    if c.rule.amsgrad:
        apply_loop(adam, 3, c, span)
    else:
        apply_loop(adam, 2, c, span)


cdef void describe_mean(Rule* rule, RuleRow* row) noexcept nogil:
    """What Adam shares with all its relatives."""
    add_betas(row, rule, 0.9, 0.999)
    add_setting(row, "eps", &rule.eps, 1e-8, nonnegative())
    add_slot(row, "mean", SIGNED)
    rule.traits.has_momentum = rule.traits.is_normalized = True


cdef void describe_adam_variant(Rule* rule, RuleRow* row) noexcept nogil:
    describe_mean(rule, row)
    add_flag(row, "decoupled_weight_decay", &rule.decoupled)
    add_slot(row, "square", UNSIGNED)
    rule.traits.decay_is_decoupled = rule.decoupled != 0


cdef void describe_adam(Rule* rule, RuleRow* row) noexcept nogil:
    start_row(row, rule, "adam", lr=1e-3, weight_decay=0)
    describe_mean(rule, row)
    add_flag(row, "eps_in_sqrt", &rule.eps_in_sqrt)
    add_flag(row, "eps_uncorrected", &rule.eps_uncorrected).argument = NULL
    add_flag(row, "amsgrad", &rule.amsgrad).changes_state = True
    add_slot(row, "square", UNSIGNED)
    if rule.amsgrad:
        add_slot(row, "peak_square", UNSIGNED)


cdef void describe_adamw(Rule* rule, RuleRow* row) noexcept nogil:
    describe_adam(rule, row)
    row.name, row.settings[1].preset = "adamw", 1e-2  # of the weight decay
    rule.traits.decay_is_decoupled = True
