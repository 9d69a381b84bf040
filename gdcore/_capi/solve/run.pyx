# One call of gd_solve, as far as it is the same for every kind of solver.

cdef struct Solve:
    const Objective* objective
    SolverKernels kernels
    Job job
    Job workspace  # owns the call's arrays
    int itemsize
    void* point    # the start, and then each answer, as the user holds x
    double* x      # the same in float64, as are the bounds
    const double* low
    const double* high
    double tol     # negative for the default tests
    double loss    # at that point
    int64_t steps
    int outcome

# Takes some steps of a solver, and then sets the call's point, loss, steps and outcome.
ctypedef gd_status (*Advance)(Solve* solve, void* solver, const Log* log) noexcept nogil


cdef inline double* new_doubles(Solve* solve, int64_t size) noexcept nogil:
    """Zeros. After a failure, null, and the workspace is marked."""
    return <double*>reserve(&solve.workspace, size * sizeof(double))


cdef const double* as_doubles(Solve* solve, const void* array, int64_t size) noexcept nogil:
    if not array or solve.itemsize == sizeof(double):
        return <const double*>array
    cdef double* widened = new_doubles(solve, size)
    if widened:
        read_elements(array, solve.itemsize, size, widened)
    return widened


cdef gd_status run_to_outcome(Solve* solve, Advance advance, void* solver) noexcept nogil:
    """Takes all the steps at once, or one at a time for a progress callback."""
    cdef const Solving* solving = &solve.objective.solving
    cdef Log log = Log(0, 0, INFINITY, NULL, NULL, NULL)
    cdef int64_t before
    cdef gd_status status
    cdef bint stopped = False
    while solve.outcome == RUNNING:
        if stopped:
            return GD_INTERRUPTED
        before = solve.steps
        log.most = min(solving.max_steps - before, 1 if solving.progress else solving.max_steps)
        status = advance(solve, solver, &log)
        if status != GD_OK:
            return status
        stopped = solve.steps > before and progress_stops(
            solve.objective, solve.point, solve.steps, solve.loss
        )
        if solve.outcome == RUNNING and solve.steps == solving.max_steps:
            return GD_STOPPED_SHORT
    if not isfinite(solve.loss):
        return GD_NOT_FINITE
    if solve.outcome == UNBOUNDED:
        return GD_NO_OPTIMUM
    if solve.outcome in (MERGED, LOST_IN_FLOAT32):
        return GD_NEEDS_F64
    return GD_OK if solve.outcome == OPTIMAL else GD_STOPPED_SHORT
