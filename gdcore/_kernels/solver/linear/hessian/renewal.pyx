# When to make a new estimate of the Hessian, and of which kind.
#
# An estimate is renewed, or replaced by a better kind, once the passes so far have cost as much as
# that does. So neither kind of work is ever much more than half of the time. Each sample is larger
# than the last, and a problem that resists them all comes to the exact Hessian.

cdef extern from *:
    const double STALE_DRIFT "0.2"  # of the scores: it changes a row's curvature by about a fifth
    const double TRUSTED_DRIFT "0.7"  # a move changes a row's curvature by at most its exponential
    const double LAST_MOVES "0.02"  # after such a move, a new estimate would save a step at most
    const double POLISHING_DRIFT "1e-3"  # below it, a new Hessian would add no digit to a step
    const double POOR_LENGTH "0.1"  # of a step whose model was far too flat
    const double SAMPLE_GROWTH "1.4"  # so that all the earlier samples cost little beside the last
    const double FEW_PASSES "3.0", PASSES_A_STEP "1.5"  # what a renewal may cost, or by its age
    const double POOR_GROWTH "2.0"  # a sample that misled grows faster


cdef void renew(LinearSolver* m, Estimate plan) noexcept nogil:
    cdef LinearProgress* progress = &m.progress
    progress.plan, progress.age, progress.drift = plan, 0, 0
    progress.anchor_smoothing, progress.centred = progress.smoothing, can_centre(m)


cdef void anchor_here(LinearSolver* m) noexcept nogil:
    copy(m.anchor, m.solver.here.x, m.solver.size)
    m.estimated = m.solver.has_step = False


cdef inline void restart_tests(LinearSolver* m) noexcept nogil:
    """Forgets the evidence of the last steps, as the next will be of another kind."""
    cdef LinearProgress* progress = &m.progress
    progress.calm = progress.failures = progress.certified = 0
    progress.calm_size, progress.by_cg = 0, False


cdef inline void begin_stage(LinearSolver* m) noexcept nogil:
    restart_tests(m)
    m.progress.stage_steps = 0


cdef bint upgrade(LinearSolver* m, double budget, EstimateKind least) noexcept nogil:
    """Turns to the best higher kind, down to `least`, that costs at most so many passes."""
    cdef Estimate plan
    cdef int kind
    for kind in range(0 if is_coupled(m) else min(m.progress.plan.kind, least + 1)):
        plan = plan_of(m, kind, 0)
        if plan.kind == kind and passes_for(m, plan) <= budget:
            renew(m, plan)
            restart_tests(m)
            return True
    return False


cdef void refresh(LinearSolver* m, double growth) noexcept nogil:
    """Renews the same kind where the parameters now are, unless a working set has outgrown it."""
    renew(m, plan_of(m, m.progress.plan.kind, growth * m.progress.plan.sample))


cdef void refine(LinearSolver* m) noexcept nogil:
    """Turns to a way that sees below the damping: QR, or else conjugate gradients.

    A sample may only seem flat, so all the rows are tried first.
    """
    restart_tests(m)
    m.progress.refined = is_exact(m) and suits_qr(m)
    m.progress.by_cg = is_exact(m) and not suits_qr(m)
    refresh(m, INFINITY)


cdef bint is_due(const LinearSolver* m) noexcept nogil:
    cdef const LinearProgress* progress = &m.progress
    cdef Estimate plan = progress.plan
    if progress.centred != can_centre(m) or progress.anchor_smoothing != progress.smoothing:
        return True
    if plan.kind == WHOLE and plan.count < m.shape.width:
        return True
    if m.traits.shape == QUADRATIC or (m.traits.shape == CURVED and progress.drift < STALE_DRIFT):
        return is_polishing(m) and m.traits.shape == CURVED and progress.drift > POLISHING_DRIFT
    if m.traits.shape == CURVED and progress.move < LAST_MOVES and progress.drift <= TRUSTED_DRIFT:
        return is_polishing(m)
    if not is_coupled(m):  # the pairs have much to teach, and take a while to do so
        return progress.age >= max(FEW_PASSES + passes_for(m, plan), 0.5 * progress.stage_steps)
    if progress.smoothing or plan.kind == ROW_SPACE or m.solver.face.free:
        return True
    return passes_for(m, plan) <= max(FEW_PASSES, PASSES_A_STEP * progress.age)


cdef void maintain_estimate(LinearSolver* m, bint doubted) noexcept nogil:
    """Upgrades or renews the estimate if that is due, or if it is `doubted` at an end."""
    cdef const Progress* progress = &m.solver.progress
    cdef bint poor = not progress.length or (
        progress.length < POOR_LENGTH and not m.progress.smoothing
    )
    if upgrade(m, 2 * progress.steps, BLOCKS):
        return
    if is_due(m) or ((poor or doubted) and not has_exact_model(m)):
        refresh(m, POOR_GROWTH if poor or m.progress.failures else SAMPLE_GROWTH)
