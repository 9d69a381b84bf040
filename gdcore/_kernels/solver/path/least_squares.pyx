# A round of least squares. The Gram matrix solves a whole stretch of strengths without reading X,
# and one pass then checks all their points, as in the batch screening of Qian et al. (2020). A set
# of all the columns needs that pass only where the matrix's rounding errors could matter.
#
# The intercept is no variable: it follows from the columns' centres.

cdef extern from *:
    # A move of the scores, in their unit: a hundredth of the promise.
    const double SCORE_SLOPE "1e-5"
    const double L1_SLOPE "1e-6"  # of L1: a slope below it leaves that share of the penalty to gain
    const double LOSS_ERROR "1e-8"  # the share of a loss that the Gram matrix may have to guess


cdef bint suits_gram(const LinearSolver* m) noexcept nogil:
    return m.traits.shape == QUADRATIC and m.shape.outputs == 1 and not has_bounded_intercept(m)


cdef double least_pivot(const Quadratic* q) noexcept nogil:
    """The least share of a free variable's curvature that the others leave to it."""
    cdef double inverse, largest = 1
    for i in range(q.factor.size):
        inverse = square(diagonal_of(&q.factor, i)) * diagonal_of(&q.matrix, q.free[i])
        largest = max(largest, inverse)
    return 1 / largest


cdef void load_set(Screen* s) noexcept nogil:
    cdef const Solver* solver = &s.whole.solver
    cdef Quadratic* q = &s.gram.quadratic
    cdef int64_t j
    for i in range(s.set.count):
        j = s.set.columns[i]
        set_variable(q, i, solver, j)
        q.gradient[i] -= s.centres[j] * solver.here.gradient[s.whole.shape.width]


cdef void load_strength(Screen* s, int index) noexcept nogil:
    """Moves the quadratic on to the next strength. A change of L2 spoils the factor."""
    cdef Quadratic* q = &s.gram.quadratic
    cdef double strength = s.stretch.strengths[index], l2, curvature
    cdef double former = s.stretch.strengths[max(index - 1, 0)]
    cdef int64_t j
    for i in range(s.set.count):
        j = s.set.columns[i]
        l2, q.l1[i] = term_at(&s.l2, strength, j), term_at(&s.l1, strength, j)
        q.gradient[i] += (l2 - term_at(&s.l2, former, j)) * q.x[i]
        curvature = s.gram.diagonal[i] + l2 if is_live(s.whole, j) else 0
        if s.l2.rate and curvature != diagonal_of(&q.matrix, i):
            q.factor.size = 0
        row_of(&q.matrix, i)[i] = curvature


cdef void unload_point(Screen* s, double* point) noexcept nogil:
    cdef const Iterate* here = &s.whole.solver.here
    cdef int64_t i, j, b = s.whole.shape.width
    cdef double change = here.gradient[b]
    clear(point, b)
    for i in range(s.set.count):
        j = s.set.columns[i]
        point[j] = s.gram.quadratic.x[i]
        change += s.centres[j] * (point[j] - here.x[j])
    point[b] = here.x[b] - change


cdef void predict_sums(Screen* s, int index) noexcept nogil:
    """Fills a point's `sums` and its `drifts` from the quadratic, whose set is all the columns."""
    cdef const LinearSolver* m = s.whole
    cdef const Iterate* here = &m.solver.here
    cdef const Quadratic* q = &s.gram.quadratic
    cdef int64_t j, b = m.shape.width
    cdef double former, slope, move, loss = m.here.data_loss - square(here.gradient[b]) / 2
    s.stretch.drifts[index] = s.drift or sqrt(2 * m.here.data_loss)
    for j in range(b):
        former = here.gradient[j] - s.centres[j] * here.gradient[b] - m.l2[j] * here.x[j]
        slope = q.gradient[j] - term_at(&s.l2, s.stretch.strengths[index], j) * q.x[j]
        s.sums[j * BATCH + index], move = slope, q.x[j] - here.x[j]
        loss += (former + slope) / 2 * move
        s.stretch.drifts[index] += fabs(move) * sqrt(m.columns.spread[j])
    s.sums[b * BATCH + index], s.sums[(b + 1) * BATCH + index] = 0, loss


cdef void differentiate_stretch(Screen* s) noexcept nogil:
    """Fills `sums`. A lone point takes the usual pass, with which a resumed run begins too."""
    cdef LinearSolver* m = s.whole
    cdef int64_t i, count = s.set.count, size = m.solver.size
    cdef Iterate lone = Iterate(s.stretch.points, m.solver.there.gradient, 0)
    cdef Request request = new_request(SQUARES, NULL)
    clear(s.stretch.drifts, BATCH)
    if s.stretch.count == 1:
        s.sums[size * BATCH] = evaluate(m, &lone, NULL, 0).data_loss
        for i in range(size):
            s.sums[i * BATCH] = m.sums[LOSS_SUMS + i]
        return
    for k in range(s.stretch.count):
        for i in range(count + 1):
            s.table[i * BATCH + k] = point_of(s, k)[s.set.columns[i] if i < count else size - 1]
    clear(s.table + (count + 1) * BATCH, BATCH)
    request.columns, request.count, request.points = s.set.columns, count, s.table
    ask(m, &request, s.sums)


cdef inline double centred_slope(const Screen* s, int index, int64_t j) noexcept nogil:
    cdef double of_intercept = s.sums[s.whole.shape.width * BATCH + index]
    return s.sums[j * BATCH + index] - s.centres[j] * of_intercept


cdef bint is_accurate(const Screen* s, int index) noexcept nogil:
    """Whether the gradient confirms a point, as far as the set's own columns go.

    A slope that is a small share of L1 bounds the duality gap. Any other must be too small to move
    a score, even in the flattest direction. Outliers make the loss a poor unit for both.
    """
    cdef const LinearSolver* m = s.whole
    cdef const double* x = point_of(s, index)
    cdef double strength = s.stretch.strengths[index], l1, slope, pull
    cdef double loss = s.sums[m.solver.size * BATCH + index]
    cdef double typical = min(1.0, square(m.progress.first_unit) / m.progress.baseline)
    cdef double allowed_slope = SCORE_SLOPE * sqrt(typical * loss * s.stretch.pivots[index])
    cdef double drift = s.stretch.drifts[index]
    cdef int64_t j
    for i in range(s.set.count):
        j = s.set.columns[i]
        l1 = term_at(&s.l1, strength, j)
        slope = centred_slope(s, index, j) + term_at(&s.l2, strength, j) * x[j]
        pull = pull_on(&m.solver, j, x[j], slope, l1) + GRAM_DAMPING * drift * m.columns.size[j]
        if s.scales[j] and not pull <= max(L1_SLOPE * typical * l1, allowed_slope / s.scales[j]):
            return False
    return isfinite(loss) and GRAM_DAMPING * square(drift) <= LOSS_ERROR * loss


cdef int count_accurate(const Screen* s) noexcept nogil:
    """Counts the stretch's leading points that are."""
    cdef int count = 0
    while count < s.stretch.count and is_accurate(s, count):
        count += 1
    return count


cdef int rank_stretch(Screen* s) noexcept nogil:
    """Ranks by the strongest pull at any point. Returns the leading points that pull none in."""
    cdef const Solver* solver = &s.whole.solver
    cdef int64_t j, place = 0
    cdef int k, sound = s.stretch.count
    cdef double rank, best
    cdef bint inside
    for j in range(s.whole.shape.width):
        inside, best = place < s.set.count and s.set.columns[place] == j, -INFINITY
        place += inside
        for k in range(s.stretch.count):
            rank = INFINITY if inside and point_of(s, k)[j] else rank_of(
                pull_on(solver, j, 0, centred_slope(s, k, j), 0),
                term_at(&s.l1, s.stretch.strengths[k], j), s.scales[j],
            )
            best = max(best, rank)
            if rank > 0 and not inside:
                sound = min(sound, k)
        s.ranks[j] = best
    return sound


cdef double penalty_on_set(const Screen* s, int index) noexcept nogil:
    cdef double x, strength = s.stretch.strengths[index], total = 0
    cdef int64_t j
    for i in range(s.set.count):
        j = s.set.columns[i]
        x = fabs(point_of(s, index)[j])
        total += (0.5 * term_at(&s.l2, strength, j) * x + term_at(&s.l1, strength, j)) * x
    return total


cdef void move_to_point(Screen* s, int index) noexcept nogil:
    """Makes it the whole model's present point."""
    cdef LinearSolver* m = s.whole
    cdef Iterate* here = &m.solver.here
    cdef const double* answer = s.sums + index
    cdef int64_t j, size = m.solver.size
    set_strength(s, s.stretch.strengths[index])
    copy(here.x, point_of(s, index), size)
    s.drift = s.stretch.drifts[index]
    for j in range(size):
        here.gradient[j] = fma(m.l2[j], here.x[j], answer[j * BATCH])
    here.gradient[size - 1] *= m.shape.intercept
    m.here.data_loss = answer[size * BATCH]
    m.solver.loss = here.value = m.here.loss = m.here.data_loss + penalty_of(m, here.x)
    if m.here.data_loss < m.progress.baseline:
        m.progress.unit = m.progress.first_unit * sqrt(m.here.data_loss / m.progress.baseline)
        m.progress.unit = max(m.progress.unit, m.progress.least_unit)


cdef void solve_by_gram(Screen* s) noexcept nogil:
    """Solves a stretch by the Gram matrix. A point that rounding spoils goes to the next method."""
    cdef Solver* solver = &s.whole.solver
    cdef Quadratic* q = &s.gram.quadratic
    cdef Stretch* stretch = &s.stretch
    cdef bint predicts = stretch.count > 1 and s.set.count == s.whole.shape.width
    update_gram(s)
    if solver.status != OK:
        return
    load_set(s)
    for k in range(stretch.count):
        load_strength(s, k)
        follow_quadratic(solver, q)
        unload_point(s, point_of(s, k))
        stretch.pivots[k] = least_pivot(q)
        if predicts:
            predict_sums(s, k)
    if not (predicts and count_accurate(s) == stretch.count):
        differentiate_stretch(s)
    if solver.status != OK:
        q.factor.size = 0
        return
    cdef int accurate = count_accurate(s)
    if not accurate:
        s.set.method = BY_COPY
        return
    stretch.solved = min(accurate, rank_stretch(s))
    for k in range(stretch.solved):
        stretch.data_losses[k] = s.sums[solver.size * BATCH + k]
        stretch.losses[k] = stretch.data_losses[k] + penalty_on_set(s, k)
        stretch.outcomes[k] = OPTIMAL
    move_to_point(s, max(stretch.solved - 1, 0))
    if stretch.solved < stretch.count:
        choose_set(s, stretch.solved > 0)
