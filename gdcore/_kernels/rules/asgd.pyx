cdef enum:  # ASGD's scalars. As in torch.optim, each step works out the next one's.
    NEXT_RATE, NEXT_SHARE, ASGD_RATE, ASGD_SHARE


cdef void advance_asgd(const Rule* rule, int64_t t, double* scalars) noexcept nogil:
    scalars[<int>ASGD_RATE] = rule.lr if t == 1 else scalars[<int>NEXT_RATE]
    scalars[<int>ASGD_SHARE] = 1 if t == 1 else scalars[<int>NEXT_SHARE]
    scalars[<int>NEXT_RATE] = rule.lr / pow(1 + rule.lambd * rule.lr * t, rule.alpha)
    scalars[<int>NEXT_SHARE] = 1 / max(1.0, t - rule.t0)


cdef inline void asgd(
    Coefficients c, real* x, const real* gradient, real* average, int64_t size
) noexcept nogil:
    cdef real rate = <real>c.scalars[<int>ASGD_RATE], share = <real>c.scalars[<int>ASGD_SHARE]
    cdef real moved, lambd = <real>c.rule.lambd
    cdef int64_t i
    for i in range(size):
        moved = fma(-rate, fma(lambd, x[i], seen_gradient(&c, gradient[i], x[i])), x[i])
        moved = apply_l1(&c, moved, rate, i)
        x[i] = moved
        if share == 1:
            average[i] = moved
        else:
            average[i] = fma(share, moved - average[i], average[i])
