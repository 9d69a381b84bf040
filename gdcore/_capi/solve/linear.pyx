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
    Solve* solve, const DataShape* shape, double strength, const void* factors
) noexcept nogil:
    """For each of the solver's parameters; 0 for the intercepts."""
    cdef double* each = new_doubles(solve, shape.outputs * (shape.width + 1))
    cdef int64_t j
    for j in range(shape.outputs * shape.width if each else 0):
        each[j] = strength
        if factors:
            each[j] *= element(factors, solve.itemsize, place_of(solve, j))
    return each


cdef DataShape shape_of(const Solve* solve, int64_t width) noexcept nogil:
    cdef const Linear* linear = &solve.objective.linear
    cdef DataShape shape
    memset(&shape, 0, sizeof(DataShape))
    shape.rows, shape.entries = linear.matrix.rows, stored_entries(&linear.matrix)
    shape.width, shape.outputs = width, linear.targets.outputs
    shape.sparse, shape.single = linear.matrix.starts != NULL, solve.itemsize == sizeof(float)
    shape.intercept, shape.has_offset = linear.intercept, linear.targets.offset != NULL
    shape.latency, shape.most_entries = PASS_NANOSECONDS, MOST_HESSIAN_ENTRIES
    return shape


cdef gd_status fill_linear(Solve* solve, LinearSolver* model, RowBlock* rows) noexcept nogil:
    cdef const Linear* linear = &solve.objective.linear
    cdef const Penalty* penalty = &linear.problem.penalty
    cdef int64_t size = linear.targets.outputs * (rows.matrix.width + 1)
    model.shape, model.loss = shape_of(solve, rows.matrix.width), linear.targets.loss
    rows.single, rows.share = model.shape.single, 1.0 / model.shape.rows
    solve.kernels.open_rows(rows)
    model.rows, model.source, model.answer = rows, rows, solve.kernels.answer
    model.l2 = strengths(solve, &model.shape, penalty.l2, penalty.l2_factors)
    if penalty.l1:
        model.solver.l1 = strengths(solve, &model.shape, penalty.l1, penalty.l1_factors)
    model.anchor, model.recession = new_doubles(solve, size), new_doubles(solve, size)
    model.columns.shift = new_doubles(solve, model.shape.width + 1)
    return fill_solver(solve, &model.solver, size, LINEAR_MEMORY)


cdef gd_status open_working_set(Solve* solve, LinearSolver* model, Screen* screen) noexcept nogil:
    """With L1 and many columns, most coefficients end at zero, and the steps may skip them."""
    if not model.solver.l1 or solve.objective.linear.matrix.width < LEAST_SCREENED:
        return GD_OK
    screen.whole, solve.screen = model, screen
    screen.l2, screen.l1 = PenaltyTerm(1, 0, model.l2), PenaltyTerm(1, 0, model.solver.l1)
    screen.set.columns = <int64_t*>reserve(&solve.workspace, model.shape.width * sizeof(int64_t))
    screen.stretch.points = new_doubles(solve, model.solver.size)
    if solve.workspace.out_of_memory:
        return GD_NO_MEMORY
    return public_status(solve.kernels.open_screen(screen))


cdef void publish_linear(Solve* solve, Solver* solver) noexcept nogil:
    cdef const LinearSolver* model = <LinearSolver*>solver
    cdef double* x = solver.here.x
    if model.shape.single:
        x = solver.scratch
        solve.kernels.round_to_float32(model, solver.here.x, x)
    write_point(solve, x)
    solve.loss = solver.loss


cdef gd_status judge_float32(Solve* solve, LinearSolver* model) noexcept nogil:
    cdef bint survives = False
    cdef Status status = solve.kernels.check_rounding(&solve.job, model, &survives)
    if status != OK:
        return public_status(status)
    return GD_OK if survives else GD_NEEDS_F64


cdef gd_status solve_linear(Solve* solve, const Targets* targets) noexcept nogil:
    cdef LinearSolver model
    cdef RowBlock rows
    cdef Screen screen
    memset(&model, 0, sizeof(LinearSolver))
    memset(&rows, 0, sizeof(RowBlock))
    memset(&screen, 0, sizeof(Screen))
    rows.matrix, rows.targets = solve.objective.linear.matrix, targets[0]
    cdef gd_status status = leave_out_empty_columns(solve, &rows.matrix)
    if status == GD_OK:
        status = fill_linear(solve, &model, &rows)
    if status == GD_OK:
        status = public_status(solve.kernels.open_linear(&model))
    if status == GD_OK:
        status = open_working_set(solve, &model, &screen)
    if status == GD_OK:
        status = run_lbfgs(solve, &model.solver, publish_linear)
        if model.overflowing >= 0 or model.underflowing >= 0:
            status = GD_BAD_SCALE
    if status == GD_OK and model.shape.single:
        status = judge_float32(solve, &model)
    solve.kernels.close_screen(&screen)
    solve.kernels.close_linear(&model)
    solve.kernels.close_rows(&rows)
    return status
