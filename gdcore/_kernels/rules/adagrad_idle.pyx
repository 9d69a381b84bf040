# Many steps of Adagrad on a coefficient whose only gradient is its L2 penalty's.
#
# The binding includes this file too, so it needs nothing of the other kernels.

from libc.math cimport expm1, fabs, floor, log1p, sqrt
from libc.stdint cimport int64_t


cdef struct AdagradCoef:
    double x, squares


cdef inline double log_kept(double share) noexcept nogil:
    """log(1 - share). For the usual slight one, a series is exact to rounding and much faster."""
    if share > 1e-3:
        return log1p(-share)
    return -share * (1 + share * (0.5 + share * (1 / 3.0 + share * (0.25 + share * 0.2))))


cdef AdagradCoef decay_idly(
    AdagradCoef coef, int64_t steps, double lr, double decay, double eps
) noexcept nogil:
    """While the sum of squares hardly grows, x falls geometrically. Such a stretch is taken at
    once, to first order in that growth, which leaves a relative error of about its square."""
    cdef double most_growth = 1e-4, x = coef.x, squares = coef.squares
    cdef double first, size, shrink, gap, per_gap, count, change, series, lag
    while steps > 0 and x:
        first, size = decay * x * decay * x, sqrt(squares)
        shrink = lr * decay / (size + eps)
        if steps < 8 or not (0 < shrink < 0.5 and 8 * first < most_growth * squares):
            squares += first
            x -= lr * decay * x / (sqrt(squares) + eps)
            x = 0 if fabs(x) < 1e-100 else x
            steps -= 1
            continue
        gap, count = shrink * (2 - shrink), steps
        per_gap = 1 / gap
        if first * min(count, per_gap) > most_growth * squares:
            count = floor(most_growth * squares / first)
        change = expm1(count * log_kept(shrink))
        series = -change * (change + 2) * per_gap  # of the squares, over the first of them
        lag = (count - (1 - gap) * series) * per_gap
        if count * gap <= 1e-6:
            lag = count * (count + 1) / 2
        lag *= shrink * first / (2 * (1 - shrink) * size * (size + eps))
        x *= (1 + change) * (1 + lag * (1 + lag / 2))
        squares += first * series
        steps -= <int64_t>count
    return AdagradCoef(x, squares)
