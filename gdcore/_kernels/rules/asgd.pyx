cdef enum:  # ASGD's scalars. As in torch.optim, each step works out the next one's.
    NEXT_RATE, NEXT_SHARE, ASGD_RATE, ASGD_SHARE


cdef void advance_asgd(
    const Rule* rule, int64_t t, const StepSums* sums, double* scalars
) noexcept nogil:
    cdef bint is_new = t == 1 and not scalars[<int>NEXT_SHARE]  # new state is all zeros
    scalars[<int>ASGD_RATE] = rule.lr if is_new else scalars[<int>NEXT_RATE]
    scalars[<int>ASGD_SHARE] = 1 if is_new else scalars[<int>NEXT_SHARE]
    scalars[<int>NEXT_RATE] = rule.lr / pow(1 + rule.lambd * rule.lr * t, rule.alpha)
    scalars[<int>NEXT_SHARE] = 1 / max(1.0, t - rule.t0)


cdef inline real asgd(const Coefficients* c, real x, real g, real* state) noexcept nogil:
    cdef real rate = <real>c.scalars[<int>ASGD_RATE], share = <real>c.scalars[<int>ASGD_SHARE]
    x = apply_l1(c, fma(-rate, fma(<real>c.rule.lambd, x, g), x), rate)
    state[0] = x if share == 1 else fma(share, x - state[0], state[0])
    return x


cdef void asgd_answer(const Rule* rule, real* x, const Span* span) noexcept nogil:
    memcpy(x, real_slot(span, 0), span.size * sizeof(real))


cdef void apply_asgd(const Coefficients* c, const Span* span) noexcept nogil:
    apply_loop(asgd, 1, c[0], span)


cdef void describe_asgd(Rule* rule, RuleRow* row) noexcept nogil:
    start_row(row, rule, "asgd", lr=1e-2, weight_decay=0)
    add_setting(row, "lambd", &rule.lambd, 1e-4, nonnegative())
    add_setting(row, "alpha", &rule.alpha, 0.75, nonnegative())
    add_setting(row, "t0", &rule.t0, 1e6, nonnegative())
    add_slot(row, "average", EXACT)
    add_scalar(row, "next_rate")
    add_scalar(row, "next_share")
    rule.traits.averages = rule.traits.adapts_lr = True
