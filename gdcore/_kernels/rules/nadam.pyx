cdef enum:  # NAdam's scalars
    MOMENTUM_PRODUCT, GRADIENT_WEIGHT, MEAN_WEIGHT


cdef inline double nadam_momentum(const Rule* rule, int64_t t) noexcept nogil:
    return rule.beta1 * (1 - 0.5 * pow(0.96, t * rule.momentum_decay))


cdef void advance_nadam(
    const Rule* rule, int64_t t, const StepSums* sums, double* scalars
) noexcept nogil:
    cdef double now = nadam_momentum(rule, t), following = nadam_momentum(rule, t + 1)
    cdef double former = scalars[<int>MOMENTUM_PRODUCT]
    cdef double product = now if t == 1 and not former else now * former  # new state is all zeros
    scalars[<int>MOMENTUM_PRODUCT] = product
    scalars[<int>GRADIENT_WEIGHT] = (1 - now) / (1 - product)
    scalars[<int>MEAN_WEIGHT] = following / (1 - product * following)


cdef inline real nadam(const Coefficients* c, real x, real g, real* state) noexcept nogil:
    cdef real m = running_mean(c, &state[0], g)
    cdef real rate = adaptive_rate(c, running_square(c, &state[1], g))
    m = fma(<real>c.scalars[<int>MEAN_WEIGHT], m, <real>c.scalars[<int>GRADIENT_WEIGHT] * g)
    return apply_l1(c, fma(-rate, m, c.keep * x), rate)


cdef void apply_nadam(const Coefficients* given, const Span* span) noexcept nogil:
    cdef Coefficients c = given[0]
    c.lr *= c.root_bias2
    c.eps_outside *= c.root_bias2
    # A steady gradient must balance L1 as it does in the blend, whose weights do not sum to 1.
    c.l1 *= fma(<real>c.scalars[<int>MEAN_WEIGHT], c.bias1, <real>c.scalars[<int>GRADIENT_WEIGHT])
    apply_loop(nadam, 2, c, span)


cdef void describe_nadam(Rule* rule, RuleRow* row) noexcept nogil:
    start_row(row, rule, "nadam", lr=2e-3, weight_decay=0)
    describe_adam_variant(rule, row)
    add_setting(row, "momentum_decay", &rule.momentum_decay, 4e-3, nonnegative())
    add_scalar(row, "momentum_product")
