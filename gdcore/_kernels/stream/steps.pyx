# A stream's steps, a row at a time: implicit steps in Adagrad's metric, at a self-tuning rate.
#
# Each coefficient has a trace: its derivative by the logarithm of the rate. So each row tells
# whether a higher rate would have given it a lower loss, and the rate moves that way. Each row also
# tells whether the coefficients helped at all, and their common factor, the trust, moves that way.

cdef enum:
    STREAM_POLL_WORK = 1 << 16  # entries between polls
    STREAM_ROWS_AHEAD = 3  # by which the prefetch of a row's entries leads
    LOG_SCORE_RANGE = 30  # a mean that is wrong by a larger power of e counts as wrong by this
    STEEP_SCORE = 1  # the logarithm of a mean that is far too high, against y plus y's mean
    MOST_TRUST_CURVATURE = 8  # of a row, in recent means


cdef void halve_doubtful(const Stream* stream, StreamRow* row) noexcept nogil:
    """Halves the coefficients that are in doubt, for as long as that brings the row much nearer
    to its target. Steps of the usual size would take too long."""
    cdef RowLoss* loss = &row.loss
    cdef double largest = 0, kept = 1
    cdef double typical = sqrt(stream.tally.pull_squares / max(stream.tally.rows, 1))
    cdef double value, trust = stream.tally.trust
    cdef CoefLanes* coefs
    cdef int64_t b, i
    for k in range(loss.outputs):
        row.moves[k], coefs = 0, row.coefs + k * row.blocks
        for j in range(row.count):
            if (<StreamColumn*>row.records[j]).filled < 0:
                b, i = j // LANES, j % LANES
                value = trust * shrink(coefs[b].value[i], coefs[b].threshold[i])
                row.moves[k] -= value * row.entries[j]
        largest = max(largest, fabs(row.moves[k]))
    while kept * largest > 2 * stream.settings.wild_score and isfinite(largest):
        move_scores(loss, row.moves, kept / 2)
        if not -slope_along(loss, row.moves) * kept / 2 > typical * stream.settings.wild_score:
            move_scores(loss, row.moves, -kept / 2)
            break
        kept /= 2
    for k in range(loss.outputs):
        row.sums[k] += (1 - kept) * row.moves[k] / trust
        coefs = row.coefs + k * row.blocks
        for j in range(row.count):
            if (<StreamColumn*>row.records[j]).filled < 0:
                coefs[j // LANES].value[j % LANES] *= kept
                coefs[j // LANES].threshold[j % LANES] *= kept


cdef inline bint is_steep(const Stream* stream, RowLoss* loss) noexcept nogil:
    """Whether the mean under a log link is far too high. It also keeps the slope within range."""
    cdef double usual = log(fabs(loss.y) + stream.settings.mean_y)
    cdef double lowest = target_score(LOG_LINK, loss.y) - <double>LOG_SCORE_RANGE
    cdef double limited = clamp(loss.scores[0], lowest, usual + <double>LOG_SCORE_RANGE)
    if not isfinite(usual):  # every y so far is zero
        return False
    if limited != loss.scores[0]:
        loss.scores[0] = limited
        evaluate_row(loss)
    return limited > usual + <double>STEEP_SCORE


cdef inline double count_pull(Stream* stream, const StreamRow* row) noexcept nogil:
    """Returns the share of the row's weight that counts. All of a wild row's would make Adagrad's
    sums so large as to end all learning."""
    cdef StreamTally* tally = &stream.tally
    cdef double pull = 0, limit = stream.settings.largest_pull * sqrt(tally.pull_squares)
    for k in range(row.loss.outputs):
        pull = greater(pull, fabs(row.pulls[k]))
    cdef double counted = limit / pull if 0 < limit < pull else 1
    tally.rows += 1
    tally.pull_squares += square(counted * pull)
    return counted


cdef inline void tune_rate(Stream* stream, const StreamRow* row, double counted) noexcept nogil:
    cdef StreamTally* tally = &stream.tally
    cdef const StreamSettings* settings = &stream.settings
    cdef double evidence, benefit = 0, recent = min(<double>tally.rows, settings.memory)
    for k in range(row.loss.outputs):
        benefit += counted * row.pulls[k] * row.traces[k]
    tally.benefit_square += (square(benefit) - tally.benefit_square) / recent
    if tally.benefit_square > 0:
        evidence = benefit / sqrt(tally.benefit_square) - settings.leak * tally.log_boost
        tally.log_boost = max(
            tally.log_boost + settings.adaptation * evidence, settings.least_log_boost
        )


cdef inline double trust_step(
    Stream* stream, const StreamRow* row, double weight, double counted
) noexcept nogil:
    """Newton's step for the recent rows. Bounds are no sign that the coefficients are noise."""
    cdef StreamTally* tally = &stream.tally
    cdef double slope = weight * slope_along(&row.loss, row.sums), largest = 0
    cdef double recent = clamp(tally.rows, stream.settings.young_rows, stream.settings.memory)
    for k in range(row.loss.outputs):
        largest = greater(largest, fabs(row.sums[k]))
    if not (slope and stream.settings.wild_score):
        return 0
    # A loss with a kink has only a secant.
    cdef double secant = fabs(slope) * largest * (2 / stream.settings.wild_score)
    cdef double own = greater(weight * curvature_along(&row.loss, row.sums), secant)
    cdef double mean = greater(tally.trust_curvature, own / <double>MOST_TRUST_CURVATURE)
    if not 0 < mean < INFINITY:
        return 0
    if tally.trust_curvature:
        own = lesser(own, <double>MOST_TRUST_CURVATURE * tally.trust_curvature)
        tally.trust_curvature += (own - tally.trust_curvature) / recent
    else:
        tally.trust_curvature = own
    cdef double least = 0 if stream.has_bounds else stream.settings.least_trust - tally.trust
    return clamp(-counted * slope / (recent * mean), least, 1 - tally.trust)


cdef inline void step_output(
    const Stream* stream, StreamRow* row, int64_t k, double step, double share, double trusted
) noexcept nogil:
    """`trusted` is the trust before this step, over that after it."""
    cdef StreamCoef* intercept = coefs_of(stream.intercepts) + k
    cdef CoefLanes* coefs = row.coefs + k * row.blocks
    cdef double kept = 1 - 1 / stream.settings.memory
    # The step's own derivative by the rate, less what it undoes of the earlier steps'.
    cdef double traced = share * step - (1 - share) * (row.traces[k] / row.reaches[k])
    cdef const real* entries = row.entries
    cdef vector direction, trace
    for b in range(row.blocks):
        direction = times(load(coefs[b].gain), load(entries + b * LANES))
        store(coefs[b].value, multiply_add(splat(trusted * step), direction, load(coefs[b].value)))
        trace = times(splat(kept), load(coefs[b].trace))
        store(coefs[b].trace, multiply_add(splat(traced), direction, trace))
    if stream.settings.intercept:
        intercept.value += step * intercept.gain * row.haste
        intercept.trace = kept * intercept.trace + traced * intercept.gain


cdef inline double typical_gain(const StreamTally* tally) noexcept nogil:
    """A new column starts with it, so that a slight gradient moves it slightly."""
    return sqrt(tally.rows / tally.pull_squares)


cdef inline bint step_row(
    Stream* stream, StreamRow* row, double weight, double counted, double rate
) noexcept nogil:
    """Only the `counted` share of its gradient joins Adagrad's sums. False on an overflow."""
    cdef StreamTally* tally = &stream.tally
    cdef double trust = tally.trust, change = trust_step(stream, row, weight, counted)
    cdef double first_gain = typical_gain(tally)
    for k in range(row.loss.outputs):
        row.reaches[k] = lower_gains(stream, row, k, first_gain, counted * row.pulls[k])
        row.moves[k] = rate * row.pulls[k] * row.reaches[k] + change * row.sums[k]
    cdef double share = implicit_share(&row.loss, row.moves), trusted = 1
    tally.clock += share * weight * rate  # the penalty keeps its proportion to the loss
    if change:
        tally.trust = lesser(trust + share * change, 1)
        trusted = trust / tally.trust
    for k in range(row.loss.outputs):
        if not isfinite(share * row.moves[k]):
            return False
        if row.reaches[k]:
            step_output(stream, row, k, rate * row.pulls[k] * share, share, trusted)
    return True


cdef bint learn_row(Stream* stream, StreamRow* row, int64_t* order, double rate) noexcept nogil:
    """Steps on the first row of an `order`. False if a number has overflowed."""
    cdef const StreamTally* tally = &stream.tally
    cdef const double* offset = <const double*>stream.targets.offset
    cdef int64_t k, number = order[0], outputs = stream.targets.outputs
    cdef double weight = row_weight(stream, number)
    standardize_row(stream, row, number)
    score_row(stream, row)
    for k in range(outputs if offset else 0):
        row.loss.scores[k] += offset[number * outputs + k]
    row.loss.y = (<const double*>stream.targets.y)[number]
    evaluate_row(&row.loss)
    prefetch_rows(stream, order[1], order[STREAM_ROWS_AHEAD])  # while the processor waits for that
    stream.loss_sum += weight * row.loss.value
    if stream.has_doubts:
        halve_doubtful(stream, row)
    cdef bint steep = row.loss.link == LOG_LINK and is_steep(stream, &row.loss)
    for k in range(outputs):
        row.pulls[k] = -weight * row.loss.slopes[k]

    cdef double counted = count_pull(stream, row)
    tune_rate(stream, row, counted)
    if not isfinite(tally.pull_squares + tally.benefit_square):
        return False
    if not tally.pull_squares:
        return True
    rate *= exponential(tally.log_boost)
    if not steep:
        return step_row(stream, row, weight, counted, counted * rate)
    # An exponential slope must not shorten its own step, or the mean would stay far too high.
    if not step_row(stream, row, weight, 0, rate):
        return False
    lower_gains(stream, row, 0, typical_gain(tally), counted * row.pulls[0])
    return True


cdef inline double warm_up(
    const Stream* stream, StreamRow* row, double rate, double known_rows
) noexcept nogil:
    """The rate of a row's step. Until there are a few rows for each entry, full steps would fit
    their noise. Meanwhile the intercept learns as fast as it would alone."""
    cdef const StreamSettings* settings = &stream.settings
    cdef double rows = stream.tally.rows + settings.inherited_weight + 1
    cdef double warm_rows = settings.warm_rows * (stream.tally.entries / stream.tally.weight - 1)
    cdef double slow_rows = greater(warm_rows, settings.young_rows)
    row.haste = 1
    if rows >= slow_rows or not rate:
        return rate
    if rows < warm_rows:
        rate *= sqrt(rows / warm_rows)
    if settings.intercept:  # the spread of very few rows may be next to nothing
        rate *= min(square(known_rows / settings.scaling_rows), 1.0)
    row.haste = greater(settings.first_step * (1 - rows / slow_rows) / rate, 1)
    return rate


cdef Status learn_rows(Job* job, Stream* stream, StreamRow* row, int64_t* order) noexcept nogil:
    cdef const StreamTally* tally = &stream.tally
    cdef int64_t i, work = 0, rows = stream.matrix.rows
    # Adagrad's sums lack the rows of an earlier fit, which would have slowed it by so much.
    cdef double seen = tally.weight / (tally.weight + stream.settings.inherited_weight)
    cdef double rate = stream.settings.first_step * sqrt(seen / (1 + tally.entries / tally.weight))
    cdef double known_rows = tally.rows + rows + stream.settings.inherited_weight
    order_rows(&stream.partition, stream.settings.epoch, order)
    for i in range(rows):
        if not row_weight(stream, order[i]):
            continue
        if stream.places or not row.count:
            scatter_row(row)
            gather_row(stream, row, order[i])
        if not learn_row(stream, row, order + i, warm_up(stream, row, rate, known_rows)):
            return DIVERGED
        work += (row.count + 1) * stream.targets.outputs
        if work > STREAM_POLL_WORK:
            work = 0
            if interrupted(job):
                return STOPPED
    scatter_row(row)
    return OK


cdef Status learn_chunk(Job* job, Stream* stream) noexcept nogil:
    cdef int64_t padded_rows = stream.matrix.rows + STREAM_ROWS_AHEAD
    cdef int64_t* order = <int64_t*>reserve(job, padded_rows * sizeof(int64_t))
    cdef void* sums = reserve_uncleared(job, stream.column_count * sizeof(ColumnSums))
    cdef StreamRow row
    open_stream_row(job, stream, &row)
    cdef int former = flush_subnormals(1)
    cdef Status status = NO_MEMORY
    if not job.out_of_memory:
        status = rescale_columns(stream, <ColumnSums*>sums, row.entries)
    if status == OK:
        status = learn_rows(job, stream, &row, order)
    flush_subnormals(former)
    release(job)
    return status
