cdef inline void sgd(Coefficients c, real* x, const real* gradient, int64_t size) noexcept nogil:
    cdef int64_t i
    for i in range(size):
        x[i] = apply_l1(&c, x[i] - c.lr * seen_gradient(&c, gradient[i], x[i]), c.lr, i)
