# Levenberg and Marquardt's iteration, for one fit or for many.
#
# A claim of a minimum rests on the undamped Gauss-Newton step, which must be negligible. All that
# lasts from step to step is in a fit's state, so a resumed run has the bits of an unbroken one.

cdef extern from *:
    const double ROUNDING "2.220446049250313e-16"
    const double FIRST_RADIUS "0.1"  # of x's scaled length; a bolder start often ends on a plateau
    # A step is negligible if it gains less than the first share of the loss; or less than the
    # second, while it changes no parameter's first eight digits or no trial can realize it.
    const double NO_GAIN "1e-17"
    const double SLIGHT_GAIN "1e-10"
    const double SLIGHT_STEP "1e-8"
    const double FADED "1e-13"  # of the most curvature that a parameter has had, and of the loss
    # Below the first independence the matrix is singular. Above the second it clearly is not.
    const double DEPENDENT "1e-13"
    const double INDEPENDENT "1e-8"

cdef enum:
    MOST_TRIALS = 100         # in one step
    USUAL_PASSES = 8          # of a fit
    LONE_FIT_WORK = 1 << 20   # of a pass, up to which one of many fits goes to one thread
    MOST_COPIED_ROWS = 1024   # of a fit's y, whose entries lie far apart

cdef struct Fitting:
    const Traced* traced
    const Fits* fits
    Job* job      # null if the fits run side by side
    RowSum* sums  # likewise
    Status status


cdef Status measure_point(Marquardt* m, const real* x, real* sums) noexcept nogil:
    """The loss is infinite unless all the sums are finite."""
    cdef const Problem* problem = &m.rows.traced.problem
    cdef double unused, zero = 0, l2 = problem.penalty.l2, share = 1.0 / problem.rows
    cdef double penalty = l2 / 2 * inner_product(x, x, m.size) if l2 else 0
    cdef int64_t j
    m.rows.x = x
    if not m.job:
        gauss_newton_rows(&m.rows, 0, problem.rows, sums, m.scratch)
    elif interrupted(m.job) or sum_rows(m.job, m.sums, problem.rows, &unused, sums) != OK:
        return STOPPED
    m.state.evaluations += 1
    for j in range(point_sums(m.rows.traced)):
        sums[j] *= share
        zero += 0 * sums[j]
    for j in range(m.size if l2 else 0):
        sums[POINT_GRADIENT + j] += l2 * x[j]
        sums[POINT_GRADIENT + m.size + triangle(j) + j] += l2
    sums[<int>POINT_MAGNITUDE] += penalty
    sums[<int>POINT_LOSS] = sums[<int>POINT_LOSS] + penalty if zero == 0 else INFINITY
    return OK


cdef bint has_faded(const Marquardt* m, int64_t j) noexcept nogil:
    """Whether a parameter that the model uses has ceased to affect the loss, as on a plateau."""
    cdef double curvature = curvature_of(m, j), size = square(m.x[j])
    if not m.scales[j]:
        return False
    if curvature * max(size, 1.0) <= square(ROUNDING) * m.here[<int>POINT_MAGNITUDE]:
        return True
    if curvature > FADED * square(m.scales[j]):
        return False
    return curvature * size <= FADED / ROUNDING * m.noise or curvature * RIDGE <= TINY


cdef double review_point(Marquardt* m) noexcept nogil:
    """Finds the rounding errors, the free parameters and their undamped step. Returns its gain."""
    cdef double slope, loss = m.here[<int>POINT_MAGNITUDE], terms = m.here[<int>POINT_SQUARES]
    cdef int64_t j
    for j in range(m.size):
        m.scales[j] = max(m.scales[j], sqrt(curvature_of(m, j)))
        terms += curvature_of(m, j) * square(m.x[j])
    # A score is rounded in proportion to its terms, which may well cancel.
    m.least_gain = square(ROUNDING) * terms
    m.noise = 4 * ROUNDING * (loss + sqrt(2 * loss) * sqrt(terms)) + 16 * m.least_gain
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
    cdef int64_t j
    if gain <= max(NO_GAIN * loss + m.least_gain, tol * min(loss, fall)):
        return True
    for j in range(m.size):
        if not fabs(m.step[j]) <= SLIGHT_STEP * fabs(m.x[j]):
            return False
    return gain <= max(SLIGHT_GAIN * loss, m.noise)


cdef inline bint is_dependent(const Marquardt* m, int64_t j) noexcept nogil:
    """Under the undamped factor."""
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
    cdef int64_t j, k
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
        if measure_point(m, m.trial, m.there) != OK:
            return STOPPED
        if m.there[<int>POINT_LOSS] < m.state.loss - 16 * m.noise:
            m.state.radius = length
            move_to_trial(m)
            return OK
    return CONVERGED


cdef Status take_trusted_step(Marquardt* m) noexcept nogil:
    """Returns CONVERGED if no step lowers the loss."""
    cdef FitState* state = m.state
    cdef double length, promised, gained, ratio
    state.radius = state.radius or FIRST_RADIUS * scaled_length(m, m.x) or scaled_length(m, m.step)
    for _ in range(MOST_TRIALS):
        length = find_trial(m)
        promised, ratio = model_gain(m), 0
        if promised > 0:
            if measure_point(m, m.trial, m.there) != OK:
                return STOPPED
            gained = state.loss - m.there[<int>POINT_LOSS]
            if max(promised, fabs(gained)) <= m.noise:  # the slopes still show what values cannot
                gained = -0.5 * (
                    inner_product(m.here + <int>POINT_GRADIENT, m.step, m.size)
                    + inner_product(m.there + <int>POINT_GRADIENT, m.step, m.size)
                )
            ratio = gained / promised
        if not ratio >= 0.25:
            if not fabs(promised) > m.noise:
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
    cdef int64_t j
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
            is_stationary = gain <= max(SLIGHT_GAIN * m.here[<int>POINT_MAGNITUDE], 16 * m.noise)
            factor_damped(m, 0)
    if status == CONVERGED and is_stationary:
        status = leave_saddle(m)
    if status == CONVERGED:
        state.finding = <int>judge_end(m, is_stationary)
    return STOPPED if status == STOPPED else OK


cdef inline int64_t step_of_call(const Fits* fits, double steps) noexcept nogil:
    steps -= fits.first_step
    return <int64_t>min(steps, <double>fits.steps) if steps > 0 else 0


cdef Status run_fit(Marquardt* m, const Fits* fits, real* losses) noexcept nogil:
    cdef FitState* state = m.state
    cdef FitState before
    if measure_point(m, m.x, m.here) != OK:
        return STOPPED
    state.loss = m.here[<int>POINT_LOSS]
    if state.evaluations == 1:
        state.first_loss = state.loss
    if not isfinite(state.loss):
        state.finding = <int>FIT_BAD_START
    while state.finding == <int>FIT_RUNNING:
        before = state[0]
        if advance_one_step(m, fits) != OK:
            state.radius = before.radius
            return STOPPED
        if not state.steps > before.steps:
            break
        losses[2 * step_of_call(fits, before.steps)] += before.loss
        if m.job:
            fits.times[step_of_call(fits, before.steps)] = seconds()
    return OK


cdef inline int64_t fit_room(const Traced* traced) noexcept nogil:
    """The elements of a `Marquardt`'s arrays, and of its copies of y and the weights."""
    cdef int64_t size = traced.fit_size
    return 2 * point_sums(traced) + 4 * size + triangle(size) + 2 * MOST_COPIED_ROWS


cdef void copy_column(Column* column, const Batch* batch, real* room) noexcept nogil:
    if column.values and column.stride != 1 and batch.count <= MOST_COPIED_ROWS:
        read_column(column, batch, 0, batch.count, room)
        column[0] = Column(room, 1, 0, sizeof(real) == 4)


cdef double run_fits(
    void* context, int64_t first, int64_t last, real* losses, void* scratch
) noexcept nogil:
    """A `RowTask` over fits, for a `Fitting`. Its partial is the `losses` of the call."""
    cdef Fitting* fitting = <Fitting*>context
    cdef const Traced* traced = fitting.traced
    cdef const Fits* fits = fitting.fits
    cdef Batch batch = Batch(NULL, traced.problem.rows, traced.problem.rows)
    cdef int64_t fit, size = traced.fit_size, numbers = sizeof(FitState) // sizeof(double)
    cdef real* copies = <real*>scratch + point_scratch(traced)
    cdef Marquardt m
    m.job, m.sums, m.scratch, m.size = fitting.job, fitting.sums, scratch, size
    m.here = copies + 2 * MOST_COPIED_ROWS
    m.there = m.here + point_sums(traced)
    m.trial = m.there + point_sums(traced)
    m.step, m.spare, m.factor = m.trial + size, m.trial + 2 * size, m.trial + 3 * size
    m.freedom = <uint8_t*>(m.factor + triangle(size))
    if m.job:
        m.sums.context = &m.rows
    memset(losses, 0, 2 * (fits.steps + 1) * sizeof(real))
    for fit in range(first, last):
        m.state = <FitState*>(fits.states + fit * (numbers + 2 * size))
        m.x = <real*>(m.state + 1)
        m.scales = m.x + size
        m.low = <const real*>fits.low + fit * size if fits.low else NULL
        m.high = <const real*>fits.high + fit * size if fits.low else NULL
        if m.state.finding == <int>FIT_RUNNING:
            m.rows = pass_of_fit(traced, fit, &batch)
            copy_column(&m.rows.y, &batch, copies)
            copy_column(&m.rows.weights, &batch, copies + <int>MOST_COPIED_ROWS)
            if run_fit(&m, fits, losses) != OK:
                fitting.status = STOPPED
                break
        if isfinite(m.state.loss):
            losses[2 * step_of_call(fits, m.state.steps) + 1] += m.state.loss
    return 0


cdef Status fit_on_team(Job* job, void* argument) noexcept nogil:
    cdef const Traced* traced = <const Traced*>job.problem
    cdef const Fits* fits = <const Fits*>argument
    cdef int64_t cost = job.problem.cost // traced.fits + point_sums(traced)
    cdef int64_t scratch = point_scratch(traced) + fit_room(traced)
    cdef Fitting fitting = Fitting(traced, fits, NULL, NULL, OK)
    cdef double unused
    cdef RowSum sums
    cdef int former
    cdef bint is_side_by_side = traced.fits > 1 and cost * job.problem.rows <= LONE_FIT_WORK
    if is_side_by_side:
        cost *= job.problem.rows * USUAL_PASSES
        open_item_sum(job, &sums, 2 * (fits.steps + 1), cost, scratch)
    else:
        open_row_sum(job, &sums, point_sums(traced), cost, scratch * sizeof(real))
    if job.out_of_memory:
        return NO_MEMORY
    former = flush_subnormals(1)  # as the team's members do
    if is_side_by_side:
        sums.task, sums.context = run_fits, &fitting
        fitting.status = sum_rows(job, &sums, traced.fits, &unused, <real*>fits.losses)
    else:
        sums.task, fitting.job, fitting.sums = gauss_newton_rows, job, &sums
        run_fits(&fitting, 0, traced.fits, <real*>fits.losses, sums.scratch)
    flush_subnormals(former)
    return fitting.status


cdef Status fit_traced(Job* job, void* fits) noexcept nogil:
    """Advances some `Fits`."""
    job.threads = threads_for(job, <double>job.problem.cost * job.problem.rows)
    cdef Status status = on_team(job, fit_on_team, fits)
    release(job)
    return status
