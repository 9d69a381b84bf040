# Levenberg and Marquardt's iteration, for one fit or for many.
#
# A claim of a minimum rests on the undamped Gauss-Newton step, which must be negligible. All that
# lasts from step to step is in a fit's state, so a resumed run has the bits of an unbroken one.

cdef extern from *:
    # Of x's scaled length. A longer first step often ends on a plateau, so it is taken only if it
    # gains nearly all that it promised.
    const double FIRST_RADIUS "0.1"
    # A step is negligible if it gains less than the first share of the loss; or less than the
    # second, while it changes no parameter's first eight digits or no trial can realize it.
    const double NO_GAIN "1e-17"
    const double SLIGHT_GAIN "1e-10"
    const double SLIGHT_STEP "1e-8"
    const double FLOAT32_GAIN "1e-6"
    const double LEAST_SCALE "1e-150"  # marks a parameter that ought to affect the loss
    const double FADED "1e-13"  # of the most curvature that a parameter has had, and of the loss
    # Below the first independence the matrix is singular. Above the second it clearly is not.
    const double DEPENDENT "1e-13"
    const double INDEPENDENT "1e-8"

cdef enum:
    MOST_TRIALS = 100  # in one step
    USUAL_PASSES = 8   # of a fit


cdef Status measure_point(Marquardt* m, const real* x, real* sums) noexcept nogil:
    """Takes the sums at a point, with the penalty."""
    cdef double l2 = m.rows.p.traced.problem.penalty.l2
    cdef double penalty = l2 / 2 * inner_product(x, x, m.size) if l2 else 0
    cdef Status status = sum_point(&m.rows, x, sums)
    m.state.evaluations += status == OK
    for j in range(m.size if l2 else 0):
        sums[POINT_GRADIENT + j] += l2 * x[j]
        sums[POINT_GRADIENT + m.size + triangle(j) + j] += l2
    sums[<int>POINT_MAGNITUDE] += penalty
    sums[<int>POINT_LOSS] += penalty
    return status


cdef bint has_faded(const Marquardt* m, int64_t j) noexcept nogil:
    """Whether a parameter that the model uses has ceased to affect the loss, as on a plateau."""
    cdef double curvature = curvature_of(m, j), size = square(m.x[j])
    if not m.scales[j]:
        return False
    if curvature * max(size, 1.0) <= square(m.rounding) * m.here[<int>POINT_MAGNITUDE]:
        return True
    if curvature > FADED * square(m.scales[j]):
        return False
    return curvature * size <= FADED / m.rounding * m.noise or curvature * RIDGE <= TINY


cdef double review_point(Marquardt* m) noexcept nogil:
    """Finds the rounding errors, the free parameters and their undamped step. Returns its gain."""
    cdef double slope, loss = m.here[<int>POINT_MAGNITUDE], terms = m.here[<int>POINT_SQUARES]
    for j in range(m.size):
        m.scales[j] = max(m.scales[j], sqrt(curvature_of(m, j)))
        terms += curvature_of(m, j) * square(m.x[j])
    # A score is rounded in proportion to its terms, which may well cancel.
    m.least_gain = square(m.rounding) * terms
    m.noise = 4 * m.rounding * (loss + sqrt(2 * loss) * sqrt(terms)) + 16 * m.least_gain
    m.state.culprit = -1
    for j in range(m.size):
        slope, m.freedom[j] = m.here[POINT_GRADIENT + j], IS_HELD
        if m.low and (m.x[j] <= m.low[j] if slope > 0 else m.x[j] >= m.high[j]):
            continue
        if has_faded(m, j):
            m.state.culprit = j
        elif curvature_of(m, j) * RIDGE > TINY:
            m.freedom[j] = IS_FREE
    return find_damped_step(m, 0)


cdef bint is_negligible(const Marquardt* m, double gain, double tol) noexcept nogil:
    cdef double loss = m.here[<int>POINT_MAGNITUDE], fall = m.state.first_loss - m.state.loss
    if gain <= max(NO_GAIN * loss + m.least_gain, tol * min(loss, fall)):
        return True
    for j in range(m.size):
        if not fabs(m.step[j]) <= SLIGHT_STEP * fabs(m.x[j]):
            return False
    return gain <= max(SLIGHT_GAIN * loss, m.noise)


cdef double unreachable_gain(const Marquardt* m) noexcept nogil:
    """What a step may still promise at a minimum, once no trial has realized it."""
    cdef double loss = m.here[<int>POINT_MAGNITUDE]
    if m.rows.p.traced.calls_float32:  # whose noise may hide a good share of the loss
        return FLOAT32_GAIN * loss + m.least_gain
    return max(SLIGHT_GAIN * loss, 16 * m.noise)


cdef inline bint is_dependent(const Marquardt* m, int64_t j) noexcept nogil:
    """Whether the parameters before it explain its curvature, by the undamped factor."""
    return m.factor[triangle(j) + j] * curvature_of(m, j) * DEPENDENT > 1


cdef void move_to_trial(Marquardt* m) noexcept nogil:
    memcpy(m.x, m.trial, m.size * sizeof(real))
    m.here, m.there = m.there, m.here
    m.state.loss = m.here[<int>POINT_LOSS]
    m.state.steps += 1


cdef Status leave_saddle(Marquardt* m) noexcept nogil:
    """Tries each direction in which the model is flat, as it is between two terms that are alike.

    Returns CONVERGED if none leads lower.
    """
    cdef double length = 0.01 * scaled_length(m, m.x)
    cdef Status status
    for j in range(m.size):
        if not is_dependent(m, j):
            continue
        memset(m.step, 0, m.size * sizeof(real))
        m.step[j] = length / m.scales[j]
        substitute_back(m, m.step)
        for k in range(m.size):
            m.trial[k] = m.x[k] + m.step[k]
            if m.low:
                m.trial[k] = clamp(m.trial[k], m.low[k], m.high[k])
        status = measure_point(m, m.trial, m.there)
        if status != OK:
            return status
        if m.there[<int>POINT_LOSS] < m.state.loss - 16 * m.noise:
            m.state.radius = length
            move_to_trial(m)
            return OK
    return CONVERGED


cdef Status take_trusted_step(Marquardt* m) noexcept nogil:
    """Returns CONVERGED if no step lowers the loss.

    The ratio of a trial's gain to its promise sets the radius, by Moré's thresholds of 1/4 and 3/4.
    """
    cdef FitState* state = m.state
    cdef double length, promised, gained, ratio, slight = SLIGHT_GAIN * m.here[<int>POINT_MAGNITUDE]
    cdef Status status
    cdef double cautious = 0 if state.radius else FIRST_RADIUS * scaled_length(m, m.x)
    state.radius = state.radius or max(cautious, scaled_length(m, m.step))
    for _ in range(MOST_TRIALS):
        length = find_trial(m)
        promised, ratio = model_gain(m), 0
        if promised > 0:
            status = measure_point(m, m.trial, m.there)
            if status != OK:
                return status
            gained = state.loss - m.there[<int>POINT_LOSS]
            if max(promised, fabs(gained)) <= m.noise:  # the slopes still show what values cannot
                gained = -0.5 * (
                    inner_product(m.here + <int>POINT_GRADIENT, m.step, m.size)
                    + inner_product(m.there + <int>POINT_GRADIENT, m.step, m.size)
                )
            ratio = gained / promised
        if 0 < cautious < length and not ratio > 0.9:
            state.radius, cautious, ratio = cautious, 0, 0
        elif not ratio >= 0.25:
            if not fabs(promised) > min(m.noise, slight + 16 * m.least_gain):
                break
            state.radius = length * (0.5 if ratio > 0 else 0.25)
        elif ratio > 0.75:
            state.radius = max(state.radius, length * (8 if fabs(ratio - 1) < 0.02 else 2))
        if ratio > 1e-4:
            move_to_trial(m)
            return OK
        find_damped_step(m, 0)
    return CONVERGED


cdef FitFinding judge_end(Marquardt* m, bint is_stationary) noexcept nogil:
    """Parameters that were dependent all along are so by the model's form, and no fault."""
    for j in range(m.size if m.state.independence > INDEPENDENT else 0):
        if is_dependent(m, j):
            m.state.culprit = j
    if m.state.culprit >= 0:
        return FIT_UNDETERMINED
    return FIT_AT_MINIMUM if is_stationary else FIT_STUCK


cdef Status advance_one_step(Marquardt* m, const Fits* fits) noexcept nogil:
    """Takes a step if one is due, or else sets the finding if there is one."""
    cdef FitState* state = m.state
    cdef double gain = review_point(m)
    cdef bint is_stationary = is_negligible(m, gain, fits.tol)
    cdef Status status = CONVERGED
    state.independence = max(state.independence, m.independence)
    if state.steps >= fits.first_step + fits.steps:
        if not is_stationary or m.independence < DEPENDENT:
            return OK
    elif not is_stationary:
        status = take_trusted_step(m)
        if status == CONVERGED:
            is_stationary = gain <= unreachable_gain(m)
            factor_damped(m, 0)
    if status == CONVERGED and is_stationary:
        status = leave_saddle(m)
    if status == CONVERGED:
        state.finding = <int>judge_end(m, is_stationary)
    return OK if status == CONVERGED else status


cdef inline int64_t step_of_call(const Fits* fits, double steps) noexcept nogil:
    steps -= fits.first_step
    return <int64_t>min(steps, <double>fits.steps) if steps > 0 else 0


cdef Status measure_start(Marquardt* m, const Fits* fits) noexcept nogil:
    cdef FitState* state = m.state
    cdef Status status = OK
    for j in range(0 if state.evaluations else m.size):
        m.scales[j] = LEAST_SCALE if not fits.is_used or fits.is_used[j] else 0
    if fits.known and state.evaluations:
        memcpy(m.here, fits.known, point_sums(m.rows.p.traced) * sizeof(real))
    else:
        status = measure_point(m, m.x, m.here)
    if status == OK:
        state.loss = m.here[<int>POINT_LOSS]
        if state.evaluations == 1:
            state.first_loss = state.loss
        if not isfinite(state.loss):
            state.finding = <int>FIT_BAD_START
    return status


cdef Status take_steps(Marquardt* m, const Fits* fits, real* losses) noexcept nogil:
    cdef FitState* state = m.state
    cdef FitState before
    cdef Status status = measure_start(m, fits)
    while status == OK and state.finding == <int>FIT_RUNNING:
        before = state[0]
        status = advance_one_step(m, fits)
        if status != OK:
            state.radius = before.radius
        if not state.steps > before.steps:
            break
        if losses:
            losses[step_of_call(fits, before.steps)] += before.loss
        if fits.seconds and m.rows.p.traced.fits == 1:
            fits.seconds[step_of_call(fits, before.steps)] = seconds() - fits.origin
    if fits.known:
        memcpy(fits.known, m.here, point_sums(m.rows.p.traced) * sizeof(real))
    return status


cdef Status advance_fit(void* query, FitRows* rows, real* room, real* losses) noexcept nogil:
    """A `FitTask` for `Fits`."""
    cdef const Fits* fits = <const Fits*>query
    cdef const Traced* traced = rows.p.traced
    cdef int64_t step, fit = rows.p.fit, size = traced.fit_size
    cdef double loss
    cdef int64_t numbers = sizeof(FitState) // sizeof(double)
    cdef Status status = OK
    cdef Marquardt m
    m.rows, m.size = rows[0], size
    m.rounding = score_rounding(traced)
    m.here, m.there, m.trial = room, room + point_sums(traced), room + 2 * point_sums(traced)
    m.step, m.spare, m.factor = m.trial + size, m.trial + 2 * size, m.trial + 3 * size
    m.freedom = <uint8_t*>(m.factor + triangle(size))
    m.state = <FitState*>(fits.states + fit * (numbers + 2 * size))
    m.x = <real*>(m.state + 1)
    m.scales = m.x + size
    m.low = <const real*>fits.low + fit * size if fits.low else NULL
    m.high = <const real*>fits.high + fit * size if fits.low else NULL
    if traced.is_live and not traced.is_live[fit]:
        m.state.finding = <int>FIT_BAD_DATA
    if m.state.finding == <int>FIT_RUNNING:
        status = take_steps(&m, fits, losses)
    if status == OK and losses and isfinite(m.state.loss):
        loss = m.state.loss
        for step in range(step_of_call(fits, m.state.steps), fits.steps):
            losses[step] += loss
    return status


cdef Status fit_traced(Job* job, void* query) noexcept nogil:
    """Advances some `Fits`."""
    cdef const Fits* fits = <const Fits*>query
    cdef const Traced* traced = <const Traced*>job.problem
    cdef int64_t room = 2 * point_sums(traced) + 4 * traced.fit_size + triangle(traced.fit_size)
    return for_each_fit(job, advance_fit, query, USUAL_PASSES, room, fits.losses, fits.steps)
