# A traced model as a `Problem`: one fit, whose rows a team shares, or many, which it deals out.

cdef enum:
    LOOKUP_ROWS = 4096  # whose slopes for the tables are held at once

cdef struct TracedWorkspace:
    UserSum sum
    TracedPass rows
    real* slopes  # of the `parameters`
    Tables tables
    real* gradient  # of many fits; may be null


cdef Status sum_batch(
    Job* job, Run* run, const void* x, const Batch* batch, double* value, real* gradient
) noexcept nogil:
    """Adds to the gradient, unless that is null. Given a run, it also steps the tables' rows."""
    cdef const Traced* traced = <const Traced*>job.problem
    cdef TracedWorkspace* space = <TracedWorkspace*>job.workspace
    cdef TracedPass* p = &space.rows
    cdef Tables* t = &space.tables
    cdef int64_t j, chunk = LOOKUP_ROWS if traced.lookup_count else batch.count
    cdef double total
    cdef Status status
    p.x, p.batch, p.first = <const real*>x, batch[0], 0
    t.gradient, value[0] = gradient, 0
    if run and puts_steps_off(t):
        share_visit(job, t, CATCH_UP, batch.count)
    while p.first < batch.count:
        t.count = min(chunk, batch.count - p.first)
        t.is_last = p.first + t.count == batch.count and not (run and run.clip_norm)
        if p.first and interrupted(job):
            return STOPPED
        status = sum_tiles(job, &space.sum, p, t.count, &total, space.slopes if gradient else NULL)
        if status != OK:
            return status
        value[0] += total / batch.count
        for j in range(traced.parameter_count if gradient else 0):
            gradient[place_of(traced, j)] += space.slopes[j]
        if run and t.is_last:
            plan_descent(&t.descent, job.problem, run, batch.count)
        if gradient and traced.lookup_count:
            share_visit(job, t, ADD_SLOPES, t.count)
        p.first += t.count
    return OK


cdef Status evaluate_traced(
    Job* job, const void* x, const Batch* batch, double* value, void* gradient
) noexcept nogil:
    if gradient:
        memset(gradient, 0, job.problem.size * sizeof(real))
    return sum_batch(job, NULL, x, batch, value, <real*>gradient)


cdef Status table_step(Job* job, Run* run, const Batch* batch, double* value) noexcept nogil:
    """Between two of these steps, the run's gradient is zero."""
    cdef const Traced* traced = <const Traced*>job.problem
    cdef Tables* t = &(<TracedWorkspace*>job.workspace).tables
    cdef int64_t first, last
    if sum_batch(job, run, run.state.x, batch, value, <real*>run.gradient) != OK:
        return STOPPED
    if run.clip_norm:  # so that no row has been stepped yet
        if clip_tables(job, t, run) != OK:
            return DIVERGED
        plan_descent(&t.descent, job.problem, run, batch.count)
        share_visit(job, t, TAKE_STEP, batch.count)
    for i in range(traced.range_count):
        first, last = traced.dense_ranges[2 * i], traced.dense_ranges[2 * i + 1]
        descend(&t.descent, &t.whole, first, last, t.gradient + first)
        memset(t.gradient + first, 0, (last - first) * sizeof(real))
    advance_idle(&t.idle, run, &t.descent.penalized)
    run.work += batch.count * job.problem.cost
    return OK


cdef void flush_tables(Job* job, Run* run) noexcept nogil:
    cdef Tables* t = &(<TracedWorkspace*>job.workspace).tables
    if t.idle.now:
        share_visit(job, t, FLUSH, t.rows.traced.table_rows)
    restart_idle(&t.idle)


cdef void open_traced(Job* job, Run* run) noexcept nogil:
    cdef const Traced* traced = <const Traced*>job.problem
    cdef const Problem* problem = job.problem
    cdef int64_t count = traced.parameter_count
    cdef int64_t rows = largest_batch(&run.partition) if run else problem.rows
    cdef TracedWorkspace* space = <TracedWorkspace*>reserve(job, sizeof(TracedWorkspace))
    job.workspace = space
    if not space:
        return
    cdef RowSum* sums = &space.sum.sums
    open_tile_sum(job, &space.sum, count, problem.cost, scratch_reals(traced, count), traced_rows)
    space.rows, space.slopes = pass_of_fit(traced, 0, NULL), reserve_reals(job, count)
    space.rows.entry_slopes = <real*>reserve_uncleared(
        job, min(rows, <int64_t>LOOKUP_ROWS) * traced.entry_count * sizeof(real)
    )
    space.tables.rows = &space.rows
    if not run:
        return
    if not problem.calls_user and rows * problem.cost >= 2 * LEAST_SHORT_WORK:
        sums.short_rows = TILE
    run.shares = <int>min(problem.size // LEAST_DESCENT_PART, job.threads)
    run.shares = max(run.shares, <int>row_block_count(sums, rows))
    if traced.table_rows:
        open_tables(job, &space.tables, run)
    if space.tables.table_rows:
        run.step = table_step
    if puts_steps_off(&space.tables):
        run.flush = flush_tables


cdef void open_item_sum(
    Job* job, RowSum* sums, int64_t size, int64_t cost, int64_t scratch
) noexcept nogil:
    """For a sum over things so large that one may be a block. `scratch` counts elements."""
    open_row_sum(job, sums, size, cost, scratch * sizeof(real))
    sums.least_rows = max(<int64_t>LEAST_BLOCK_WORK, 4 * size) // cost + 1
    sums.most_rows = max(sums.least_rows, MOST_BLOCK_WORK // cost)


cdef bint survives(
    const Traced* traced, int64_t fit, double loss, const real* slopes
) noexcept nogil:
    """Whether a fit is still live, once this loss and these slopes, if any, have been judged."""
    if traced.first_losses:
        if isnan(traced.first_losses[fit]):
            traced.first_losses[fit] = loss
        if diverged(traced.first_losses[fit], loss) or (
            slopes and not isfinite(add_up(itself, slopes, traced.fit_size, 0))
        ):
            traced.is_live[fit] = False
    return traced.is_live[fit]


cdef double evaluate_each_fit(
    void* context, int64_t first, int64_t last, real* unused, void* scratch
) noexcept nogil:
    """A `RowTask` over fits, for a `TracedWorkspace`. Their `parameters` are all of their x."""
    cdef const TracedWorkspace* space = <const TracedWorkspace*>context
    cdef const Traced* traced = space.rows.traced
    cdef int64_t j, fit, size = traced.fit_size
    cdef real* x = <real*>scratch + scratch_reals(traced, size)
    cdef real* slopes = x + size if space.gradient else NULL
    cdef const int64_t* places
    cdef double loss, total = 0
    cdef bint counts
    cdef TracedPass p = space.rows
    for fit in range(first, last):
        places, counts = traced.places + fit * size, traced.is_live[fit]
        if counts:
            for j in range(size):
                x[j] = space.rows.x[places[j]]
            p.x, p.fit = x, fit
            loss = traced_rows(&p, 0, p.batch.count, slopes, scratch)
            counts = survives(traced, fit, loss / p.batch.count, slopes)
            total += loss if counts else 0
        for j in range(size if slopes else 0):
            space.gradient[places[j]] = slopes[j] if counts else <real>0
    return total


cdef void put_back_lost_fits(Job* job, Run* run) noexcept nogil:
    """At an epoch's end, when the loop looks at x and its penalty."""
    cdef const Traced* traced = <const Traced*>job.problem
    cdef const Slots* slots = &run.state.slots
    cdef real* x = <real*>run.state.x
    cdef const int64_t* places
    cdef double squares
    for fit in range(traced.fits):
        places, squares = traced.places + fit * traced.fit_size, 0
        for j in range(traced.fit_size):
            squares += square(x[places[j]])
        if not survives(traced, fit, job.problem.penalty.l2 / 2 * squares, NULL):
            for j in range(traced.fit_size):
                x[places[j]] = (<const real*>traced.first_x)[places[j]]
                for slot in range(slots.count):
                    (<real*>slots.arrays[slot])[places[j]] = 0


cdef Status evaluate_fits(
    Job* job, const void* x, const Batch* batch, double* value, void* gradient
) noexcept nogil:
    cdef TracedWorkspace* space = <TracedWorkspace*>job.workspace
    space.rows.x, space.rows.batch, space.gradient = <const real*>x, batch[0], <real*>gradient
    cdef Status status = sum_rows(job, &space.sum.sums, space.rows.traced.fits, value, NULL)
    value[0] /= batch.count
    return status


cdef void open_fits(Job* job, Run* run) noexcept nogil:
    cdef const Traced* traced = <const Traced*>job.problem
    cdef int64_t rows = largest_batch(&run.partition) if run else job.problem.rows
    cdef int64_t fit, scratch = scratch_reals(traced, traced.fit_size) + 2 * traced.fit_size
    cdef double start = 0
    cdef TracedWorkspace* space = <TracedWorkspace*>reserve(job, sizeof(TracedWorkspace))
    job.workspace = space
    if not space:
        return
    cdef RowSum* sums = &space.sum.sums
    open_item_sum(job, sums, 0, rows * (job.problem.cost // traced.fits), scratch)
    space.rows.traced, sums.task, sums.context = traced, evaluate_each_fit, space
    if run:
        run.shares = <int>row_block_count(sums, traced.fits)
    if run and traced.first_losses:  # the sum may rise as far as all its fits together
        for fit in range(traced.fits):
            start += max(fabs(traced.first_losses[fit]), 1.0) if traced.is_live[fit] else 0
        run.publish, run.state.cursor.start = put_back_lost_fits, max(start, run.state.cursor.start)


cdef void bind_traced(Problem* problem) noexcept nogil:
    """Completes a `Traced` from its rows and its own members, but for the penalty's strengths."""
    cdef Traced* traced = <Traced*>problem
    cdef int64_t instructions = traced.code.starts[<int>STAGES]
    problem.size = problem.penalty.count = traced.fits * traced.fit_size
    problem.cost = traced.fits * (2 * instructions + 4 * traced.entry_count + LOSS_COST)
    problem.calls_user, problem.variance = traced.callback != NULL, NULL
    problem.open, problem.evaluate = open_traced, evaluate_traced
    if traced.callback:
        traced.parameter_count, traced.code.registers = traced.fit_size, callback_registers(traced)
        problem.cost = POLL_WORK  # unknown, as for a function
    if traced.places:
        problem.open, problem.evaluate = open_fits, evaluate_fits
