# A linear model as a `Problem`.

cdef struct LinearWorkspace:
    LinearPass rows
    RowSum sums


cdef void open_linear(Job* job, Run* run) noexcept nogil:
    cdef const Linear* linear = <const Linear*>job.problem
    cdef const Problem* problem = job.problem
    cdef bint narrow  # a batch leaves most columns untouched
    if run and linear.matrix.starts:
        narrow = run.partition.size * row_entries(&linear.matrix) < linear.matrix.width
        # Both shortcuts rest on all the untouched coefficients decaying alike.
        if not run.rule.lazy and run.threshold < 0 and narrow and not problem.penalty.l2_factors:
            if can_scale(linear, run):
                open_scaled(job, run)
                return
            if idle_steps_compose(linear, run) or decays_idly(linear, run):
                open_deferred(job, run)
                return
        if run.rule.lazy:
            open_deferred(job, run)
            return

    cdef LinearWorkspace* space = <LinearWorkspace*>reserve(job, sizeof(LinearWorkspace))
    if not space:
        return
    open_linear_pass(&space.rows, linear)
    open_row_sum(
        job, &space.sums, problem.size, problem.cost, linear.targets.outputs * TILE * sizeof(real)
    )
    space.sums.task = linear_rows
    space.sums.context = &space.rows
    job.workspace = space


cdef bint all_zero(const real* values, int64_t size) noexcept nogil:
    cdef int64_t i
    for i in range(size):
        if values[i] != 0:
            return False
    return True


cdef Status evaluate_linear(
    Job* job, const void* x, const Batch* batch, double* value, void* gradient
) noexcept nogil:
    cdef LinearWorkspace* space = <LinearWorkspace*>job.workspace
    space.rows.x = <const real*>x
    space.rows.batch = batch
    # With all the coefficients zero, as at the default start, the loss needs no pass over X.
    cdef bint at_zero = not gradient and all_zero(space.rows.x, job.problem.penalty.count)
    space.rows.coef_scale = 0 if at_zero else 1
    cdef Status status = sum_rows(job, &space.sums, batch.count, value, <real*>gradient)
    value[0] /= batch.count
    return status


cdef void bind_linear(Linear* linear) noexcept nogil:
    """Completes `linear.problem`, all but its penalty's strengths, from the other members."""
    cdef Problem* problem = &linear.problem
    cdef int64_t outputs = linear.targets.outputs
    problem.rows = linear.matrix.rows
    problem.penalty.count = outputs * linear.matrix.width
    problem.size = problem.penalty.count + (outputs if linear.intercept else 0)
    problem.cost = outputs * (row_entries(&linear.matrix) + LOSS_COST)
    problem.calls_user = False
    problem.open = open_linear
    problem.evaluate = evaluate_linear
    problem.variance = linear_variance
