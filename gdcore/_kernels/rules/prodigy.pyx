# Prodigy is Adam at the rate lr · d, where d is a growing lower bound on the distance from the
# start to the solution. The bound is a ratio of two sums over all the parameters, so each step
# first measures them, and writes nothing until it knows the new d.

cdef enum:  # its scalars
    DISTANCE, NUMERATOR, UPDATES, FORMER_DISTANCE, IS_MOVING

cdef enum:  # short sums run side by side in the element type, and are then added in double
    TERMS_AT_ONCE = 128
    TERMS_IN_A_SUM = 32

cdef struct ProdigyStep:
    double rate
    double weight  # of this step in the numerator
    real memory, trace_weight  # of the trace, whose sum of magnitudes is the denominator


cdef inline ProdigyStep plan_prodigy(const Rule* rule, double d, double t) noexcept nogil:
    cdef ProdigyStep step
    step.rate = d * rule.lr
    if rule.use_bias_correction:
        step.rate *= sqrt(1 - pow(rule.beta2, t)) / (1 - pow(rule.beta1, t))
    step.weight = d / rule.d0 * step.rate
    step.memory = <real>sqrt(rule.beta2)
    step.trace_weight = <real>(d / rule.d0 * d if rule.safeguard_warmup else step.weight)
    return step


cdef inline double prodigy_distance(const Rule* rule, const double* scalars) noexcept nogil:
    return scalars[<int>DISTANCE] if scalars[<int>DISTANCE] else rule.d0


cdef void measure_prodigy(const Coefficients* given, const Span* span) noexcept nogil:
    cdef Coefficients c = given[0]
    cdef const real* x = <const real*>span.x
    cdef const real* gradient = <const real*>span.gradient
    cdef const real* trace = real_slot(span, 2)
    cdef const real* start = real_slot(span, 3)
    cdef double d = prodigy_distance(c.rule, c.scalars)
    cdef ProdigyStep step = plan_prodigy(c.rule, d, c.scalars[<int>UPDATES] + 1)
    cdef real gains[TERMS_AT_ONCE]
    cdef real traces[TERMS_AT_ONCE]
    cdef real g
    cdef int64_t i, j, count, end, width, first = 0, size = span.size
    while c.rule.lr and first < size:
        end = min(first + <int64_t>TERMS_AT_ONCE * TERMS_IN_A_SUM, size)
        width = min(<int64_t>TERMS_AT_ONCE, end - first)
        for j in range(width):
            gains[j] = traces[j] = 0
        while first < end:
            count = min(width, end - first)
            for j in range(count):
                i = first + j
                g = seen_gradient(&c, gradient[i], x[i])
                gains[j] = fma(g, start[i] - x[i], gains[j])
                traces[j] += magnitude(fma(step.memory, trace[i], step.trace_weight * g))
            first += count
        c.sums.numerator += step.weight * add_up(itself, gains, width, 1)
        c.sums.denominator += add_up(itself, traces, width, 1)


cdef void advance_prodigy(
    const Rule* rule, int64_t t, const StepSums* sums, double* scalars
) noexcept nogil:
    cdef double d = prodigy_distance(rule, scalars)
    scalars[<int>DISTANCE] = scalars[<int>FORMER_DISTANCE] = d
    scalars[<int>IS_MOVING] = sums.denominator != 0
    if sums.denominator == 0:  # no gradient so far, or no rate
        return
    scalars[<int>NUMERATOR] = sqrt(rule.beta2) * scalars[<int>NUMERATOR] + sums.numerator
    scalars[<int>DISTANCE] = max(d, rule.d_coef * scalars[<int>NUMERATOR] / sums.denominator)
    scalars[<int>UPDATES] += 1


cdef inline void prodigy(
    Coefficients c, real* x, const real* gradient, const Span* span, int64_t size
) noexcept nogil:
    cdef real* m = real_slot(span, 0)
    cdef real* s = real_slot(span, 1)
    cdef real* trace = real_slot(span, 2)
    if not (c.rule.lr and c.scalars[<int>IS_MOVING]):
        return
    cdef double d = c.scalars[<int>FORMER_DISTANCE], new_d = c.scalars[<int>DISTANCE]
    cdef ProdigyStep step = plan_prodigy(c.rule, d, c.scalars[<int>UPDATES])
    cdef real decay = <real>step.rate * c.decoupled_decay
    # With no memory, the reference takes the gradient itself, at the new distance.
    cdef real mean_weight = <real>(d * (1 - c.rule.beta1) if c.rule.beta1 else new_d)
    cdef real square_weight = <real>(d * d * (1 - c.rule.beta2))
    cdef real g, mean, mean_square, rate
    cdef int64_t i
    c.lr = <real>step.rate
    c.l1 *= <real>d  # as the mean is of d times the gradient
    c.eps_outside = greater(<real>(new_d * c.rule.eps), root(TINY))
    for i in range(size):
        g = seen_gradient(&c, gradient[i], x[i])
        mean = fma(c.beta1, m[i], mean_weight * g)
        mean_square = fma(c.beta2, s[i], square_weight * g * g)
        rate = adaptive_rate(&c, mean_square)
        x[i] = apply_l1(&c, x[i] - fma(rate, mean, decay * x[i]), rate, i)
        m[i], s[i] = mean, mean_square
        trace[i] = fma(step.memory, trace[i], step.trace_weight * g)


cdef void apply_prodigy(const Coefficients* c, const Span* span) noexcept nogil:
    apply_loop(prodigy, c, span)


cdef void describe_prodigy(Rule* rule, RuleRow* row) noexcept nogil:
    start_row(row, rule, "prodigy", lr=1, weight_decay=0)
    describe_mean(rule, row)
    add_setting(row, "d0", &rule.d0, 1e-6, between(0, INFINITY))
    add_setting(row, "d_coef", &rule.d_coef, 1, between(0, INFINITY))
    add_flag(row, "decouple", &rule.decoupled).preset = True
    add_flag(row, "use_bias_correction", &rule.use_bias_correction)
    add_flag(row, "safeguard_warmup", &rule.safeguard_warmup)
    add_slot(row, "square", SQUARES)
    add_slot(row, "trace", SIGNED)
    add_slot(row, "start", EXACT).starts_at_x = True
    add_scalar(row, "distance")
    add_scalar(row, "numerator")
    add_scalar(row, "updates")
    rule.traits.decay_is_decoupled = rule.decoupled != 0
    rule.traits.starts_slots = rule.traits.measures_first = rule.traits.adapts_lr = True
