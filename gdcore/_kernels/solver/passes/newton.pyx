# The passes by which conjugate gradients solve for a Newton step, and bound what they leave of it.

cdef inline bint can_saturate(const RowBlock* rows, int64_t row) noexcept nogil:
    """Whether a row's loss tails off in some direction, and loses its curvature there."""
    cdef const Loss* loss = &rows.targets.loss
    cdef real y = y_of(rows, row)
    return rows.targets.outputs > 1 or tails_off(loss, y, -1) or tails_off(loss, y, 1)


cdef inline real curvature_in_product(const Pass* p, int64_t k, int64_t row) noexcept nogil:
    """Gives the row's curvature or, under softmax, its probability of class k."""
    cdef real curvature = probability_of(p.rows, k, row) if p.outputs > 1 else p.rows.curvature[row]
    if p.request.part == UNSATURATED:
        return curvature > p.request.rounding or not can_saturate(p.rows, row)
    return curvature


cdef void centre_changes(const Pass* p, Slice* s) noexcept nogil:
    """Subtracts from each row's changes their mean under its probabilities, as softmax does."""
    cdef real means[TILE]
    cdef real totals[TILE]
    for i in range(s.count):
        means[i] = totals[i] = 0
    for k in range(p.outputs):
        for i in range(s.count):
            means[i] += curvature_in_product(p, k, s.first + i) * s.scores[k * TILE + i]
            totals[i] += curvature_in_product(p, k, s.first + i)
    for k in range(p.outputs):
        for i in range(s.count):
            s.scores[k * TILE + i] -= means[i] / totals[i]


cdef void hessian_times_task(const Pass* p, Slice* s, real* out) noexcept nogil:
    """Sums Xᵀ C X times the vector. The curvature is summed from squares, which cannot cancel."""
    cdef int64_t i, k, coefs = p.outputs * p.rows.matrix.width
    cdef real* changes  # of one output's scores
    cdef real squares[TILE]
    read_tile(p.rows, s)
    score_tile(&s.matrix, &s.tile, <const real*>p.request.vector, p.outputs, s.scores)
    for k in range(p.outputs):
        for i in range(s.count):
            s.scores[k * TILE + i] += p.request.vector[coefs + k]
    if p.outputs > 1:
        centre_changes(p, s)
    for k in range(p.outputs):
        changes = s.scores + k * TILE
        for i in range(s.count):
            squares[i] = changes[i]
            changes[i] *= curvature_in_product(p, k, s.first + i)
            squares[i] *= changes[i]
        out[coefs + p.outputs] += weighted_sum(p, s, squares)
        out[coefs + k] += weighted_sum(p, s, changes)
    tile_gradient(&s.matrix, &s.tile, s.scores, p.outputs, out, True)


cdef void leverage_task(const Pass* p, Slice* s, real* out) noexcept nogil:
    """Bounds each row's leverage, by its own curvature and by its length under `scale`."""
    cdef real curvature, by_curvature
    for row in range(s.first, s.first + s.count):
        if not weight_of(p.rows, row):
            continue
        by_curvature = 0
        for k in range(p.outputs):
            curvature = moment_factor(p, k, row)
            out[LEVERAGE_SUMS + k] += curvature
            by_curvature = greater(by_curvature, 1 / fabs(p.rows.share * curvature))
        out[<int>LEVERAGES] += square(square(lesser(by_curvature, row_length(p, row, &s.entries))))
        if can_saturate(p.rows, row):
            out[<int>SATURATION] += by_curvature
