# One step of an optimizer over its arrays, which may differ in element type.

cdef enum:
    # Of parameters. Adam takes about as long on these as the slower hosts take to start a thread
    # and wait for it: see `python -m benchmarks scaling`.
    LEAST_THREAD_BYTES = 1 << 16
    LEAST_SUM_SHARE = 4096  # parameters; the bits of a sum depend on it
    NORM_SHARES = 64
    WIDEST_VECTOR = 16  # parameters
    SHARES_A_THREAD = 8  # of the update, so that the others can take over from a late thread

cdef struct GradientPass:  # a pass over the gradients laid end to end, cut into equal shares
    const Step* step
    int64_t size, shares
    int phase
    Clipping clipping
    StepSums sums[NORM_SHARES]  # for the norm, the numerators are sums of squares


cdef void sweep_share(void* context, int64_t share) noexcept nogil:
    cdef GradientPass* sweep = <GradientPass*>context
    cdef int64_t first = part_start(sweep.size, share, sweep.shares, WIDEST_VECTOR)
    cdef int64_t last = part_start(sweep.size, share + 1, sweep.shares, WIDEST_VECTOR)
    cdef const Tensor* tensor = sweep.step.tensors
    cdef int64_t size, low, high
    while last > 0:
        size = gradient_size(tensor)
        low, high = max(first, 0), min(last, size)
        if low < high and sweep.phase == NORM_PHASE:
            sweep.sums[share].numerator += tensor.kernels.gradient_squares(
                tensor, low, high, sweep.step.unit
            )
        elif low < high and sweep.phase == UPDATE_PHASE:
            tensor.kernels.update(tensor, sweep.clipping, low, high, NULL)
        elif low < high and tensor.rule.traits.measures_first:
            tensor.kernels.update(tensor, sweep.clipping, low, high, &sweep.sums[share])
        first -= size
        last -= size
        tensor += 1


cdef StepSums measure_gradients(GradientPass* sweep, int phase, int threads) noexcept nogil:
    """Its shares do not depend on the threads, and so neither do the sums."""
    sweep.phase, sweep.shares = phase, min(<int64_t>NORM_SHARES, sweep.size // LEAST_SUM_SHARE + 1)
    memset(sweep.sums, 0, sweep.shares * sizeof(StepSums))
    parallel(sweep_share, sweep, sweep.shares, threads)
    return total_of(&sweep.sums[0], sweep.shares)


cdef inline void measure_norm(GradientPass* sweep, Step* step, int threads) noexcept nogil:
    step.unit = 1
    step.norm = sqrt(measure_gradients(sweep, NORM_PHASE, threads).numerator)
    # The squares may have overflowed or underflowed where the norm itself does not.
    if step.norm == INFINITY or (step.norm < 1e-140 and 0 < step.clip_norm < 1e-140):
        step.unit = 1e-170 if step.norm == INFINITY else 1e170
        step.norm = sqrt(measure_gradients(sweep, NORM_PHASE, threads).numerator)


cdef inline Clipping clipping_of(const Step* step) noexcept nogil:
    if not (step.clip_norm and step.norm > step.clip_norm * step.unit):
        return Clipping(1, 1)
    return Clipping(
        step.clip_norm * step.unit / step.norm,
        sqrt(step.clip_norm) * sqrt(step.unit) / sqrt(step.norm),
    )


cdef inline void advance_rules(const Step* step) noexcept nogil:
    cdef Tensor* tensor
    for i in range(step.count):
        tensor = &step.tensors[i]
        if tensor.span.gradient:
            begin_step(tensor)
        # What is measured over all the arrays holds for a skipped one too.
        if tensor.span.gradient or tensor.rule.traits.measures_first:
            advance_scalars(tensor.rule, tensor.steps + 1, &step.sums, &tensor.scalars[0])


cdef Status step_tensors(Step* step) noexcept nogil:
    cdef GradientPass sweep
    cdef const Tensor* tensor
    cdef int64_t i, total_bytes = 0
    cdef int former, threads = 1
    cdef bint measures_first = False, needs_norm = step.check_finite or step.clip_norm
    sweep.step, sweep.size = step, 0
    for i in range(step.count):
        tensor = &step.tensors[i]
        sweep.size += gradient_size(tensor)
        total_bytes += gradient_size(tensor) * tensor.kernels.itemsize
        measures_first |= tensor.rule.traits.measures_first
    if total_bytes >= 2 * LEAST_THREAD_BYTES:
        threads = resolve_threads(step.threads)

    if needs_norm and step.phases & NORM_PHASE:
        measure_norm(&sweep, step, threads)
    if needs_norm and not isfinite(step.norm):
        return NOT_FINITE
    sweep.clipping = clipping_of(step)
    for i in range(step.count if step.phases & START_PHASE else 0):
        tensor = &step.tensors[i]
        if tensor.span.gradient and tensor.steps == 0 and tensor.rule.traits.starts_slots:
            tensor.kernels.start(tensor)
    if step.phases & SUMS_PHASE:
        step.sums = StepSums(0, 0)
        if measures_first:
            step.sums = measure_gradients(&sweep, SUMS_PHASE, threads)
    if not step.phases & UPDATE_PHASE:
        return OK

    advance_rules(step)
    sweep.phase, sweep.shares = UPDATE_PHASE, 1
    if threads == 1:  # a small step would notice the cost of a phase
        former = flush_subnormals(1)
        sweep_share(&sweep, 0)
        flush_subnormals(former)
    else:
        sweep.shares = min(<int64_t>threads * SHARES_A_THREAD, total_bytes // LEAST_THREAD_BYTES)
        parallel(sweep_share, &sweep, sweep.shares, threads)
    for i in range(step.count):
        if step.tensors[i].span.gradient:
            step.tensors[i].steps += 1
    return OK
