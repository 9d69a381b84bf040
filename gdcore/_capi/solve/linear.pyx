# "auto" on a linear model, whose driver takes every array but X in float64.

cdef void describe_linear(Solve* solve, Fit* fit) noexcept nogil:
    cdef const Objective* objective = solve.objective
    cdef const Linear* linear = &objective.model
    cdef const Penalty* penalty = &linear.problem.penalty
    cdef DataShape* shape = &fit.shape
    shape.rows, shape.entries = linear.matrix.rows, stored_entries(&linear.matrix)
    shape.width, shape.outputs = linear.matrix.width, linear.targets.outputs
    shape.sparse, shape.single = linear.matrix.starts != NULL, solve.itemsize == sizeof(float)
    shape.intercept, shape.has_offset = linear.intercept, linear.targets.offset != NULL
    shape.most_entries = MOST_HESSIAN_ENTRIES
    fit.loss, fit.rows.matrix, fit.rows.targets = linear.targets.loss, linear.matrix, linear.targets
    fit.rows.targets.y = as_doubles(solve, linear.targets.y, shape.rows)
    fit.rows.targets.offset = as_doubles(solve, linear.targets.offset, shape.rows * shape.outputs)
    fit.rows.targets.weights = objective.exact_weights
    fit.l2 = PenaltyTerm(penalty.l2, 0, as_doubles(solve, penalty.l2_factors, penalty.count))
    fit.l1 = PenaltyTerm(penalty.l1, 0, as_doubles(solve, penalty.l1_factors, penalty.count))
    fit.x, fit.low, fit.high, fit.tol = solve.x, solve.low, solve.high, solve.tol
    fit.memory, fit.seed, fit.may_use_dual = objective.solving.memory, objective.seed, True


cdef gd_status advance_linear(Solve* solve, void* solver, const Log* log) noexcept nogil:
    cdef Fit* fit = <Fit*>solver
    cdef Status status = solve.kernels.advance_fit(&solve.job, fit, log)
    write_elements(fit.x, solve.objective.problem.size, solve.point, solve.itemsize)
    solve.steps, solve.outcome = fit.progress.steps, fit.progress.outcome
    solve.loss = fit.linear.solver.loss
    if status == NOT_FINITE:
        return GD_BAD_SCALE
    if status == OK and fit.algorithm == DUAL_ASCENT:  # whose sweeps only estimate the loss
        return gd_problem_evaluate(solve.objective, solve.point, &solve.loss, NULL)
    return public_status(status)


cdef gd_status solve_linear(Solve* solve) noexcept nogil:
    cdef Fit fit
    memset(&fit, 0, sizeof(Fit))
    describe_linear(solve, &fit)
    if solve.workspace.out_of_memory:
        return GD_NO_MEMORY
    cdef gd_status status = public_status(solve.kernels.open_fit(&fit))
    if status == GD_OK:
        status = run_to_outcome(solve, advance_linear, &fit)
    solve.kernels.close_fit(&fit)
    return status
