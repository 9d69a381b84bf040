# Whether a run has diverged, and the states to fall back on.
#
# It is judged by the whole objective at its start. But a pass is dear, so the losses of its batches
# stand in for that, and for the loss at its end, until they give cause for doubt.

cdef enum:
    DIVERGENCE_FACTOR = 1000000
    DOUBT_FACTOR = 100


cdef inline bint has_risen(double start, double value, double factor) noexcept nogil:
    # The floor of 1 spares a run that starts near zero, as at an exact fit.
    return not isfinite(value) or value > start + factor * max(fabs(start), 1.0)


cdef bint diverged(double start, double value) noexcept nogil:
    return has_risen(start, value, DIVERGENCE_FACTOR)


cdef Status whole_loss(Job* job, const Run* run, const void* x, double* loss) noexcept nogil:
    """In a job of its own, on the leader alone, and on no more rows at once than a batch."""
    cdef int64_t rows = job.problem.rows
    cdef Evaluation whole = Evaluation(x, Batch(NULL, rows, rows), 0, 0, NULL)
    cdef Job own = job[0]
    own.threads, own.reserved, own.most_rows = 1, NULL, largest_batch(&run.partition)
    cdef Status status = evaluate_objective(&own, &whole)
    loss[0], job.failure = whole.value + whole.penalty, own.failure
    return status


cdef Status judge_loss(Job* job, Run* run, double loss) noexcept nogil:
    """OK or DIVERGED, unless measuring the start fails."""
    cdef double* start = &run.state.cursor.start
    cdef double first
    cdef Status status
    if run.first_x and has_risen(start[0], loss, DOUBT_FACTOR):
        status = whole_loss(job, run, run.first_x, &first)
        if status != OK:
            return status
        # No call ends diverged, so one that begins so has another x or another problem.
        if run.guessed_start or (isfinite(first) and diverged(start[0], first)):
            start[0] = first if isfinite(first) else NAN
        run.first_x = NULL
    return DIVERGED if diverged(start[0], loss) else OK


cdef Status judge_last_step(Job* job, Run* run, double loss) noexcept nogil:
    """Measures the end of an epoch of this `loss`, if the last slope promised a wild change.

    A step that overshoots far enough to diverge has promised many times the loss.
    """
    cdef const real* before = <const real*>run.snapshots[(run.snapshot_count - 1) % 2].x
    cdef const real* x = <const real*>run.state.x
    cdef double change = 0
    for j in range(job.problem.size):
        change += (<const real*>run.gradient)[j] * (<double>x[j] - before[j])
    if run.step != plain_step and run.partition.batches == 1:  # which has left no gradient
        change = INFINITY
    if not has_risen(run.state.cursor.start, loss + fabs(change), DOUBT_FACTOR):
        return OK
    return whole_loss(job, run, x, &loss) or judge_loss(job, run, loss)


cdef void copy_state(State* target, const State* source, int64_t size, int threads) noexcept nogil:
    copy_bytes(target.x, source.x, size * sizeof(real), threads)
    for i in range(source.slots.count):
        copy_bytes(target.slots.arrays[i], source.slots.arrays[i], size * sizeof(real), threads)
    if source.total:
        copy_bytes(target.total, source.total, size * sizeof(double), threads)
    target.cursor = source.cursor


cdef void take_snapshot(Job* job, Run* run) noexcept nogil:
    cdef State* snapshot = &run.snapshots[run.snapshot_count % 2]
    if snapshot.x:
        copy_state(snapshot, &run.state, job.problem.size, job.threads)
        run.snapshot_count += 1


cdef void roll_back(const Problem* problem, Run* run) noexcept nogil:
    """Returns to the start of the last epoch that went well, or else of the first.

    The start of the epoch that failed will not do: its loss may be the one that was too large.
    """
    cdef int64_t newest = run.snapshot_count - 1
    cdef double start = run.state.cursor.start
    if newest < 0:
        return
    if newest > 0 and run.snapshots[newest % 2].cursor.epoch == run.state.cursor.epoch:
        newest -= 1
    copy_state(&run.state, &run.snapshots[newest % 2], problem.size, 1)
    run.state.cursor.start, run.snapshot_count = start, 0
