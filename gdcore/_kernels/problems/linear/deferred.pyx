# Steps on sparse rows that touch only a batch's columns, and put off the others' idle steps.
#
# A member of the team owns some ranges of columns. It brings those of the batch up to date and
# posts their part of the scores, and then finds their gradient and steps them.

cdef enum:
    CUT_AHEAD = 6    # rows, by which finding a member's entries leads
    CELLS_AHEAD = 2  # and by which the prefetch of their cells does
    PACKED_COLUMNS = 256  # that the rule steps at once

cdef struct Member:  # its workspace
    Row* rows     # its own entries in each row of the batch
    real* former  # the gradient of one row's columns, before that row is added
    Shard packed

cdef struct Deferred:
    # What changes from step to step
    Batch batch
    int64_t parts
    Descent descent
    IdleSteps idle

    const Linear* linear
    const Run* run
    Problem problem  # the job's, with the penalty that the steps take
    Ranges ranges
    Cells cells
    bint is_simple  # idle steps only map a column's one coefficient and its slot
    real* partials[MOST_RANGES]  # each range's scores
    real* slopes
    int64_t* touched  # the columns of the batch, each member's from its first column on
    int64_t clipped   # their number, if `clip_norm` has had them listed already
    Member members[MOST_RANGES]


cdef void catch_up_outputs(const Deferred* d, int64_t column, int64_t since) noexcept nogil:
    for k in range(d.cells.outputs):
        take_idle_steps(&d.idle, since, &d.run.rule, &d.cells.layout, column, k)


cdef inline void catch_up(const Deferred* d, int64_t column, int64_t step) noexcept nogil:
    """Takes the column's idle steps, and then counts it as updated up to a step."""
    cdef const Layout* cells = &d.cells.layout
    cdef uint32_t* reached = <uint32_t*>element(d.cells.reached, column, 0)
    cdef int64_t since = min(<int64_t>reached[0], d.idle.now)
    reached[0] = <uint32_t>step
    if d.is_simple:  # no steps are the identity, which costs less than a branch on their number
        apply_idle(&d.idle, since, real_at(cells, X_ARRAY, column, 0), real_at(cells, 0, column, 0))
    elif since < d.idle.now:
        catch_up_outputs(d, column, since)


cdef inline void add_scores(const Deferred* d, Row own, int64_t i, int64_t outputs) noexcept nogil:
    """Adds some entries of the batch's row i to their ranges' scores."""
    cdef Array x = d.cells.layout.arrays[<int>X_ARRAY]
    cdef int64_t j, k, column, place = score_place(i, outputs)
    cdef real* scores
    for j in range(own.count if d.cells.reached.start else 0):
        catch_up(d, column_of(own, j), d.idle.now + 1)
    for j in range(own.count):
        column = column_of(own, j)
        scores = d.partials[range_of(&d.ranges, column)] + place
        for k in range(outputs):
            scores[k * TILE] += own.values[j] * element(x, column, k)[0]


cdef void score_ranges(void* context, int64_t part) noexcept nogil:
    cdef const Deferred* d = <const Deferred*>context
    cdef Row* own = d.members[part].rows
    cdef Array x = d.cells.layout.arrays[<int>X_ARRAY]
    cdef int64_t i, j, cut = 0, fetched = 0, count = d.batch.count
    cdef int64_t low = first_column(&d.ranges, part, d.parts)
    cdef int64_t high = first_column(&d.ranges, part + 1, d.parts)
    # With few entries in each row, a member looks further ahead to have as many fetches under way.
    cdef int64_t cut_ahead = CUT_AHEAD if d.parts <= 2 else count
    cdef int64_t last_range = first_range(&d.ranges, part + 1, d.parts)
    for i in range(first_range(&d.ranges, part, d.parts), last_range):
        memset(d.partials[i], 0, score_count(d.linear, count) * sizeof(real))
    for i in range(count):
        while cut < min(i + cut_ahead, count):
            own[cut] = entries_within(&d.linear.matrix, &d.batch, cut, low, high, d.parts)
            cut += 1
        while fetched < min(i + 1 + CELLS_AHEAD * d.parts, count):
            for j in range(own[fetched].count):
                prefetch_near(element(x, column_of(own[fetched], j), 0))
            fetched += 1
        if d.cells.outputs == 1:  # the usual case, specialized by its constant
            add_scores(d, own[i], i, 1)
        else:
            add_scores(d, own[i], i, d.cells.outputs)


cdef int64_t touch_columns(const Deferred* d, int64_t part, int64_t* touched) noexcept nogil:
    """Adds a member's entries to the gradient. Lists their columns, and returns their number. Only
    a column that is new to the batch has a gradient of +0, since a sum of zero is stored as -0."""
    cdef Array gradient = d.cells.layout.arrays[<int>GRADIENT_ARRAY]
    cdef real* former = d.members[part].former
    cdef int64_t i, j, k, listed = 0
    cdef real* place
    cdef real slope
    cdef Row own
    for i in range(d.batch.count):
        own = d.members[part].rows[i]
        for k in range(d.cells.outputs):
            slope = d.slopes[score_place(i, d.cells.outputs) + k * TILE]
            for j in range(own.count):
                place = element(gradient, column_of(own, j), k)
                former[j] = place[0]
                place[0] = -(<real>0 - fma(slope, own.values[j], former[j]))
        # Where a column is listed depends on those before it. A processor may hold each read until
        # it knows where all earlier writes go, so the reads of the cells have all come first.
        for j in range(own.count):
            touched[listed] = column_of(own, j)
            listed += to_bits(former[j]) == 0  # no branch: it could not be predicted
    return listed


cdef Status clip_touched(const Job* job, Run* run, Deferred* d) noexcept nogil:
    """Finds the gradient of the batch, as one range, and its norm with the intercepts'."""
    cdef const Layout* cells = &d.cells.layout
    cdef const Penalty* penalty = &d.problem.penalty
    cdef real* measured = <real*>run.measured
    cdef int64_t i, j, k, size = d.problem.size - penalty.count
    cdef real l2
    memcpy(measured, <real*>run.gradient + penalty.count, size * sizeof(real))
    d.clipped = touch_columns(d, 0, d.touched)
    for k in range(d.cells.outputs):
        for i in range(d.clipped):
            j = d.touched[i]
            l2 = <real>(l2_strength(penalty, k * d.cells.width + j) / run.weight_scale)
            measured[size] = real_at(cells, GRADIENT_ARRAY, j, k)[0]
            measured[size] += l2 * real_at(cells, X_ARRAY, j, k)[0]
            size += 1
    return find_clipping(job, run, measured, size, d.batch.count)


cdef void step_ranges(void* context, int64_t part) noexcept nogil:
    cdef const Deferred* d = <const Deferred*>context
    cdef const Shard* shard = &d.members[part].packed
    cdef const Parameters* own = &shard.parameters
    # Each member may write one too many.
    cdef int64_t* touched = d.touched + first_column(&d.ranges, part, d.parts) + part
    cdef int64_t k, size, count = d.clipped or touch_columns(d, part, touched)
    cdef Stretch cells, packed = Stretch(&shard.layout, 0, 0, NULL)
    while count:
        size = min(<int64_t>PACKED_COLUMNS, count)
        for k in range(d.cells.outputs):
            cells = Stretch(&d.cells.layout, k, 0, touched)
            copy_stretch(packed, cells, size, L1_ARRAY)
            limit_lazy_decay(&d.descent, &d.run.rule, own, size)
            descend(&d.descent, own, 0, size, own.gradient)
            memset(own.gradient, 0, size * sizeof(real))
            copy_stretch(cells, packed, size, GRADIENT_ARRAY)
        touched, count = touched + size, count - size


cdef Status deferred_step(Job* job, Run* run, const Batch* batch, double* value) noexcept nogil:
    cdef Deferred* d = <Deferred*>job.workspace
    cdef Parameters whole = parameters_of(job.problem, run)
    if not d.cells.are_loaded:
        copy_cells(&d.cells, job.threads)
    d.batch = Batch(batch.rows, batch.count, batch.known)  # a wider copy would wait for its writes
    d.parts = part_count(d.ranges.count, job.threads)
    each_part(score_ranges, d, d.parts)
    add_partials(d.slopes, d.partials, d.ranges.count, score_count(d.linear, batch.count))
    value[0] = batch_slopes(d.linear, run, batch, d.slopes)
    cdef Status status = clip_touched(job, run, d) if run.clip_norm else OK
    if status != OK:
        return status
    plan_descent(&d.descent, &d.problem, run, batch.count)
    each_part(step_ranges, d, d.parts)
    descend_intercepts(&d.descent, &whole)
    advance_idle(&d.idle, run, &d.descent.penalized)
    run.work += batch.count * job.problem.cost
    return OK


cdef void flush_columns(void* context, int64_t part) noexcept nogil:
    cdef const Deferred* d = <const Deferred*>context
    cdef int64_t column, first = part_start(d.cells.width, part, d.parts, LINE_REALS)
    for column in range(first, part_start(d.cells.width, part + 1, d.parts, LINE_REALS)):
        catch_up(d, column, 0)


cdef void flush_deferred(Job* job, Run* run) noexcept nogil:
    cdef Deferred* d = <Deferred*>job.workspace
    if d.idle.now:
        each_part(flush_columns, d, d.parts)
    restart_idle(&d.idle)


cdef void publish_cells(Job* job, Run* run) noexcept nogil:
    cdef Deferred* d = <Deferred*>job.workspace
    if d.cells.are_loaded:
        copy_cells(&d.cells, job.threads)


cdef void open_deferred(Job* job, Run* run, bint decays) noexcept nogil:
    cdef const Linear* linear = <const Linear*>job.problem
    cdef int64_t r, rows = largest_batch(&run.partition)
    cdef bint catches_up = not run.rule.lazy or run.state.total != NULL
    cdef Deferred* d = <Deferred*>open_workspace(job, sizeof(Deferred))
    if not d:
        return
    d.linear, d.run, d.problem = linear, run, job.problem[0]
    if run.rule.lazy:
        make_penalty_lazy(job, run, &d.problem.penalty)
    open_ranges(job, &d.ranges, run)
    open_cells(job, &d.cells, &d.problem, run, catches_up)
    d.touched = <int64_t*>reserve_uncleared(job, (d.cells.width + MOST_RANGES) * sizeof(int64_t))
    d.slopes = reserve_reals(job, score_count(linear, rows))
    for r in range(d.ranges.count):
        d.partials[r] = reserve_reals(job, score_count(linear, rows))
    for r in range(min(d.ranges.count, <int64_t>job.threads)):
        d.members[r].rows = <Row*>reserve_uncleared(job, rows * sizeof(Row))
        d.members[r].former = <real*>reserve_uncleared(job, d.cells.width * sizeof(real))
        open_shard(job, &d.members[r].packed, run, &d.cells.whole, 1, PACKED_COLUMNS, r)
    run.step, run.publish, run.shares = deferred_step, publish_cells, <int>d.ranges.count
    if catches_up:
        run.flush, run.flush_interval = flush_deferred, flush_interval(linear)
        open_idle(job, &d.idle, run, decays)
        if not (decays or run.state.total or linear.problem.penalty.l1):
            d.is_simple = d.cells.outputs == 1 and run.state.slots.count == 1
