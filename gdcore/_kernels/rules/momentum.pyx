# The rate multiplies either the gradient on its way into the velocity, or the step on its way out.

cdef inline real steady_rate(const Coefficients* c) noexcept nogil:
    """The rate at which a steady gradient moves x. L1 must keep pace with it."""
    return c.lr / (<real>1 - c.momentum)


cdef inline void momentum(
    Coefficients c, real* x, const real* gradient, real* v, int64_t size
) noexcept nogil:
    cdef real rate_in = c.lr if c.rule.lr_in_velocity else <real>1
    cdef real rate_out = <real>1 if c.rule.lr_in_velocity else c.lr
    cdef real rate = steady_rate(&c)
    cdef int64_t i
    if c.step > 1 and c.momentum:  # as in torch.optim, the first gradient is not dampened
        rate_in *= <real>(1 - c.rule.dampening)
        rate *= <real>(1 - c.rule.dampening)
    for i in range(size):
        v[i] = c.momentum * v[i] + rate_in * seen_gradient(&c, gradient[i], x[i])
        x[i] = apply_l1(&c, x[i] - rate_out * v[i], rate, i)


cdef inline void nesterov(
    Coefficients c, real* x, const real* gradient, real* v, int64_t size
) noexcept nogil:
    cdef real rate_in = c.lr if c.rule.lr_in_velocity else <real>1
    cdef real rate_out = <real>1 if c.rule.lr_in_velocity else c.lr
    cdef real look_ahead = c.next_momentum if c.rule.lr_in_velocity else c.momentum
    cdef real g, rate = steady_rate(&c)
    cdef int64_t i
    for i in range(size):
        g = rate_in * seen_gradient(&c, gradient[i], x[i])
        v[i] = c.momentum * v[i] + g
        x[i] = apply_l1(&c, x[i] - rate_out * (g + look_ahead * v[i]), rate, i)
