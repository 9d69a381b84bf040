# SGD in O(non-zeros) a batch. L2 and weight decay shrink every coefficient alike, so x holds the
# coefficients divided by one common scale, and only that scale shrinks.
#
# L1's thresholds are summed in the same units, and a column catches up when it is next read. An
# average needs only the sum of the scales, as in Bottou's "Stochastic Gradient Descent Tricks".
#
# A team scores a batch by rows and moves x by columns, so no sum is split.

cdef enum:
    CACHED_COEFFICIENTS = (1 << 20) // sizeof(real)  # beyond which a row's may be prefetched

cdef struct Scaled:
    const Linear* linear
    real* x
    real* slopes
    double scale
    double* total  # unless null, the iterates add up to this plus `total_weight` times x
    double total_weight
    double l1_total     # since the last flush
    double* l1_applied  # of that total, to each column; null without L1

    # A team's step
    Ranges ranges
    Batch batch
    int64_t parts
    real factor  # of the slopes


cdef bint can_scale(const Linear* linear, const Run* run) noexcept nogil:
    """On dense rows, it pays only for one row and one output."""
    cdef bint has_l1 = linear.problem.penalty.l1 > 0, averages = run.state.total != NULL
    if not run.rule.traits.is_plain or run.low or run.clip_norm:
        return False
    if linear.matrix.starts:
        return not (run.rule.lazy or (has_l1 and averages))
    return largest_batch(&run.partition) * linear.targets.outputs == 1 and not (has_l1 or averages)


cdef inline void apply_pending_l1(Scaled* s, int64_t column) noexcept nogil:
    cdef const real* factors = <const real*>s.linear.problem.penalty.l1_factors
    cdef real pending = <real>(s.l1_total - s.l1_applied[column])
    cdef int64_t j
    s.l1_applied[column] = s.l1_total
    for k in range(s.linear.targets.outputs):
        j = k * s.linear.matrix.width + column
        s.x[j] = shrink(s.x[j], pending * factors[j] if factors else pending)


cdef void flush_scaled(Job* job, Run* run) noexcept nogil:
    cdef Scaled* s = <Scaled*>job.workspace
    cdef real scale = <real>s.scale
    cdef int64_t j, size = job.problem.penalty.count
    for j in range(s.linear.matrix.width if s.l1_applied else 0):
        apply_pending_l1(s, j)
        s.l1_applied[j] = 0
    for j in range(size if s.total else 0):
        s.total[j] += s.total_weight * s.x[j]
    for j in range(size if scale != 1 else 0):
        s.x[j] *= scale
    s.scale, s.total_weight, s.l1_total = 1, 0, 0


cdef inline void prefetch_coefficients(const Scaled* s, Row row) noexcept nogil:
    for j in range(row.count if row.columns else 0):
        prefetch_near(s.x + column_of(row, j))
        if s.total:
            prefetch_near(s.total + column_of(row, j))
        if s.l1_applied:
            prefetch_near(s.l1_applied + column_of(row, j))


cdef inline void apply_row_l1(Scaled* s, Row row) noexcept nogil:
    for j in range(row.count):
        apply_pending_l1(s, column_of(row, j))


cdef inline void score_scaled(Scaled* s, const Batch* batch, int64_t i, bint alone) noexcept nogil:
    """Of the batch's row i. Its prefetches come in two bursts, since one would fill the queue."""
    cdef const Matrix* matrix = &s.linear.matrix
    cdef int64_t k, outputs = s.linear.targets.outputs
    cdef real* scores = s.slopes + score_place(i, outputs)
    cdef Row row = row_at(matrix, batch, i), upcoming = upcoming_row(matrix, batch, i)
    cdef bint applies_l1 = alone and s.l1_applied != NULL  # a team has done that by columns
    prefetch_row_columns(upcoming)
    if (batch.count == 1 or applies_l1) and matrix.width > CACHED_COEFFICIENTS:
        prefetch_coefficients(s, row_at(matrix, batch, i + 1))
    if applies_l1:
        apply_row_l1(s, row)
    for k in range(outputs):
        scores[k * TILE] = <real>s.scale * row_dot(row, s.x + k * matrix.width)
    prefetch_row_values(upcoming)


cdef inline real penalize_scaled(Job* job, Run* run, const Coefficients* c) noexcept nogil:
    """Takes a step's penalties. Returns the change of x for each unit of the loss's gradient."""
    cdef Scaled* s = <Scaled*>job.workspace
    cdef double least = 1e-4 if s.total else 1e-15  # a total loses as many digits
    s.scale *= 1 - run.rule.lr * <double>c.decay
    if not least < fabs(s.scale) < 1e15:
        flush_scaled(job, run)
    if s.l1_applied:
        s.l1_total += run.rule.lr * c.l1 / fabs(s.scale)
    return <real>(-run.rule.lr * c.scale / s.scale)


cdef inline void move_output(const Scaled* s, Row row, real factor, int64_t first) noexcept nogil:
    """Adds factor · row to the coefficients from `first` on. The past iterates keep their sum."""
    cdef int64_t j
    cdef real former
    if not s.total:
        row_add(row, factor, s.x + first)
        return
    for i in range(row.count if factor else 0):
        j = first + column_of(row, i)
        former = s.x[j]
        s.x[j] = fma(factor, row.values[i], former)
        s.total[j] -= s.total_weight * (<double>s.x[j] - former)


cdef inline void move_scaled(const Scaled* s, Row row, int64_t i, real factor) noexcept nogil:
    """By these entries of the batch's row i."""
    cdef int64_t k, outputs = s.linear.targets.outputs
    cdef const real* slopes = s.slopes + score_place(i, outputs)
    for k in range(outputs):
        move_output(s, row, factor * slopes[k * TILE], k * s.linear.matrix.width)


cdef void apply_part_l1(void* context, int64_t part) noexcept nogil:
    cdef Scaled* s = <Scaled*>context
    cdef int64_t i, low = first_column(&s.ranges, part, s.parts)
    cdef int64_t high = first_column(&s.ranges, part + 1, s.parts)
    for i in range(s.batch.count):
        apply_row_l1(s, entries_within(&s.linear.matrix, &s.batch, i, low, high, s.parts))


cdef void score_scaled_part(void* context, int64_t part) noexcept nogil:
    cdef Scaled* s = <Scaled*>context
    cdef int64_t i, first = part_start(s.batch.count, part, s.parts, LINE_REALS)
    for i in range(first, part_start(s.batch.count, part + 1, s.parts, LINE_REALS)):
        score_scaled(s, &s.batch, i, False)


cdef void move_scaled_part(void* context, int64_t part) noexcept nogil:
    cdef const Scaled* s = <const Scaled*>context
    cdef int64_t i, low = first_column(&s.ranges, part, s.parts)
    cdef int64_t high = first_column(&s.ranges, part + 1, s.parts)
    cdef Row own
    for i in range(s.batch.count):
        own = entries_within(&s.linear.matrix, &s.batch, i, low, high, s.parts)
        move_scaled(s, own, i, s.factor)


cdef inline double step_scaled_rows(Job* job, Run* run, Batch batch, int64_t parts) noexcept nogil:
    cdef Scaled* s = <Scaled*>job.workspace
    cdef const Matrix* matrix = &s.linear.matrix
    cdef Descent descent
    plan_descent(&descent, job.problem, run, batch.count)
    if parts > 1:
        s.batch, s.parts = batch, parts
        if s.l1_applied:
            each_part(apply_part_l1, s, parts)
        each_part(score_scaled_part, s, parts)
    else:
        for i in range(batch.count):
            score_scaled(s, &batch, i, True)
    cdef double value = batch_slopes(s.linear, run, &batch, s.slopes)
    for j in range(job.problem.penalty.count, job.problem.size):
        s.x[j] -= descent.unpenalized.lr * (descent.unpenalized.scale * (<real*>run.gradient)[j])
        if s.total:
            s.total[j] += s.x[j]

    cdef real factor = penalize_scaled(job, run, &descent.penalized)
    if parts > 1:
        s.factor = factor
        each_part(move_scaled_part, s, parts)
    else:
        for i in range(batch.count):
            move_scaled(s, row_at(matrix, &batch, i), i, factor)
    s.total_weight += s.scale
    return value


cdef Status scaled_step(Job* job, Run* run, const Batch* batch, double* value) noexcept nogil:
    if batch.count == 1:  # specialized by that constant, or starting its loops would be much of it
        value[0] = step_scaled_rows(job, run, Batch(batch.rows, 1, batch.known), 1)
    else:
        value[0] = step_scaled_rows(job, run, batch[0], part_count(run.shares, job.threads))
    run.work += batch.count * job.problem.cost
    return OK


cdef void open_scaled(Job* job, Run* run) noexcept nogil:
    cdef const Linear* linear = <const Linear*>job.problem
    cdef const Penalty* penalty = &job.problem.penalty
    cdef Scaled* s = <Scaled*>open_workspace(job, sizeof(Scaled))
    if not s:
        return
    s.linear, s.x, s.total, s.scale = linear, <real*>run.state.x, run.state.total, 1
    s.slopes = reserve_reals(job, score_count(linear, largest_batch(&run.partition)))
    if penalty.l1:
        s.l1_applied = <double*>reserve(job, linear.matrix.width * sizeof(double))
    if job.threads > 1:
        open_ranges(job, &s.ranges, run)
        run.shares = <int>s.ranges.count
    run.step, run.flush, run.flush_interval = scaled_step, flush_scaled, flush_interval(linear)
    if run.report and not (penalty.l2 or penalty.l1 or run.rule.weight_decay):
        run.flush_interval = 1  # no update is put off, so every step can be reported
