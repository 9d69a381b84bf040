# A rule's settings at one step, worked out in double and rounded once to the element type.

cdef enum L1Form:
    NO_L1, UNIFORM_L1, FACTORED_L1

cdef struct Coefficients:
    const Rule* rule  # for the settings that need no such work
    int64_t step      # counted from 1
    const double* scalars  # which a step needs, once `advance_scalars` has seen it
    StepSums* sums         # unless null, the rule only measures the step, and adds to these
    real lr
    real scale, decay  # the rule sees scale · gradient + decay · x
    real keep          # decoupled decay multiplies x by this
    real decoupled_decay  # its strength, for a rule that works out its own rate
    real l1
    const real* l1_factors  # multiply l1, one for each element of the span; may be null
    # `apply_loop` sets the next two to constants, which specialize its loop.
    L1Form l1_form
    int slot_count
    real momentum
    real beta1, rest1  # a running mean's β, and the weight of its newest term, usually 1 - β
    real beta2, rest2
    real beta3, rest3  # Prodigy's
    real bias1, root_bias2  # 1 - β₁ᵗ and √(1 - β₂ᵗ)
    real eps_inside, eps_outside


cdef inline double bias(double beta, int64_t t) noexcept nogil:
    if beta == 0 or t * (1 - beta) > 40:  # βᵗ is lost in rounding
        return 1
    return 1 - pow(beta, <double>t)


cdef inline void set_coefficients(Coefficients* c, const Rule* rule, int64_t t) noexcept nogil:
    """For step t, counted from 1, with an unscaled gradient and neither penalty nor decay."""
    c.rule, c.step, c.scalars, c.sums = rule, t, NULL, NULL
    c.lr = <real>rule.lr
    c.scale = -1 if rule.maximize else 1
    c.keep = 1
    c.decay = c.decoupled_decay = c.l1 = c.beta3 = c.rest3 = 0
    c.l1_factors, c.l1_form, c.slot_count = NULL, NO_L1, 0
    c.momentum = <real>rule.momentum
    c.beta1, c.rest1 = <real>rule.beta1, <real>(1 - rule.beta1)
    c.beta2, c.rest2 = <real>rule.beta2, <real>(1 - rule.beta2)
    c.bias1 = <real>bias(rule.beta1, t)
    c.root_bias2 = <real>sqrt(bias(rule.beta2, t))
    # The floor spares a zero gradient from 0 / 0 when ε is 0, even after Adam has scaled ε down.
    c.eps_inside = greater(<real>rule.eps, <real>1e7 * TINY) if rule.eps_in_sqrt else <real>0
    c.eps_outside = <real>0 if rule.eps_in_sqrt else greater(<real>rule.eps, root(TINY))


cdef inline void add_weight_decay(Coefficients* c, const Rule* rule) noexcept nogil:
    if rule.traits.decay_is_decoupled:
        c.keep = <real>(1 - rule.lr * rule.weight_decay)
        c.decoupled_decay = <real>rule.weight_decay
    else:
        c.decay += <real>rule.weight_decay


cdef inline real seen_gradient(const Coefficients* c, real gradient, real x) noexcept nogil:
    return fma(c.decay, x, c.scale * gradient)


cdef inline real running_mean(const Coefficients* c, real* m, real g) noexcept nogil:
    m[0] = fma(c.beta1, m[0], c.rest1 * g)
    return m[0]


cdef inline real running_square(const Coefficients* c, real* s, real g) noexcept nogil:
    s[0] = fma(c.beta2, s[0], c.rest2 * g * g)
    return s[0]


cdef inline real adaptive_rate(const Coefficients* c, real mean_square) noexcept nogil:
    return c.lr / (root(mean_square + c.eps_inside) + c.eps_outside)


cdef inline real apply_l1(const Coefficients* c, real x, real rate) noexcept nogil:
    """The proximal step for a parameter that the rule has moved at `rate`."""
    return x if c.l1_form == NO_L1 else shrink(x, rate * c.l1)


cdef inline real sign_of(real x) noexcept nogil:
    """Keeps a zero and a NaN."""
    return <real>1 if x > 0 else <real>-1 if x < 0 else x
