# The products of the rows with coefficients, and the scores that a block keeps of its last points.

cdef inline void load_scores(const Pass* p, Slice* s, const real* scores) noexcept nogil:
    """Takes a slice's part of an array of (outputs, rows)."""
    cdef int64_t k, rows = p.rows.matrix.rows
    for k in range(p.outputs):
        memcpy(s.scores + k * TILE, scores + k * rows + s.first, s.count * sizeof(real))


cdef inline void store_scores(const Pass* p, const Slice* s, real* scores) noexcept nogil:
    cdef int64_t k, rows = p.rows.matrix.rows
    for k in range(p.outputs if scores else 0):
        memcpy(scores + k * rows + s.first, s.scores + k * TILE, s.count * sizeof(real))


cdef inline void multiply_slice(const Pass* p, Slice* s) noexcept nogil:
    """Sets its scores to the rows' products with `coef`. Unless that is null, it has been read."""
    if p.coef:
        score_tile(&s.matrix, &s.tile, p.coef, p.outputs, s.scores)
    else:
        memset(s.scores, 0, p.outputs * TILE * sizeof(real))


cdef void use_point(Pass* p, const double* x) noexcept nogil:
    p.coef = <const real*>NULL if is_zero(x, p.outputs * p.rows.matrix.width) else <const real*>x


cdef inline void score_slice(const Pass* p, Slice* s) noexcept nogil:
    """Finds the scores at the request's x, with their intercepts and offsets, and keeps them."""
    cdef const real* intercepts = <const real*>p.request.x + p.outputs * p.rows.matrix.width
    cdef const real* offset = <const real*>p.rows.targets.offset
    multiply_slice(p, s)
    for k in range(p.outputs):
        for i in range(s.count):
            s.scores[k * TILE + i] += intercepts[k]
        for i in range(s.count if offset else 0):
            s.scores[k * TILE + i] += offset[(s.first + i) * p.outputs + k]
    store_scores(p, s, p.scores)


cdef void scores_task(const Pass* p, Slice* s, real* out) noexcept nogil:
    if p.coef:
        read_tile(p.rows, s)
    score_slice(p, s)


cdef void claim_scores(Pass* p) noexcept nogil:
    """Gives the request's x the older of the block's two places for scores."""
    cdef RowBlock* rows = p.rows
    cdef KnownScores* known = &rows.known[1 - rows.newest]
    known.valid, rows.curved = False, NULL
    rows.newest = 1 - rows.newest
    copy(known.x, p.request.x, point_size(rows))
    p.scores = <real*>known.scores
    use_point(p, p.request.x)


cdef Status find_scores(Job* job, RowBlock* rows, const double* x, real** scores) noexcept nogil:
    """Finds the scores at x, and keeps them as the newest, which the next point spares."""
    cdef Request request = new_request(GRADIENT, x)
    cdef Pass p = new_pass(job, rows, &request)
    cdef Status status
    cdef int i
    for i in range(2):
        if rows.known[i].valid and same_bits(rows.known[i].x, x, point_size(rows)):
            rows.newest, scores[0] = i, <real*>rows.known[i].scores
            return OK
    claim_scores(&p)
    if p.coef:
        status = sum_all(&p, scores_task, reading_cost(&p), NULL)
    else:
        status = sum_by_scores(&p, scores_task, NULL)
    rows.known[rows.newest].valid, scores[0] = status == OK, p.scores
    return status


cdef void multiply_task(const Pass* p, Slice* s, real* out) noexcept nogil:
    read_tile(p.rows, s)
    multiply_slice(p, s)
    store_scores(p, s, p.scores)


cdef Status multiply_block(
    Job* job, RowBlock* rows, const double* coef, int64_t outputs, int64_t count, double* out
) noexcept nogil:
    """Multiplies the first `count` rows by each row of `coef`. `out` is (outputs, all the rows)."""
    cdef Request request = new_request(GRADIENT, NULL)
    cdef Pass p = new_pass(job, rows, &request)
    p.outputs, p.coef, p.scores = outputs, <const real*>coef, <real*>out
    return sum_slices(by_tiles(&p, multiply_task), count, reading_cost(&p), NULL)


cdef void combine_task(const Pass* p, Slice* s, real* out) noexcept nogil:
    read_tile(p.rows, s)
    load_scores(p, s, p.start)
    tile_gradient(&s.matrix, &s.tile, s.scores, p.outputs, out, True)


cdef Status combine_block_rows(
    Job* job, RowBlock* rows, const double* factors, double* out
) noexcept nogil:
    """Adds up the rows for each output, with `factors` of shape (outputs, rows)."""
    cdef Request request = new_request(GRADIENT, NULL)
    cdef Pass p = new_pass(job, rows, &request)
    p.start, request.size = <const real*>factors, p.outputs * rows.matrix.width
    return sum_all(&p, combine_task, reading_cost(&p), out)
