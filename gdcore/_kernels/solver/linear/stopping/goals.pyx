# When to stop.
#
# The default tests promise the answer: each score within 1e-3 of the optimum's or, under a kink,
# the loss, in the unit of the scores. A given `tol` is the share of the possible gain that is left.

cdef enum:
    LEAST_CALM = 5  # steps that must change nothing, when the estimate is not of the whole Hessian
    CALM_PARTS = 5  # no certificate ends a stage of the smoothing, so one part of it must be calm
    CG_TERMS = 16  # by which an exact fit by conjugate gradients may have larger terms than need be
    CHANCE = 40  # a χ² that a dozen columns of noise exceed once in ten thousand times


cdef inline double allowed_rise(const LinearSolver* m) noexcept nogil:
    """Gives how far a smooth loss may end above its minimum under L1."""
    return L1_RISE * square(m.progress.unit)


cdef inline double gain_by_chance(const LinearSolver* m, double dispersion) noexcept nogil:
    """Gives the most that columns of noise would gain."""
    return CHANCE * m.shape.outputs * dispersion / m.shape.rows


cdef double target_gap(const LinearSolver* m) noexcept nogil:
    """How far above its minimum the objective may end."""
    cdef const LinearProgress* progress = &m.progress
    cdef double fall = progress.baseline - m.here.loss, tol = m.solver.tol
    if not m.shape.intercept or m.solver.low:
        fall = min(fabs(fall), progress.first_loss - m.here.loss)
    if m.traits.shape != KINKED:
        return (SMOOTH_GAP if tol < 0 else tol) * max(fall, 0.0) + loss_noise(m)
    fall = max(fall, KINKED_GAP * progress.baseline)  # a constant can be the optimum
    if tol >= 0:
        return max(tol * fall, loss_noise(m), KINKED_GAP * progress.least_unit)
    return KINKED_GAP * clamp(fall, progress.least_unit, progress.unit)


cdef double stage_goal(const LinearSolver* m) noexcept nogil:
    """Gives the gain that may be left of a stage. A wide smoothing is solved only roughly."""
    return max(STAGE_SHARE * target_gap(m), SLACK_SHARE * m.here.slack)


cdef bint is_last_stage(const LinearSolver* m) noexcept nogil:
    cdef const LinearProgress* progress = &m.progress
    if not progress.smoothing:
        return True
    if m.traits.shape == KINKED and rounding_move(m) > BLURRED_KINK:
        return True
    if m.traits.shape != KINKED or m.here.slack > target_gap(m):
        return False
    # Rows within a width of a quantile's line could lie on either side of it.
    if m.solver.tol < 0 and m.traits.link == IDENTITY_LINK:
        return progress.smoothing <= (LAST_SMOOTHING if is_coupled(m) else PROMISE) * progress.unit
    return True


cdef double allowed_move(const LinearSolver* m) noexcept nogil:
    if m.progress.smoothing:
        return SMOOTHED_MOVE if is_last_stage(m) and is_coupled(m) else INFINITY
    if m.solver.tol < 0:
        if has_exact_model(m):
            return EXACT_MODEL_MOVE
        return MOVE_TOLERANCE * (NEWTON_SPARE if is_coupled(m) and m.traits.shape == CURVED else 1)
    return RECEDING_MOVE if can_recede(m) else INFINITY


cdef double rounding_move(const LinearSolver* m) noexcept nogil:
    """A move that the rounding of the scores' terms may make up."""
    cdef double reach = m.progress.smoothing or m.progress.unit
    return SCORE_ROUNDING * score_size(m) / reach


cdef bint is_trusted(const LinearSolver* m) noexcept nogil:
    """Whether the Hessian that the last step rested on still describes the objective."""
    cdef const LinearProgress* progress = &m.progress
    if progress.anchor_smoothing != progress.smoothing or progress.centred != can_centre(m):
        return False
    if m.traits.shape == QUADRATIC or not is_last_stage(m):
        return True
    if m.traits.shape == PIECEWISE:  # the least move may carry a row across a bend
        return is_exact(m) and progress.age == 1
    return progress.drift <= TRUSTED_DRIFT


cdef double next_gain(LinearSolver* m) noexcept nogil:
    """Gives the next step's promised gain. It takes no pass, and that step reuses the work."""
    find_step(&m.solver)
    return fabs(promised_gain(&m.solver))


cdef bint is_closing_in(LinearSolver* m) noexcept nogil:
    """Whether the steps shrink fast enough for the last to bound all that would follow."""
    cdef double least, last = fabs(m.solver.progress.promised), gain = next_gain(m)
    if max(gain, gain_outside(m)) > stage_goal(m) or m.solver.cut_short:
        return False
    if m.solver.tol >= 0 or m.progress.smoothing:
        return True
    cdef double move = m.progress.move
    if has_exact_model(m):  # each step doubles the digits for one pass
        least = max(SOLVED_MOVE * m.progress.unit, DBL_EPSILON * score_size(m))
        return gain <= square(least) or (
            gain > QUADRATIC_RATIO * last and move <= MOVE_TOLERANCE
        )
    least = NEGLIGIBLE_GAIN * m.hessian.mean_curvature
    if is_polishing(m) and least < gain < QUADRATIC_RATIO * last:
        return False
    if m.traits.shape == PIECEWISE:
        return m.progress.calm > 1 and (gain <= SETTLED_RATIO * last or move <= rounding_move(m))
    if move > MOVE_TOLERANCE:
        return gain <= FAST_RATIO * last and m.progress.drift <= TRUSTED_DRIFT / 2
    return gain <= STEADY_RATIO * last or move < SLIGHT * MOVE_TOLERANCE


cdef double step_size(const LinearSolver* m) noexcept nogil:
    """The last step, as a share of what would be of note."""
    cdef const Progress* progress = &m.solver.progress
    cdef double moved = m.progress.move / allowed_move(m) if allowed_move(m) < INFINITY else 0
    if is_coupled(m):
        return moved
    return max(moved, CALM_MARGIN * max(progress.promised, progress.gained) / stage_goal(m))


cdef void count_calm(LinearSolver* m) noexcept nogil:
    cdef LinearProgress* progress = &m.progress
    cdef double size = step_size(m)
    progress.calm, progress.calm_size = progress.calm + 1, progress.calm_size + size
    if not progress.calm_size <= 1:
        progress.calm, progress.calm_size = size <= 1, size if size <= 1 else 0


cdef bint is_calm(const LinearSolver* m) noexcept nogil:
    """Whether the last steps have changed nothing. Without the whole Hessian, one says little."""
    if is_coupled(m):
        return m.progress.calm > 0
    cdef int64_t part = m.progress.stage_steps // CALM_PARTS if m.progress.smoothing else 0
    return m.progress.calm >= max(LEAST_CALM, part)


cdef double excused_move(const LinearSolver* m) noexcept nogil:
    """Gives the rounding that the promise allows for. Large terms that cancel can bring more."""
    cdef const LinearProgress* progress = &m.progress
    cdef double unit = progress.first_unit, excess = 1
    if progress.by_cg:  # they do not favour the terms that round least, so outliers excuse nothing
        unit, excess = min(unit, progress.score_size), CG_TERMS
    cdef double exact_fit = EXACT_FIT * unit + SCORE_ROUNDING * progress.score_size
    return min(rounding_move(m), exact_fit / progress.unit) / excess


cdef bint is_at_rounding(const LinearSolver* m) noexcept nogil:
    """Whether what a run that can go no further still proposes is too small to matter."""
    cdef double promised = fabs(m.solver.progress.promised)
    if m.progress.smoothing:
        return m.here.slack + promised <= max(
            KINKED_SPARE * target_gap(m), BLURRED_KINK * rounding_move(m) * m.progress.smoothing
        )
    cdef bint is_noise = m.progress.move <= rounding_move(m) or promised <= loss_noise(m)
    if m.solver.l1 and is_noise and promised <= allowed_rise(m):
        return True
    cdef double allowed = allowed_move(m) if m.solver.tol >= 0 else MOVE_TOLERANCE
    return m.progress.move <= max(allowed, excused_move(m))
