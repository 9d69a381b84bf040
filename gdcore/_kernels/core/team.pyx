# The team of one call, which `platform/team.c` describes.

cdef enum:
    LEAST_TEAM_WORK = 1 << 18  # multiplications in a call, to repay waking the threads

ctypedef Status (*TeamWork)(Job* job, void* argument) noexcept nogil

cdef struct TeamCall:
    TeamWork work
    Job* job
    void* argument
    Status status


cdef inline int threads_for(const Job* job, double work) noexcept nogil:
    """The threads for a call of so many multiplications."""
    return resolve_threads(job.threads) if work >= LEAST_TEAM_WORK else 1


cdef void run_team_call(void* context) noexcept nogil:
    cdef TeamCall* call = <TeamCall*>context
    call.status = call.work(call.job, call.argument)


cdef Status on_team(Job* job, TeamWork work, void* argument) noexcept nogil:
    """Runs work(job, argument), whose calls of `parallel` then all find one team standing by."""
    cdef TeamCall call = TeamCall(work, job, argument, OK)
    if job.threads > 1:
        lead(run_team_call, &call, job.threads)
    else:
        run_team_call(&call)
    return call.status


cdef inline int64_t part_count(int64_t most, int threads) noexcept nogil:
    """For work whose bits do not depend on how it is cut: a part for each thread that is free."""
    return min(most, <int64_t>team_size(threads)) if most > 1 and threads > 1 else 1


cdef inline void each_part(Task task, void* context, int64_t parts) noexcept nogil:
    """As `parallel`, for a count from `part_count`. One part is a plain call."""
    if parts > 1:
        parallel(task, context, parts, <int>parts)
    else:
        task(context, 0)


cdef inline int64_t part_start(
    int64_t size, int64_t part, int64_t parts, int64_t grain
) noexcept nogil:
    """Where a part of `size` things begins, on a multiple of `grain`."""
    if part == 0 or part == parts:
        return size if part else 0
    return (size + grain - 1) // grain * part // parts * grain


cdef inline int64_t power_of_two_within(int64_t most) noexcept nogil:
    """A count of shares that teams of the usual sizes can divide evenly. It is at least 1."""
    cdef int64_t count = 1
    while 2 * count <= most:
        count *= 2
    return count
