# Each row's second derivative by its scores, and a sample of the rows that matter most.

cdef extern from *:
    # Of the mean curvature, so that every row has a chance to be drawn.
    const double CHANCE_FLOOR "0.02"


cdef void curvature_task(const Pass* p, Slice* s, real* out) noexcept nogil:
    """Fills the block's `curvature`, with the part that the request names."""
    cdef const Targets* targets = &p.rows.targets
    cdef real* curvature = p.curvature + s.first
    cdef real unwanted[<int>LOSS_SUMS]
    memset(unwanted, 0, sizeof(unwanted))
    load_scores(p, s, p.scores)
    add_losses(p, s, unwanted)
    if is_multiclass(&targets.loss):
        return
    if p.request.part in (POSITIVE_PART, NEGATIVE_PART):
        for i in range(s.count):
            curvature[i] = greater(0, curvature[i] * (1 if p.request.part == POSITIVE_PART else -1))
    elif not p.request.smoothing:
        make_positive(
            &targets.loss, p.scores + s.first, <const real*>targets.y + s.first, s.count, curvature
        )


cdef Status find_curvatures(Pass* p) noexcept nogil:
    cdef RowBlock* rows = p.rows
    if describe_loss(&rows.targets.loss).shape == QUADRATIC:
        for row in range(rows.matrix.rows):
            rows.curvature[row] = 1
        return OK
    cdef Status status = find_scores(&p.job, rows, p.request.x, &p.scores)
    if status != OK or (rows.curved == <const double*>p.scores and p.request.part != NEGATIVE_PART):
        return status
    rows.curved, p.curvature = NULL, <real*>rows.curvature
    return sum_by_scores(p, curvature_task, NULL)


cdef inline real own_curvature(const RowBlock* rows, int64_t k, int64_t row) noexcept nogil:
    """Gives a row's second derivative by the score of output k."""
    cdef real stored = rows.curvature[k * rows.matrix.rows + row]
    if rows.targets.outputs == 1:
        return stored
    return magnitude(stored) * greater(0, 1 - magnitude(stored))


cdef inline real probability_of(const RowBlock* rows, int64_t k, int64_t row) noexcept nogil:
    """Gives a row's probability of class k, under softmax."""
    return rows.curvature[k * rows.matrix.rows + row] + (y_of(rows, row) == k)


cdef const double* total_curvatures(RowBlock* rows) noexcept nogil:
    """Sums each row's curvatures, times its weight. They may take the room of `factors`."""
    cdef int64_t k, row, count = rows.matrix.rows
    cdef double* totals = rows.factors
    if rows.targets.outputs == 1 and not rows.targets.weights:
        return rows.curvature
    clear(totals, count)
    for k in range(rows.targets.outputs):
        for row in range(count):
            totals[row] += own_curvature(rows, k, row)
    weigh(rows, 0, count, <real*>totals)
    return totals


cdef int64_t take_every_row(RowBlock* rows) noexcept nogil:
    """Lists those that have any curvature in `drawn`, with their `factors`."""
    cdef const double* totals = total_curvatures(rows)
    cdef int64_t row, count = 0
    for row in range(rows.matrix.rows):
        if totals[row]:
            rows.drawn[count], rows.factors[count] = row, weight_of(rows, row)
            count += 1
    return count


cdef inline double at_most_one(double x) noexcept nogil:
    return lesser(x, 1)


cdef int64_t draw_rows(RowBlock* rows, double share) noexcept nogil:
    """Importance sampling, by curvature times squared length, which favours rare columns."""
    cdef const double* totals = total_curvatures(rows)
    cdef double* chances = rows.factors
    cdef int64_t* drawn = rows.drawn
    cdef int64_t row, count = 0, size = rows.matrix.rows
    cdef double chance, wanted = share * size
    # A row without curvature now may have some after the next step.
    cdef double floor = CHANCE_FLOOR * add_up(itself, <const real*>totals, size, 1) / size
    for row in range(size):
        chances[row] = (totals[row] + floor) * rows.lengths[row]
    cdef double certain = add_up(itself, <real*>chances, size, 1) / wanted
    for _ in range(2):  # what the certain rows do not need goes to the others
        certain *= add_up(at_most_one, <real*>chances, size, 1 / max(certain, DBL_MIN)) / wanted
    for row in range(size):
        chance = chances[row]
        drawn[count], chances[count] = row, chance
        count += golden_fraction(row) * certain < chance
    for row in range(count):
        rows.factors[row] = weight_of(rows, drawn[row]) * greater(1, certain / chances[row])
    return count


cdef inline double golden_fraction(uint64_t index) noexcept nogil:
    """Multiples of the golden ratio fill [0, 1) evenly, and share no period with any data."""
    return <double><int64_t>((index + 1) * 0x9E3779B97F4A7C15ULL >> 11) / 9007199254740992.0
