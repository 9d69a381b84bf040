# L-BFGS on a callback.

cdef enum:
    # A compiled function is usually cheap beside the work on each pair, so with many parameters
    # it pays to keep fewer pairs than Python does.
    SHORT_MEMORY = 6


cdef void publish_function(Solve* solve, Solver* solver) noexcept nogil:
    if solver.here.x != solve.point:
        write_point(solve, solver.here.x)
    solve.loss = solver.loss


cdef gd_status solve_function(Solve* solve) noexcept nogil:
    cdef FunctionSolver function
    cdef int64_t size = solve.objective.problem.size
    memset(&function, 0, sizeof(FunctionSolver))
    function.kernels, function.problem = solve.objective.tables.chosen, solve.objective.problem
    function.may_probe, function.diagonal = size <= FEW_PARAMETERS, new_doubles(solve, size)
    if solve.itemsize == sizeof(double):  # which spares each step a copy
        function.solver.here.x = <double*>solve.point
    cdef int64_t memory = default_memory(size) if function.may_probe else SHORT_MEMORY
    cdef gd_status status = fill_solver(solve, &function.solver, size, memory)
    if status == GD_OK:
        status = public_status(solve.kernels.open_function(&function))
    if status == GD_OK:
        status = run_lbfgs(solve, &function.solver, publish_function)
    solve.kernels.close(&function.solver)
    return GD_NOT_FINITE if function.progress.finding == BAD_START else status
