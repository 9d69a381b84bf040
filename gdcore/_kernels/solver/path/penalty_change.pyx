# Goes on from the optimum of one penalty to that of another, with all that has been learnt.

cdef void shift_hessian(LinearSolver* m, const double* change) noexcept nogil:
    """Adds a change of L2 to the estimate. One that has no matrix to add it to is made anew."""
    cdef Hessian* h = &m.hessian
    if m.progress.plan.kind != WHOLE or h.size <= m.shape.width or h.factor == h.matrix:
        refresh(m, 1)
        anchor_here(m)
        return
    for index in range(h.order):
        if is_live(m, h.columns[index]):
            diagonal_entry(h, index)[0] += change[h.parameters[index]]
    if not h.quadratic.x:
        factorize_covered(m)


cdef void rescale_row_products(LinearSolver* m, const double* l2) noexcept nogil:
    """Keeps X D⁻¹Xᵀ if D is L2 alone, and the new L2 is a multiple of the present one."""
    cdef RowSpace* space = &m.row_space
    cdef double ratio = m.l2[0] / l2[0] if space.products and space.damped_for == 0 else NAN
    for j in range(m.shape.width if space.products else 0):
        if not fabs(ratio * l2[j] - m.l2[j]) < 1e-12 * m.l2[j]:
            space.damped_for = NAN
            return
    if space.products:
        scale_by(space.inverse, ratio, m.shape.width)
        scale_by(space.products, ratio, m.shape.rows * m.shape.rows)


cdef void change_penalty(LinearSolver* m, const double* l2, const double* l1) noexcept nogil:
    """Goes on under other penalties. A smoothed kink must be narrowed in stages again."""
    cdef Solver* solver = &m.solver
    cdef double* change = solver.step
    cdef int64_t j, size = solver.size
    if same_bits(l2, m.l2, size) and (not solver.l1 or same_bits(l1, solver.l1, size)):
        return
    cdef double former = penalty_of(m, solver.here.x)
    rescale_row_products(m, l2)
    subtract(change, l2, m.l2, size)
    copy(m.l2, l2, size)
    if solver.l1:
        copy(<double*>solver.l1, l1, size)
    cdef double penalty = penalty_of(m, solver.here.x)
    for j in range(size):
        solver.here.gradient[j] += change[j] * solver.here.x[j]
    solver.here.value += penalty - former
    solver.loss = m.here.loss = m.here.data_loss + penalty
    cdef bint ended_well = solver.progress.outcome in (RUNNING, OPTIMAL)
    solver.progress.outcome, solver.progress.reviewed, solver.has_step = RUNNING, True, False
    solver.progress.steps = m.progress.move = 0  # earlier strengths' steps buy no dearer Hessian
    m.progress.floor = 0
    begin_stage(m)
    if not m.estimated:
        return
    forget_pairs(solver)
    if m.progress.smoothing or not ended_well:
        start_again(m)
    else:
        shift_hessian(m, change)
