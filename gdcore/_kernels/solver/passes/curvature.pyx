# Each row's second derivative by its scores, and a sample of the rows that matter most.

cdef extern from *:
    # Of the mean curvature, so that every row has a chance to be drawn.
    const double CHANCE_FLOOR "0.02"


cdef void curvature_task(const Pass* p, Slice span, real* out, void* scratch) noexcept nogil:
    """Fills the block's `curvature`."""
    cdef const Loss* loss = &p.rows.targets.loss
    cdef int64_t i, k, count, rows = p.rows.matrix.rows, first = span.first
    cdef real* slopes = <real*>scratch
    cdef real* curvature
    cdef const real* y
    cdef real unwanted[TILE]
    cdef Scores arguments
    while first < span.last:
        count = min(<int64_t>TILE, span.last - first)
        y, curvature = <const real*>p.rows.targets.y + first, <real*>p.rows.curvature + first
        for k in range(p.outputs):
            memcpy(slopes + k * TILE, p.scores + k * rows + first, count * sizeof(real))
        arguments = Scores(slopes, y, count, p.outputs, TILE, &unwanted[0], slopes, curvature)
        if p.request.smoothing:
            apply_smoothed_loss(loss, p.request.smoothing, &arguments, unwanted, slopes + TILE)
        else:
            apply_loss(loss, &arguments)
        if is_multiclass(loss):
            mend_label_slopes(&arguments)
            keep_slopes(p.rows, first, &arguments)
        elif p.request.part == NEGATIVE_PART:
            for i in range(count):
                curvature[i] = greater(0, -curvature[i])
        elif p.request.part == POSITIVE_PART:
            for i in range(count):
                curvature[i] = greater(0, curvature[i])
        elif not p.request.smoothing:
            make_positive(loss, p.scores + first, y, count, curvature)
        first += count


cdef inline real own_curvature(
    const RowBlock* rows, bint multiclass, int64_t k, int64_t row
) noexcept nogil:
    """Gives a row's second derivative by the score of output k."""
    cdef real curvature = rows.curvature[k * rows.matrix.rows + row]
    return magnitude(curvature) * greater(0, 1 - magnitude(curvature)) if multiclass else curvature


cdef const double* total_curvatures(RowBlock* rows) noexcept nogil:
    """Sums each row's curvatures, times its weight. They may take the room of `factors`."""
    cdef bint multiclass = is_multiclass(&rows.targets.loss)
    cdef int64_t k, row, count = rows.matrix.rows
    cdef double* totals = rows.factors
    if rows.targets.outputs == 1 and not rows.targets.weights:
        return rows.curvature
    clear(totals, count)
    for k in range(rows.targets.outputs):
        for row in range(count):
            totals[row] += own_curvature(rows, multiclass, k, row)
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
    cdef double chance, weight, wanted = share * size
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
        weight = weight_of(rows, rows.drawn[row])
        rows.factors[row] = weight * greater(1, certain / chances[row])
    return count


cdef inline double golden_fraction(uint64_t index) noexcept nogil:
    """Multiples of the golden ratio fill [0, 1) evenly, and share no period with any data."""
    return <double><int64_t>((index + 1) * 0x9E3779B97F4A7C15ULL >> 11) / 9007199254740992.0
