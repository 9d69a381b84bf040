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
    cdef AdvanceRule advance = rule_kernels(rule.kind).advance
    if advance:
        advance(rule, t, sums, scalars)


cdef void apply_rule(const Coefficients* c, const Span* span) noexcept nogil:
    if c.sums:
        rule_kernels(c.rule.kind).measure(c, span)
    else:
        rule_kernels(c.rule.kind).apply(c, span)


cdef inline StepSums total_of(const StepSums* shares, int64_t count) noexcept nogil:
    cdef StepSums total = StepSums(0, 0)
    for i in range(count):
        total.numerator += shares[i].numerator
        total.denominator += shares[i].denominator
    return total
