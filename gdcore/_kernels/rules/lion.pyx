# Lion moves by lr times the sign of a blend b of the gradient and its mean, which is a step along b
# at the rate lr / |b|. L1's proximal step needs that same rate to stop at the penalized optimum.
# With L1 the rate is capped at lr / l1, so that the proximal step is never longer than lr.

cdef inline void lion(
    Coefficients c, real* x, const real* gradient, const Span* span, int64_t size
) noexcept nogil:
    cdef real* m = real_slot(span, 0)
    cdef real g, blend, divisor, moved
    cdef int64_t i
    for i in range(size):
        g = seen_gradient(&c, gradient[i], x[i])
        blend = fma(c.beta1, m[i], c.rest1 * g)
        m[i] = fma(c.beta2, m[i], c.rest2 * g)
        if c.l1_form == NO_L1:
            x[i] = fma(-c.lr, sign_of(blend), c.keep * x[i])
        else:
            divisor = greater(greater(magnitude(blend), l1_at(&c, i)), TINY)
            moved = fma(-c.lr, blend / divisor, c.keep * x[i])
            x[i] = shrink(moved, c.lr * (l1_at(&c, i) / divisor))


cdef void apply_lion(const Coefficients* c, const Span* span) noexcept nogil:
    apply_loop(lion, c, span)


cdef void describe_lion(Rule* rule, RuleRow* row) noexcept nogil:
    start_row(row, rule, "lion", lr=1e-4, weight_decay=0)
    add_betas(row, rule, 0.9, 0.99)
    add_slot(row, "mean", SIGNED)
    rule.traits.has_momentum = rule.traits.is_normalized = rule.traits.decay_is_decoupled = True
