# Steps on wide dense rows, which a team shares by their columns.
#
# Each share keeps its coefficients and their state in a shard, and posts its part of the scores.
# The leader adds those up, and posts the slopes. A share uses the slopes of one group of rows only
# as it begins on the next, so the team meets once for each group, and a step's update waits until
# then.

cdef enum:
    MOST_COLUMN_SHARES = 16
    LEAST_SHARE_COLUMNS = 48  # fewer would mostly add up the lanes of their dot products
    LEAST_COLUMN_WORK = 1 << 14  # multiplications in a step
    MOST_COLUMN_WORK = 1 << 28   # since an interrupt must wait for its end
    GROUP_ENTRIES = (1 << 18) // sizeof(real)  # stay in one core's cache until they are read again

cdef struct Group:  # up to a tile of consecutive rows of a batch
    Batch rows
    bint is_first, is_last

cdef struct ColumnShare:
    int64_t first, width
    Shard shard

cdef struct ByColumns:
    # What changes from phase to phase
    Group scored  # its slopes are known, and its gradient is still to be found
    Group next
    int64_t parts
    Descent descent  # of the batch that `scored` ends

    Rule rule  # as it was at that step
    const Linear* linear
    int64_t group_rows, count
    ColumnShare shares[MOST_COLUMN_SHARES]
    real* partials[MOST_COLUMN_SHARES]  # each share's scores
    real* slopes
    Layout whole
    Parameters parameters
    bint is_loaded


cdef int64_t column_shares(const Linear* linear, int64_t rows) noexcept nogil:
    """For batches of so many rows. A share must be wider to pay if it posts scores for several
    outputs, or has too few rows to keep the memory busy."""
    cdef int64_t shortfall = max(TILE // rows, 1)
    cdef int64_t least = LEAST_SHARE_COLUMNS * min(linear.targets.outputs, 2)
    cdef double work = <double>(rows + UPDATE_ROWS) * linear.problem.size
    if work < LEAST_COLUMN_WORK or (work > MOST_COLUMN_WORK and rows >= 4 * TILE):
        return 1
    least *= shortfall * shortfall
    return power_of_two_within(min(<int64_t>MOST_COLUMN_SHARES, linear.matrix.width // least))


cdef void work_on_share(const ByColumns* c, int64_t s, const real** upcoming) noexcept nogil:
    """Adds the scored group to the gradient, steps if that ends a batch, and scores the next."""
    cdef const ColumnShare* share = &c.shares[s]
    cdef const Parameters* own = &share.shard.parameters
    cdef Batch scored = c.scored.rows, next = c.next.rows
    cdef const real* rows[TILE]
    cdef Product p = Product(
        &rows[0], scored.count, share.width, own.gradient, c.linear.targets.outputs,
        whole_vectors(share.width), c.slopes, TILE, NULL,
    )
    if scored.count <= next.count:
        p.upcoming = upcoming
    if scored.count:
        point_at_rows(&c.linear.matrix, scored.rows, scored.count, share.first, rows)
        combine(&p, not c.scored.is_first)
    if c.scored.is_last:
        descend(&c.descent, own, 0, own.size, own.gradient)
    point_at_rows(&c.linear.matrix, next.rows, next.count, share.first, rows)
    p.count, p.matrix, p.scores, p.upcoming = next.count, own.x, c.partials[s], upcoming
    dots(&p)


cdef void work_on_columns(void* context, int64_t part) noexcept nogil:
    """Each share prefetches for the one that this member will take after it."""
    cdef const ByColumns* c = <const ByColumns*>context
    cdef const Matrix* matrix = &c.linear.matrix
    cdef int64_t score_bytes = c.linear.targets.outputs * TILE * sizeof(real)
    prefetch_all(c, <char*>&c.rule - <char*>c)
    prefetch_all(c.slopes, score_bytes)
    cdef int64_t s, first = c.count * part // c.parts, last = c.count * (part + 1) // c.parts
    cdef Batch next = c.next.rows
    cdef const int64_t* later_rows = next.rows + min(next.count, next.known - next.count)
    cdef const real* upcoming[TILE]
    if next.known > 3 * TILE:
        prefetch_all(next.rows + 2 * next.count, next.count * sizeof(int64_t))
    for s in range(first, last):
        if part:
            prefetch_to_write(c.partials[s], score_bytes)
        if s + 1 < last:
            point_at_rows(matrix, next.rows, next.count, c.shares[s + 1].first, upcoming)
        else:
            point_at_rows(matrix, later_rows, next.count, c.shares[first].first, upcoming)
        work_on_share(c, s, upcoming)
    if part == 0 and c.scored.is_last:
        descend_intercepts(&c.descent, &c.parameters)


cdef void copy_shard(void* context, int64_t s) noexcept nogil:
    """Into the shard until the shards are loaded, and out of it from then on."""
    cdef const ByColumns* c = <const ByColumns*>context
    cdef const ColumnShare* share = &c.shares[s]
    cdef Stretch own, whole
    for k in range(c.linear.targets.outputs):
        own = Stretch(&share.shard.layout, k, 0, NULL)
        whole = Stretch(&c.whole, k, share.first, NULL)
        if c.is_loaded:
            copy_stretch(whole, own, share.width, TOTAL_ARRAY)
        else:
            copy_stretch(own, whole, share.width, L1_ARRAY)


cdef inline void advance_columns(Job* job, ByColumns* c, Group next) noexcept nogil:
    c.next, c.parts = next, part_count(c.count, job.threads)
    each_part(work_on_columns, c, c.parts)
    c.scored = next


cdef Status column_step(Job* job, Run* run, const Batch* batch, double* value) noexcept nogil:
    cdef ByColumns* c = <ByColumns*>job.workspace
    cdef const Linear* linear = c.linear
    cdef int64_t count, first = 0, size = linear.targets.outputs * TILE
    cdef Batch rows
    cdef Tile tile
    if not c.is_loaded:
        parallel(copy_shard, c, c.count, job.threads)
        c.is_loaded = True
    value[0] = 0
    while first < batch.count:
        count = min(c.group_rows, batch.count - first)
        rows = Batch(batch.rows + first, count, batch.known - first)
        cut_tile(&tile, batch, first, count, TILE)
        advance_columns(job, c, Group(rows, first == 0, first + count == batch.count))
        if c.parts > 1:
            prefetch_to_write(c.slopes, size * sizeof(real))
            prefetch_to_write(c, <char*>&c.rule - <char*>c)
        add_partials(c.slopes, c.partials, c.count, size)
        value[0] += tile_slopes(
            linear, &tile, c.slopes, batch.count, c.parameters.x, c.parameters.gradient, first > 0
        )
        first += count
    value[0] /= batch.count
    plan_descent(&c.descent, job.problem, run, batch.count)
    if run.rates or run.momenta or run.steer:
        c.rule = run.rule
    c.descent.penalized.rule = c.descent.unpenalized.rule = &c.rule
    run.work += batch.count * job.problem.cost + job.problem.size
    return OK


cdef void publish_columns(Job* job, Run* run) noexcept nogil:
    cdef ByColumns* c = <ByColumns*>job.workspace
    if c.scored.rows.count:
        advance_columns(job, c, Group(Batch(c.scored.rows.rows, 0, 0), False, False))
        parallel(copy_shard, c, c.count, job.threads)


cdef void open_by_columns(Job* job, Run* run, int64_t count) noexcept nogil:
    cdef const Linear* linear = <const Linear*>job.problem
    cdef int64_t s, width = linear.matrix.width, outputs = linear.targets.outputs
    cdef ByColumns* c = <ByColumns*>reserve_pages(job, sizeof(ByColumns))
    cdef ColumnShare* share
    if not c:
        return
    c.linear, c.count, c.rule, c.group_rows = linear, count, run.rule, TILE
    if outputs == 1:  # with more, the coefficients are the larger traffic
        c.group_rows = min(c.group_rows, max(1, GROUP_ENTRIES // (width * DOT_ROWS)) * DOT_ROWS)
    c.whole, c.parameters = layout_of(job.problem, run, width), parameters_of(job.problem, run)
    c.slopes = <real*>reserve_pages(job, outputs * TILE * sizeof(real))
    for s in range(count):
        share = &c.shares[s]
        share.first = part_start(width, s, count, LINE_REALS)
        share.width = part_start(width, s + 1, count, LINE_REALS) - share.first
        open_shard(job, &share.shard, run, &c.whole, outputs, whole_vectors(share.width), s)
        c.partials[s] = reserve_reals(job, outputs * TILE)
    job.workspace = c
    run.step, run.publish, run.shares = column_step, publish_columns, <int>count
    run.flush_interval = 16 * POLL_WORK
