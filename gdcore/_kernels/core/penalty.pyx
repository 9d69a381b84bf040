# A penalty's value and gradient. Its proximal step is `shrink`, which each rule takes at its rate.

cdef inline double l2_strength(const Penalty* penalty, int64_t j) noexcept nogil:
    cdef const real* factors = <const real*>penalty.l2_factors
    return penalty.l2 * factors[j] if factors else penalty.l2


cdef inline double l1_strength(const Penalty* penalty, int64_t j) noexcept nogil:
    cdef const real* factors = <const real*>penalty.l1_factors
    return penalty.l1 * factors[j] if factors else penalty.l1


cdef double penalty_value(const Penalty* penalty, const void* point) noexcept nogil:
    cdef const real* x = <const real*>point
    cdef double total = 0
    if penalty.l2_factors:
        for j in range(penalty.count):
            total += l2_strength(penalty, j) * x[j] * x[j]
        total /= 2
    elif penalty.l2:
        total += penalty.l2 / 2 * square_sum(x, penalty.count, 1)
    if penalty.l1_factors:
        for j in range(penalty.count):
            total += l1_strength(penalty, j) * fabs(x[j])
    elif penalty.l1:
        total += penalty.l1 * add_up(absolute, x, penalty.count, 1)
    return total


cdef void add_l2_gradient(const Penalty* penalty, const real* x, real* gradient) noexcept nogil:
    cdef Penalty copy = penalty[0]  # which the writes cannot alias, so that the loop vectorizes
    if copy.l2:
        for j in range(copy.count):
            gradient[j] += <real>l2_strength(&copy, j) * x[j]


cdef inline double least_subgradient(double gradient, real x, double l1) noexcept nogil:
    """Of a smooth function with this gradient, plus l1 · |x|."""
    if x:
        return gradient + (l1 if x > 0 else -l1)
    return shrink(<real>gradient, <real>l1)
