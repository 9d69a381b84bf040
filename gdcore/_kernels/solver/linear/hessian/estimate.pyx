# Builds the estimate of the Hessian that the plan names, as the solver's preconditioner.

cdef void estimate_covered(LinearSolver* m) noexcept nogil:
    m.solver.preconditioner.solve = solve_with_hessian
    sum_covered(m, NULL)
    complete_diagonal(m)
    if m.solver.face.free:  # the factor waits until the face is known
        m.solver.preconditioner.restrict_to_face = factorize_on_face
    elif m.progress.refined:
        factorize_refined(m)
    else:
        factorize_covered(m)


cdef void build_estimate(LinearSolver* m) noexcept nogil:
    cdef Solver* solver = &m.solver
    release(&m.estimate)
    memset(&m.hessian, 0, sizeof(Hessian))
    memset(&solver.preconditioner, 0, sizeof(Preconditioner))
    copy(m.columns.weighted_size, m.columns.size, m.shape.width + 1)
    solver.preconditioner.rescales = not is_coupled(m)
    solver.preconditioner.reduce = centre_gradient
    if m.progress.plan.kind == BY_COLUMN:
        estimate_diagonal(m)
    elif m.progress.plan.kind == ROW_SPACE:
        estimate_row_space(m)
    elif open_hessian(m):
        estimate_covered(m)
    m.estimated, solver.has_step = solver.status == OK, False
