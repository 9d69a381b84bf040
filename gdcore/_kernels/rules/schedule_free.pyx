# Schedule-free AdamW moves z by RMSprop's steps, and its answer is a weighted average of the z's.
# The gradient is taken at x = β₁ · average + (1 - β₁) · z, so the average need not be stored.

cdef enum:  # its scalars
    WEIGHT_SUM, HIGHEST_RATE, WARMED_RATE, NEWEST_SHARE


cdef void advance_schedule_free(
    const Rule* rule, int64_t t, const StepSums* sums, double* scalars
) noexcept nogil:
    cdef double rate = rule.lr * (t / rule.warmup_steps if t < rule.warmup_steps else 1)
    cdef double highest = max(rate, scalars[<int>HIGHEST_RATE])
    cdef double weight = pow(<double>t, rule.r) * pow(highest, rule.weight_lr_power)
    scalars[<int>WEIGHT_SUM] += weight
    scalars[<int>HIGHEST_RATE], scalars[<int>WARMED_RATE] = highest, rate
    scalars[<int>NEWEST_SHARE] = weight / scalars[<int>WEIGHT_SUM] if weight else 0


cdef inline real schedule_free(const Coefficients* c, real x, real g, real* state) noexcept nogil:
    cdef real share = <real>c.scalars[<int>NEWEST_SHARE]
    cdef real follow = <real>(1 - c.rule.beta1 * (1 - c.scalars[<int>NEWEST_SHARE]))
    cdef real z = state[0], rate = adaptive_rate(c, running_square(c, &state[1], g))
    state[0] = apply_l1(c, z - fma(rate, g, c.decoupled_decay * x), rate)
    return x + fma(share, z - x, follow * (state[0] - z))


cdef void schedule_free_answer(const Rule* rule, real* x, const Span* span) noexcept nogil:
    cdef real weight = <real>(1 - 1 / rule.beta1)
    for i in range(span.size):
        x[i] += weight * (real_slot(span, 0)[i] - x[i])


cdef void apply_schedule_free(const Coefficients* given, const Span* span) noexcept nogil:
    cdef Coefficients c = given[0]
    c.lr = <real>c.scalars[<int>WARMED_RATE] * c.root_bias2
    c.decoupled_decay *= <real>c.scalars[<int>WARMED_RATE]
    c.eps_outside *= c.root_bias2
    apply_loop(schedule_free, 2, c, span)


cdef void describe_schedule_free(Rule* rule, RuleRow* row) noexcept nogil:
    start_row(row, rule, "schedulefree", lr=2.5e-3, weight_decay=0)
    # At β₁ = 0 the average would leave no trace in x.
    add_setting(row, "beta1", &rule.beta1, 0.9, between(0, 1)).argument = "betas"
    add_setting(row, "beta2", &rule.beta2, 0.999, below_one()).argument = "betas"
    add_setting(row, "eps", &rule.eps, 1e-8, nonnegative())
    add_setting(row, "warmup_steps", &rule.warmup_steps, 0, nonnegative())
    add_setting(row, "r", &rule.r, 0, nonnegative())
    add_setting(row, "weight_lr_power", &rule.weight_lr_power, 2, nonnegative())
    add_slot(row, "z", EXACT).starts_at_x = True
    add_slot(row, "square", UNSIGNED)
    add_scalar(row, "weight_sum")
    add_scalar(row, "highest_rate")
    rule.traits.has_momentum = rule.traits.is_normalized = rule.traits.decay_is_decoupled = True
    rule.traits.starts_slots = rule.traits.averages = True
    rule.traits.adapts_lr = rule.traits.refuses_bounds = True
