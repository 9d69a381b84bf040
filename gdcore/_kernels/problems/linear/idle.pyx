# The steps of a column that batches lack, and that has no gradient but its penalty's.
#
# For several rules such an idle step is a linear map of the coefficient and its state, so it can
# wait until the column is next read, and many can be applied as one. Adagrad's under L2 is not
# linear, but has a series. A lazy rule skips the idle steps instead.

cdef enum:
    LEAST_IDLE_STEPS = 256  # between two uses of a column, for `decay_idly` to beat plain steps

cdef struct Idle:  # some consecutive idle steps
    double xx, xv, vx, vv  # (x, v) becomes (xx x + xv v, vx x + vv v), for the rule's one slot v
    double tx, tv          # the total of the iterates grows by tx x + tv v
    double l1              # Adagrad's x shrinks by this much over its denominator

# The steps since a flush, in blocks. Three maps lead from any step to the present: to the end of
# its block, on to the present block, and through that. A lookup writes nothing, so threads can
# share it.
cdef struct IdleSteps:  # it has no maps if idle steps change nothing, or have a `decay`
    int64_t now
    double decay  # for the rule's `decay_idly`; 0 if it needs none
    int shift     # step s is in block s >> shift
    Idle* steps   # from each step to the end of its block, or to the present
    Idle* blocks  # from the start of each block to that of the present one

cdef struct IdleState:  # of one coefficient
    double x, v, total, l1


cdef inline bint can_defer(const Problem* problem, const Run* run) noexcept nogil:
    """Whether the coefficients all decay alike, and no test or norm needs the idle ones."""
    cdef const Penalty* penalty = &problem.penalty
    return not penalty.l2_factors and run.threshold < 0 and not (run.clip_norm and penalty.l2)


cdef inline int64_t flush_interval(const Linear* linear) noexcept nogil:
    """Work between two flushes: enough that their passes over x cost little, and little enough
    that an interrupt, which must wait for one, is prompt."""
    return max(<int64_t>1 << 21, 2 * linear.problem.size)


cdef bint idle_steps_compose(const Problem* problem, const Run* run) noexcept nogil:
    cdef const RuleTraits* traits = &run.rule.traits
    cdef bint decays = problem.penalty.l2 or run.rule.weight_decay
    if run.low or (problem.penalty.l1 and (run.state.total or not traits.idle_l1_adds_up)):
        return False
    return traits.idle_is_linear and (traits.decay_is_linear or not decays)


cdef bint decays_idly(
    const Problem* problem, const Run* run, int64_t used, int64_t columns
) noexcept nogil:
    """Whether the rule is Adagrad at one rate, with nothing but a decay on its idle columns, and
    a batch uses few enough of them."""
    cdef const Penalty* penalty = &problem.penalty
    if not (rule_kernels(run.rule.kind).decay_idly and (penalty.l2 or run.rule.weight_decay)):
        return False
    if run.rule.lazy or run.rate_varies or run.rule.lr_decay or used * LEAST_IDLE_STEPS >= columns:
        return False
    return not (run.summed or run.low or run.state.total or penalty.l1)


cdef Idle idle_step(const Run* run, const Coefficients* c) noexcept nogil:
    """Finds the map of one idle step by running the rule, in double, on two unit vectors."""
    cdef double x[2]
    cdef double v[2]
    cdef double zero[2]
    cdef Rule rule = run.rule
    cdef Slots slots
    cdef Tensor probe
    if rule.lazy:
        return Idle(1, 0, 0, 1, 1, 0, 0)
    x[0], x[1], v[0], v[1], zero[0], zero[1] = 1, 0, 0, 1, 0, 0
    rule.weight_decay = c.decay
    memset(&probe, 0, sizeof(Tensor))
    probe.rule, probe.steps = &rule, run.state.cursor.steps
    slots.count, slots.arrays[0] = 1, &v[0]
    probe.span = Span(&x[0], &zero[0], &slots, 0, 2)
    run.float64.update(&probe, Clipping(1, 1), 0, 2, NULL)
    return Idle(x[0], x[1], v[0], v[1], x[0], x[1], rule.lr * c.l1)


cdef inline Idle chain(const Idle* a, const Idle* b) noexcept nogil:
    """a, and then b."""
    return Idle(
        b.xx * a.xx + b.xv * a.vx,
        b.xx * a.xv + b.xv * a.vv,
        b.vx * a.xx + b.vv * a.vx,
        b.vx * a.xv + b.vv * a.vv,
        a.tx + b.tx * a.xx + b.tv * a.vx,
        a.tv + b.tx * a.xv + b.tv * a.vv,
        a.l1 + b.l1,
    )


cdef void restart_idle(IdleSteps* idle) noexcept nogil:
    idle.now = 0
    if idle.steps:
        idle.steps[0] = idle.blocks[0] = Idle(1, 0, 0, 1, 0, 0, 0)


cdef void open_idle(Job* job, IdleSteps* idle, const Run* run, bint decays) noexcept nogil:
    """For a run that has its `flush_interval`. Blocks of about the cube root of the steps between
    two flushes make `append_idle` cheapest."""
    cdef int64_t step_work = run.partition.size * job.problem.cost
    cdef int64_t most_steps = min(run.partition.batches, run.flush_interval // step_work + 2)
    if decays:
        idle.decay = job.problem.penalty.l2 + run.rule.weight_decay
        return
    while <int64_t>2 << 3 * idle.shift < most_steps:
        idle.shift += 1
    idle.blocks = <Idle*>reserve_uncleared(job, ((most_steps >> idle.shift) + 1) * sizeof(Idle))
    if idle.blocks:
        idle.steps = <Idle*>reserve_uncleared(job, (most_steps + 1) * sizeof(Idle))
    restart_idle(idle)


cdef void append_idle(IdleSteps* idle, Idle latest) noexcept nogil:
    cdef int64_t i, block = idle.now >> idle.shift, start = block << idle.shift
    idle.now += 1
    for i in range(start, idle.now):
        idle.steps[i] = chain(&idle.steps[i], &latest)
    idle.steps[idle.now] = Idle(1, 0, 0, 1, 0, 0, 0)
    if idle.now >> idle.shift > block:
        for i in range(block + 1):
            idle.blocks[i] = chain(&idle.blocks[i], &idle.steps[start])
        idle.blocks[block + 1] = idle.steps[idle.now]


cdef void advance_idle(IdleSteps* idle, const Run* run, const Coefficients* c) noexcept nogil:
    """Counts the step just taken, and adds its map if maps are kept."""
    if idle.steps:
        append_idle(idle, idle_step(run, c))
    else:
        idle.now += 1


cdef inline IdleState after(const Idle* idle, IdleState s) noexcept nogil:
    return IdleState(
        idle.xx * s.x + idle.xv * s.v,
        idle.vx * s.x + idle.vv * s.v,
        s.total + idle.tx * s.x + idle.tv * s.v,
        s.l1 + idle.l1,
    )


cdef inline IdleState apply_idle(
    const IdleSteps* idle, int64_t since, real* x, real* slot
) noexcept nogil:
    """Applies the maps from step `since` to the present."""
    cdef int64_t block = since >> idle.shift, present = idle.now >> idle.shift
    cdef int64_t rest = max(present << idle.shift, idle.now * (block == present))
    cdef IdleState s = after(&idle.steps[since], IdleState(x[0], slot[0], 0, 0))
    s = after(&idle.steps[rest], after(&idle.blocks[min(block + 1, present)], s))
    x[0], slot[0] = <real>s.x, <real>s.v
    return s


cdef inline void take_idle_steps(
    const IdleSteps* idle, int64_t since, const Rule* rule, const Layout* layout, int64_t column,
    int64_t output,
) noexcept nogil:
    """Brings a coefficient from step `since` to the present."""
    cdef real* x = real_at(layout, X_ARRAY, column, output)
    cdef real unused = 0
    # A lazy rule comes here only for the total, and its idle steps leave every slot alone.
    cdef bint has_slot = start_of(layout, 0) != NULL and not rule.lazy
    cdef real* slot = real_at(layout, 0, column, output) if has_slot else &unused
    cdef AdagradCoef coef = AdagradCoef(x[0], slot[0])
    cdef Coefficients c
    if idle.decay:
        if coef.x:
            coef = rule_kernels(rule.kind).decay_idly(
                coef, idle.now - since, rule.lr, idle.decay, greater(<real>rule.eps, root(TINY))
            )
            x[0], slot[0] = <real>coef.x, <real>coef.squares
        return
    cdef IdleState s = apply_idle(idle, since, x, slot)
    if start_of(layout, TOTAL_ARRAY):
        (<double*>real_at(layout, TOTAL_ARRAY, column, output))[0] += s.total
    if s.l1:
        if start_of(layout, L1_ARRAY):
            s.l1 *= real_at(layout, L1_ARRAY, column, output)[0]
        set_coefficients(&c, rule, 1)
        c.lr = <real>s.l1
        x[0] = shrink(x[0], adaptive_rate(&c, slot[0]))
