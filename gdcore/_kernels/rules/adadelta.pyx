cdef inline void adadelta(
    Coefficients c, real* x, const real* gradient, real* s, real* u, int64_t size
) noexcept nogil:
    """s is the mean square of the gradients, and u that of the steps before the rate."""
    cdef real eps = greater(<real>c.rule.eps, <real>1e7 * TINY)
    cdef real g, mean_square, ratio, delta
    cdef int64_t i
    for i in range(size):
        g = seen_gradient(&c, gradient[i], x[i])
        mean_square = fma(c.beta2, s[i], c.rest2 * g * g)
        ratio = root((u[i] + eps) / (mean_square + eps))
        delta = ratio * g
        x[i] = apply_l1(&c, fma(-c.lr, delta, x[i]), c.lr * ratio, i)
        s[i], u[i] = mean_square, fma(c.beta2, u[i], c.rest2 * delta * delta)
