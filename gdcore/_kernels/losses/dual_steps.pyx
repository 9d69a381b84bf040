# Each loss's step of dual coordinate ascent.
#
# A row's dual variable is a tangent to its loss. Raising the tangent's slope by t lowers the row's
# score by leverage · t, and the best tangent is the one that touches the loss at the score which it
# brings about. So the step is the loss's proximal map, and needs no conjugate.

from libc.float cimport DBL_MAX


cdef enum:
    MOST_NEWTON_STEPS = 60

cdef struct DualQuery:
    real score, y, parameter
    real leverage      # positive
    real relaxation    # a factor on a step that has a closed form
    real slope, touch  # the present tangent: its slope, and the score at which it touches
    LossPoint at_touch     # the loss there, whose slope differs before a row's first step

cdef struct DualAnswer:
    real slope, touch
    real clearance  # how far the score may move without changing the slope

ctypedef DualAnswer (*DualStep)(const DualQuery* row) noexcept nogil


cdef inline DualAnswer clamped_step(
    const DualQuery* row, real centre, real softness, real low, real high
) noexcept nogil:
    """For a loss whose slope is (score - centre) / softness, kept between `low` and `high`."""
    cdef real resistance = softness + row.leverage
    cdef real pull = row.score - centre - softness * row.slope
    cdef real move = pull * (1 / resistance)  # the division need not wait for the score
    cdef real slope = clamp(row.slope + row.relaxation * move, low, high)
    cdef real best = clamp(row.slope + move, low, high)
    # A product, since a branch on the clamp would often be mispredicted
    cdef real beyond = (pull - (best - row.slope) * resistance) * (best != row.slope + move)
    return DualAnswer(slope, centre + softness * slope + beyond, magnitude(beyond))


cdef DualAnswer squared_step(const DualQuery* row) noexcept nogil:
    return clamped_step(row, row.y, 1, -INFINITY, INFINITY)


cdef DualAnswer huber_step(const DualQuery* row) noexcept nogil:
    return clamped_step(row, row.y, 1, -row.parameter, row.parameter)


cdef DualAnswer absolute_step(const DualQuery* row) noexcept nogil:
    return clamped_step(row, row.y, 0, -1, 1)


cdef DualAnswer quantile_step(const DualQuery* row) noexcept nogil:
    return clamped_step(row, row.y, 0, -row.parameter, 1 - row.parameter)


cdef DualAnswer hinge_step(const DualQuery* row) noexcept nogil:
    return clamped_step(row, 2 * row.y - 1, 0, -row.y, 1 - row.y)


cdef DualAnswer squared_hinge_step(const DualQuery* row) noexcept nogil:
    return clamped_step(row, 2 * row.y - 1, 0.5, -DBL_MAX * row.y, DBL_MAX * (1 - row.y))


cdef inline bint is_last_move(
    const DualQuery* row, real move, real curvature, real touch
) noexcept nogil:
    """Whether the error that it leaves in the score is small beside the score's own change."""
    cdef real error = row.leverage * curvature * move * move
    return magnitude(move) < 0.3 and error <= 0.3 * magnitude(row.score - touch) + 1e-12


cdef inline DualAnswer newton_step(Pointwise loss, const DualQuery* row) noexcept nogil:
    """For a loss whose curvature changes by at most the exponential of a move.

    Newton's method starts from the present tangent, and mostly takes one step. It may stop short,
    since any tangent is feasible.
    """
    cdef LossPoint point = row.at_touch
    cdef real touch = row.touch, low = -INFINITY, high = INFINITY, reach = 2
    cdef real excess, move
    for _ in range(MOST_NEWTON_STEPS):
        excess = touch - row.score + row.leverage * (point.slope - row.slope)
        low, high = low if excess > 0 else touch, touch if excess > 0 else high
        move = -excess / (1 + row.leverage * point.curvature)
        if is_last_move(row, move, point.curvature, touch + move):
            touch += move
            return DualAnswer(loss(touch, row.y, row.parameter).slope, touch, 0)
        if not magnitude(move) < reach:
            move, reach = -reach if excess > 0 else reach, 2 * reach
        touch = touch + move if low < touch + move < high else (low + high) / 2
        point = loss(touch, row.y, row.parameter)
    return DualAnswer(point.slope, touch, 0)


cdef DualAnswer logistic_step(const DualQuery* row) noexcept nogil:
    return newton_step(logistic_loss, row)


cdef DualAnswer poisson_step(const DualQuery* row) noexcept nogil:
    return newton_step(poisson_loss, row)


cdef DualAnswer tweedie_step(const DualQuery* row) noexcept nogil:
    return newton_step(tweedie_loss, row)


cdef DualAnswer negative_binomial_step(const DualQuery* row) noexcept nogil:
    return newton_step(negative_binomial_loss, row)
