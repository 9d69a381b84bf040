# How far a row's own loss lets a step go. All that this needs of a loss is its slope, its
# curvature and its link, so it serves any loss in the table.

cdef enum:
    MOST_IMPLICIT_ROUNDS = 60

cdef struct RowLoss:  # of one row, at its scores
    const Loss* loss
    Link link
    int64_t outputs
    real y, value, curvature
    real* scores
    real* slopes


cdef inline void evaluate_row(RowLoss* row) noexcept nogil:
    cdef Scores arguments = Scores(
        row.scores, &row.y, 1, row.outputs, 1, &row.value, row.slopes, &row.curvature
    )
    apply_loss(row.loss, &arguments)


cdef inline void move_scores(RowLoss* row, const real* move, double share) noexcept nogil:
    for k in range(row.outputs):
        row.scores[k] += share * move[k]
    evaluate_row(row)


cdef inline double target_score(Link link, double y) noexcept nogil:
    """The score that fits y exactly. It is infinite for a count of 0, or for a sure class."""
    if link == IDENTITY_LINK:
        return y
    if link == MARGIN_LINK:
        return 2 * y - 1
    if y <= 0:
        return -INFINITY
    if link == LOG_LINK:
        return log(y)
    return log(y / (1 - y)) if y < 1 else INFINITY


cdef inline double curvature_along(const RowLoss* row, const real* move) noexcept nogil:
    if row.outputs == 1:
        return greater(row.curvature, 0) * move[0] * move[0]
    cdef double chance, mean = 0, second = 0  # softmax's is the variance of the move
    for k in range(row.outputs):
        chance = row.slopes[k] + (k == row.y)
        mean += chance * move[k]
        second += chance * move[k] * move[k]
    return max(second - mean * mean, 0.0)


cdef inline double slope_along(const RowLoss* row, const real* move) noexcept nogil:
    cdef double slope = 0
    for k in range(row.outputs):
        slope += row.slopes[k] * move[k]
    return slope


cdef double implicit_share(RowLoss* row, const real* move) noexcept nogil:
    """The share of a gradient step's `move` of the scores that an implicit step takes.

    That is the step whose length agrees with the slope at its own end: the proximal step of the
    row's loss, along the move. It cannot pass the target. `row` comes evaluated, and is changed.
    """
    cdef double descent = -slope_along(row, move), low = 0, high = 1, largest = 0
    if not descent > 0:  # there is no move
        return 1
    if row.outputs == 1 and row.link != UNKNOWN_LINK:
        high = clamp((target_score(row.link, row.y) - row.scores[0]) / move[0], 0, 1)
    cdef double share = min(high, descent / (descent + curvature_along(row, move)))
    if row.link in (IDENTITY_LINK, MARGIN_LINK) and not row.loss.custom:
        return share  # these losses are straight or quadratic on the way to the target

    # Newton's method, kept within a bracket. A short step needs no second round.
    for k in range(row.outputs):
        largest = max(largest, fabs(move[k]))
    cdef double excess, reached = 0
    for _ in range(MOST_IMPLICIT_ROUNDS):
        if fabs(share - reached) * largest < 0.25:
            return share
        move_scores(row, move, share - reached)
        reached = share
        excess = slope_along(row, move) + share * descent
        if excess <= 0:
            low = share
        else:
            high = share
        share -= excess / (descent + curvature_along(row, move))
        if not low <= share <= high:
            share = (low + high) / 2
    return low
