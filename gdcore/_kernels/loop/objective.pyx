# A problem together with its penalties: the value, and how far a point is from stationary.

cdef inline bint suits_team(const Problem* problem) noexcept nogil:
    """The user's own OpenMP would get one thread within a team's region."""
    return problem.thread_safe or not problem.calls_user


cdef Status evaluate_loss(Job* job, void* argument) noexcept nogil:
    cdef Evaluation* e = <Evaluation*>argument
    return job.problem.evaluate(job, e.x, &e.batch, &e.value, e.gradient)


cdef Status evaluate_objective(Job* job, Evaluation* evaluation) noexcept nogil:
    cdef const Problem* problem = job.problem
    cdef const real* x = <const real*>evaluation.x
    cdef real* gradient = <real*>evaluation.gradient
    cdef Status status = NO_MEMORY
    job.threads = threads_for(job, evaluation.batch.count * problem.cost * suits_team(problem))
    problem.open(job, NULL)
    if not job.out_of_memory:
        status = on_team(job, evaluate_loss, evaluation)
    release(job)
    if status == OK:
        evaluation.penalty = penalty_value(&problem.penalty, x)
        if gradient:
            add_l2_gradient(&problem.penalty, x, gradient)
    return status


cdef double stationarity(
    const Problem* problem, const Run* run, const void* point, const void* gradient, bint add_l2
) noexcept nogil:
    """The largest entry of the least subgradient, leaving out what presses against a bound.

    `add_l2` is for a gradient that lacks L2's part.
    """
    cdef const real* x = <const real*>point
    cdef const Penalty* penalty = &problem.penalty
    cdef double g, largest = 0
    for j in range(problem.size):
        g = (<const real*>gradient)[j]
        if j < penalty.count:
            if add_l2:
                g += l2_strength(penalty, j) * x[j]
            g = least_subgradient(g, x[j], l1_strength(penalty, j))
        if isnan(g):
            return g
        if run.low and (
            x[j] <= (<const real*>run.low)[j] if g > 0 else x[j] >= (<const real*>run.high)[j]
        ):
            continue
        largest = max(largest, fabs(g))
    return largest
