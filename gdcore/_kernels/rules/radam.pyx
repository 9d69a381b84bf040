cdef enum:  # RAdam's scalar
    RECTIFIER  # 0 while the mean square rests on too few gradients to divide by


cdef void advance_radam(
    const Rule* rule, int64_t t, const StepSums* sums, double* scalars
) noexcept nogil:
    # The length of the plain average that is as noisy as the mean square: in the limit, and now.
    cdef double limit = 2 / (1 - rule.beta2) - 1, power = pow(rule.beta2, <double>t)
    cdef double length = limit - 2 * <double>t * power / (1 - power)
    scalars[<int>RECTIFIER] = 0
    if length > 5:
        scalars[<int>RECTIFIER] = sqrt(
            (length - 4) * (length - 2) * limit / ((limit - 4) * (limit - 2) * length)
        )


cdef inline real unrectified(const Coefficients* c, real x, real g, real* state) noexcept nogil:
    running_square(c, &state[1], g)
    return apply_l1(c, fma(-c.lr, running_mean(c, &state[0], g), c.keep * x), c.lr)


cdef void apply_radam(const Coefficients* given, const Span* span) noexcept nogil:
    cdef Coefficients c = given[0]
    cdef real rectifier = <real>c.scalars[<int>RECTIFIER]
    c.lr /= c.bias1
    c.l1 *= c.bias1
    if rectifier > 0:
        c.lr = c.lr * rectifier * c.root_bias2
        apply_loop(adam, 2, c, span)
    else:
        apply_loop(unrectified, 2, c, span)


cdef void describe_radam(Rule* rule, RuleRow* row) noexcept nogil:
    start_row(row, rule, "radam", lr=1e-3, weight_decay=0)
    describe_adam_variant(rule, row)
    rule.traits.is_normalized, rule.traits.adapts_lr = False, True  # its first steps are plain ones
