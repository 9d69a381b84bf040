# The end of a run that has gone so far out that some rows have no curvature left.
#
# Steps no longer move those rows' scores, which then looks like convergence. What shows the
# difference is the part of x along which the Hessian is flat: whether it changes any score.

cdef inline double plain_change() noexcept nogil:
    """As a share of a score's terms. Nearly dependent columns cancel to far less than this."""
    return 1e-2


cdef void find_flat_part(LinearSolver* m, double* direction) noexcept nogil:
    """Of x, from the damped factor."""
    cdef Hessian* h = &details_of(m).hessian
    cdef int64_t k, index, width = m.shape.width, covered = h.blocks * h.order
    pack_step(m, m.solver.here.x, h.packed)
    copy(h.spare, h.packed, covered)
    for _ in range(3):  # each round keeps the flat directions, and shrinks the others
        multiply_each(h.packed, h.damping, covered)
        solve_covered(h, h.packed)
    clear(direction, m.solver.size)
    for index in range(covered):
        direction[covered_parameter(m, index)] = (h.spare if h.unseen[index] else h.packed)[index]
    for k in range(m.shape.outputs):
        direction[coefficients(m) + k] -= dot(direction + k * width, shift_of(m), width)


cdef bint changes_scores(LinearSolver* m, const double* direction) noexcept nogil:
    cdef double counts[<int>FATES]
    load_direction(m, direction)
    centre_classes(m, m.recession)
    cdef double largest = largest_part(m, m.recession)
    drop_small_parts(m, m.recession, small_part() * largest)
    if largest < least_direction() or not count_rows(m, plain_change(), counts):
        return False
    return counts[<int>GAINING] + counts[<int>LOSING] > 0


cdef Outcome judge_flat_part(LinearSolver* m) noexcept nogil:
    cdef Solver* solver = &m.solver
    cdef double* direction = solver.scratch
    find_flat_part(m, direction)
    if not changes_scores(m, direction):
        return RUNNING
    for _ in range(2):
        if recedes(m, direction, least_direction()):
            return UNBOUNDED
        scale_by(direction, -1, solver.size)
    # A penalty has a say in such scores, and so has a step that could still be taken. Where a bound
    # may be what ends the direction, that step must also have moved some score.
    cdef bint stepped = solver.progress.length > 0 and (m.progress.move > 0 or not solver.low)
    if solver.l1 != NULL or not is_zero(m.l2, solver.size) or stepped:
        return RUNNING
    return STALLED


cdef bint has_dropped_variables(const LinearSolver* m) noexcept nogil:
    """From the refined factor, beyond those that a shift of all the classes accounts for."""
    cdef Hessian* h = &details_of(m).hessian
    cdef Square factor = block_of(h, h.matrix, 0)
    cdef int64_t index, dropped = 0
    for index in range(h.order):
        dropped += h.unseen[index] != 0 or diagonal_of(&factor, index) == 0
    return dropped > (h.size if is_multiclass(&m.loss) else 0)


cdef Outcome check_saturation(LinearSolver* m) noexcept nogil:
    """RUNNING if it finds nothing. STALLED if rounding has left some scores undecided."""
    cdef Outcome outcome = RUNNING
    if m.progress.plan.kind != WHOLE or not can_recede(m):
        return RUNNING
    if not m.progress.refined:
        return judge_flat_part(m)
    cdef bint undecided = has_dropped_variables(m)
    m.progress.refined = False  # QR drops the flat directions, so the damped factor is made again
    build_estimate(m)
    if m.solver.face.free and m.solver.status == OK:
        find_face(&m.solver)
        factorize_covered(m)
    if m.solver.status == OK:
        outcome = judge_flat_part(m)
    m.progress.refined, details_of(m).estimated = True, False
    return RUNNING if outcome == STALLED and not undecided else outcome
