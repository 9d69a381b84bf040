# A problem together with its penalties: the value, and how far a point is from stationary.

cdef double penalty_at(const Problem* problem, const real* x) noexcept nogil:
    cdef double penalty = 0
    if problem.l2:
        penalty += problem.l2 / 2 * square_sum(x, problem.penalized, 1)
    if problem.l1:
        penalty += problem.l1 * add_up(absolute, x, problem.penalized, 1)
    return penalty


cdef Status evaluate_objective(Job* job, Evaluation* evaluation) noexcept nogil:
    cdef const Problem* problem = job.problem
    cdef const real* x = <const real*>evaluation.x
    cdef real* gradient = <real*>evaluation.gradient
    cdef real l2 = <real>problem.l2
    cdef Status status = NO_MEMORY
    cdef int64_t j
    job.threads = resolve_threads(job.threads)
    problem.open(job, NULL)
    if not job.out_of_memory:
        status = problem.evaluate(job, x, &evaluation.batch, &evaluation.value, gradient)
    release(job)
    if status == OK:
        evaluation.penalty = penalty_at(problem, x)
        if gradient and l2:
            for j in range(problem.penalized):
                gradient[j] += l2 * x[j]
    return status


cdef double stationarity(
    const Problem* problem, const Run* run, const void* point, const void* gradient, double l2
) noexcept nogil:
    """The largest entry of the least subgradient, leaving out what presses against a bound.

    `l2` is the part of that penalty which the gradient lacks.
    """
    cdef const real* x = <const real*>point
    cdef double g, largest = 0
    cdef int64_t j
    for j in range(problem.size):
        g = (<const real*>gradient)[j]
        if j < problem.penalized:
            g += l2 * x[j]
            if x[j]:
                g += problem.l1 if x[j] > 0 else -problem.l1
            else:
                g = shrink(<real>g, <real>problem.l1)
        if isnan(g):
            return g
        if run.low and (
            x[j] <= (<const real*>run.low)[j] if g > 0 else x[j] >= (<const real*>run.high)[j]
        ):
            continue
        largest = max(largest, fabs(g))
    return largest
