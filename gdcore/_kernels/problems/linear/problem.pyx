# A linear model as a `Problem`.

cdef enum:
    MANY_OUTPUTS = 48  # which repay packing the rows, as for a network's layer
    AMPLE_BLOCKS = 8  # of rows, whose partial gradients are then cheaper to exchange than scores
    LARGE_GRADIENT = 1 << 15  # unless they are this long


cdef int64_t dense_shares(const Linear* linear, const Run* run) noexcept nogil:
    """Into how many ranges of columns to cut the steps; 1 where the rows are the better cut."""
    cdef int64_t rows = largest_batch(&run.partition)
    cdef int64_t by_columns = column_shares(linear, rows), by_rows = max(rows // TILE, 1)
    if linear.matrix.starts or not run.order or needs_whole_gradient(run):
        return 1
    if by_rows >= AMPLE_BLOCKS and linear.problem.size < LARGE_GRADIENT:
        return 1
    return by_columns if by_columns > min(by_rows, AMPLE_BLOCKS) else 1


cdef void open_linear(Job* job, Run* run) noexcept nogil:
    """Chooses the kind of step. The data and the settings decide that, never the threads."""
    if not run:
        open_linear_pass(job, NULL)
        return
    cdef const Linear* linear = <const Linear*>job.problem
    cdef int64_t width = linear.matrix.width, shares = dense_shares(linear, run)
    cdef int64_t entries = run.partition.size * row_entries(&linear.matrix)
    cdef bint is_sparse = linear.matrix.starts != NULL
    cdef bint defers = can_defer(job.problem, run) and (entries < width or not is_sparse)
    cdef bint decays = decays_idly(job.problem, run, entries, width)
    cdef bint skips = run.rule.lazy or (defers and (decays or idle_steps_compose(job.problem, run)))
    if shares > 1:
        open_by_columns(job, run, shares)
    elif defers and can_scale(linear, run):
        open_scaled(job, run)
    elif is_sparse and skips:
        open_deferred(job, run, decays)
    else:
        open_linear_pass(job, run)


cdef void bind_linear(Linear* linear) noexcept nogil:
    """As `bind_network`. All but many outputs on dense rows have faster passes of their own."""
    cdef Problem* problem = &linear.problem
    linear.depth = 1
    bind_network(linear)
    if not linear.intercept:
        problem.size = problem.penalty.count
    if linear.targets.outputs < MANY_OUTPUTS or linear.matrix.starts or not linear.matrix.width:
        problem.open, problem.evaluate = open_linear, evaluate_linear
