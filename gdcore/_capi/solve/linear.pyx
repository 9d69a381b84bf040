# L-BFGS on a linear model. The solver works in float64, and always has intercepts.

cdef enum:  # as in Python: the tests compare the answers bit for bit
    LINEAR_MEMORY = 10
    PASS_NANOSECONDS = 3000
    MOST_HESSIAN_ENTRIES = 1 << 23


cdef Targets exact_targets(Solve* solve) noexcept nogil:
    cdef Targets targets = solve.objective.linear.targets
    cdef int64_t rows = solve.objective.problem.rows
    targets.y, targets.weights = as_doubles(solve, targets.y, rows), solve.objective.exact_weights
    targets.offset = as_doubles(solve, targets.offset, rows * targets.outputs)
    return targets


cdef const double* strengths(
    Solve* solve, double strength, const void* factors, int64_t size
) noexcept nogil:
    """For each of `size` parameters; 0 for the intercepts."""
    cdef double* each = new_doubles(solve, size)
    cdef int64_t j
    for j in range(solve.objective.problem.penalty.count if each else 0):
        each[j] = strength * element(factors, solve.itemsize, j) if factors else strength
    return each


cdef DataShape shape_of(const Solve* solve) noexcept nogil:
    cdef const Linear* linear = &solve.objective.linear
    cdef DataShape shape
    memset(&shape, 0, sizeof(DataShape))
    shape.rows, shape.entries = linear.matrix.rows, stored_entries(&linear.matrix)
    shape.width, shape.outputs = linear.matrix.width, linear.targets.outputs
    shape.sparse, shape.single = linear.matrix.starts != NULL, solve.itemsize == sizeof(float)
    shape.intercept, shape.has_offset = linear.intercept, linear.targets.offset != NULL
    shape.latency, shape.most_entries = PASS_NANOSECONDS, MOST_HESSIAN_ENTRIES
    return shape


cdef gd_status fill_linear(Solve* solve, LinearSolver* model, Rows* rows) noexcept nogil:
    cdef const Linear* linear = &solve.objective.linear
    cdef const Penalty* penalty = &linear.problem.penalty
    cdef int64_t size = penalty.count + linear.targets.outputs
    model.shape, model.loss = shape_of(solve), linear.targets.loss
    rows.matrix, rows.single, rows.share = linear.matrix, model.shape.single, 1.0 / model.shape.rows
    solve.kernels.open_rows(rows)
    model.rows, model.source, model.answer = rows, rows, solve.kernels.answer
    model.l2 = strengths(solve, penalty.l2, penalty.l2_factors, size)
    if penalty.l1:
        model.solver.l1 = strengths(solve, penalty.l1, penalty.l1_factors, size)
    model.anchor, model.recession = new_doubles(solve, size), new_doubles(solve, size)
    model.columns.shift = new_doubles(solve, model.shape.width + 1)
    return fill_solver(solve, &model.solver, size, LINEAR_MEMORY)


cdef void publish_linear(Solve* solve, Solver* solver) noexcept nogil:
    cdef const LinearSolver* model = <LinearSolver*>solver
    cdef double* x = solver.here.x
    if model.shape.single:
        x = solver.scratch
        solve.kernels.round_to_float32(model, solver.here.x, x)
    write_elements(x, solve.objective.problem.size, solve.point, solve.itemsize)
    solve.loss = solver.loss


cdef gd_status judge_float32(Solve* solve, LinearSolver* model) noexcept nogil:
    cdef bint survives = False
    cdef Status status = solve.kernels.check_rounding(&solve.job, model, &survives)
    if status != OK:
        return public_status(status)
    return GD_OK if survives else GD_NEEDS_F64


cdef gd_status solve_linear(Solve* solve, const Targets* targets) noexcept nogil:
    cdef LinearSolver model
    cdef Rows rows
    memset(&model, 0, sizeof(LinearSolver))
    memset(&rows, 0, sizeof(Rows))
    rows.targets = targets[0]
    cdef gd_status status = fill_linear(solve, &model, &rows)
    if status == GD_OK:
        status = public_status(solve.kernels.open_linear(&model))
    if status == GD_OK:
        status = run_lbfgs(solve, &model.solver, publish_linear)
        if model.overflowing >= 0 or model.underflowing >= 0:
            status = GD_BAD_SCALE
    if status == GD_OK and model.shape.single:
        status = judge_float32(solve, &model)
    solve.kernels.close_linear(&model)
    solve.kernels.close_rows(&rows)
    return status
