# The passes that sum the loss: with its gradient, or from the rows' scores alone.

cdef void mend_label_slopes(const Scores* scores) noexcept nogil:
    """Sums each label's slope from the others': its probability less 1 would lose digits."""
    cdef const real* y = <const real*>scores.y
    cdef real* slopes = <real*>scores.slope
    cdef real others[TILE]
    memset(others, 0, sizeof(others))
    for k in range(scores.outputs):
        for i in range(scores.count):
            others[i] += <real>0 if y[i] == k else slopes[k * TILE + i]
    for k in range(scores.outputs):
        for i in range(scores.count):
            slopes[k * TILE + i] = -others[i] if y[i] == k else slopes[k * TILE + i]


cdef void add_losses(const Pass* p, Slice* s, real* sums) noexcept nogil:
    """Adds a slice's losses to the `LossSum`s, and turns its scores into weighted slopes."""
    cdef const Targets* targets = &p.rows.targets
    cdef real values[TILE]
    cdef real curvatures[TILE]
    cdef real true_losses[TILE]
    cdef real slacks[TILE]
    cdef Scores arguments = Scores(
        s.scores, <const real*>targets.y + s.first, s.count, p.outputs, TILE, &values[0], s.scores,
        NULL,
    )
    if p.curvature:
        arguments.curvature = p.curvature + s.first
    elif p.request.smoothing:
        arguments.curvature = &curvatures[0]
    if p.request.smoothing:
        apply_smoothed_loss(&targets.loss, p.request.smoothing, &arguments, true_losses, slacks)
        sums[<int>TRUE_LOSS] += weighted_sum(p, s, true_losses)
        sums[<int>SLACK] += weighted_sum(p, s, slacks)
    else:
        apply_loss(&targets.loss, &arguments)
    if is_multiclass(&targets.loss):
        mend_label_slopes(&arguments)
        store_scores(p, s, p.curvature)  # its slopes stand for its curvatures
    sums[<int>VALUE] += weighted_sum(p, s, values)
    sums[<int>MAGNITUDE] += tile_magnitude(values, s.count)
    for k in range(p.outputs):
        weigh(p.rows, s.first, s.count, s.scores + k * TILE)
        sums[<int>STEEPNESS] += tile_magnitude(s.scores + k * TILE, s.count) / p.outputs


cdef real sum_moves(const Pass* p, int64_t first, int64_t count) noexcept nogil:
    """A tile's part of `MOVES`."""
    cdef const Targets* targets = &p.rows.targets
    cdef const real* weights = <const real*>targets.weights
    cdef const real* new
    cdef const real* old
    cdef real common[TILE]  # to all of a row's classes, which changes no probability
    cdef real factors[TILE]
    cdef real powers[TILE]
    cdef int64_t i, k, rows = p.rows.matrix.rows
    cdef real move, share = 1 / <real>p.outputs, rounding = p.request.rounding
    for i in range(count):
        common[i], powers[i], factors[i] = 0, 0, 1 / p.request.unit
    if p.request.smoothing:
        invert_reach(
            &targets.loss, p.request.smoothing, p.start + first, <const real*>targets.y + first,
            count, factors,
        )
    for k in range(p.outputs if is_multiclass(&targets.loss) else 0):
        for i in range(count):
            common[i] += share * (p.scores[k * rows + first + i] - p.start[k * rows + first + i])
    for k in range(p.outputs):
        new, old = p.scores + k * rows + first, p.start + k * rows + first
        for i in range(count):
            move = magnitude(new[i] - old[i] - common[i]) - rounding * magnitude(new[i])
            powers[i] += square(square(square(greater(0, move) * factors[i])))
    for i in range(count if weights else 0):
        powers[i] = powers[i] if weights[first + i] else <real>0
    return tile_sum(powers, count)


cdef void add_shifted_rows(const Pass* p, Slice* s, real* gradient) noexcept nogil:
    """Adds a tile's gradient the slow way, which keeps the digits of a column far from zero."""
    cdef int64_t i, j, k, width = p.rows.matrix.width
    cdef real slope
    for i in range(s.count):
        read_row(p, s.first + i, &s.entries)
        for k in range(p.outputs):
            slope = s.scores[k * TILE + i]
            for j in range(s.entries.count - 1 if slope else 0):
                gradient[k * width + entry_column(p, &s.entries, j)] += slope * s.entries.values[j]


cdef void add_gradient(const Pass* p, Slice* s, real* gradient) noexcept nogil:
    """Adds the rows of a tile, with their 1, times the weighted slopes that its scores hold."""
    if p.shift:
        add_shifted_rows(p, s, gradient)
    else:
        tile_gradient(&s.matrix, &s.tile, s.scores, p.outputs, gradient, True)
    for k in range(p.outputs):
        gradient[p.outputs * p.rows.matrix.width + k] += tile_sum(s.scores + k * TILE, s.count)


cdef void gradient_task(const Pass* p, Slice* s, real* out) noexcept nogil:
    read_tile(p.rows, s)
    score_slice(p, s)
    if p.start:
        out[<int>MOVES] += sum_moves(p, s.first, s.count)
    add_losses(p, s, out)
    add_gradient(p, s, out + <int>LOSS_SUMS)


cdef Status sum_gradient(Pass* p, double* out) noexcept nogil:
    cdef RowBlock* rows = p.rows
    cdef LossInfo loss = describe_loss(&rows.targets.loss)
    claim_scores(p)
    # A Hessian often follows, and would work out the same exponentials again.
    if loss.shape == CURVED and loss.convex and not p.request.smoothing:
        p.curvature = <real*>rows.curvature
    cdef Status status = sum_all(p, gradient_task, reading_cost(p) + p.outputs * LOSS_COST, out)
    rows.known[rows.newest].valid = status == OK
    if status == OK and p.curvature:
        rows.curved = <const double*>p.scores
    return status


cdef void line_task(const Pass* p, Slice* s, real* out) noexcept nogil:
    cdef int64_t i, k, rows = p.rows.matrix.rows
    cdef real* moves = s.scores + p.outputs * TILE
    cdef const real* old
    cdef const real* new
    for k in range(p.outputs):
        old, new = p.start + k * rows + s.first, p.scores + k * rows + s.first
        for i in range(s.count):
            moves[k * TILE + i] = new[i] - old[i]
            s.scores[k * TILE + i] = fma(p.request.length, new[i] - old[i], old[i])
    add_losses(p, s, out)
    for k in range(p.outputs):
        out[LOSS_SUMS + k] += tile_sum(s.scores + k * TILE, s.count)
        for i in range(k * TILE, k * TILE + s.count):
            moves[i] = moves[i] * s.scores[i] if s.scores[i] else <real>0
        out[<int>SLOPE] += tile_sum(moves + k * TILE, s.count)


cdef inline int64_t exponent_of(real x) noexcept nogil:
    return to_bits(magnitude(x)) >> MANTISSA


cdef void residuals_task(const Pass* p, Slice* s, real* weights) noexcept nogil:
    for row in range(s.first, s.first + s.count):
        weights[exponent_of(p.scores[row] - y_of(p.rows, row))] += weight_of(p.rows, row)


cdef void load_targets(const Pass* p, const Slice* s, int64_t k, real* out) noexcept nogil:
    """Gives output k's y: a column of a table, or whether the class is k."""
    cdef const real* y = <const real*>p.rows.targets.y
    cdef bint are_classes = p.outputs > 1 and not p.rows.targets.tabular
    for i in range(s.count):
        out[i] = <real>(y[s.first + i] == k) if are_classes else y[(s.first + i) * p.outputs + k]


cdef void target_means_task(const Pass* p, Slice* s, real* out) noexcept nogil:
    cdef const real* offset = <const real*>p.rows.targets.offset
    for k in range(p.outputs):
        load_targets(p, s, k, s.scores)
        out[k] += weighted_sum(p, s, s.scores)
    for k in range(p.outputs if offset else 0):
        for i in range(s.count):
            s.scores[i] = offset[(s.first + i) * p.outputs + k]
        out[p.outputs + k] += weighted_sum(p, s, s.scores)
