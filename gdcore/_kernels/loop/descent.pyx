# One step of a run: the rule with the problem's penalties, then the bounds and the average.

cdef struct Descent:
    const Run* run
    Coefficients penalized, free
    int64_t size, boundary, shares


cdef inline void plan_descent(
    Descent* descent, const Problem* problem, const Run* run, int64_t rows
) noexcept nogil:
    """Works out the coefficients for a batch of `rows`."""
    cdef double factor = rows if run.summed else 1
    descent.run = run
    descent.size = problem.size
    descent.boundary = problem.penalized
    set_coefficients(&descent.free, &run.rule, run.state.cursor.steps + 1)
    descent.free.scale = <real>(factor * run.weight_scale)
    descent.penalized = descent.free
    descent.penalized.decay = <real>(factor * problem.l2)
    descent.penalized.l1 = <real>(factor * problem.l1)
    add_weight_decay(&descent.penalized, &run.rule)


cdef inline void project_and_average(const Run* run, int64_t first, int64_t last) noexcept nogil:
    cdef real* x = <real*>run.state.x
    cdef const real* low = <const real*>run.low
    cdef const real* high = <const real*>run.high
    cdef double* total = run.state.total
    cdef int64_t j
    if low:
        for j in range(first, last):
            x[j] = clamp(x[j], low[j], high[j])
    if total:
        for j in range(first, last):
            total[j] += x[j]


cdef void descend_range(const Descent* descent, int64_t first, int64_t last) noexcept nogil:
    """Steps parameters first to last by the run's gradient."""
    cdef const State* state = &descent.run.state
    cdef int64_t middle = max(first, min(last, descent.boundary))
    cdef Span part, whole = Span(state.x, descent.run.gradient, &state.slots, 0, descent.size)
    if first < middle:
        part = part_of(&whole, first, middle - first)
        apply_rule(&descent.penalized, &part)
    if middle < last:
        part = part_of(&whole, middle, last - middle)
        apply_rule(&descent.free, &part)
    project_and_average(descent.run, first, last)


cdef void descend_share(void* context, int64_t share) noexcept nogil:
    cdef const Descent* descent = <const Descent*>context
    descend_range(
        descent,
        share_start(descent.size, share, descent.shares),
        share_start(descent.size, share + 1, descent.shares),
    )


cdef Status plain_step(Job* job, Run* run, const Batch* batch, double* value) noexcept nogil:
    cdef const Problem* problem = job.problem
    cdef Descent descent
    cdef Status status = problem.evaluate(job, run.state.x, batch, value, run.gradient)
    if status != OK:
        return status
    if run.threshold >= 0:
        if stationarity(problem, run, run.state.x, run.gradient, problem.l2) <= run.threshold:
            return CONVERGED
    plan_descent(&descent, problem, run, batch.count)
    # The gradient is in this thread's cache, so sharing the step pays later than in an optimizer.
    descent.shares = max(1, min(<int64_t>job.threads, problem.size // (8 * LEAST_THREAD_SHARE)))
    if descent.shares > 1 or problem.calls_user:
        parallel(descend_share, &descent, descent.shares, job.threads)
    else:
        descend_range(&descent, 0, problem.size)
    run.work += batch.count * problem.cost + problem.size
    return OK
