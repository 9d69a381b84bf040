# What follows a pass: a sweep, a pass for the duality gap, or the end.

cdef enum:
    FIRST_LOOK = 4      # the epoch at which the gap is first noted; each double judges its rate
    MOST_EPOCHS = 512   # a run that would need more is left to L-BFGS
    TALL_EPOCHS = 40    # as costly as all of L-BFGS, for a smooth loss on more rows than columns
    UNIT_INTERVAL = 8   # sweeps
    CHECK_INTERVAL = 8  # steps for each row, after which the shrunk ones are looked at again
    ORDER_RATIO = 64  # rows that are put in order for the cost of one step
    NEAR_GOAL = 100  # a shortfall from which the unit must be up to date
    MISJUDGED = 4, WIDENING = 3  # so large a surprise of the gap widens the margin of shrinking

cdef extern from *:
    # Of the gain: with no `tol`, a smooth loss is within a millionth of it.
    const double SMOOTH_DUAL_GAP "5e-7"
    const double FASTEST_FALL "0.2"  # of the gap in a sweep, that is counted on
    const double MISPLACED "5e-3"  # the share of the rows on the wrong side of a quantile


cdef double duality_gap(const DualSolver* solver) noexcept nogil:
    """The rows' part, plus the imbalance times the intercept's distance from its optimum.

    The penalty bounds that distance by about √(2 · gap · a typical row's length).
    """
    cdef const DualProgress* progress = &solver.progress
    cdef double length = progress.intercept_length / INTERCEPT_SHARE
    cdef double lean = fabs(progress.imbalance) * sqrt(length / 2)
    return square(lean + sqrt(lean * lean + greater(0, progress.tally.gap)))


cdef double score_shortfall(const DualSolver* solver, double gap) noexcept nogil:
    """Gives the factor by which the gap must fall to show each score of a smooth loss to be right.

    The coefficients' errors are a ridge regression's fit to the rows' misses, so their penalty is
    at most a quarter of the gap. At worst, they all lie along the longest row.
    """
    cdef const DualProgress* progress = &solver.progress
    cdef double length = progress.longest + progress.intercept_length
    return gap / 2 * length / square(PROMISE * progress.unit)


cdef double shortfall(const DualSolver* solver, double gap) noexcept nogil:
    """The factor by which the gap must still fall. A `tol` is a share of the gain."""
    cdef const DualProgress* progress = &solver.progress
    cdef double tol = solver.tol, unit = progress.unit
    cdef double noise = SCORE_ROUNDING * progress.tally.magnitude + DBL_MIN
    cdef double gain = fabs(progress.baseline - progress.loss)
    if is_kinked(solver):
        gain = max(gain, KINKED_GAP * progress.baseline)  # a constant can be the optimum
    if tol >= 0:
        return gap / (noise + tol * gain)
    if not is_kinked(solver):
        return max(gap / (noise + SMOOTH_DUAL_GAP * gain), score_shortfall(solver, gap))
    cdef double by_loss = gap / (noise + PROMISE / 2 * min(gain, unit))
    cdef double misplaced = fabs(progress.imbalance) + progress.tally.missed_weight
    if has_own_unit(solver) and solver.has_intercept:  # a quantile has its share of rows below it
        return max(by_loss, misplaced / MISPLACED)
    return by_loss


cdef void update_unit(DualSolver* solver) noexcept nogil:
    """Measures the scores' unit again. An exact fit has none, and is solved nearly to rounding."""
    cdef DualProgress* progress = &solver.progress
    if has_own_unit(solver):
        progress.unit = max(median_residual_of(solver), SQUARES_FLOOR * progress.first_unit)


cdef inline bint ends_epoch(const DualSolver* solver) noexcept nogil:
    """Whether the sweeps have made a step for half of the rows, which counts as an epoch."""
    return 2 * solver.progress.visits > solver.block.matrix.rows


cdef inline bint suits_lbfgs(const DualSolver* solver) noexcept nogil:
    """With more rows than columns, a weak penalty slows the dual's steps but not the primal's."""
    return solver.block.matrix.rows >= solver.block.matrix.width and not is_kinked(solver)


cdef inline int64_t first_look(const DualSolver* solver) noexcept nogil:
    return FIRST_LOOK if suits_lbfgs(solver) else 2 * FIRST_LOOK


cdef inline bint is_look(const DualSolver* solver, int64_t epochs) noexcept nogil:
    return epochs >= first_look(solver) and not epochs & (epochs - 1)


cdef bint is_too_slow(DualSolver* solver) noexcept nogil:
    """Extrapolates the gap's fall over the latter half of the run."""
    cdef DualProgress* progress = &solver.progress
    cdef int64_t epochs = progress.epochs
    if not is_look(solver, epochs):
        return False
    cdef double rate = log(progress.former_least_gap / progress.least_gap) / (epochs // 2)
    progress.former_least_gap = progress.least_gap
    if epochs == first_look(solver):
        return False
    cdef double left = log(max(progress.estimate * progress.underestimate, 2.0))
    cdef int64_t allowed = TALL_EPOCHS if suits_lbfgs(solver) else MOST_EPOCHS
    return not left < rate * min(allowed, MOST_EPOCHS - epochs)


cdef void go_on(DualSolver* solver) noexcept nogil:
    cdef DualProgress* progress = &solver.progress
    progress.intercept -= progress.imbalance * progress.intercept_length  # its centre moves to it
    begin_sweep(solver)
    if ends_epoch(solver):
        progress.visits = 0
        progress.epochs += 1
        if is_too_slow(solver):
            progress.stage = ABANDONED


cdef void count_sweep(DualSolver* solver) noexcept nogil:
    cdef DualProgress* progress = &solver.progress
    cdef const Tally* tally = &progress.tally
    cdef int64_t visits = max(solver.active, solver.block.matrix.rows // ORDER_RATIO + 1)
    progress.sweeps += 1
    progress.visits += visits
    progress.unchecked_visits += visits
    progress.loss = tally.loss + progress.shrunk_loss + progress.penalty
    progress.shrunk_loss += tally.shrinking_loss
    progress.has_shrunk = progress.has_shrunk or tally.shrinking > 0
    progress.clearance = progress.margin_ratio * sqrt(tally.squares / (tally.misses or 1))


cdef bint is_worth_certifying(DualSolver* solver) noexcept nogil:
    """Whether the sweep's own tally, which is free but lacks the shrunk rows, nears the goal."""
    cdef DualProgress* progress = &solver.progress
    cdef double gap = duality_gap(solver), former = progress.estimate
    if not progress.has_shrunk:
        progress.least_gap = lesser(gap, progress.least_gap)
    if shortfall(solver, gap) < NEAR_GOAL or progress.sweeps % UNIT_INTERVAL == 0:
        update_unit(solver)
    progress.estimate = shortfall(solver, gap)
    # A sweep meets each row at its stalest, so its tally lags by about one sweep.
    cdef double fall = clamp(progress.estimate / former, FASTEST_FALL, 1)
    if progress.estimate * progress.underestimate * fall <= 1:
        return True
    return progress.has_shrunk and (
        progress.unchecked_visits > CHECK_INTERVAL * solver.block.matrix.rows
        or (ends_epoch(solver) and is_look(solver, progress.epochs + 1))
    )


cdef void review_sweep(DualSolver* solver) noexcept nogil:
    cdef DualProgress* progress = &solver.progress
    count_sweep(solver)
    if not (isfinite(progress.penalty) and isfinite(progress.intercept)):
        memset(solver.coef, 0, solver.block.matrix.width * sizeof(double))
        progress.intercept, progress.stage = progress.baseline_intercept, ABANDONED
    elif progress.sweeps > 1 and is_worth_certifying(solver):  # the first found no tangents
        progress.stage = CERTIFYING
    else:
        go_on(solver)


cdef bint float32_would_spoil(const DualSolver* solver) noexcept nogil:
    """Whether rounding x might move a score by a tenth of what is promised."""
    cdef const DualProgress* progress = &solver.progress
    cdef double size = fabs(progress.intercept) + sqrt(2 * progress.penalty * progress.longest)
    return solver.block.single and FLT_EPSILON / 2 * size > PROMISE / 10 * progress.first_unit


cdef inline void reactivate_row(DualSolver* solver, Visit* visit, int64_t i) noexcept nogil:
    """Leaves a row out only if a step would."""
    if solver.states[visit.rows[i]] != ACTIVE:
        visit.shrinks[i] = visit.slopes[i] == visit.points.slopes[i] and (
            best_tangent(solver, visit, i, 1, 1).clearance > solver.progress.clearance
        )
        solver.states[visit.rows[i]] = SHRINKING if visit.shrinks[i] else ACTIVE


cdef void tally_all_rows(DualSolver* solver, const double* products) noexcept nogil:
    cdef Visit visit
    memset(&solver.progress.tally, 0, sizeof(Tally))
    for tile in range(tile_count(solver)):
        gather_tile(solver, NULL, tile * TILE, &visit)
        for i in range(visit.count):
            visit.points.scores[i] = (
                products[visit.rows[i]] + solver.progress.intercept + visit.offsets[i]
            )
        find_points(solver, &visit, &visit.touches)
        find_points(solver, &visit, &visit.points)
        for i in range(visit.count):
            reactivate_row(solver, &visit, i)
        add_to_tally(solver, &visit)


cdef void review_gap(DualSolver* solver) noexcept nogil:
    cdef DualProgress* progress = &solver.progress
    progress.loss = progress.tally.loss + progress.penalty
    progress.shrunk_loss, progress.unchecked_visits = progress.tally.shrinking_loss, 0
    cdef double gap = duality_gap(solver), certified = shortfall(solver, gap)
    if certified <= 1:
        progress.epochs += progress.visits > 0
        progress.visits = 0
        progress.stage = ABANDONED if float32_would_spoil(solver) else SOLVED
        return
    progress.least_gap = lesser(gap, progress.least_gap)
    if certified > MISJUDGED * progress.estimate:  # rows were shrunk that should not have been
        progress.margin_ratio *= WIDENING
    progress.underestimate = clamp(certified / progress.estimate, 1, 2)
    progress.estimate = certified / progress.underestimate
    go_on(solver)
