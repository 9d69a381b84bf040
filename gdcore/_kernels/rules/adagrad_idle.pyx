# Many steps of Adagrad on a coefficient whose only gradient is its L2 penalty's.
#
# The binding includes this file too, so it needs nothing of the other kernels.

from libc.math cimport exp, expm1, fabs, floor, log1p, sqrt
from libc.stdint cimport int64_t


cdef struct AdagradCoef:
    double x, squares


cdef AdagradCoef decay_idly(
    AdagradCoef coef, int64_t steps, double lr, double decay, double eps
) noexcept nogil:
    """While the sum of squares hardly grows, x falls geometrically. Such a stretch is taken at
    once, to first order in that growth, which leaves a relative error of about its square."""
    cdef double most_growth = 1e-4, x = coef.x, squares = coef.squares
    cdef double first, size, shrink, log_kept, gap, count, series, lag
    while steps > 0 and x:
        first, size = decay * x * decay * x, sqrt(squares)
        shrink = lr * decay / (size + eps)
        if steps < 8 or not (0 < shrink < 0.5 and 8 * first < most_growth * squares):
            squares += first
            x -= lr * decay * x / (sqrt(squares) + eps)
            x = 0 if fabs(x) < 1e-100 else x
            steps -= 1
            continue
        log_kept, gap, count = log1p(-shrink), shrink * (2 - shrink), steps
        if first * min(count, 1 / gap) > most_growth * squares:
            count = floor(most_growth * squares / first)
        series = -expm1(2 * count * log_kept) / gap  # of the squares, over the first of them
        lag = (count - (1 - gap) * series) / gap if count * gap > 1e-6 else count * (count + 1) / 2
        x *= exp(count * log_kept + shrink / (1 - shrink) * first * lag / (2 * size * (size + eps)))
        squares += first * series
        steps -= <int64_t>count
    return AdagradCoef(x, squares)
