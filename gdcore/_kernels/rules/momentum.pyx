# The rate multiplies either the gradient on its way into the velocity, or the step on its way out.

cdef inline real momentum_threshold(const Coefficients* c) noexcept nogil:
    """L1's step. A steady gradient moves x at η / (1 - γ), and the penalty must keep pace."""
    return c.lr * c.l1 / (<real>1 - c.momentum) if c.l1 else <real>0


cdef void momentum(
    Coefficients c, real* x, const real* gradient, real* v, int64_t size
) noexcept nogil:
    cdef real rate_in = c.lr if c.lr_in_velocity else <real>1
    cdef real rate_out = <real>1 if c.lr_in_velocity else c.lr
    cdef real threshold = momentum_threshold(&c)
    cdef int64_t i
    for i in range(size):
        v[i] = c.momentum * v[i] + rate_in * seen_gradient(&c, gradient[i], x[i])
        x[i] = shrink(x[i] - rate_out * v[i], threshold)


cdef void nesterov(
    Coefficients c, real* x, const real* gradient, real* v, int64_t size
) noexcept nogil:
    cdef real rate_in = c.lr if c.lr_in_velocity else <real>1
    cdef real rate_out = <real>1 if c.lr_in_velocity else c.lr
    cdef real look_ahead = c.next_momentum if c.lr_in_velocity else c.momentum
    cdef real g, threshold = momentum_threshold(&c)
    cdef int64_t i
    for i in range(size):
        g = rate_in * seen_gradient(&c, gradient[i], x[i])
        v[i] = c.momentum * v[i] + g
        x[i] = shrink(x[i] - rate_out * (g + look_ahead * v[i]), threshold)
