# Least squares at several points in one reading of X: one for each target, or `BATCH` of a path.

cdef enum:
    BATCH_VECTORS = <int>BATCH // <int>LANES
    SQUARES_ROWS = 16  # dense rows that are read side by side


cdef void each_target_task(const Pass* p, Slice* s, real* out) noexcept nogil:
    cdef int64_t i, k, size = point_size(p.rows)
    cdef real* residuals
    cdef real y[TILE]
    cdef real losses[TILE]
    cdef real beyond[TILE]
    read_tile(p.rows, s)
    score_slice(p, s)
    for k in range(p.outputs):
        load_targets(p, s, k, y)
        residuals = s.scores + k * TILE
        for i in range(s.count):
            residuals[i] -= y[i]
            losses[i] = residuals[i] * residuals[i] / 2
            beyond[i] = magnitude(residuals[i]) > p.request.vector[size - p.outputs + k]
        weigh(p.rows, s.first, s.count, residuals)
        out[size + k] += weighted_sum(p, s, losses)
        out[size + p.outputs + k] += weighted_sum(p, s, beyond)
    add_gradient(p, s, out)


cdef inline void add_to_batch(real* sums, real factor, const real* values) noexcept nogil:
    for _ in range(BATCH_VECTORS):
        store(sums, multiply_add(splat(factor), load(values), load(sums)))
        sums, values = sums + LANES, values + LANES


cdef inline void weigh_residuals(
    const Pass* p, int64_t row, real* scores, real* out
) noexcept nogil:
    """Turns a row's products with the points into weighted slopes. Adds to the last two sums."""
    cdef const real* offset = <const real*>p.rows.targets.offset
    cdef const real* intercepts = <const real*>p.request.points + p.request.count * BATCH
    cdef real* totals = out + p.rows.matrix.width * BATCH
    cdef real y = y_of(p.rows, row), weight = weight_of(p.rows, row), residual
    for k in range(BATCH):
        residual = scores[k] + intercepts[k] + (offset[row] if offset else <real>0) - y
        residual = residual if weight else <real>0
        scores[k] = weight * residual
        totals[k] += scores[k]
        totals[BATCH + k] += <real>0.5 * scores[k] * residual


cdef void sparse_squares_task(const Pass* p, Slice* s, real* out) noexcept nogil:
    cdef const int64_t* columns = s.entries.columns
    cdef const real* values = s.entries.values
    cdef real scores[BATCH]
    cdef int64_t place
    for row in range(s.first, s.first + s.count):
        if not weight_of(p.rows, row):
            continue
        list_entries(p, row, &s.entries)
        memset(scores, 0, sizeof(scores))
        for j in range(s.entries.count - 1):  # a column outside the set reads the points' zeros
            place = <int64_t>min(<uint64_t>p.places[columns[j]], <uint64_t>p.request.count + 1)
            add_to_batch(scores, values[j], <const real*>p.request.points + place * BATCH)
            prefetch_near(out + columns[j] * BATCH)
        weigh_residuals(p, row, scores, out)
        for j in range(s.entries.count - 1):
            add_to_batch(out + columns[j] * BATCH, values[j], scores)


cdef void dense_squares_task(const Pass* p, Slice* s, real* out) noexcept nogil:
    cdef const real* points = <const real*>p.request.points
    cdef real slopes[SQUARES_ROWS * BATCH]  # (rows, BATCH)
    cdef int64_t i, j, width = p.rows.matrix.width
    read_tile(p.rows, s)
    memset(slopes, 0, sizeof(slopes))
    for j in range(p.request.count):
        for i in range(s.count):
            add_to_batch(
                slopes + i * BATCH, dense_row(s, i)[p.request.columns[j]], points + j * BATCH
            )
    for i in range(s.count):
        weigh_residuals(p, s.first + i, slopes + i * BATCH, out)
    cdef Matmul product = Matmul(
        width, BATCH, s.count, dense_row(s, 0), 1, width, &slopes[0], BATCH, out, BATCH, True
    )
    matmul(&product)


cdef Status sum_squares(const Pass* p, double* out) noexcept nogil:
    cdef PassTask task = sparse_squares_task if p.rows.matrix.starts else dense_squares_task
    cdef int64_t room = widening_room(p, SQUARES_ROWS)
    cdef PassSum work = PassSum(p, task, p.request.size, SQUARES_ROWS, room)
    return sum_slices(work, p.rows.matrix.rows, BATCH * reading_cost(p), out)
