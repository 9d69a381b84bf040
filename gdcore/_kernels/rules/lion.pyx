# Lion moves by lr times the sign of a blend b of the gradient and its mean, which is a step along b
# at the rate lr / |b|. L1's proximal step needs that same rate to stop at the penalized optimum.
# With L1 the rate is capped at lr / l1, so that the proximal step is never longer than lr.

cdef inline real lion(const Coefficients* c, real x, real g, real* state) noexcept nogil:
    cdef real blend = fma(c.beta1, state[0], c.rest1 * g)
    state[0] = fma(c.beta2, state[0], c.rest2 * g)
    if c.l1_form == NO_L1:
        return fma(-c.lr, sign_of(blend), c.keep * x)
    cdef real divisor = greater(greater(magnitude(blend), c.l1), TINY)
    return shrink(fma(-c.lr, blend / divisor, c.keep * x), c.lr * (c.l1 / divisor))


cdef void apply_lion(const Coefficients* c, const Span* span) noexcept nogil:
    apply_loop(lion, 1, c[0], span)


cdef void describe_lion(Rule* rule, RuleRow* row) noexcept nogil:
    start_row(row, rule, "lion", lr=1e-4, weight_decay=0)
    add_betas(row, rule, 0.9, 0.99)
    add_slot(row, "mean", SIGNED)
    rule.traits.has_momentum = rule.traits.is_normalized = rule.traits.decay_is_decoupled = True
