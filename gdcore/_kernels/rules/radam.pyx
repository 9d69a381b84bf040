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


cdef inline void radam(
    Coefficients c, real* x, const real* gradient, const Span* span, int64_t size
) noexcept nogil:
    cdef real* m = real_slot(span, 0)
    cdef real* s = real_slot(span, 1)
    cdef real rectifier = <real>c.scalars[<int>RECTIFIER]
    cdef real g, mean, mean_square, rate, plain_rate = c.lr / c.bias1
    cdef int64_t i
    c.lr = plain_rate * rectifier * c.root_bias2
    c.l1 *= c.bias1
    for i in range(size):
        g = seen_gradient(&c, gradient[i], x[i])
        mean = fma(c.beta1, m[i], c.rest1 * g)
        mean_square = fma(c.beta2, s[i], c.rest2 * g * g)
        rate = adaptive_rate(&c, mean_square) if rectifier > 0 else plain_rate
        x[i] = apply_l1(&c, fma(-rate, mean, c.keep * x[i]), rate, i)
        m[i], s[i] = mean, mean_square


cdef void apply_radam(const Coefficients* c, const Span* span) noexcept nogil:
    apply_loop(radam, c, span)


cdef void describe_radam(Rule* rule, RuleRow* row) noexcept nogil:
    start_row(row, rule, "radam", lr=1e-3, weight_decay=0)
    describe_adam_variant(rule, row)
    rule.traits.is_normalized, rule.traits.adapts_lr = False, True  # its first steps are plain ones
