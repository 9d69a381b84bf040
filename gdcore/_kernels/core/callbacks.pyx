# Sums over rows by code that the user wrote. It may fail, it keeps its caller's floating-point
# mode, and the team shares it only if it is `thread_safe`.

cdef enum:
    # Its cost is unknown, and taken to be high: a team gets blocks of as few rows as this,
    LEAST_USER_ROWS = 4
    PARTIAL_PER_ROW = 64  # unless each row would have more numbers to clear and add,
    USUAL_USER_ROWS = 1 << 10  # and more than `SHORT_BLOCKS` of them only from this length.
    MOST_USER_ROWS = 1 << 14

cdef struct Caller:  # one thread's record, in the pair of lines before its task's scratch
    int64_t calls
    bint has_failed
    int failure

cdef struct UserSum:
    RowSum sums
    RowTask task
    void* context
    int flushes  # whether the calling thread rounds subnormals to zero
    int threads
    int64_t calls  # of the task, in the last sum


cdef inline int flushes_subnormals() noexcept nogil:
    cdef int mode = flush_subnormals(0)
    flush_subnormals(mode)
    return mode


cdef inline void fail(void* scratch, int failure) noexcept nogil:
    """For a task whose callback returned `failure`, which is 0 if it wrote nothing."""
    cdef Caller* caller = <Caller*>(<char*>scratch - LINE_PAIR)
    caller.has_failed, caller.failure = True, failure


cdef double run_user_task(
    void* context, int64_t first, int64_t last, real* partial, void* scratch
) noexcept nogil:
    cdef const UserSum* user = <const UserSum*>context
    cdef Caller* caller = <Caller*>scratch
    if caller.has_failed:
        return NAN
    caller.calls += 1
    cdef int former = flush_subnormals(user.flushes)
    cdef double value = user.task(user.context, first, last, partial, <char*>scratch + LINE_PAIR)
    flush_subnormals(former)
    return value


cdef inline int64_t least_user_rows(int64_t size) noexcept nogil:
    return max(<int64_t>LEAST_USER_ROWS, size // PARTIAL_PER_ROW)


cdef inline bint is_one_call(const Job* job, int64_t size, int64_t count) noexcept nogil:
    """Whether a sum of `size` numbers over `count` rows is a single block."""
    if job.most_rows and count > job.most_rows:
        return False
    return not job.problem.thread_safe or count < 2 * least_user_rows(size)


cdef void open_user_sum(
    Job* job, UserSum* user, int64_t size, int64_t scratch_bytes, RowTask task, void* context
) noexcept nogil:
    cdef RowSum* sums = &user.sums
    open_row_sum(job, sums, size, 1, LINE_PAIR + scratch_bytes)
    sums.task, sums.context, user.task, user.context = run_user_task, user, task, context
    sums.least_rows = sums.most_rows = INT64_MAX
    user.threads = 1
    if job.problem.thread_safe:
        user.threads, sums.short_rows = job.threads, least_user_rows(size)
        sums.least_rows = max(sums.short_rows, <int64_t>USUAL_USER_ROWS)
        sums.most_rows = max(sums.short_rows, <int64_t>MOST_USER_ROWS)
    sums.most_rows = min(sums.most_rows, job.most_rows or INT64_MAX)
    user.flushes = flushes_subnormals()


cdef Status sum_user_rows(
    Job* job, UserSum* user, int64_t count, double* value, real* out
) noexcept nogil:
    """As `sum_rows`. If blocks fail, the job gets the failure of one of them."""
    cdef Job team = job[0]
    cdef Caller* caller
    cdef Status status = OK
    team.threads = user.threads
    if is_one_call(job, user.sums.size, count):
        value[0] = run_user_task(user, 0, count, out, user.sums.scratch)
    else:
        status = sum_waves(&team, &user.sums, count, value, out)
    user.calls = 0
    for part in reversed(range(user.threads)):
        caller = <Caller*>scratch_of(&user.sums, part)
        user.calls += caller.calls
        if caller.has_failed:
            status, job.failure = FAILED, caller.failure
        caller[0] = Caller(0, False, 0)
    return status
