# The training loop: every first-order run, on every kind of problem, goes through here.

cdef enum:
    POLL_WORK = 1 << 16  # multiplications between polls
    DIVERGENCE_FACTOR = 1000000


cdef bint diverged(double start, double value) noexcept nogil:
    # The floor of 1 spares a run that starts near zero, as at an exact fit.
    cdef double allowance = <double>DIVERGENCE_FACTOR * max(fabs(start), 1.0)
    return not isfinite(value) or value > start + allowance


cdef void copy_state(State* target, const State* source, int64_t size) noexcept nogil:
    cdef int i
    memcpy(target.x, source.x, size * sizeof(real))
    for i in range(source.slots.count):
        memcpy(target.slots.arrays[i], source.slots.arrays[i], size * source.slots.itemsizes[i])
    if source.total:
        memcpy(target.total, source.total, size * sizeof(double))
    target.cursor = source.cursor


cdef void take_snapshot(const Problem* problem, Run* run) noexcept nogil:
    if run.snapshots[0].x:
        copy_state(&run.snapshots[run.snapshot_count % 2], &run.state, problem.size)
        run.snapshot_count += 1


cdef void roll_back(const Problem* problem, Run* run) noexcept nogil:
    """Returns to the start of the last epoch that went well, or else of the first.

    The start of the epoch that failed will not do: its loss may be the one that was too large.
    """
    cdef int64_t newest = run.snapshot_count - 1
    if newest < 0:
        return
    if newest > 0 and run.snapshots[newest % 2].cursor.epoch == run.state.cursor.epoch:
        newest -= 1
    copy_state(&run.state, &run.snapshots[newest % 2], problem.size)
    run.snapshot_count = 0


cdef Status finish_epoch(Job* job, Run* run, int64_t* taken) noexcept nogil:
    """Steps through what is left of the epoch. `taken` counts the steps of the call."""
    cdef const Partition* partition = &run.partition
    cdef Cursor* cursor = &run.state.cursor
    cdef Batch batch = Batch(NULL, partition.rows, partition.rows)
    cdef Status status
    cdef int64_t first
    cdef double value
    cdef Span whole
    while cursor.batch < partition.batches:
        if run.work >= run.flush_interval:
            flush(job, run)
            if interrupted(job):
                return STOPPED
        if run.order:
            first = batch_start(partition, cursor.batch)
            batch.rows = run.order + first
            batch.count = batch_start(partition, cursor.batch + 1) - first
            batch.known = partition.rows - first
        if run.rates:
            run.rule.lr = run.rates[taken[0]]
        if run.momenta:
            run.rule.momentum = run.momenta[taken[0]]
            run.rule.next_momentum = run.momenta[taken[0] + 1]
        if cursor.steps == 0 and run.rule.traits.starts_slots:
            whole = Span(run.state.x, NULL, &run.state.slots, 0, job.problem.size)
            start_slots(&run.rule, &whole)
        status = run.step(job, run, &batch, &value)
        if status != OK:
            return status
        if not isfinite(value):
            return DIVERGED
        if isnan(cursor.start):
            cursor.start = value + cursor.penalty
        cursor.batch += 1
        cursor.steps += 1
        cursor.averaged += run.state.total != NULL
        cursor.seen += batch.count
        cursor.loss_sum += batch.count * value
        if run.iterates:
            keep_iterate(job, run, taken[0])
        taken[0] += 1
    return OK


cdef inline void flush(Job* job, Run* run) noexcept nogil:
    if run.flush:
        run.flush(job, run)
    run.work = 0


cdef void keep_iterate(Job* job, Run* run, int64_t step) noexcept nogil:
    cdef int64_t size = job.problem.size
    flush(job, run)
    memcpy(<real*>run.iterates + step * size, run.state.x, size * sizeof(real))


cdef Status loop_over_epochs(Job* job, Run* run) noexcept nogil:
    cdef const Problem* problem = job.problem
    cdef const real* x = <const real*>run.state.x
    cdef Cursor* cursor = &run.state.cursor
    cdef int64_t done, taken = 0, epochs = run.last_epoch - cursor.epoch
    cdef Status status
    cdef double loss, next_poll = 0
    for done in range(epochs):
        if cursor.batch == 0:
            cursor.penalty = penalty_value(&problem.penalty, x)
        if cursor.batch == 0 or run.snapshot_count == 0:
            take_snapshot(problem, run)
        if run.order:
            order_rows(&run.partition, cursor.epoch, run.order)
        status = finish_epoch(job, run, &taken)
        flush(job, run)
        if status != OK:
            return status
        loss = cursor.loss_sum / cursor.seen + cursor.penalty
        if diverged(cursor.start, loss) or not all_finite(x, problem.size):
            return DIVERGED
        cursor.epoch += 1
        cursor.batch = cursor.seen = 0
        cursor.loss_sum = 0
        if run.losses:
            run.losses[done] = loss
        if run.times:
            run.times[done] = seconds() - run.origin
            if cursor.start == INFINITY and diverged(-1, loss):
                break  # the caller has put off measuring the start, which now matters
            if run.times[done] > run.pause:
                break
            if run.times[done] > next_poll:  # a poll reads the clock, which slows tiny epochs
                next_poll = run.times[done] + 1e-3
                if done + 1 < epochs and interrupted(job):
                    return STOPPED
    return OK


cdef Status run_epochs(Job* job, Run* run) noexcept nogil:
    """Runs until `last_epoch`, a pause or another status. No update is left pending."""
    cdef Status status = NO_MEMORY
    cdef int former = 0
    job.threads = resolve_threads(job.threads)
    run.step, run.flush = plain_step, NULL
    run.work, run.flush_interval = 0, POLL_WORK
    run.gradient = reserve(job, job.problem.size * sizeof(real))
    job.problem.open(job, run)
    if not job.out_of_memory:
        if not job.problem.calls_user:
            former = flush_subnormals(1)
        status = loop_over_epochs(job, run)
        if not job.problem.calls_user:
            flush_subnormals(former)
    release(job)
    if status == DIVERGED:
        roll_back(job.problem, run)
    return status
