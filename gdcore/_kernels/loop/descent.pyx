# One step of a run: the rule with the problem's penalties, then the bounds and the average.

cdef enum:
    # Parameters that repay a thread: of a standing team, and in a region of their own. The bits of
    # a measurement depend on the second.
    LEAST_DESCENT_PART = 1 << 10
    LEAST_DESCENT_SHARE = 1 << 15

cdef struct Parameters:  # arrays with an element for each; all but the first three may be null
    int64_t size
    int64_t penalized  # the leading ones, which the penalty covers
    real* x
    real* gradient
    const Slots* slots
    double* total
    const real* low
    const real* high
    const real* l2_factors
    const real* l1_factors

cdef struct Descent:  # the coefficients of one step
    Coefficients penalized, unpenalized
    real factored_l2  # multiplies L2's factors; without any, L2 is part of `penalized.decay`
    bint factors_applied  # their part is in the gradient already


cdef inline Parameters parameters_of(const Problem* problem, const Run* run) noexcept nogil:
    return Parameters(
        problem.size, problem.penalty.count, <real*>run.state.x, <real*>run.gradient,
        &run.state.slots, run.state.total, <const real*>run.low, <const real*>run.high,
        <const real*>problem.penalty.l2_factors, <const real*>problem.penalty.l1_factors,
    )


cdef inline bint needs_whole_gradient(const Run* run) noexcept nogil:
    """Whether a test or the rule must see all of a step's gradient before anything moves."""
    return run.threshold >= 0 or run.clip_norm or run.rule.traits.measures_first


cdef inline double step_factor(const Run* run, int64_t rows) noexcept nogil:
    """The multiple of the objective that a step on a batch of `rows` descends."""
    return (rows if run.summed else 1) * run.clipping.scale


cdef inline void plan_descent(
    Descent* descent, const Problem* problem, Run* run, int64_t rows
) noexcept nogil:
    """Works out the coefficients for a batch of `rows`. The step must follow."""
    cdef Cursor* cursor = &run.state.cursor
    cdef double factor = step_factor(run, rows)
    set_coefficients(&descent.unpenalized, &run.rule, cursor.steps + 1)
    descent.unpenalized.scalars = &cursor.scalars[0]
    descent.unpenalized.scale = <real>(factor * run.weight_scale)
    descent.penalized = descent.unpenalized
    descent.factors_applied = False
    if problem.penalty.l2_factors:
        descent.factored_l2 = <real>(factor * problem.penalty.l2)
    else:
        descent.penalized.decay = <real>(factor * problem.penalty.l2)
    descent.penalized.l1 = <real>(factor * problem.penalty.l1)
    add_weight_decay(&descent.penalized, &run.rule)
    if not run.rule.traits.measures_first:
        advance_scalars(&run.rule, cursor.steps + 1, NULL, &cursor.scalars[0])


cdef inline void apply_penalized_rule(
    const Descent* descent, const Parameters* p, const Span* span
) noexcept nogil:
    """The part of L2's factors is added to the span's gradient."""
    if not (p.l2_factors or p.l1_factors):
        apply_rule(&descent.penalized, span)
        return
    cdef Coefficients c = descent.penalized
    cdef const real* x = <const real*>span.x
    cdef const real* factors = p.l2_factors
    cdef real* gradient = <real*>span.gradient
    cdef real l2 = descent.factored_l2, scale = c.scale
    if factors:
        c.scale, factors = 1, factors + span.start
        for j in range(0 if descent.factors_applied else span.size):
            gradient[j] = fma(l2 * factors[j], x[j], scale * gradient[j])
    if p.l1_factors:
        c.l1_factors = p.l1_factors + span.start
    apply_rule(&c, span)


cdef void descend(
    const Descent* descent, const Parameters* p, int64_t first, int64_t last, real* gradient
) noexcept nogil:
    """Steps parameters first to last, by a gradient that begins with the first one's."""
    cdef int64_t j, middle = max(first, min(last, p.penalized))
    cdef Span span
    if first < middle:
        span = Span(p.x + first, gradient, p.slots, first, middle - first)
        apply_penalized_rule(descent, p, &span)
    if middle < last:
        span = Span(p.x + middle, gradient + middle - first, p.slots, middle, last - middle)
        apply_rule(&descent.unpenalized, &span)
    if descent.penalized.sums:  # the rule has only measured the step
        return
    if p.low:
        for j in range(first, last):
            p.x[j] = clamp(p.x[j], p.low[j], p.high[j])
    if p.total:
        for j in range(first, last):
            p.total[j] += p.x[j]


cdef inline void descend_intercepts(const Descent* descent, const Parameters* p) noexcept nogil:
    descend(descent, p, p.penalized, p.size, p.gradient + p.penalized)


cdef struct WholeDescent:  # of all the parameters, by their gradient
    Descent descent
    Parameters parameters
    int64_t shares
    StepSums* sums  # for each share, while the rule measures


cdef void descend_share(void* context, int64_t share) noexcept nogil:
    cdef const WholeDescent* whole = <const WholeDescent*>context
    cdef const Parameters* p = &whole.parameters
    cdef int64_t first = part_start(p.size, share, whole.shares, LINE_REALS)
    cdef int64_t last = part_start(p.size, share + 1, whole.shares, LINE_REALS)
    descend(&whole.descent, p, first, last, p.gradient + first)


cdef void measure_share(void* context, int64_t share) noexcept nogil:
    cdef WholeDescent whole = (<const WholeDescent*>context)[0]
    whole.sums[share] = StepSums(0, 0)
    whole.descent.penalized.sums = whole.descent.unpenalized.sums = &whole.sums[share]
    descend_share(&whole, share)


cdef void measure_descent(WholeDescent* whole, Run* run, int threads) noexcept nogil:
    """Its shares do not depend on the threads, and so neither do the sums."""
    cdef Cursor* cursor = &run.state.cursor
    cdef StepSums sums[NORM_SHARES]
    whole.sums = &sums[0]
    whole.shares = min(<int64_t>NORM_SHARES, whole.parameters.size // LEAST_DESCENT_SHARE + 1)
    parallel(measure_share, whole, whole.shares, threads)
    cdef StepSums total = total_of(&sums[0], whole.shares)
    advance_scalars(&run.rule, cursor.steps + 1, &total, &cursor.scalars[0])
    whole.descent.factors_applied = True


cdef Status plain_step(Job* job, Run* run, const Batch* batch, double* value) noexcept nogil:
    cdef const Problem* problem = job.problem
    cdef WholeDescent whole
    cdef Status status = problem.evaluate(job, run.state.x, batch, value, run.gradient)
    if status != OK:
        return status
    if run.threshold >= 0:
        if stationarity(problem, run, run.state.x, run.gradient, True) <= run.threshold:
            return CONVERGED
    if run.clip_norm or run.check_finite:
        status = clip_gradient(job, run, batch.count) if isfinite(value[0]) else DIVERGED
        if status != OK:
            return status
    plan_descent(&whole.descent, problem, run, batch.count)
    whole.parameters = parameters_of(problem, run)
    if run.rule.traits.measures_first:
        measure_descent(&whole, run, job.threads)
    if problem.calls_user:  # `parallel` flushes subnormals, which the loop then leaves alone
        whole.shares = part_count(problem.size // LEAST_DESCENT_SHARE, job.threads)
        parallel(descend_share, &whole, whole.shares, job.threads)
    else:
        whole.shares = part_count(problem.size // LEAST_DESCENT_PART, job.threads)
        each_part(descend_share, &whole, whole.shares)
    run.work += batch.count * problem.cost + problem.size
    return OK
