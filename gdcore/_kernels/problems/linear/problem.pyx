# A linear model as a `Problem`.

cdef enum:
    MANY_OUTPUTS = 48  # which repay packing the rows, as for a network's layer
    AMPLE_BLOCKS = 8  # of rows, whose partial gradients are then cheaper to exchange than scores
    LARGE_GRADIENT = 1 << 15  # unless they are this long

cdef struct OneLayer:  # a linear model as a network
    Network network
    int64_t sizes[2]


cdef const Network* as_network(const Linear* linear, OneLayer* room) noexcept nogil:
    room.sizes[0], room.sizes[1] = linear.matrix.width, linear.targets.outputs
    room.network = Network(
        linear.problem, linear.matrix, linear.targets, 1, &room.sizes[0], RELU, 0, NULL, NULL
    )
    return &room.network


cdef void open_as_network(Job* job, Run* run) noexcept nogil:
    cdef OneLayer* room = <OneLayer*>reserve(job, sizeof(OneLayer))
    if room:
        open_layers(job, as_network(<const Linear*>job.problem, room), run)


cdef void open_sparse(Job* job, Run* run) noexcept nogil:
    cdef const Linear* linear = <const Linear*>job.problem
    cdef int64_t width = linear.matrix.width
    cdef int64_t entries = run.partition.size * row_entries(&linear.matrix)
    cdef bint defers = entries < width and can_defer(job.problem, run)
    cdef bint decays = decays_idly(job.problem, run, entries, width)
    if defers and can_scale(linear, run):
        open_scaled(job, run)
    elif run.rule.lazy or (defers and (decays or idle_steps_compose(job.problem, run))):
        open_deferred(job, run, decays)
    else:
        open_linear_pass(job, run)


cdef void open_dense(Job* job, Run* run) noexcept nogil:
    cdef const Linear* linear = <const Linear*>job.problem
    cdef int64_t rows = largest_batch(&run.partition)
    cdef int64_t by_columns = column_shares(linear, rows), by_rows = max(rows // TILE, 1)
    if not run.order or needs_whole_gradient(run):
        by_columns = 1
    if by_rows >= AMPLE_BLOCKS and job.problem.size < LARGE_GRADIENT:
        by_columns = 1
    if by_columns > min(by_rows, AMPLE_BLOCKS):
        open_by_columns(job, run, by_columns)
    elif can_defer(job.problem, run) and can_scale(linear, run):
        open_scaled(job, run)
    else:
        open_linear_pass(job, run)


cdef void open_linear(Job* job, Run* run) noexcept nogil:
    """Chooses how to share the work. The data and the settings decide that, never the threads."""
    if not run:
        open_linear_pass(job, NULL)
    elif (<const Linear*>job.problem).matrix.starts:
        open_sparse(job, run)
    else:
        open_dense(job, run)


cdef Status linear_variance(Job* job, const void* x, double* variance) noexcept nogil:
    cdef OneLayer room
    return gradient_variance(job, as_network(<const Linear*>job.problem, &room), x, variance)


cdef void bind_linear(Linear* linear) noexcept nogil:
    """Completes `linear.problem`, all but its penalty's strengths, from the other members."""
    cdef Problem* problem = &linear.problem
    cdef int64_t outputs = linear.targets.outputs
    problem.rows = linear.matrix.rows
    problem.penalty.count = outputs * linear.matrix.width
    problem.size = problem.penalty.count + (outputs if linear.intercept else 0)
    problem.cost = outputs * (row_entries(&linear.matrix) + LOSS_COST)
    problem.calls_user = False
    if outputs >= MANY_OUTPUTS and linear.matrix.width and not linear.matrix.starts:
        problem.open, problem.evaluate = open_as_network, evaluate_layers
    else:
        problem.open, problem.evaluate = open_linear, evaluate_linear
    problem.variance = linear_variance
