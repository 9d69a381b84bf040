# The losses as Newton's method needs them: with a kink smoothed, and with a positive curvature.
#
# A row's slack is its true loss less the tangent to that loss which has the smoothed slope. So it
# is the row's share of the duality gap.

cdef inline bint tails_off(const Loss* loss, real y, real direction) noexcept nogil:
    """Whether a row's loss falls for ever, towards a limit, as its score goes that way."""
    cdef Link link = describe_loss(loss).link
    if direction < 0:
        return y <= 0 and link in (LOG_LINK, LOGIT_LINK)
    return y == 1 and link == LOGIT_LINK


cdef inline double narrowest_smoothing(const Loss* loss) noexcept nogil:
    """Below this width, the loss is better solved as it is. Infinite if it is never smoothed.

    Huber's loss is as good as kinked while its bowl is narrow beside the residuals.
    """
    if describe_loss(loss).shape == KINKED:
        return 0
    return loss_row(loss).corner.bowl or INFINITY


cdef inline LossPoint smoothed_size(real r, real width) noexcept nogil:
    """√(r² + width²) - width, which stands in for |r|.

    Far from the kink the curvature is overstated, or a step there could overshoot without bound.
    """
    cdef real length = root(r * r + width * width)
    cdef real inverse = 1 / length
    cdef real sine = r * inverse, cosine = width * inverse
    return LossPoint(r * r / (length + width), sine, (cosine * cosine + 1e-4) * inverse)


cdef void smooth_hinge(
    real width, const Scores* scores, real* true_losses, real* slacks
) noexcept nogil:
    """It is flat from a margin of 20 widths on, so that a separable column has a minimum."""
    cdef const real* z = <const real*>scores.z
    cdef const real* y = <const real*>scores.y
    cdef real* value = <real*>scores.value
    cdef real* slope = <real*>scores.slope
    cdef real* curvature = <real*>scores.curvature
    cdef real edge = -20 * width
    cdef real lean = -smoothed_size(edge, width).slope
    cdef real sign, lack, share, scale = 1 / (1 + lean)
    cdef LossPoint size
    for i in range(scores.count):
        sign = 2 * y[i] - 1
        lack = greater(edge, 1 - sign * z[i])
        size = smoothed_size(lack, width)
        share = scale * (size.slope + lean)
        value[i], slope[i] = scale * (size.value + lean * lack), -sign * share
        curvature[i] = scale * size.curvature if lack > edge else <real>0
        true_losses[i] = greater(0, lack)
        slacks[i] = true_losses[i] - share * lack


cdef void smooth_residual(
    const Loss* loss, real width, const Scores* scores, real* true_losses, real* slacks
) noexcept nogil:
    """Smooths a loss that has a `Corner`."""
    cdef const real* z = <const real*>scores.z
    cdef const real* y = <const real*>scores.y
    cdef real* value = <real*>scores.value
    cdef real* slope = <real*>scores.slope
    cdef real* curvature = <real*>scores.curvature
    cdef Corner corner = loss_row(loss).corner
    cdef double tilt = corner.tilt, steepness = corner.steepness, bowl = corner.bowl
    cdef double half_over_bowl = 0.5 / bowl if bowl else 0
    cdef real r, inside, length
    cdef LossPoint size
    for i in range(scores.count):
        r = z[i] - y[i]
        size = smoothed_size(r, width)
        inside, length = lesser(magnitude(r), bowl), size.value + width
        value[i], slope[i] = tilt * r + steepness * size.value, tilt + steepness * size.slope
        curvature[i] = steepness * size.curvature
        true_losses[i] = tilt * r + steepness * (
            magnitude(r) - inside + inside * inside * half_over_bowl
        )
        # |r| - slope · r, written so that an outlier's size does not cancel; then the bowl's part.
        slacks[i] = steepness * (
            magnitude(size.slope) * width * width / (length + magnitude(r))
            - inside + inside * inside * half_over_bowl + 0.5 * bowl * size.slope * size.slope
        )


cdef void apply_smoothed_loss(
    const Loss* loss, real width, const Scores* scores, real* true_losses, real* slacks
) noexcept nogil:
    if describe_loss(loss).link == MARGIN_LINK:
        smooth_hinge(width, scores, true_losses, slacks)
    else:
        smooth_residual(loss, width, scores, true_losses, slacks)


cdef void invert_reach(
    const Loss* loss, real width, const real* z, const real* y, int64_t count, real* out
) noexcept nogil:
    """One over the distance within which a row's smoothed loss is like a parabola."""
    cdef bint margin = describe_loss(loss).link == MARGIN_LINK
    cdef real r
    for i in range(count):
        r = z[i] - (2 * y[i] - 1 if margin else y[i])
        out[i] = 1 / root(r * r + width * width)


cdef void make_custom_positive(
    const Loss* loss, const real* z, const real* y, int64_t count, real* curvature
) noexcept nogil:
    """For at most a tile's rows."""
    cdef real values[TILE]
    cdef real slopes[TILE]
    cdef Scores scores = Scores(z, y, count, 1, TILE, &values[0], &slopes[0], NULL)
    cdef bint on_residual = describe_loss(loss).link == IDENTITY_LINK
    apply_loss(loss, &scores)
    for i in range(count):
        curvature[i] = usable_curvature(curvature[i], slopes[i], z[i] - y[i] if on_residual else 1)


cdef void make_positive(
    const Loss* loss, const real* z, const real* y, int64_t count, real* curvature
) noexcept nogil:
    """Gives a little curvature to the rows on which a step would otherwise have no scale."""
    cdef real delta = <real>loss_row(loss).corner.bowl
    if loss.custom:
        make_custom_positive(loss, z, y, count, curvature)
    elif delta:
        for i in range(count):
            curvature[i] = curvature[i] if curvature[i] else 1e-4 * square(delta / (z[i] - y[i]))
    else:
        for i in range(count):
            curvature[i] = greater(curvature[i], -0.1 * curvature[i])
