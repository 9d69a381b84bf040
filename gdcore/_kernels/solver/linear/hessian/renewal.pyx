# When to make a new estimate of the Hessian, and of which kind.
#
# An estimate is renewed, or replaced by a better kind, once the passes so far have cost as much as
# that does. So neither kind of work is ever much more than half of the time. Each sample is larger
# than the last, and a problem that resists them all comes to the exact Hessian.

cdef void renew(LinearSolver* m, Estimate plan) noexcept nogil:
    cdef LinearProgress* progress = &m.progress
    progress.plan, progress.age, progress.drift = plan, 0, 0
    progress.refined &= plan.kind == WHOLE
    progress.anchor_width, progress.centred = progress.width, can_centre(m)


cdef void anchor_here(LinearSolver* m) noexcept nogil:
    copy(m.anchor, m.solver.here.x, m.solver.size)
    details_of(m).estimated = m.solver.has_step = False


cdef inline bint is_same_kind(Estimate a, Estimate b) noexcept nogil:
    return a.kind == b.kind and is_diagonal(a) == is_diagonal(b)


cdef bint upgrade(LinearSolver* m, double budget, bint to_confirm=False) noexcept nogil:
    """To the best kind above the present one that costs at most so many passes, if there is one."""
    cdef Estimate plans[MOST_PLANS]
    cdef Estimate plan
    cdef int i
    for i in range(0 if is_coupled(m) else list_plans(m, plans) - 1):
        if is_same_kind(plans[i], m.progress.plan) or (to_confirm and plans[i].kind == BLOCKS):
            break
        plan = with_sample(m, plans[i], 0)
        if passes_for(m, plan) <= budget:
            renew(m, plan)
            m.progress.calm, m.progress.calm_size = 0, 0
            return True
    return False


cdef void refresh(LinearSolver* m, double growth) noexcept nogil:
    """The same kind, where the parameters now are. A working set may have outgrown it."""
    cdef Estimate plans[MOST_PLANS]
    cdef Estimate plan = m.progress.plan
    if m.solver.face.free and plan.kind == WHOLE:
        list_plans(m, plans)
        plan.kind, plan.count = plans[0].kind, plans[0].count
    renew(m, with_sample(m, plan, growth * plan.sample))


cdef void refine(LinearSolver* m) noexcept nogil:
    """A sample may only seem flat, so all the rows are tried first."""
    m.progress.refined = is_exact(m)
    m.progress.failures = m.progress.calm = 0
    refresh(m, INFINITY)


cdef bint is_due(const LinearSolver* m) noexcept nogil:
    cdef const LinearProgress* progress = &m.progress
    cdef Estimate plan = progress.plan
    if progress.centred != can_centre(m) or progress.anchor_width != progress.width:
        return True
    if plan.kind == WHOLE and plan.count < m.shape.width:
        return True
    if traits(m).shape == QUADRATIC or (traits(m).shape == CURVED and progress.drift < 0.2):
        return is_polishing(m) and traits(m).shape == CURVED and progress.drift > 1e-3
    if not is_coupled(m):  # the pairs have much to teach, and take a while to do so
        return progress.age >= max(3 + passes_for(m, plan), 0.5 * progress.stage_steps)
    if progress.width or plan.kind == ROW_SPACE or m.solver.face.free:
        return True
    return passes_for(m, plan) <= max(3.0, 1.5 * progress.age)


cdef void maintain_estimate(LinearSolver* m, bint doubted) noexcept nogil:
    """`doubted` means that the estimate sees nothing left to gain, but cannot be trusted for it."""
    cdef const Progress* progress = &m.solver.progress
    cdef bint poor = progress.length < 0.1 and not (m.progress.width and progress.length)
    if upgrade(m, 2 * progress.steps):
        return
    if is_due(m) or ((poor or doubted) and not has_exact_model(m)):
        refresh(m, 4 if m.progress.failures else 2 if poor else 1.4)
