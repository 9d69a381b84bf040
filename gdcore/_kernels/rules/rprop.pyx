cdef inline void rprop(
    Coefficients c, real* x, const real* gradient, real* previous, real* lengths, int64_t size
) noexcept nogil:
    """Each parameter has a step's length of its own, which starts at lr."""
    cdef real cut = <real>c.rule.eta_minus, growth = <real>c.rule.eta_plus
    cdef real shortest = <real>c.rule.min_step, longest = <real>c.rule.max_step
    cdef real g, agreement, factor, length
    cdef int64_t i
    for i in range(size):
        g = seen_gradient(&c, gradient[i], x[i])
        agreement = sign_of(g) * previous[i]  # the plain product could underflow
        factor = growth if agreement > 0 else cut if agreement < 0 else <real>1
        length = clamp(lengths[i] * factor, shortest, longest)
        g = <real>0 if agreement < 0 else g  # after a change of sign, it rests for a step
        x[i] = fma(-length, sign_of(g), x[i])
        previous[i], lengths[i] = g, length
