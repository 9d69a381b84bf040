# A stream's steps, a row at a time: implicit steps in Adagrad's metric, at a self-tuning rate.
#
# Each coefficient has a trace: its derivative by the logarithm of the rate. So each row tells
# whether a higher rate would have given it a lower loss, and the rate moves that way.

cdef enum:
    STREAM_POLL_WORK = 1 << 16  # entries between polls
    LOG_SCORE_RANGE = 30  # a mean that is wrong by a larger power of e counts as wrong by this

cdef struct StreamRow:
    int64_t count, room  # its entries, of which the intercept's is the last; and the most in a row
    int64_t first        # its first entry's position in the matrix
    StreamColumn** columns
    real* values   # standardized
    real* elapsed  # since its column was penalized
    real* terms    # scratch
    real* gains    # (outputs, room)
    real* traces   # for each output, that of its score
    real* pulls    # minus the weighted slope
    real* reaches  # how far a unit of pull moves the score, at a rate of 1
    real* moves
    double haste   # multiplies the intercept's step
    bint in_doubt  # one of its columns is
    RowLoss loss


cdef void open_stream_row(Job* job, const Stream* stream, StreamRow* row) noexcept nogil:
    cdef const Matrix* matrix = &stream.matrix
    cdef int64_t i, longest = 0, outputs = stream.targets.outputs
    for i in range(matrix.rows):
        longest = max(longest, first_entry(matrix, i + 1) - first_entry(matrix, i))
    row.room = longest + 1
    row.columns = <StreamColumn**>reserve(job, row.room * sizeof(void*))
    row.values = <real*>reserve(job, row.room * sizeof(real))
    row.elapsed = <real*>reserve(job, row.room * sizeof(real))
    row.terms = <real*>reserve(job, row.room * sizeof(real))
    row.gains = <real*>reserve(job, outputs * row.room * sizeof(real))
    row.traces = <real*>reserve(job, outputs * sizeof(real))
    row.pulls = <real*>reserve(job, outputs * sizeof(real))
    row.reaches = <real*>reserve(job, outputs * sizeof(real))
    row.moves = <real*>reserve(job, outputs * sizeof(real))
    row.loss.scores = <real*>reserve(job, outputs * sizeof(real))
    row.loss.slopes = <real*>reserve(job, outputs * sizeof(real))
    row.loss.loss, row.loss.outputs = &stream.targets.loss, outputs
    row.loss.link = describe_loss(row.loss.loss).link


cdef inline void prefetch_entries(const Stream* stream, int64_t number) noexcept nogil:
    cdef int64_t first = first_entry(&stream.matrix, number), size = 4 if stream.single else 8
    cdef int64_t count = first_entry(&stream.matrix, number + 1) - first
    prefetch_all(<const char*>stream.matrix.values + first * size, count * size)
    if stream.matrix.starts:
        prefetch_all(stream.places + first, count * sizeof(uint32_t))


cdef inline void gather_row(
    const Stream* shared, StreamRow* row, int64_t number, int64_t upcoming
) noexcept nogil:
    cdef Stream stream = shared[0]  # which the writes cannot alias
    cdef const Matrix* matrix = &stream.matrix
    cdef int64_t i, first = first_entry(matrix, number)
    cdef int64_t count = first_entry(matrix, number + 1) - first
    cdef StreamColumn* column
    cdef bint in_doubt = False
    for i in range(count):
        column = copied_column(&stream, stream.places[first + i] if matrix.starts else i + 1)
        row.columns[i] = column
        row.values[i] = (entry_at(&stream, first + i) - column.centre) * column.factor
        row.elapsed[i] = stream.tally.clock - column.clock
        column.clock = stream.tally.clock
        in_doubt |= column.filled < 0
    if matrix.starts and row_weight(&stream, upcoming):
        for i in range(row_start(matrix, upcoming), row_start(matrix, upcoming + 1)):
            prefetch(copied_column(&stream, stream.places[i]))
    row.columns[count], row.values[count] = copied_column(&stream, 0), stream.intercept
    row.first, row.count, row.in_doubt = first, count + 1, in_doubt


cdef inline void score_row(
    const Stream* shared, StreamRow* row, int64_t k, bint only_l2
) noexcept nogil:
    cdef Stream stream = shared[0]
    cdef int64_t i, j = 0, last = row.count - 1
    cdef real* gains = row.gains + k * row.room
    cdef StreamCoef* coef = coefs_of(row.columns[last]) + k
    cdef double value, score = coef.value, trace = coef.trace
    gains[last] = coef.gain
    for i in range(last):
        coef = coefs_of(row.columns[i]) + k
        if not only_l2:
            j = column_at(&stream.matrix, row.first + i) if stream.matrix.starts else i
        value = penalize(&stream, row.columns[i], j, coef, row.elapsed[i], only_l2)
        score += value * row.values[i]
        trace += coef.trace * row.values[i]
        gains[i] = coef.gain
    row.loss.scores[k], row.traces[k] = score, trace


cdef void halve_doubtful(const Stream* stream, StreamRow* row) noexcept nogil:
    """Halves the coefficients that are in doubt, for as long as that brings the row much nearer
    to its target. Steps of the usual size would take too long."""
    cdef RowLoss* loss = &row.loss
    cdef double largest = 0, kept = 1
    cdef double typical = sqrt(stream.tally.pull_squares / max(stream.tally.rows, 1))
    cdef StreamCoef* coef
    cdef int64_t i, k
    for k in range(loss.outputs):
        row.moves[k] = 0
        for i in range(row.count):
            if row.columns[i].filled < 0:
                coef = coefs_of(row.columns[i]) + k
                row.moves[k] -= shrink(coef.value, coef.threshold) * row.values[i]
        largest = max(largest, fabs(row.moves[k]))
    while kept * largest > 2 * stream.wild_score and isfinite(largest):
        move_scores(loss, row.moves, kept / 2)
        if not -slope_along(loss, row.moves) * kept / 2 > typical * stream.wild_score:
            move_scores(loss, row.moves, -kept / 2)
            break
        kept /= 2
    for i in range(row.count):
        if row.columns[i].filled < 0:
            for k in range(loss.outputs):
                coef = coefs_of(row.columns[i]) + k
                coef.value, coef.threshold = kept * coef.value, kept * coef.threshold


cdef inline bint meets_wall(const Stream* stream, RowLoss* loss) noexcept nogil:
    """Whether the mean under a log link is far too high. It also keeps the slope within range."""
    if loss.link != LOG_LINK:
        return False
    cdef double usual = log(fabs(loss.y) + stream.mean_y)
    cdef double lowest = target_score(LOG_LINK, loss.y) - <double>LOG_SCORE_RANGE
    cdef double limited = clamp(loss.scores[0], lowest, usual + <double>LOG_SCORE_RANGE)
    if not isfinite(usual):  # every y so far is zero
        return False
    if limited != loss.scores[0]:
        loss.scores[0] = limited
        evaluate_row(loss)
    return limited > usual + stream.tuning.steep_score


cdef inline double count_pull(Stream* stream, const StreamRow* row) noexcept nogil:
    """Returns the share of the row's weight that counts. All of a wild row's would make Adagrad's
    sums so large as to end all learning."""
    cdef StreamTally* tally = &stream.tally
    cdef double pull = 0, limit = stream.tuning.largest_pull * sqrt(tally.pull_squares)
    cdef int64_t k
    for k in range(row.loss.outputs):
        pull = greater(pull, fabs(row.pulls[k]))
    cdef double counted = limit / pull if 0 < limit < pull else 1
    tally.rows += 1
    tally.pull_squares += square(counted * pull)
    return counted


cdef inline void tune_rate(Stream* stream, const StreamRow* row, double counted) noexcept nogil:
    cdef StreamTally* tally = &stream.tally
    cdef const StreamTuning* tuning = &stream.tuning
    cdef double evidence, benefit = 0, recent = min(<double>tally.rows, tuning.memory)
    cdef int64_t k
    for k in range(row.loss.outputs):
        benefit += counted * row.pulls[k] * row.traces[k]
    tally.benefit_square += (square(benefit) - tally.benefit_square) / recent
    if tally.benefit_square > 0:
        evidence = benefit / sqrt(tally.benefit_square) - tuning.leak * tally.log_boost
        tally.log_boost = max(
            tally.log_boost + tuning.adaptation * evidence, tuning.least_log_boost
        )


cdef inline double lower_gains(
    const Stream* stream, StreamRow* row, int64_t k, real pull
) noexcept nogil:
    """Adds the row's gradient to Adagrad's sums. Returns Σ gain · value²."""
    cdef real* gains = row.gains + k * row.room
    cdef real* terms = row.terms
    cdef const real* values = row.values
    # A new column starts as if it had met a typical gradient, so a slight one moves it slightly.
    cdef real gain, gradient, first_gain = sqrt(stream.tally.rows / stream.tally.pull_squares)
    cdef int64_t i
    for i in range(row.count):
        gain = first_gain if (gains[i] == 0) & (values[i] != 0) else gains[i]
        gradient = gain * pull * values[i]
        gains[i] = gain / root(<real>1 + gradient * gradient)
        terms[i] = gains[i] * values[i] * values[i]
    terms[row.count - 1] *= <real>row.haste
    return add_up(itself, terms, row.count, 1)


cdef inline void step_output(
    const Stream* stream, const StreamRow* row, int64_t k, double step, double share
) noexcept nogil:
    """Moves each coefficient by `step` · gain · value."""
    cdef const real* gains = row.gains + k * row.room
    cdef double direction = 0, kept = 1 - 1 / stream.tuning.memory
    # The step's own derivative by the rate, less what it undoes of the earlier steps'.
    cdef double traced = share * step - (1 - share) * row.traces[k] / row.reaches[k]
    cdef StreamCoef* coef = NULL
    cdef int64_t i
    for i in range(row.count):
        coef, direction = coefs_of(row.columns[i]) + k, gains[i] * row.values[i]
        coef.value += step * direction
        coef.trace = kept * coef.trace + traced * direction
        coef.gain = gains[i]
    coef.value += step * direction * (row.haste - 1)


cdef inline bint step_row(
    Stream* stream, StreamRow* row, double weight, double rate, double counted
) noexcept nogil:
    """Adds so much of the row's gradient to Adagrad's sums, and steps. False on an overflow."""
    cdef int64_t k
    for k in range(row.loss.outputs):
        row.reaches[k] = lower_gains(stream, row, k, counted * row.pulls[k])
        row.moves[k] = rate * row.reaches[k] * row.pulls[k]
    cdef double share = implicit_share(&row.loss, row.moves)
    stream.tally.clock += share * weight * rate  # the penalty keeps its proportion to the loss
    for k in range(row.loss.outputs):
        if not isfinite(share * row.moves[k]):
            return False
        if row.reaches[k]:
            step_output(stream, row, k, rate * share * row.pulls[k], share)
    return True


cdef bint learn_row(
    Stream* stream, StreamRow* row, int64_t number, double base_rate
) noexcept nogil:
    """Steps on a gathered row. False if a number has overflowed."""
    cdef const double* offset = <const double*>stream.targets.offset
    cdef int64_t i, k, outputs = stream.targets.outputs
    cdef double weight = row_weight(stream, number)
    for k in range(outputs):
        if has_only_l2(stream):
            score_row(stream, row, k, only_l2=True)
        else:
            score_row(stream, row, k, only_l2=False)
        if offset:
            row.loss.scores[k] += offset[number * outputs + k]
    row.loss.y = (<const double*>stream.targets.y)[number]
    evaluate_row(&row.loss)
    stream.loss_sum += weight * row.loss.value
    if row.in_doubt:
        halve_doubtful(stream, row)
    cdef bint at_wall = meets_wall(stream, &row.loss)
    for k in range(outputs):
        row.pulls[k] = -weight * row.loss.slopes[k]

    cdef double counted = count_pull(stream, row)
    tune_rate(stream, row, counted)
    if not isfinite(stream.tally.pull_squares + stream.tally.benefit_square):
        return False
    cdef double rate = base_rate * exponential(stream.tally.log_boost)
    if not stream.tally.pull_squares:
        return True
    if at_wall and row.in_doubt:  # the slope says more of its coefficients than of the data
        return step_row(stream, row, weight, rate, counted=0)
    if not at_wall:
        return step_row(stream, row, weight, counted * rate, counted)

    # An exponential slope must not shorten its own step, or the mean would stay far too high.
    if not step_row(stream, row, weight, rate, counted=0):
        return False
    # Few rows lie so far out, and the many others would undo the step before the next comes.
    for i in range(row.count):
        row.values[i] *= greater(1, fabs(row.values[i]) / stream.tuning.far_value)
    lower_gains(stream, row, 0, counted * row.pulls[0])
    for i in range(row.count):
        coefs_of(row.columns[i]).gain = row.gains[i]
    return True


cdef inline double warm_up(
    const Stream* stream, StreamRow* row, double rate, double known_rows
) noexcept nogil:
    """The rate of a row's step. Until there are a few rows for each entry, full steps would fit
    their noise. Meanwhile the intercept learns as fast as it would alone."""
    cdef const StreamTuning* tuning = &stream.tuning
    cdef double rows = stream.tally.rows + stream.inherited_weight + 1
    cdef double warm_rows = tuning.warm_rows * (stream.tally.entries / stream.tally.weight - 1)
    row.haste = 1
    if rows >= max(warm_rows, tuning.young_rows) or not rate:
        return rate
    if rows < warm_rows:
        rate *= sqrt(rows / warm_rows)
    if stream.intercept:  # the spread of very few rows may be next to nothing
        rate *= min(square(known_rows / tuning.scaling_rows), 1.0)
    row.haste = max(stream.first_step * (1 - rows / max(warm_rows, tuning.young_rows)) / rate, 1.0)
    return rate


cdef Status learn_rows(Job* job, Stream* stream) noexcept nogil:
    cdef const StreamTally* tally = &stream.tally
    cdef int64_t i, work = 0, rows = stream.matrix.rows
    cdef int64_t* order = <int64_t*>reserve(job, rows * sizeof(int64_t))
    cdef StreamRow row
    open_stream_row(job, stream, &row)
    if job.out_of_memory:
        return NO_MEMORY
    order_rows(&stream.partition, stream.epoch, order)
    # Adagrad's sums lack the rows of an earlier fit, which would have slowed it by so much.
    cdef double seen = tally.weight / (tally.weight + stream.inherited_weight)
    cdef double rate = stream.first_step * sqrt(seen / (1 + tally.entries / tally.weight))
    cdef double known_rows = tally.rows + rows + stream.inherited_weight, its_rate
    for i in range(rows):
        prefetch_entries(stream, order[min(i + 3, rows - 1)])
        if not row_weight(stream, order[i]):
            continue
        gather_row(stream, &row, order[i], order[min(i + 1, rows - 1)])
        its_rate = warm_up(stream, &row, rate, known_rows)
        if not learn_row(stream, &row, order[i], its_rate):
            return DIVERGED
        work += row.count * stream.targets.outputs
        if work > STREAM_POLL_WORK:
            work = 0
            if interrupted(job):
                return STOPPED
    return OK


cdef Status learn_chunk(Job* job, Stream* stream) noexcept nogil:
    """Unless the status is OK, the table is as it was."""
    cdef int former = flush_subnormals(1)
    cdef Status status = take_in_chunk(job, stream)
    if status == OK:
        status = learn_rows(job, stream)
    if status == OK:
        swap_copies(stream)
    flush_subnormals(former)
    release(job)
    return status
