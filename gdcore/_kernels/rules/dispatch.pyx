# The parts of a step, each sent to the kernel of the rule at hand. In their order:
#
#   start_slots      before the first step, if the rule `starts_slots`
#   apply_rule       with `c.sums`, if it `measures_first`
#   advance_scalars  once, however many spans the step has
#   apply_rule

cdef void start_slots(const Rule* given, const Span* span) noexcept nogil:
    """Fills the slots that do not start at zero."""
    cdef Rule rule = given[0]
    cdef RuleRow row
    cdef int slot
    cdef int64_t i
    describe_rule(&rule, &row)
    for slot in range(row.slot_count):
        if row.slots[slot].starts_at_x:
            memcpy(real_slot(span, slot), span.x, span.size * sizeof(real))
        elif row.slots[slot].start:
            for i in range(span.size):
                real_slot(span, slot)[i] = <real>row.slots[slot].start


cdef inline void advance_scalars(
    const Rule* rule, int64_t t, const StepSums* sums, double* scalars
) noexcept nogil:
    """Brings the scalars to step t. Those after the row's named ones hold for that step alone."""
    if rule.kind == NADAM:
        advance_nadam(rule, t, scalars)
    elif rule.kind == RADAM:
        advance_radam(rule, t, scalars)
    elif rule.kind == ASGD:
        advance_asgd(rule, t, scalars)
    elif rule.kind == SCHEDULE_FREE:
        advance_schedule_free(rule, t, scalars)
    elif rule.kind == PRODIGY:
        advance_prodigy(rule, sums, scalars)


cdef inline void run_rmsprop(Coefficients c, const Span* span) noexcept nogil:
    cdef real* x = <real*>span.x
    cdef const real* gradient = <const real*>span.gradient
    cdef real* s = real_slot(span, 0)
    if c.rule.centered and c.rule.traits.has_momentum:
        rmsprop(c, x, gradient, s, real_slot(span, 1), real_slot(span, 2), span.size)
    elif c.rule.centered:
        rmsprop(c, x, gradient, s, real_slot(span, 1), NULL, span.size)
    elif c.rule.traits.has_momentum:
        rmsprop(c, x, gradient, s, NULL, real_slot(span, 1), span.size)
    else:
        rmsprop(c, x, gradient, s, NULL, NULL, span.size)


cdef inline void run_rule(Coefficients c, const Span* span, L1Form l1_form) noexcept nogil:
    cdef real* x = <real*>span.x
    cdef const real* gradient = <const real*>span.gradient
    cdef int64_t size = span.size
    cdef int kind = c.rule.kind
    c.l1_form = l1_form
    if kind == SGD:
        sgd(c, x, gradient, size)
    elif kind == MOMENTUM:
        momentum(c, x, gradient, real_slot(span, 0), size)
    elif kind == NESTEROV:
        nesterov(c, x, gradient, real_slot(span, 0), size)
    elif kind == RMSPROP:
        run_rmsprop(c, span)
    elif kind == ADAM or kind == ADAMW:
        if c.rule.amsgrad:
            adam(c, x, gradient, real_slot(span, 0), real_slot(span, 1), real_slot(span, 2), size)
        else:
            adam(c, x, gradient, real_slot(span, 0), real_slot(span, 1), NULL, size)
    elif kind == ADAGRAD:
        adagrad(c, x, gradient, real_slot(span, 0), size)
    elif kind == LION:
        lion(c, x, gradient, real_slot(span, 0), size)
    elif kind == ADAMAX:
        adamax(c, x, gradient, real_slot(span, 0), real_slot(span, 1), size)
    elif kind == NADAM:
        nadam(c, x, gradient, real_slot(span, 0), real_slot(span, 1), size)
    elif kind == RADAM:
        radam(c, x, gradient, real_slot(span, 0), real_slot(span, 1), size)
    elif kind == ADADELTA:
        adadelta(c, x, gradient, real_slot(span, 0), real_slot(span, 1), size)
    elif kind == RPROP:
        rprop(c, x, gradient, real_slot(span, 0), real_slot(span, 1), size)
    elif kind == ASGD:
        asgd(c, x, gradient, real_slot(span, 0), size)
    elif kind == SCHEDULE_FREE:
        schedule_free(c, x, gradient, real_slot(span, 0), real_slot(span, 1), size)
    elif kind == PRODIGY:
        prodigy(c, x, gradient, real_slot(span, 0), real_slot(span, 1), real_slot(span, 2), size)


cdef void apply_rule(const Coefficients* c, const Span* span) noexcept nogil:
    if c.sums:
        measure_prodigy(
            c[0], <const real*>span.x, <const real*>span.gradient, real_slot(span, 2),
            real_slot(span, 3), span.size,
        )
    # Each form has its own loops: given a test, a compiler may work out every answer and blend.
    elif not c.l1:
        run_rule(c[0], span, NO_L1)
    elif c.l1_factors:
        run_rule(c[0], span, FACTORED_L1)
    else:
        run_rule(c[0], span, UNIFORM_L1)


cdef void write_answer(const Rule* rule, const Span* span, void* answer) noexcept nogil:
    """The rule's answer after a step or more, which is not always x."""
    cdef const real* x = <const real*>span.x
    cdef real* out = <real*>answer
    cdef int64_t i
    if rule.kind == SCHEDULE_FREE:
        schedule_free_average(rule, x, real_slot(span, 0), out, span.size)
    elif rule.traits.looks_ahead:
        for i in range(span.size):
            out[i] = x[i] + <real>rule.next_momentum * real_slot(span, 0)[i]
    elif rule.kind == ASGD:
        memcpy(out, real_slot(span, 0), span.size * sizeof(real))
    else:
        memcpy(out, x, span.size * sizeof(real))


cdef inline StepSums total_of(const StepSums* shares, int64_t count) noexcept nogil:
    cdef StepSums total = StepSums(0, 0)
    cdef int64_t i
    for i in range(count):
        total.numerator += shares[i].numerator
        total.denominator += shares[i].denominator
    return total
