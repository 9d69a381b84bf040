# The loss of some rows from their scores, with its kink rounded off if the survey has a width.
#
# A row's slack is its true loss less the tangent to that loss which has the rounded slope. So it is
# the row's share of the duality gap.

cdef enum:
    VALUE, UNROUNDED, SLACK, SUMS  # what a survey of the loss adds up, besides slopes


cdef inline Point rounded_size(real r, real width) noexcept nogil:
    """√(r² + width²) - width, which stands in for |r|."""
    cdef real length = root(r * r + width * width)
    cdef real inverse = 1 / length
    cdef real sine = r * inverse, cosine = width * inverse
    return Point(length - width, sine, cosine * cosine * inverse)


cdef void round_hinge(
    real width, const Scores* scores, real* unrounded, real* slack
) noexcept nogil:
    """It is flat from a margin of 20 widths on, so that a separable column has a minimum."""
    cdef const real* z = <const real*>scores.z
    cdef const real* y = <const real*>scores.y
    cdef real* value = <real*>scores.value
    cdef real* slope = <real*>scores.slope
    cdef real* curvature = <real*>scores.curvature
    cdef real edge = -20 * width
    cdef real lean = -rounded_size(edge, width).slope
    cdef real sign, lack, share, scale = 1 / (1 + lean)
    cdef Point size
    cdef int64_t i
    for i in range(scores.count):
        sign = 2 * y[i] - 1
        lack = greater(edge, 1 - sign * z[i])
        size = rounded_size(lack, width)
        share = scale * (size.slope + lean)
        value[i], slope[i] = scale * (size.value + lean * lack), -sign * share
        # Deep on the wrong side, the true curvature would let a step overshoot without bound.
        curvature[i] = (
            scale * size.curvature + 0.01 * share / (size.value + width) if lack > edge else <real>0
        )
        unrounded[i] = greater(0, lack)
        slack[i] = unrounded[i] - share * lack


cdef void round_residual(
    const Loss* loss, real width, const Scores* scores, real* unrounded, real* slack
) noexcept nogil:
    """These losses are tilt · r + steepness · |r| for a residual r, but for Huber's bowl."""
    cdef const real* z = <const real*>scores.z
    cdef const real* y = <const real*>scores.y
    cdef real* value = <real*>scores.value
    cdef real* slope = <real*>scores.slope
    cdef real* curvature = <real*>scores.curvature
    cdef double bowl = loss.parameter if loss.kind == HUBER else 0
    cdef double half_over_bowl = 0.5 / bowl if bowl else 0
    cdef double tilt = 0.5 - loss.parameter if loss.kind == QUANTILE else 0
    cdef double steepness = bowl if bowl else 1 if loss.kind == ABSOLUTE else 0.5
    cdef real r, inside, true_size
    cdef Point size
    cdef int64_t i
    for i in range(scores.count):
        r = z[i] - y[i]
        size = rounded_size(r, width)
        inside = lesser(magnitude(r), bowl)
        true_size = magnitude(r) - inside + inside * inside * half_over_bowl
        value[i], slope[i] = tilt * r + steepness * size.value, tilt + steepness * size.slope
        curvature[i] = steepness * size.curvature
        unrounded[i] = tilt * r + steepness * true_size
        slack[i] = steepness * (true_size - size.slope * (r - 0.5 * bowl * size.slope))


cdef inline void weigh(const real* weights, int64_t count, real* values) noexcept nogil:
    """A row of no weight counts for nothing, even if its loss has overflowed."""
    cdef int64_t i
    if weights:
        for i in range(count):
            values[i] = weights[i] * values[i] if weights[i] else <real>0


cdef inline const real* weights_from(const Survey* survey, int64_t first) noexcept nogil:
    return <const real*>survey.targets.weights + first if survey.targets.weights else NULL


cdef void weigh_losses(
    const Survey* survey, int64_t first, int64_t count, real* scores, real* sums
) noexcept nogil:
    """Adds a tile's losses to `sums`, and turns its scores into weighted slopes."""
    cdef real* curvature = <real*>survey.curvature
    cdef const Loss* loss = &survey.targets.loss
    cdef const real* y = <const real*>survey.targets.y + first
    cdef const real* weights = weights_from(survey, first)
    cdef int64_t i, k, rows = survey.matrix.rows, outputs = survey.targets.outputs
    cdef real terms[SUMS][TILE]
    cdef real unwanted[TILE]
    cdef Scores arguments = Scores(scores, y, count, outputs, TILE, &terms[VALUE][0], scores, NULL)
    if curvature:
        arguments.curvature = curvature + first
    elif survey.width:
        arguments.curvature = &unwanted[0]
    if survey.width and loss.kind == HINGE:
        round_hinge(survey.width, &arguments, terms[<int>UNROUNDED], terms[<int>SLACK])
    elif survey.width:
        round_residual(loss, survey.width, &arguments, terms[<int>UNROUNDED], terms[<int>SLACK])
    else:
        apply_loss(loss, &arguments)
    for k in range(SUMS if survey.width else 1):
        weigh(weights, count, terms[k])
        sums[k] += add_up(itself, terms[k], count, 1)
    for k in range(outputs):
        if curvature and loss.kind == SOFTMAX:
            for i in range(count):
                curvature[k * rows + first + i] = scores[k * TILE + i] + (y[i] == k)
        weigh(weights, count, scores + k * TILE)


cdef double judge_rows(
    void* context, int64_t first, int64_t last, real* out, void* scratch
) noexcept nogil:
    """The loss at scores + length · (target - scores). `out` is the `SUMS`, then the slope by
    each intercept. Returns the slope by the length."""
    cdef const Survey* survey = <const Survey*>context
    cdef int64_t i, k, count, rows = survey.matrix.rows, outputs = survey.targets.outputs
    cdef real* slopes = <real*>scratch
    cdef real* moves = slopes + outputs * TILE
    cdef const real* start
    cdef const real* end
    cdef real length = survey.length
    cdef double along = 0
    memset(out, 0, (SUMS + outputs) * sizeof(real))
    while first < last:
        count = min(<int64_t>TILE, last - first)
        for k in range(outputs):
            start = <const real*>survey.scores + k * rows + first
            end = <const real*>survey.target + k * rows + first
            for i in range(count):
                moves[k * TILE + i] = end[i] - start[i]
                slopes[k * TILE + i] = fma(length, end[i] - start[i], start[i])
        weigh_losses(survey, first, count, slopes, out)
        for k in range(outputs):
            out[SUMS + k] += add_up(itself, slopes + k * TILE, count, 1)
            for i in range(k * TILE, k * TILE + count):
                moves[i] = moves[i] * slopes[i] if slopes[i] else <real>0
            along += add_up(itself, moves + k * TILE, count, 1)
        first += count
    return along
