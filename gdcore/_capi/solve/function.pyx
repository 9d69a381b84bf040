# L-BFGS on a callback.

cdef enum:
    # A compiled function is usually cheap beside the work on each pair, so with many parameters
    # it pays to keep fewer pairs than Python does.
    SHORT_MEMORY = 6


cdef gd_status advance_function(Solve* solve, void* function, const Log* log) noexcept nogil:
    cdef Solver* solver = <Solver*>function
    cdef Status status = solve.kernels.advance(&solve.job, solver, log)
    if solver.here.x != solve.point:
        write_elements(solver.here.x, solver.size, solve.point, solve.itemsize)
    solve.steps, solve.outcome = solver.progress.steps, solver.progress.outcome
    solve.loss = solver.loss
    return public_status(status)


cdef gd_status solve_function(Solve* solve) noexcept nogil:
    cdef const Objective* objective = solve.objective
    cdef FunctionSolver function
    cdef Solver* solver = &function.solver
    cdef int64_t size = objective.problem.size
    memset(&function, 0, sizeof(FunctionSolver))
    function.kernels, function.problem = objective.tables.chosen, objective.problem
    function.may_probe = size <= FEW_PARAMETERS
    cdef int64_t memory = default_memory(size) if function.may_probe else SHORT_MEMORY
    solver.size, solver.tol, solver.memory = size, solve.tol, objective.solving.memory or memory
    solver.here.x, solver.low, solver.high = solve.x, solve.low, solve.high
    cdef gd_status status = public_status(solve.kernels.open_function(&function))
    if status == GD_OK:
        status = run_to_outcome(solve, advance_function, solver)
    solve.kernels.close(solver)
    return GD_NOT_FINITE if function.progress.finding == BAD_START else status
