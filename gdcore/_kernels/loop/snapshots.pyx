# The states to fall back on, should a run diverge.

cdef enum:
    DIVERGENCE_FACTOR = 1000000


cdef bint diverged(double start, double value) noexcept nogil:
    # The floor of 1 spares a run that starts near zero, as at an exact fit.
    cdef double allowance = <double>DIVERGENCE_FACTOR * max(fabs(start), 1.0)
    return not isfinite(value) or value > start + allowance


cdef void copy_state(State* target, const State* source, int64_t size, int threads) noexcept nogil:
    cdef int i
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
    if newest < 0:
        return
    if newest > 0 and run.snapshots[newest % 2].cursor.epoch == run.state.cursor.epoch:
        newest -= 1
    copy_state(&run.state, &run.snapshots[newest % 2], problem.size, 1)
    run.snapshot_count = 0
