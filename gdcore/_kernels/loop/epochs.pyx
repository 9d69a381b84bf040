# The training loop: every first-order run, on every kind of problem, goes through here.

cdef enum:
    POLL_WORK = 1 << 16  # multiplications between polls

cdef struct Epochs:  # how far a call has come
    Run* run
    int64_t done, steps
    bint within_epoch
    bint regroups  # it has paused, to go on with a larger team
    double loss  # of the last epoch
    double next_poll
    int flushes  # whether the caller, and so its hooks, round subnormals to zero


cdef inline void flush(Job* job, Run* run) noexcept nogil:
    if run.flush:
        run.flush(job, run)
    run.work = 0


cdef void settle(Job* job, Run* run) noexcept nogil:
    """Brings the run's state up to date."""
    flush(job, run)
    if run.publish:
        run.publish(job, run)


cdef inline double epoch_loss(const Cursor* cursor) noexcept nogil:
    return cursor.loss_sum / cursor.seen + cursor.penalty


cdef inline Status call_steer(const Job* job, const Epochs* call) noexcept nogil:
    if job.problem.calls_user:  # the mode is the caller's already, and is slow even to read
        return call.run.steer(call.run.owner, call.run)
    cdef int former = flush_subnormals(call.flushes)
    cdef Status status = call.run.steer(call.run.owner, call.run)
    flush_subnormals(former)
    return status


cdef Status call_report(const Epochs* call, double loss) noexcept nogil:
    cdef int former = flush_subnormals(call.flushes)
    cdef Status status = call.run.report(call.run.owner, call.run, loss)
    flush_subnormals(former)
    return status


cdef inline bint should_regroup(const Job* job, Epochs* call) noexcept nogil:
    call.regroups = job.threads > 1 and call.run.shares > 1 and outgrown()
    return call.regroups


cdef Status finish_epoch(Job* job, Epochs* call) noexcept nogil:
    """Steps through what is left of the epoch."""
    cdef Run* run = call.run
    cdef const Partition* partition = &run.partition
    cdef Cursor* cursor = &run.state.cursor
    cdef Batch batch = Batch(NULL, partition.rows, partition.rows)
    cdef int64_t first, size = job.problem.size
    cdef bint is_shared = job.threads > 1 and run.shares > 1
    cdef Status status
    cdef double value
    cdef Span whole
    while cursor.batch < partition.batches:
        if run.work >= run.flush_interval:
            flush(job, run)
            if run.report:
                settle(job, run)
                if call_report(call, epoch_loss(cursor)) != OK:
                    return STOPPED
            if interrupted(job) or should_regroup(job, call):
                return STOPPED
        if run.order:
            first = batch_start(partition, cursor.batch)
            batch.rows = run.order + first
            batch.count = batch_start(partition, cursor.batch + 1) - first
            batch.known = partition.rows - first
        if run.steer and call_steer(job, call) != OK:
            return STOPPED
        if run.rates:
            run.rule.lr = run.rates[call.steps]
        if run.momenta:
            run.rule.momentum = run.momenta[call.steps]
            run.rule.next_momentum = run.momenta[call.steps + 1]
        if cursor.steps == 0 and run.rule.traits.starts_slots:
            whole = Span(run.state.x, NULL, &run.state.slots, 0, size)
            start_slots(&run.rule, &whole)
        status = run.step(job, run, &batch, &value)
        if status != OK:
            return status
        if not isfinite(value):
            return DIVERGED
        if isnan(cursor.start):
            cursor.start, run.guessed_start = value + cursor.penalty, True
            if batch.count == job.problem.rows:  # which is no guess
                run.first_x = NULL
        cursor.batch += 1
        cursor.steps += 1
        cursor.averaged += run.state.total != NULL
        cursor.seen += batch.count
        cursor.loss_sum += batch.count * value
        if run.iterates:
            settle(job, run)
            memcpy(<real*>run.iterates + call.steps * size, run.state.x, size * sizeof(real))
        call.steps += 1
        if is_shared:
            end_step(run.shares)
    return OK


cdef Status run_epoch(Job* job, Epochs* call) noexcept nogil:
    cdef const Problem* problem = job.problem
    cdef Run* run = call.run
    cdef Cursor* cursor = &run.state.cursor
    if not call.within_epoch:
        if cursor.batch == 0:
            cursor.penalty = penalty_value(&problem.penalty, run.state.x)
        if cursor.batch == 0 or run.snapshot_count == 0:
            take_snapshot(job, run)
        if run.order:
            order_rows(&run.partition, cursor.epoch, run.order)
    cdef Status status = finish_epoch(job, call)
    call.within_epoch = call.regroups
    if not call.regroups:
        settle(job, run)
    if status != OK:
        return status
    call.loss = epoch_loss(cursor)
    status = judge_loss(job, run, call.loss)
    if status != OK:
        return status
    if find_not_finite(run.state.x, problem.size, job.threads) >= 0:
        return DIVERGED
    cursor.epoch += 1
    cursor.batch = cursor.seen = 0
    cursor.loss_sum = 0
    if run.losses:
        run.losses[call.done] = call.loss
    if run.checks_last_step and cursor.epoch == run.last_epoch:
        status = judge_last_step(job, run, call.loss)
    return call_report(call, call.loss) if run.report and status == OK else status


cdef Status loop_over_epochs(Job* job, void* argument) noexcept nogil:
    cdef Epochs* call = <Epochs*>argument
    cdef Run* run = call.run
    cdef Status status
    cdef double time
    call.regroups = False
    while run.state.cursor.epoch < run.last_epoch:
        if call.done and not call.within_epoch and should_regroup(job, call):
            return STOPPED
        status = run_epoch(job, call)
        if status != OK:
            return status
        call.done += 1
        if run.times:
            time = run.times[call.done - 1] = seconds() - run.origin
            if time > run.pause:
                break
            if time > call.next_poll:  # a poll reads the clock, which slows tiny epochs
                call.next_poll = time + 1e-3
                if run.state.cursor.epoch < run.last_epoch and interrupted(job):
                    return STOPPED
    return OK


cdef Status loop_without_subnormals(Job* job, void* call) noexcept nogil:
    """The user's own function keeps them, so its steps flush them one by one."""
    cdef int former = flush_subnormals(not job.problem.calls_user or (<Epochs*>call).flushes)
    cdef Status status = loop_over_epochs(job, call)
    flush_subnormals(former)
    return status


cdef Status run_on_team(Job* job, Epochs* call) noexcept nogil:
    cdef Status status
    if call.run.shares < 2 or not suits_team(job.problem):
        return loop_without_subnormals(job, call)
    while True:
        status = on_team(job, loop_without_subnormals, call)
        if not call.regroups:
            return status


cdef Status run_epochs(Job* job, Run* run) noexcept nogil:
    """Runs until `last_epoch`, a pause or another status. No update is left pending."""
    cdef const Problem* problem = job.problem
    cdef double epoch_work = <double>problem.rows * problem.cost
    cdef Status status = NO_MEMORY
    cdef Epochs call
    memset(&call, 0, sizeof(Epochs))
    call.run, call.flushes = run, flushes_subnormals()
    epoch_work += <double>run.partition.batches * problem.size
    job.threads = threads_for(job, epoch_work * (run.last_epoch - run.state.cursor.epoch))
    run.step, run.flush, run.publish = plain_step, NULL, NULL
    run.work, run.flush_interval, run.shares = 0, POLL_WORK, 1
    run.gradient = reserve(job, problem.size * sizeof(real))
    run.measured = reserve_uncleared(job, problem.size * sizeof(real)) if run.clip_norm else NULL
    run.clipping, run.order = Clipping(1, 1), NULL
    if run.partition.size < run.partition.rows:
        run.order = <int64_t*>reserve_uncleared(job, run.partition.rows * sizeof(int64_t))
    problem.open(job, run)
    if run.report and not run.flush:
        run.flush_interval = 1
    if not job.out_of_memory:
        status = run_on_team(job, &call)
    release(job)
    if status == DIVERGED:
        judge_loss(job, run, INFINITY)  # so that the start is known
        roll_back(problem, run)
    return status
