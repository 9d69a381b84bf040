# The user's function as a `Problem`.

cdef void open_function(Job* job, Run* run) noexcept nogil:
    """A function needs no workspace."""


cdef Status evaluate_function(
    Job* job, const void* x, const Batch* batch, double* value, void* gradient
) noexcept nogil:
    cdef const Function* function = <const Function*>job.problem
    cdef const int64_t* rows = batch.rows if batch.rows else function.every_row
    if not gradient:  # a callback always writes one, even when only the value is wanted
        gradient = reserve(job, job.problem.size * sizeof(real))
        if not gradient:
            return NO_MEMORY
    memset(gradient, 0, job.problem.size * sizeof(real))
    value[0] = 0
    job.failure = function.callback(
        x, job.problem.size, rows, batch.count if rows else 0, value, gradient, function.data
    )
    return FAILED if job.failure else OK


cdef void bind_function(Function* function) noexcept nogil:
    """Completes `function.problem` from its `rows`, 1 if it has none, and its `size`."""
    cdef Problem* problem = &function.problem
    problem.penalty = Penalty(problem.size, 0, 0, NULL, NULL)
    problem.cost = POLL_WORK  # unknown, so poll after every call
    problem.calls_user = True
    problem.open = open_function
    problem.evaluate = evaluate_function
