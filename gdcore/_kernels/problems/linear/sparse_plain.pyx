# Steps on sparse rows under a rule that moves every coefficient. Each member of a team finds the
# gradient of some columns, and steps them.

cdef enum:
    STEPPED_AT_ONCE = 2048  # so that their gradient is cleared while it is in the cache

cdef struct SparsePlain:
    SparseBatch batch
    Descent descent
    Parameters parameters


cdef void step_columns(void* context, int64_t part) noexcept nogil:
    cdef const SparsePlain* s = <const SparsePlain*>context
    cdef const Linear* linear = s.batch.rows.linear
    cdef real* gradient = s.parameters.gradient
    cdef int64_t k, first, last, width = linear.matrix.width
    cdef int64_t low = part_start(width, part, s.batch.parts, LINE_REALS)
    cdef int64_t high = part_start(width, part + 1, s.batch.parts, LINE_REALS)
    add_gradient(&s.batch, low, high, gradient)
    for k in range(linear.targets.outputs):
        first = k * width + low
        while first < k * width + high:
            last = min(first + STEPPED_AT_ONCE, k * width + high)
            descend(&s.descent, &s.parameters, first, last, gradient + first)
            memset(gradient + first, 0, (last - first) * sizeof(real))
            first = last


cdef Status sparse_plain_step(Job* job, Run* run, const Batch* batch, double* value) noexcept nogil:
    cdef SparsePlain* s = <SparsePlain*>job.workspace
    plan_descent(&s.descent, job.problem, run, batch.count)
    s.batch.batch, s.batch.parts = batch[0], part_count(run.shares, job.threads)
    value[0] = find_slopes(job, &s.batch, s.parameters.gradient)
    each_part(step_columns, s, s.batch.parts)
    descend_intercepts(&s.descent, &s.parameters)
    run.work += batch.count * job.problem.cost + job.problem.size
    return OK


cdef void open_sparse_plain(Job* job, Run* run) noexcept nogil:
    cdef SparsePlain* s = <SparsePlain*>reserve(job, sizeof(SparsePlain))
    if not s:
        return
    open_sparse_batch(job, &s.batch, run, 1)
    s.parameters = parameters_of(job.problem, run)
    job.workspace = s
    run.step = sparse_plain_step
    run.shares = <int>min(job.problem.size // (2 * LEAST_DESCENT_PART), job.threads)
