# A rule's settings at one step, worked out in double and rounded once to the element type.

cdef enum L1Form:
    NO_L1, UNIFORM_L1, FACTORED_L1

cdef struct Coefficients:
    const Rule* rule  # for the settings that need no such work
    int64_t step      # counted from 1
    const double* scalars  # of a rule that has any, once `advance_scalars` has seen the step
    StepSums* sums             # unless null, the rule only measures the step, and adds to these
    real lr
    real scale, decay  # the rule sees scale · gradient + decay · x
    real keep          # decoupled decay multiplies x by this
    real decoupled_decay  # its strength, for a rule that works out its own rate
    real l1
    const real* l1_factors  # multiply l1, one for each element of the span; may be null
    L1Form l1_form          # set by `apply_loop`
    real momentum, next_momentum
    real beta1, rest1  # β and 1 - β
    real beta2, rest2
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
    c.decay = c.decoupled_decay = c.l1 = 0
    c.l1_factors, c.l1_form = NULL, NO_L1
    c.momentum = <real>rule.momentum
    c.next_momentum = <real>rule.next_momentum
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


cdef inline real l1_at(const Coefficients* c, int64_t i) noexcept nogil:
    """The strength of L1 on element i of the span."""
    return c.l1 * c.l1_factors[i] if c.l1_form == FACTORED_L1 else c.l1


cdef inline real apply_l1(const Coefficients* c, real x, real rate, int64_t i) noexcept nogil:
    """The proximal step for element i of the span, which the rule has moved at `rate`."""
    return x if c.l1_form == NO_L1 else shrink(x, rate * l1_at(c, i))


cdef inline real adaptive_rate(const Coefficients* c, real mean_square) noexcept nogil:
    return c.lr / (root(mean_square + c.eps_inside) + c.eps_outside)


cdef inline real sign_of(real x) noexcept nogil:
    """Keeps a zero and a NaN."""
    return <real>1 if x > 0 else <real>-1 if x < 0 else x
