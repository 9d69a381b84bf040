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


cdef inline void nadam(
    Coefficients c, real* x, const real* gradient, const Span* span, int64_t size
) noexcept nogil:
    cdef real* m = real_slot(span, 0)
    cdef real* s = real_slot(span, 1)
    cdef real gradient_weight = <real>c.scalars[<int>GRADIENT_WEIGHT]
    cdef real mean_weight = <real>c.scalars[<int>MEAN_WEIGHT]
    cdef real g, mean, mean_square, rate, blend
    cdef int64_t i
    c.lr *= c.root_bias2
    c.eps_outside *= c.root_bias2
    # A steady gradient must balance L1 as it does in the blend, whose weights do not sum to 1.
    c.l1 *= fma(mean_weight, c.bias1, gradient_weight)
    for i in range(size):
        g = seen_gradient(&c, gradient[i], x[i])
        mean = fma(c.beta1, m[i], c.rest1 * g)
        mean_square = fma(c.beta2, s[i], c.rest2 * g * g)
        rate = adaptive_rate(&c, mean_square)
        blend = fma(mean_weight, mean, gradient_weight * g)
        x[i] = apply_l1(&c, fma(-rate, blend, c.keep * x[i]), rate, i)
        m[i], s[i] = mean, mean_square


cdef void apply_nadam(const Coefficients* c, const Span* span) noexcept nogil:
    apply_loop(nadam, c, span)


cdef void describe_nadam(Rule* rule, RuleRow* row) noexcept nogil:
    start_row(row, rule, "nadam", lr=2e-3, weight_decay=0)
    describe_adam_variant(rule, row)
    add_setting(row, "momentum_decay", &rule.momentum_decay, 4e-3, nonnegative())
    add_scalar(row, "momentum_product")
