# Answers requests on one block of rows.
#
# An answer depends on its request alone. The block keeps the scores of the last two points, and
# works them out again if it lacks them.

cdef void open_rows(RowBlock* rows) noexcept nogil:
    rows.longest = 0 if rows.matrix.starts else rows.matrix.width
    for row in range(rows.matrix.rows if rows.matrix.starts else 0):
        rows.longest = max(
            rows.longest, row_start(&rows.matrix, row + 1) - row_start(&rows.matrix, row)
        )


cdef void close_rows(RowBlock* rows) noexcept nogil:
    release(&rows.workspace)


cdef bint has_arrays(RowBlock* rows) noexcept nogil:
    """Reserves them on their first use, in one piece, which the allocator then keeps for the next
    fit: it would hand several back to the system, to be faulted in again."""
    cdef int64_t i, count = rows.matrix.rows, size = whole_vectors(point_size(rows))
    cdef int64_t scores = whole_vectors(rows.targets.outputs * count)
    if rows.curvature:
        return True
    cdef double* room = <double*>reserve_uncleared(
        &rows.workspace, (2 * size + 3 * scores + 3 * count) * sizeof(double)
    )
    if not room:
        return False
    for i in range(2):
        rows.known[i].x, rows.known[i].scores, room = room, room + size, room + size + scores
    rows.curvature, rows.factors = room, room + scores
    rows.drawn, rows.lengths = <int64_t*>(rows.factors + count), rows.factors + 2 * count
    return True


cdef Status prepare_pass(Pass* p) noexcept nogil:
    """Finds the places, the scores and the curvatures that the request rests on."""
    cdef RowBlock* rows = p.rows
    cdef const Request* request = p.request
    cdef Status status = OK
    cdef int kind = request.kind
    if rows.matrix.starts and request.columns:
        p.places = list_places(&p.job, request.columns, request.count, rows.matrix.width)
    if p.job.out_of_memory or not (kind in (MOMENTS, EACH_TARGET) or has_arrays(rows)):
        return NO_MEMORY
    if request.start:
        status = find_scores(&p.job, rows, request.start, <real**>&p.start)
    if status == OK and kind in (LINE, RESIDUALS):
        return find_scores(&p.job, rows, request.x, &p.scores)
    if status == OK and kind in (DIAGONAL, HESSIAN, HESSIAN_TIMES, LEVERAGE, GRAM):
        return find_curvatures(p)
    return status


cdef Status run_pass(Pass* p, double* out) noexcept nogil:
    cdef int kind = p.request.kind
    cdef int64_t cost = reading_cost(p) + p.outputs * LOSS_COST
    if kind == TARGET_MEANS:
        return sum_by_scores(p, target_means_task, out)
    if kind in (MOMENTS, DIAGONAL):
        return sum_moments(p, out)
    if kind == GRADIENT:
        return sum_gradient(p, out)
    if kind in (LINE, RESIDUALS):
        return sum_by_scores(p, line_task if kind == LINE else residuals_task, out)
    if kind in (HESSIAN, GRAM):
        return sum_hessian(p, out)
    if kind in (HESSIAN_TIMES, LEVERAGE):
        return sum_all(p, leverage_task if kind == LEVERAGE else hessian_times_task, cost, out)
    if kind == RECESSION:
        return sum_recession(p, out)
    if kind == LOSERS:
        return sum_all(p, losers_task, cost, out)
    if kind == EACH_TARGET:
        use_point(p, p.request.x)
        return sum_all(p, each_target_task, cost, out)
    return sum_squares(p, out)


cdef int64_t answer_size(const Request* request, int64_t outputs, int64_t width) noexcept nogil:
    cdef int64_t covered = covered_size(request, width)
    if request.kind == HESSIAN and request.levels:
        return outputs * hessian_entries(covered, request.levels)
    if request.kind == HESSIAN_TIMES:
        return outputs * (width + 1) + 1
    if request.kind == LEVERAGE:
        return LEVERAGE_SUMS + outputs
    if request.kind == HESSIAN:
        return outputs * (outputs if request.coupled else 1) * covered * covered
    if request.kind in (MOMENTS, DIAGONAL):
        return 2 * (width + 1) * (outputs if request.kind == DIAGONAL else 1)
    if request.kind in (GRADIENT, LINE):
        return LOSS_SUMS + outputs * (width + 1 if request.kind == GRADIENT else 1)
    if request.kind == GRAM:
        return request.leading * covered
    if request.kind == EACH_TARGET:
        return outputs * (width + 3)
    if request.kind == SQUARES:
        return (width + 2) * BATCH
    if request.kind in (TARGET_MEANS, LOSERS):
        return 2 * outputs * (width if request.kind == LOSERS else 1)
    return EXPONENTS if request.kind == RESIDUALS else <int>ROW_CHANGES


cdef void finish_answer(const RowBlock* rows, const Request* request, double* out) noexcept nogil:
    """Turns sums over the block into its part of the model's means."""
    scale_by(out, rows.share, request.size)
    if request.kind in (GRADIENT, LINE):
        out[<int>MOVES] /= rows.share  # a sum, not a mean
        if not request.smoothing:
            out[<int>TRUE_LOSS] = out[<int>VALUE]
    elif request.kind == LEVERAGE:
        scale_by(out, 1 / rows.share, LEVERAGE_SUMS)


cdef Status answer_request(
    Job* caller, void* block, const Request* request, double* out
) noexcept nogil:
    cdef Pass p = new_pass(caller, <RowBlock*>block, request)
    cdef Status status = prepare_pass(&p)
    if status == OK:
        status = run_pass(&p, out)
    release(&p.job)
    if status == OK:
        finish_answer(p.rows, request, out)
    return status
