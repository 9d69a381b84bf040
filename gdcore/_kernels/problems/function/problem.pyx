# The user's function as a `Problem`.

cdef struct FunctionWorkspace:
    Question question  # of the batch at hand
    bint checks_slope  # by calls next to x, since a run may converge on this gradient
    bint has_blocks    # or else every batch is one call
    UserSum sum


cdef double call_on_block(
    void* context, int64_t first, int64_t last, real* partial, void* scratch
) noexcept nogil:
    """A `RowTask` for a `FunctionWorkspace`: the block's part of the batch's means."""
    cdef const FunctionWorkspace* space = <const FunctionWorkspace*>context
    cdef Question question = space.question
    cdef double value, share = <double>(last - first) / question.count
    question.rows, question.count = question.rows + first, last - first
    if not answers(&question, &value, partial, space.checks_slope):
        fail(scratch, question.failure)
    for j in range(question.function.problem.size):
        partial[j] *= <real>share
    return share * value


cdef void open_function(Job* job, Run* run) noexcept nogil:
    cdef const Problem* problem = job.problem
    cdef int64_t rows = largest_batch(&run.partition) if run else problem.rows
    cdef FunctionWorkspace* space = <FunctionWorkspace*>reserve(job, sizeof(FunctionWorkspace))
    job.workspace = space
    if not space:
        return
    cdef bint may_converge = not run or run.threshold >= 0
    space.checks_slope = may_converge and not (<const Function*>problem).is_bounded
    space.has_blocks = not is_one_call(job, problem.size, rows)
    if space.has_blocks:
        open_user_sum(job, &space.sum, problem.size, 0, call_on_block, space)
        if run:
            run.shares = <int>row_block_count(&space.sum.sums, rows)


cdef Status evaluate_function(
    Job* job, const void* x, const Batch* batch, double* value, void* gradient
) noexcept nogil:
    cdef const Function* function = <const Function*>job.problem
    cdef FunctionWorkspace* space = <FunctionWorkspace*>job.workspace
    cdef const int64_t* rows = batch.rows if batch.rows else function.every_row
    cdef Status status = OK
    if not gradient:  # a callback always writes one, even when only the value is wanted
        gradient = reserve(job, job.problem.size * sizeof(real))
        if not gradient:
            return NO_MEMORY
    space.question = Question(function, x, rows, batch.count if rows else 0, 0)
    if space.has_blocks:
        status = sum_user_rows(job, &space.sum, batch.count, value, <real*>gradient)
    elif not answers(&space.question, value, <real*>gradient, space.checks_slope):
        status, job.failure = FAILED, space.question.failure
    if function.calls:
        function.calls[0] += space.sum.calls if space.has_blocks else 1
    return status


cdef void bind_function(Function* function) noexcept nogil:
    """Completes `function.problem` from its `rows`, 1 if it has none, and its `size`."""
    cdef Problem* problem = &function.problem
    problem.penalty = Penalty(problem.size, 0, 0, NULL, NULL)
    problem.cost = POLL_WORK  # unknown, so poll after every call
    problem.calls_user = True
    problem.open = open_function
    problem.evaluate = evaluate_function
