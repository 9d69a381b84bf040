# One call of gd_solve, as far as it is the same for every kind of solver.

cdef struct Solve:
    const Objective* objective
    SolverKernels kernels
    Job job
    Job workspace  # owns the call's arrays
    int itemsize
    void* point    # the start, and then each answer, as the user holds x
    double loss    # at that point
    int64_t steps
    int64_t size           # of the user's parameters, those that the solver has
    const int64_t* places  # their indices in x; null if they are all
    Screen* screen         # null unless the steps are its rounds

# Sets the call's point and loss from a solver's.
ctypedef void (*Publish)(Solve* solve, Solver* solver) noexcept nogil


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


cdef inline double tolerance(const Solve* solve) noexcept nogil:
    """As the solvers take it."""
    return solve.objective.solving.tol or -1


cdef Log next_steps(const Solve* solve) noexcept nogil:
    """All that are left, or one at a time for a progress callback."""
    cdef const Solving* solving = &solve.objective.solving
    cdef int64_t left = solving.max_steps - solve.steps
    return Log(min(left, 1) if solving.progress else left, 0, INFINITY, NULL, NULL, NULL)


cdef bint user_stops(const Solve* solve) noexcept nogil:
    cdef const Objective* objective = solve.objective
    cdef const Solving* solving = &objective.solving
    return solving.progress != NULL and solving.progress(
        solve.point, objective.problem.size, solve.steps, solve.loss, solving.data
    ) != 0


cdef gd_status fill_solver(
    Solve* solve, Solver* solver, int64_t size, int64_t memory
) noexcept nogil:
    """Any parameters past the user's start at zero, and have no bounds. An x that is set stays."""
    cdef const Objective* objective = solve.objective
    cdef int64_t j
    cdef double* bounds = NULL
    memory = objective.solving.memory or memory
    if not addressable(2.0 * memory * size):
        return GD_NO_MEMORY
    solver.size, solver.memory, solver.tol, solver.loss = size, memory, tolerance(solve), NAN
    solver.moves = new_doubles(solve, 2 * memory * size)
    if not solver.here.x:
        solver.here.x = new_doubles(solve, size)
        read_parameters(solve, solve.point, solver.here.x)
    if objective.low:
        bounds = new_doubles(solve, 2 * size)
    if solve.workspace.out_of_memory:
        return GD_NO_MEMORY
    solver.changes = solver.moves + memory * size
    if bounds:
        solver.low, solver.high = bounds, bounds + size
        read_parameters(solve, objective.low, bounds)
        read_parameters(solve, objective.high, bounds + size)
        for j in range(solve.size, size):
            bounds[j], bounds[size + j] = -INFINITY, INFINITY
    return GD_OK


cdef gd_status run_lbfgs(Solve* solve, Solver* solver, Publish publish) noexcept nogil:
    cdef int64_t before
    cdef Log log
    cdef Status status
    cdef bint stopped = False
    while solver.progress.outcome == RUNNING:
        if stopped:
            return GD_INTERRUPTED
        log, before = next_steps(solve), solver.progress.steps
        if solve.screen:
            status = solve.kernels.advance_screen(&solve.job, solve.screen, &log)
        else:
            status = solve.kernels.advance(&solve.job, solver, &log)
        solve.steps += solver.progress.steps - before
        publish(solve, solver)
        if status != OK:
            return public_status(status)
        stopped = solver.progress.steps > before and user_stops(solve)
        if solver.progress.outcome == RUNNING and solve.steps == solve.objective.solving.max_steps:
            return GD_STOPPED_SHORT
    if not isfinite(solver.loss):
        return GD_NOT_FINITE
    if solver.progress.outcome == UNBOUNDED:
        return GD_NO_OPTIMUM
    if solver.progress.outcome == MERGED:
        return GD_NEEDS_F64
    return GD_OK if solver.progress.outcome == OPTIMAL else GD_STOPPED_SHORT
