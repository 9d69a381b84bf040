# The proximal Newton step: to the minimum of the quadratic model with its bounds and L1 term.

cdef void load_quadratic(LinearSolver* m, bint centred) noexcept nogil:
    """Loads the Hessian of the working set, corrected by the steps since it was made."""
    cdef const Solver* solver = &m.solver
    cdef Hessian* h = &m.hessian
    cdef Quadratic* q = &h.quadratic
    cdef int64_t i, j, age, size = h.order
    for i in range(size):
        set_variable(q, i, solver, h.parameters[i])
        if centred and h.columns[i] == m.shape.width:  # then this is the change of a mean score
            q.x[i], q.low[i], q.high[i] = 0, -INFINITY, INFINITY
        elif not is_live(m, h.columns[i]):  # the pairs would teach it rounding
            q.low[i] = q.high[i] = q.x[i]
        for j in range(i, size):
            row_of(&q.matrix, i)[j] = row_of(&q.matrix, j)[i] = h.matrix[i * size + j]
    pack_gradient(m, solver.here.gradient, q.gradient)
    for age in reversed(range(kept_pairs(solver))):
        pack_step(m, solver.moves + pair_start(solver, age), h.packed)
        pack_gradient(m, solver.changes + pair_start(solver, age), h.spare)
        bfgs_update(q, h.packed, h.spare)


cdef void stop_at_first_bound(Solver* solver) noexcept nogil:
    cdef double length = 1
    subtract(solver.step, solver.end, solver.here.x, solver.size)
    for j in range(solver.size):
        if not solver.low[j] <= solver.end[j] <= solver.high[j]:
            length = min(
                length, room_for(solver.here.x[j], solver.step[j], solver.low[j], solver.high[j])
            )
            solver.end[j] = clamp(solver.end[j], solver.low[j], solver.high[j])
    solver.cut_short = length < 1
    for j in range(solver.size if solver.cut_short else 0):
        solver.end[j] = advanced(
            solver.here.x[j], solver.step[j], length, solver.low[j], solver.high[j]
        )


cdef void proximal_newton_step(Solver* solver) noexcept nogil:
    """Sets `end` to the model's minimum. An intercept's bound only cuts the step short."""
    cdef LinearSolver* m = linear_of(solver)
    cdef Hessian* h = &m.hessian
    cdef bint centred = m.progress.centred and m.columns.has_shift
    cdef int64_t index, k, b, width = m.shape.width
    load_quadratic(m, centred)
    minimize_quadratic(solver, &h.quadratic)
    copy(solver.end, solver.here.x, solver.size)
    for index in range(h.order):
        solver.end[h.parameters[index]] = h.quadratic.x[index]
    for k in range(m.shape.outputs if centred else 0):
        b = coefficients(m) + k
        subtract(solver.step, solver.end + k * width, solver.here.x + k * width, width)
        solver.end[b] -= dot(solver.step, m.columns.shift, width)
        solver.end[b] += solver.here.x[b]
    if centred and solver.low:
        stop_at_first_bound(solver)


cdef double gain_outside(const LinearSolver* m) noexcept nogil:
    """Estimates what the columns outside the working set could gain, once the face is known."""
    cdef const double* slope = m.solver.face.slope
    cdef double largest = 0
    cdef int64_t j, k, i = 0, width = m.shape.width
    for j in range(width if m.progress.plan.count < width else 0):
        if m.hessian.columns[i] == j:
            i += 1
            continue
        for k in range(m.shape.outputs):
            largest = max(largest, fabs(slope[k * width + j]) * sqrt(m.columns.inverse_spread[j]))
    # Such a column may take over from those in the set, at no cost in curvature.
    return largest * max(score_size(m), m.progress.unit)
