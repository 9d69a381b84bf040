# How far to step. After the whole step's pass, the search needs only the rows' scores.

cdef enum:
    LONGEST_MOVE = 64  # of a stretched step, under a link: further out, rounding hides every gain
    NOISE_RISE = 100  # in units of the loss's rounding: a step that rises by more is refused

cdef extern from *:
    const double LONGEST_STRETCH "1e6"  # of a step: one that is further off is better replaced
    const double UNSEEN_MOVE "1e-7"  # in units: a step that moves no score by more has led nowhere
    const double WHOLE_DECREASE "0.02", WHOLE_SLOPE "0.7"  # loose Wolfe terms, to spare a pass
    const double OVERSHOOT "0.05"  # of the first slope, where values cannot show one
    const double LEAST_LEFT "0.01", MOST_LEFT "0.1"  # of the first slope, after a search


cdef Trial try_on_scores(Solver* solver, double length) noexcept nogil:
    """Tries a length without reading X. A convex loss goes by slopes, and is spared the penalty."""
    cdef LinearSolver* m = linear_of(solver)
    cdef const double* sums = line_sums(m, solver.here.x, solver.end, length, m.progress.smoothing)
    for j in range(solver.size):
        solver.scratch[j] = m.l2[j] * fma(length, solver.step[j], solver.here.x[j])
    cdef double penalties = dot(solver.scratch, solver.step, solver.size) + l1_slope(solver, length)
    cdef Trial trial = Trial(length, sums[<int>VALUE], sums[<int>SLOPE] + penalties)
    if not m.traits.convex:
        place_on_line(solver, length)
        trial.value += penalty_of(m, solver.there.x)
    return trial


cdef Trial visit(LinearSolver* m, double length) noexcept nogil:
    cdef Solver* solver = &m.solver
    place_on_line(solver, length)
    solver.progress.evaluations += 1
    m.there = evaluate(m, &solver.there, solver.here.x, m.progress.smoothing)
    cdef double slope = dot(solver.there.gradient, solver.step, solver.size)
    return Trial(length, solver.there.value, slope + l1_slope(solver, length))


cdef bint suffices(const LinearSolver* m, const LineSearch* search, Trial whole) noexcept nogil:
    """Whether to keep the whole step, and spare the pass that another length would take."""
    if not is_lower(search, whole):
        return False
    cdef double share = share_left(search, whole)
    if -search.origin.slope > search.noise:
        return search.least <= share <= search.most or (share > 0 and search.longest == 1)
    # The values have drowned in rounding, as beside an outlier, and cannot expose an overshoot.
    return -OVERSHOOT <= share <= search.most or m.there.move < UNSEEN_MOVE


cdef double search_scores(Solver* solver) noexcept nogil:
    cdef LinearSolver* m = linear_of(solver)
    cdef Trial origin = Trial(0, solver.here.value, first_slope(solver)), whole = visit(m, 1)
    cdef LineSearch search = LineSearch(
        attempt=try_on_scores, origin=origin, decrease=WHOLE_DECREASE, noise=loss_noise(m),
        least=-WHOLE_SLOPE, most=WHOLE_SLOPE, longest=min(longest_length(solver), LONGEST_STRETCH),
    )
    if solver.cut_short:
        m.there.move = max(m.there.move, 1.0)
    cdef double proposed = m.there.move
    if can_recede(m) and proposed > 0:
        search.longest = min(search.longest, max(LONGEST_MOVE / proposed, 1.0))
    if not origin.slope < 0:
        return 0
    if suffices(m, &search, whole):
        return 1
    # This aims just short of the minimum, where a convex loss is sure to be lower. Where the loss
    # levels off for good, that also keeps the weights from running far out.
    search.least, search.most = LEAST_LEFT, MOST_LEFT
    search.noise = INFINITY if m.traits.convex else search.noise
    cdef double length = search_line(solver, &search, whole).length
    if length and length != 1:
        visit(m, length)
        if not m.there.move and solver.there.value >= origin.value:  # too short to be a step
            length = 0
    m.there.move = max(m.there.move, min(proposed, 1.0))
    return length if solver.there.value <= origin.value + NOISE_RISE * loss_noise(m) else 0
