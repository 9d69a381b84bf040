# Prodigy is Adam at the rate lr · d, where d is a growing lower bound on the distance from the
# start to the solution. The bound is a ratio of two sums over all the parameters, so each step
# first measures them, and writes nothing until it knows the new d.

cdef enum:  # its scalars
    DISTANCE, NUMERATOR, UPDATES, FORMER_DISTANCE, IS_MOVING

cdef enum:  # short sums run side by side in the element type, and are then added in double
    TERMS_AT_ONCE = 128
    TERMS_IN_A_SUM = 32


cdef inline double plan_prodigy(Coefficients* c, double d, double t) noexcept nogil:
    """Sets the rate and the trace's coefficients. Returns the step's weight in the numerator."""
    cdef double rate = d * c.rule.lr
    if c.rule.use_bias_correction:
        rate *= sqrt(1 - pow(c.rule.beta2, t)) / (1 - pow(c.rule.beta1, t))
    c.lr, c.beta3 = <real>rate, <real>sqrt(c.rule.beta2)
    c.rest3 = <real>(d / c.rule.d0 * (d if c.rule.safeguard_warmup else rate))
    return d / c.rule.d0 * rate


cdef inline double prodigy_distance(const Rule* rule, const double* scalars) noexcept nogil:
    return scalars[<int>DISTANCE] if scalars[<int>DISTANCE] else rule.d0


cdef void measure_prodigy(const Coefficients* given, const Span* span) noexcept nogil:
    """The denominator is the sum of the trace's magnitudes."""
    cdef Coefficients c = given[0]
    cdef const real* x = <const real*>span.x
    cdef const real* gradient = <const real*>span.gradient
    cdef const real* trace = real_slot(span, 2)
    cdef const real* start = real_slot(span, 3)
    cdef double d = prodigy_distance(c.rule, c.scalars)
    cdef double weight = plan_prodigy(&c, d, c.scalars[<int>UPDATES] + 1)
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
                traces[j] += magnitude(fma(c.beta3, trace[i], c.rest3 * g))
            first += count
        c.sums.numerator += weight * add_up(itself, gains, width, 1)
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


cdef inline real prodigy(const Coefficients* c, real x, real g, real* state) noexcept nogil:
    cdef real m = running_mean(c, &state[0], g)
    cdef real rate = adaptive_rate(c, running_square(c, &state[1], g))
    state[2] = fma(c.beta3, state[2], c.rest3 * g)
    return apply_l1(c, x - fma(rate, m, c.decoupled_decay * x), rate)


cdef void apply_prodigy(const Coefficients* given, const Span* span) noexcept nogil:
    cdef Coefficients c = given[0]
    if not (c.rule.lr and c.scalars[<int>IS_MOVING]):
        return
    cdef double d = c.scalars[<int>FORMER_DISTANCE], new_d = c.scalars[<int>DISTANCE]
    plan_prodigy(&c, d, c.scalars[<int>UPDATES])
    c.decoupled_decay *= c.lr
    # The moments are of d times the gradient. With no memory, the reference takes the new d.
    c.rest1 = <real>(d * (1 - c.rule.beta1) if c.rule.beta1 else new_d)
    c.rest2 = <real>(d * d * (1 - c.rule.beta2))
    c.l1 *= <real>d
    c.eps_outside = greater(<real>(new_d * c.rule.eps), root(TINY))
    apply_loop(prodigy, 3, c, span)


cdef void describe_prodigy(Rule* rule, RuleRow* row) noexcept nogil:
    start_row(row, rule, "prodigy", lr=1, weight_decay=0)
    describe_mean(rule, row)
    add_setting(row, "d0", &rule.d0, 1e-6, between(0, INFINITY))
    add_setting(row, "d_coef", &rule.d_coef, 1, between(0, INFINITY))
    add_flag(row, "decouple", &rule.decoupled).preset = True
    add_flag(row, "use_bias_correction", &rule.use_bias_correction)
    add_flag(row, "safeguard_warmup", &rule.safeguard_warmup)
    add_slot(row, "square", UNSIGNED)
    add_slot(row, "trace", SIGNED)
    add_slot(row, "start", EXACT).starts_at_x = True
    add_scalar(row, "distance")
    add_scalar(row, "numerator")
    add_scalar(row, "updates")
    rule.traits.decay_is_decoupled = rule.decoupled != 0
    rule.traits.starts_slots = rule.traits.measures_first = rule.traits.adapts_lr = True
