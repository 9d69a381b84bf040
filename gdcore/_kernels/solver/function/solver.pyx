# The solver for a function that is known only by its values and gradients: a user's, or a network.

cdef void prepare_function(Solver* solver) noexcept nogil:
    cdef FunctionSolver* f = as_function(solver)
    if f.has_value:
        return
    evaluate_at(f, &solver.here)
    if solver.status != OK:
        return
    f.has_value, solver.loss = True, solver.here.value
    if not is_finite_point(&solver.here, solver.size):
        conclude(f, BAD_START)
    elif not f.diagonal[0]:  # the run begins
        f.progress.first_value, f.progress.first_norm = solver.here.value, x_norm(f)
        if solver.low:
            find_face(solver)
        guess_diagonal(f)


cdef Status open_function_solver(FunctionSolver* f) noexcept nogil:
    """x must be within the bounds."""
    cdef Solver* solver = &f.solver
    cdef Job* owner = &solver.workspace
    cdef int64_t size = solver.size
    solver.prepare, solver.review = prepare_function, review_function
    solver.search, solver.learn = search_function, learn_function
    solver.preconditioner.solve = apply_diagonal
    f.diagonal, solver.loss = new_vector(owner, size), NAN
    f.epsilon = FLT_EPSILON if f.kernels.itemsize == 4 else DBL_EPSILON
    if f.kernels.itemsize == 4:
        f.single_x = <float*>reserve(owner, size * sizeof(float))
        f.single_gradient = <float*>reserve(owner, size * sizeof(float))
    if f.may_probe and size <= solver.memory:
        f.probe_moves = new_vector(owner, size * size)
        f.probe_changes = new_vector(owner, size * size)
        f.probe_curvatures = new_vector(owner, size)
    if f.may_probe and solver.low != NULL:
        open_quadratic(owner, &f.quadratic, size)
        solver.preconditioner.minimize = minimize_bounded_model
    return open_solver(solver)
