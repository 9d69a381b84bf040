cdef inline void fold_bias_corrections(Coefficients* c) noexcept nogil:
    """m̂ / (√ŝ + ε) is a constant times m / (√s + ε′), so they can leave the loop."""
    c.lr *= c.root_bias2 / c.bias1
    c.l1 *= c.bias1
    c.eps_inside *= c.root_bias2 * c.root_bias2
    if not c.rule.eps_uncorrected:
        c.eps_outside *= c.root_bias2


cdef inline void folded_adam(
    Coefficients c, real* x, const real* gradient, real* m, real* s, real* peak, int64_t size
) noexcept nogil:
    """AMSGrad's `peak` may be null."""
    cdef real g, mean, mean_square, divisor, rate
    cdef int64_t i
    for i in range(size):
        g = seen_gradient(&c, gradient[i], x[i])
        mean = fma(c.beta1, m[i], c.rest1 * g)
        mean_square = divisor = fma(c.beta2, s[i], c.rest2 * g * g)
        if peak:
            peak[i] = divisor = greater(peak[i], mean_square)
        rate = adaptive_rate(&c, divisor)
        x[i] = apply_l1(&c, fma(-rate, mean, c.keep * x[i]), rate, i)
        m[i], s[i] = mean, mean_square


cdef inline void adam(
    Coefficients c, real* x, const real* gradient, const Span* span, int64_t size
) noexcept nogil:
    """Also AdamW, whose decay arrives as `c.keep`."""
    cdef real* m = real_slot(span, 0)
    cdef real* s = real_slot(span, 1)
    fold_bias_corrections(&c)
    if c.rule.amsgrad:
        folded_adam(c, x, gradient, m, s, real_slot(span, 2), size)
    else:
        folded_adam(c, x, gradient, m, s, NULL, size)


cdef void apply_adam(const Coefficients* c, const Span* span) noexcept nogil:
    apply_loop(adam, c, span)


cdef void describe_mean(Rule* rule, RuleRow* row) noexcept nogil:
    """What Adam shares with all its relatives."""
    add_betas(row, rule, 0.9, 0.999)
    add_setting(row, "eps", &rule.eps, 1e-8, nonnegative())
    add_slot(row, "mean", SIGNED)
    rule.traits.has_momentum = rule.traits.is_normalized = True


cdef void describe_adam_variant(Rule* rule, RuleRow* row) noexcept nogil:
    describe_mean(rule, row)
    add_flag(row, "decoupled_weight_decay", &rule.decoupled)
    add_slot(row, "square", SQUARES)
    rule.traits.decay_is_decoupled = rule.decoupled != 0


cdef void describe_adam(Rule* rule, RuleRow* row) noexcept nogil:
    start_row(row, rule, "adam", lr=1e-3, weight_decay=0)
    describe_mean(rule, row)
    add_flag(row, "eps_in_sqrt", &rule.eps_in_sqrt)
    add_flag(row, "eps_uncorrected", &rule.eps_uncorrected).argument = NULL
    add_flag(row, "amsgrad", &rule.amsgrad).changes_state = True
    add_slot(row, "square", SQUARES)
    if rule.amsgrad:
        add_slot(row, "peak_square", SQUARES)


cdef void describe_adamw(Rule* rule, RuleRow* row) noexcept nogil:
    describe_adam(rule, row)
    row.name, row.settings[1].preset = "adamw", 1e-2  # of the weight decay
    rule.traits.decay_is_decoupled = True
