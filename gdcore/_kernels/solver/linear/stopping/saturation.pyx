# The end of a run that has gone so far out that some rows have no curvature left.
#
# Steps no longer move those rows' scores, which then looks like convergence. What shows the
# difference is the part of x along which the Hessian is flat: whether it changes any score.

cdef extern from *:
    # Of the residual's squared size: the other rows must stay put to well within CANCELLED_CHANGE.
    const double PROJECTED "1e-26"
    # As a share of a score's terms. Nearly dependent columns cancel to far less than this.
    const double PLAIN_CHANGE "1e-2"


cdef void find_flat_part(LinearSolver* m, double* direction) noexcept nogil:
    """Finds the part of x along which the damped factor has no curvature of its own."""
    cdef Hessian* h = &m.hessian
    pack_step(m, m.solver.here.x, h.packed)
    copy(h.spare, h.packed, h.covered)
    for _ in range(FLATTENINGS):
        multiply_each(h.packed, h.damping, h.covered)
        solve_covered(h, h.packed)
    for index in range(h.covered):
        h.packed[index] = (h.spare if h.unseen[index] else h.packed)[index]
    unpack_step(m, h.packed, direction)


cdef bint changes_scores(LinearSolver* m, const double* direction) noexcept nogil:
    """Whether some score plainly changes along it."""
    cdef double counts[<int>ROW_CHANGES]
    cdef double largest = load_direction(m, direction, SMALL_PART, False)
    if largest < LEAST_DIRECTION or not count_rows(m, PLAIN_CHANGE, counts):
        return False
    return counts[<int>GAINING] + counts[<int>LOSING] > 0


cdef Outcome judge_flat_part(LinearSolver* m) noexcept nogil:
    cdef Solver* solver = &m.solver
    cdef double* direction = solver.scratch
    find_flat_part(m, direction)
    if not changes_scores(m, direction):
        return RUNNING
    for _ in range(2):
        if recedes(m, direction, LEAST_DIRECTION):
            return UNBOUNDED
        scale_by(direction, -1, solver.size)
    # A penalty has a say in such scores, and so has a step that could still be taken. Where a bound
    # may be what ends the direction, that step must also have moved some score.
    cdef bint stepped = solver.progress.length > 0 and (m.progress.move > 0 or not solver.low)
    if solver.l1 != NULL or not is_zero(m.l2, solver.size) or stepped:
        return RUNNING
    return STALLED


cdef Outcome judge_flat_part_by_cg(LinearSolver* m) noexcept nogil:
    """Finds the part of x that changes only saturated rows' scores, by a projection."""
    cdef Solver* solver = &m.solver
    cdef ConjugateGradients* cg = &solver.cg
    cdef Request request = gram_request(m, SATURATED * min(m.here.steepness, 1.0))
    cdef double* flat = solver.scratch
    for j in range(solver.size):
        flat[j] = 0 if is_penalized(m, j) else solver.here.x[j]
    if is_zero(flat, coefficients(m)):
        return RUNNING
    copy(cg.direction, flat, solver.size)
    cdef double rounding = GRADIENT_ULPS * DBL_EPSILON * sqrt(multiply_by_hessian(m, &request))
    copy(cg.residual, cg.product, solver.size)
    cg.precondition = standardize_unpenalized
    solve_with_gram(m, &request, rounding, PROJECTED)
    subtract(flat, flat, cg.solution, solver.size)
    copy(cg.direction, flat, solver.size)
    request = gram_request(m)
    if multiply_by_hessian(m, &request) * m.shape.rows < 1:  # no score changes by as much as 1
        return RUNNING
    return UNBOUNDED if recedes(m, flat, LEAST_DIRECTION) else STALLED


cdef Outcome check_saturation(LinearSolver* m) noexcept nogil:
    """Looks for saturated rows. STALLED if rounding has left some scores undecided."""
    if not can_recede(m):
        return RUNNING
    if m.progress.by_cg:
        return judge_flat_part_by_cg(m) if m.progress.saturated or not is_certified(m) else RUNNING
    if m.progress.refined:  # QR has dropped the flat directions
        set_goal(m)
        return judge_flat_part_by_cg(m) if m.newton.saturated else RUNNING
    return judge_flat_part(m) if m.progress.plan.kind == WHOLE else RUNNING
