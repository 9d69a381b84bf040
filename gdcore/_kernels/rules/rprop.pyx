cdef inline void rprop(
    Coefficients c, real* x, const real* gradient, const Span* span, int64_t size
) noexcept nogil:
    """Each parameter has a step's length of its own, which starts at lr."""
    cdef real* previous = real_slot(span, 0)
    cdef real* lengths = real_slot(span, 1)
    cdef real cut = <real>c.rule.eta_minus, growth = <real>c.rule.eta_plus
    cdef real shortest = <real>c.rule.min_step, longest = <real>c.rule.max_step
    cdef real g, agreement, factor, length
    cdef int64_t i
    for i in range(size):
        g = seen_gradient(&c, gradient[i], x[i])
        agreement = sign_of(g) * previous[i]  # the plain product could underflow
        factor = growth if agreement > 0 else cut if agreement < 0 else <real>1
        length = clamp(lengths[i] * factor, shortest, longest)
        g = <real>0 if agreement < 0 else g  # after a change of sign, it rests for a step
        x[i] = fma(-length, sign_of(g), x[i])
        previous[i], lengths[i] = g, length


cdef void apply_rprop(const Coefficients* c, const Span* span) noexcept nogil:
    apply_loop(rprop, c, span)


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
