# The passes by which conjugate gradients solve for a Newton step, and bound what they leave of it.

cdef inline bint can_saturate(const RowBlock* rows, int64_t row) noexcept nogil:
    """Whether a row's loss tails off in some direction, and loses its curvature there."""
    cdef const Loss* loss = &rows.targets.loss
    cdef real y = (<const real*>rows.targets.y)[row]
    return rows.targets.outputs > 1 or tails_off(loss, y, -1) or tails_off(loss, y, 1)


cdef inline real curvature_in_product(const Pass* p, int64_t k, int64_t row) noexcept nogil:
    """Gives the row's curvature or, under softmax, its probability of class k."""
    cdef const RowBlock* rows = p.rows
    cdef real curvature = rows.curvature[k * rows.matrix.rows + row]
    if p.outputs > 1:
        curvature += (<const real*>rows.targets.y)[row] == k
    if p.request.part == UNSATURATED:
        return curvature > p.request.rounding or not can_saturate(rows, row)
    return curvature


cdef void centre_changes(const Pass* p, int64_t first, int64_t count, real* changes) noexcept nogil:
    """Subtracts from each row's changes their mean under its probabilities, as softmax does."""
    cdef real means[TILE]
    cdef real totals[TILE]
    cdef int64_t i, k
    for i in range(count):
        means[i] = totals[i] = 0
    for k in range(p.outputs):
        for i in range(count):
            means[i] += curvature_in_product(p, k, first + i) * changes[k * TILE + i]
            totals[i] += curvature_in_product(p, k, first + i)
    for k in range(p.outputs):
        for i in range(count):
            changes[k * TILE + i] -= means[i] / totals[i]


cdef void hessian_times_task(const Pass* p, Slice span, real* out, void* scratch) noexcept nogil:
    """Sums Xᵀ C X times the vector. The curvature is summed from squares, which cannot cancel."""
    cdef int64_t i, k, count, coefs = p.outputs * p.rows.matrix.width, first = span.first
    cdef const real* vector = <const real*>p.request.vector
    cdef real* changes = <real*>scratch
    cdef real* own
    cdef real squares[TILE]
    cdef RowTile view
    while first < span.last:
        count = min(pass_tile_rows(p.rows, p.outputs), span.last - first)
        read_tile(p.rows, first, count, &view, changes + p.outputs * TILE)
        score_tile(&view.matrix, &view.tile, vector, p.outputs, changes)
        for k in range(p.outputs):
            for i in range(count):
                changes[k * TILE + i] += vector[coefs + k]
        if p.outputs > 1:
            centre_changes(p, first, count, changes)
        for k in range(p.outputs):
            own = changes + k * TILE
            for i in range(count):
                squares[i] = own[i]
                own[i] *= curvature_in_product(p, k, first + i)
                squares[i] *= own[i]
            add_weighted(p.rows, first, count, squares, out + coefs + p.outputs)
            add_weighted(p.rows, first, count, own, out + coefs + k)
        tile_gradient(&view.matrix, &view.tile, changes, p.outputs, out, True)
        first += count


cdef void leverage_task(const Pass* p, Slice span, real* out, void* scratch) noexcept nogil:
    """Bounds each row's leverage, by its own curvature and by its length under `scale`."""
    cdef Entries entries = open_entries(p, scratch)
    cdef int64_t k, row
    cdef real curvature, by_curvature
    for row in range(span.first, span.last):
        if not weight_of(p.rows, row):
            continue
        by_curvature = 0
        for k in range(p.outputs):
            curvature = moment_factor(p, k, row)
            out[LEVERAGE_SUMS + k] += curvature
            by_curvature = greater(by_curvature, 1 / fabs(p.rows.share * curvature))
        out[<int>LEVERAGES] += square(square(lesser(by_curvature, row_length(p, row, &entries))))
        if can_saturate(p.rows, row):
            out[<int>SATURATION] += by_curvature


cdef Status sum_for_newton(Job* job, Pass* p, double* out) noexcept nogil:
    cdef PassTask task = leverage_task if p.request.kind == LEVERAGE else hessian_times_task
    cdef int64_t room = p.outputs * TILE + widening_room(p.rows, p.outputs) + 2 * most_entries(p)
    return sum_all(job, task, p, p.outputs * (reading_cost(p.rows) + 4), room, out)
