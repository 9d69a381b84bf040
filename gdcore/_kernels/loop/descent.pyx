# One step of a run: the rule with the problem's penalties, then the bounds and the average.

cdef enum:
    # Parameters. The gradient is in one thread's cache, so others pay only at larger sizes than in
    # an optimizer's step. The bits of a measurement depend on it.
    LEAST_DESCENT_SHARE = 1 << 15

cdef struct Descent:
    const Run* run
    const Penalty* penalty
    Coefficients penalized, unpenalized
    real factored_l2  # multiplies L2's factors; without any, L2 is part of `penalized.decay`
    const void* l2_factors  # null once their part is in the gradient
    int64_t size, shares


cdef inline void plan_descent(
    Descent* descent, const Problem* problem, Run* run, int64_t rows
) noexcept nogil:
    """Works out the coefficients for a batch of `rows`. The step must follow."""
    cdef Cursor* cursor = &run.state.cursor
    cdef double factor = rows if run.summed else 1
    descent.run = run
    descent.size = problem.size
    descent.penalty = &problem.penalty
    descent.l2_factors = problem.penalty.l2_factors
    set_coefficients(&descent.unpenalized, &run.rule, cursor.steps + 1)
    descent.unpenalized.scalars = &cursor.scalars[0]
    descent.unpenalized.scale = <real>(factor * run.weight_scale)
    descent.penalized = descent.unpenalized
    if problem.penalty.l2_factors:
        descent.factored_l2 = <real>(factor * problem.penalty.l2)
    else:
        descent.penalized.decay = <real>(factor * problem.penalty.l2)
    descent.penalized.l1 = <real>(factor * problem.penalty.l1)
    add_weight_decay(&descent.penalized, &run.rule)
    if not run.rule.traits.measures_first:
        advance_scalars(&run.rule, cursor.steps + 1, NULL, &cursor.scalars[0])


cdef inline void project_and_average(const Run* run, int64_t first, int64_t last) noexcept nogil:
    cdef real* x = <real*>run.state.x
    cdef const real* low = <const real*>run.low
    cdef const real* high = <const real*>run.high
    cdef double* total = run.state.total
    cdef int64_t j
    if low:
        for j in range(first, last):
            x[j] = clamp(x[j], low[j], high[j])
    if total:
        for j in range(first, last):
            total[j] += x[j]


cdef inline const real* factors_from(const void* factors, int64_t first) noexcept nogil:
    return <const real*>factors + first if factors else NULL


cdef inline void apply_penalized_rule(
    const Descent* descent, const Span* span, const real* l2_factors, const real* l1_factors
) noexcept nogil:
    """The factors are those of the span's elements. L2's part is added to the span's gradient."""
    if not (l2_factors or l1_factors):
        apply_rule(&descent.penalized, span)
        return
    cdef Coefficients c = descent.penalized
    cdef const real* x = <const real*>span.x
    cdef real* gradient = <real*>span.gradient
    cdef real l2, scale = c.scale
    cdef int64_t j
    if l2_factors:
        l2, c.scale = descent.factored_l2, 1
        for j in range(span.size):
            gradient[j] = fma(l2 * l2_factors[j], x[j], scale * gradient[j])
    c.l1_factors = l1_factors
    apply_rule(&c, span)


cdef inline void apply_to_range(const Descent* descent, int64_t first, int64_t last) noexcept nogil:
    cdef const State* state = &descent.run.state
    cdef int64_t middle = max(first, min(last, descent.penalty.count))
    cdef Span part, whole = Span(state.x, descent.run.gradient, &state.slots, 0, descent.size)
    if first < middle:
        part = part_of(&whole, first, middle - first)
        apply_penalized_rule(
            descent, &part, factors_from(descent.l2_factors, first),
            factors_from(descent.penalty.l1_factors, first),
        )
    if middle < last:
        part = part_of(&whole, middle, last - middle)
        apply_rule(&descent.unpenalized, &part)


cdef void descend_range(const Descent* descent, int64_t first, int64_t last) noexcept nogil:
    """Steps parameters first to last by the run's gradient."""
    apply_to_range(descent, first, last)
    project_and_average(descent.run, first, last)


cdef void descend_share(void* context, int64_t share) noexcept nogil:
    cdef const Descent* descent = <const Descent*>context
    descend_range(
        descent,
        share_start(descent.size, share, descent.shares),
        share_start(descent.size, share + 1, descent.shares),
    )


cdef struct Measurement:  # its shares do not depend on the threads, and so neither do the sums
    const Descent* descent
    int64_t shares
    StepSums sums[NORM_SHARES]


cdef void measure_share(void* context, int64_t share) noexcept nogil:
    cdef Measurement* measurement = <Measurement*>context
    cdef Descent descent = measurement.descent[0]
    measurement.sums[share] = StepSums(0, 0)
    descent.penalized.sums = descent.unpenalized.sums = &measurement.sums[share]
    apply_to_range(
        &descent,
        share_start(descent.size, share, measurement.shares),
        share_start(descent.size, share + 1, measurement.shares),
    )


cdef void measure_descent(Descent* descent, Cursor* cursor, int threads) noexcept nogil:
    cdef Measurement measurement
    measurement.descent = descent
    measurement.shares = min(<int64_t>NORM_SHARES, descent.size // LEAST_DESCENT_SHARE + 1)
    parallel(measure_share, &measurement, measurement.shares, threads)
    cdef StepSums total = total_of(&measurement.sums[0], measurement.shares)
    advance_scalars(&descent.run.rule, cursor.steps + 1, &total, &cursor.scalars[0])
    if descent.l2_factors:  # measuring has scaled the gradient, and added their part
        descent.l2_factors, descent.penalized.scale = NULL, 1


cdef Status plain_step(Job* job, Run* run, const Batch* batch, double* value) noexcept nogil:
    cdef const Problem* problem = job.problem
    cdef Descent descent
    cdef Status status = problem.evaluate(job, run.state.x, batch, value, run.gradient)
    if status != OK:
        return status
    if run.threshold >= 0:
        if stationarity(problem, run, run.state.x, run.gradient, True) <= run.threshold:
            return CONVERGED
    plan_descent(&descent, problem, run, batch.count)
    if run.rule.traits.measures_first:
        measure_descent(&descent, &run.state.cursor, job.threads)
    descent.shares = max(1, min(<int64_t>job.threads, problem.size // LEAST_DESCENT_SHARE))
    # `parallel` also flushes subnormals, which the loop leaves alone around the user's code.
    if descent.shares > 1 or problem.calls_user:
        parallel(descend_share, &descent, descent.shares, job.threads)
    else:
        descend_range(&descent, 0, problem.size)
    run.work += batch.count * problem.cost + problem.size
    return OK
