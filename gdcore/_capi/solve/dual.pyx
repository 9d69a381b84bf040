# Dual coordinate ascent, for wide sparse linear models with L2.

cdef bint suits_dual(const Solve* solve) noexcept nogil:
    cdef const Linear* linear = &solve.objective.linear
    cdef const Matrix* matrix = &linear.matrix
    cdef const Penalty* penalty = &linear.problem.penalty
    cdef int64_t j
    if not matrix.starts or not penalty.l2 or penalty.l1 or solve.objective.low:
        return False
    for j in range(penalty.count if penalty.l2_factors else 0):
        if not element(penalty.l2_factors, solve.itemsize, j):
            return False
    return solve.kernels.dual_suits(
        &linear.targets.loss, matrix.rows, matrix.width, stored_entries(matrix)
    )


cdef gd_status fill_dual(Solve* solve, DualSolver* dual) noexcept nogil:
    cdef const Linear* linear = &solve.objective.linear
    cdef const Penalty* penalty = &linear.problem.penalty
    cdef int64_t j, rows = linear.matrix.rows, width = linear.matrix.width
    cdef double* inverses = new_doubles(solve, width) if penalty.l2_factors else NULL
    dual.matrix, dual.single = linear.matrix, solve.itemsize == sizeof(float)
    dual.has_intercept, dual.l2, dual.inverse_factors = linear.intercept, penalty.l2, inverses
    dual.tol, dual.seed = tolerance(solve), solve.objective.seed
    dual.coef = new_doubles(solve, width + 1)
    dual.rows = <DualRow*>reserve(&solve.workspace, rows * sizeof(DualRow))
    dual.states = <uint8_t*>reserve(&solve.workspace, rows)
    if solve.workspace.out_of_memory:
        return GD_NO_MEMORY
    for j in range(width if inverses else 0):
        inverses[j] = penalty.l2 / (penalty.l2 * element(penalty.l2_factors, solve.itemsize, j))
    read_elements(solve.point, solve.itemsize, linear.problem.size, dual.coef)
    dual.progress.intercept = dual.coef[width]
    return GD_OK


cdef gd_status publish_dual(Solve* solve, DualSolver* dual) noexcept nogil:
    if dual.progress.stage >= SWEEPING:  # until then its coefficients are only partly rebuilt
        dual.coef[dual.matrix.width] = dual.progress.intercept
        write_elements(dual.coef, solve.objective.problem.size, solve.point, solve.itemsize)
    return gd_problem_evaluate(solve.objective, solve.point, &solve.loss, NULL)


cdef gd_status run_dual(Solve* solve, DualSolver* dual) noexcept nogil:
    """A step is an epoch. GD_OK is for a run that is solved, and for one that is abandoned."""
    cdef Log log
    cdef bint stopped, has_stepped
    cdef gd_status status
    while True:
        log = next_steps(solve)
        status = public_status(solve.kernels.advance_dual(&solve.job, dual, &log))
        has_stepped, solve.steps = dual.progress.epochs > solve.steps, dual.progress.epochs
        if status == GD_OK:
            status = publish_dual(solve, dual)
        stopped = status == GD_OK and has_stepped and user_stops(solve)
        if status != GD_OK or dual.progress.stage == SOLVED:
            return status
        if solve.steps == solve.objective.solving.max_steps:
            return GD_STOPPED_SHORT
        if stopped:
            return GD_INTERRUPTED
        if dual.progress.stage == ABANDONED:
            return GD_OK


cdef gd_status solve_dual(Solve* solve, const Targets* targets) noexcept nogil:
    """Where the duality gap falls slowly, L-BFGS goes on from its x."""
    cdef DualSolver dual
    memset(&dual, 0, sizeof(DualSolver))
    dual.targets = targets[0]
    cdef gd_status status = fill_dual(solve, &dual)
    if status == GD_OK:
        status = public_status(solve.kernels.open_dual(&dual))
    if status == GD_OK:
        status = run_dual(solve, &dual)
    solve.kernels.close_dual(&dual)
    if status == GD_OK and dual.progress.stage == ABANDONED:
        return solve_linear(solve, targets)
    return status
