# Steps on sparse rows that touch only a batch's columns.
#
# A column that a batch lacks has no gradient but its penalty's. For several rules such an idle
# step is a linear map of the coefficient and its state, so it can wait until the column is next
# read, and many can be applied as one. Adagrad's under L2 is not linear, but has a series. A lazy
# rule skips the idle steps instead.

cdef enum:
    TOUCH_GROUP = 16
    LEAST_IDLE_STEPS = 256  # between two uses of a column, for `decay_idly` to beat plain steps

cdef struct Idle:  # the idle steps from some step number up to `until`
    double xx, xv, vx, vv  # (x, v) becomes (xx x + xv v, vx x + vv v), for the rule's one slot v
    double tx, tv          # the total of the iterates grows by tx x + tv v
    double l1              # Adagrad's x shrinks by this much over its denominator
    int64_t until

cdef struct Deferred:
    LinearPass rows
    real* scores
    bint catches_up  # false if idle steps change nothing
    double idle_decay  # unless 0, idle steps are those of `decay_idly`, and not maps
    int64_t now      # steps since the last flush
    uint32_t* reached  # the step number up to which each column is updated
    Idle* idle       # starting at each earlier step number
    int64_t* touched  # the columns of the batch
    Span packed       # their parameters, side by side
    Slots packed_slots
    real* l2_factors  # packed likewise; null if the penalty has none
    real* l1_factors


cdef bint idle_steps_compose(const Linear* linear, const Run* run) noexcept nogil:
    cdef const RuleTraits* traits = &run.rule.traits
    cdef bint decays = linear.problem.penalty.l2 or run.rule.weight_decay
    if run.low or (linear.problem.penalty.l1 and (run.state.total or not traits.idle_l1_adds_up)):
        return False
    return traits.idle_is_linear and (traits.decay_is_linear or not decays)


cdef bint decays_idly(const Linear* linear, const Run* run) noexcept nogil:
    """Whether the rule is Adagrad at one rate, with nothing but a decay on its idle columns."""
    cdef const Penalty* penalty = &linear.problem.penalty
    if not (rule_kernels(run.rule.kind).decay_idly and (penalty.l2 or run.rule.weight_decay)):
        return False
    if run.rule.lazy:
        return False
    if run.rates or run.rule.lr_decay or run.summed or run.low or run.state.total or penalty.l1:
        return False
    cdef int64_t used = run.partition.size * row_entries(&linear.matrix)
    return used * LEAST_IDLE_STEPS < linear.matrix.width


cdef void open_deferred(Job* job, Run* run) noexcept nogil:
    cdef const Linear* linear = <const Linear*>job.problem
    cdef int64_t width = linear.matrix.width, outputs = linear.targets.outputs
    cdef int64_t most_steps = flush_interval(linear) // linear.problem.cost + 1
    cdef Deferred* d = <Deferred*>reserve(job, sizeof(Deferred))
    cdef int i
    if not d:
        return
    open_linear_pass(&d.rows, linear)
    d.rows.x = <const real*>run.state.x
    d.rows.add = True  # each step leaves the gradient zero again
    d.catches_up = not run.rule.lazy or run.state.total != NULL
    if decays_idly(linear, run):
        d.idle_decay = linear.problem.penalty.l2 + run.rule.weight_decay
    d.scores = <real*>reserve(job, outputs * TILE * sizeof(real))
    d.reached = <uint32_t*>reserve(job, width * sizeof(uint32_t))
    d.idle = <Idle*>reserve(job, min(run.partition.batches, most_steps) * sizeof(Idle))
    d.touched = <int64_t*>reserve(job, (width + 1) * sizeof(int64_t))
    d.packed.x = reserve(job, width * sizeof(real))
    d.packed.gradient = reserve(job, width * sizeof(real))
    d.packed.slots, d.packed_slots = &d.packed_slots, run.state.slots
    for i in range(d.packed_slots.count):
        d.packed_slots.arrays[i] = reserve(job, width * d.packed_slots.itemsizes[i])
    if linear.problem.penalty.l2_factors:
        d.l2_factors = <real*>reserve(job, width * sizeof(real))
    if linear.problem.penalty.l1_factors:
        d.l1_factors = <real*>reserve(job, width * sizeof(real))
    job.workspace = d
    run.step, run.flush, run.flush_interval = deferred_step, flush_deferred, flush_interval(linear)


cdef Idle idle_step(const Run* run, const Coefficients* c, int64_t until) noexcept nogil:
    """Finds the map of one idle step by running the rule, in double, on two unit vectors."""
    cdef double x[2]
    cdef double v[2]
    cdef double zero[2]
    cdef Rule rule = run.rule
    cdef Slots slots
    cdef Tensor probe
    if rule.lazy:
        return Idle(1, 0, 0, 1, 1, 0, 0, until)
    x[0], x[1], v[0], v[1], zero[0], zero[1] = 1, 0, 0, 1, 0, 0
    rule.weight_decay = c.decay
    memset(&probe, 0, sizeof(Tensor))
    probe.rule, probe.steps = &rule, run.state.cursor.steps
    slots.count, slots.itemsizes[0], slots.arrays[0] = 1, sizeof(double), &v[0]
    probe.span = Span(&x[0], &zero[0], &slots, 0, 2)
    run.float64.update(&probe, Clipping(1, 1), 0, 2, NULL)
    return Idle(x[0], x[1], v[0], v[1], x[0], x[1], rule.lr * c.l1, until)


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
        b.until,
    )


cdef inline const Idle* idle_since(Deferred* d, int64_t step) noexcept nogil:
    """The map from a step until now. Lookups halve the chains, as in union-find."""
    cdef Idle* link
    while d.idle[step].until < d.now:
        link = &d.idle[step]
        while link.until < d.now:
            link[0] = chain(link, &d.idle[link.until])
            if link.until < d.now:
                link = &d.idle[link.until]
    return &d.idle[step]


cdef void catch_up_adagrad(const Deferred* d, const Run* run, int64_t column) noexcept nogil:
    cdef const Linear* linear = d.rows.linear
    cdef real* x = <real*>run.state.x
    cdef real* squares = <real*>run.state.slots.arrays[0]
    cdef double eps = greater(<real>run.rule.eps, root(TINY))
    cdef int64_t j = column, steps = d.now - d.reached[column]
    cdef AdagradCoef coef
    while j < linear.problem.penalty.count:
        if x[j]:
            coef = decay_idly(AdagradCoef(x[j], squares[j]), steps, run.rule.lr, d.idle_decay, eps)
            x[j], squares[j] = <real>coef.x, <real>coef.squares
        j += linear.matrix.width


cdef void catch_up(Deferred* d, const Run* run, int64_t column) noexcept nogil:
    if d.idle_decay:
        catch_up_adagrad(d, run, column)
        return
    cdef const Idle* idle = idle_since(d, d.reached[column])
    cdef const Linear* linear = d.rows.linear
    cdef real* x = <real*>run.state.x
    # A lazy rule comes here only for the total, and its idle steps leave every slot alone.
    cdef bint has_slot = run.state.slots.count and not run.rule.lazy
    cdef real* slot = <real*>run.state.slots.arrays[0] if has_slot else NULL
    cdef const real* factors = <const real*>linear.problem.penalty.l1_factors
    cdef double v
    cdef Coefficients c
    cdef int64_t j = column
    while j < linear.problem.penalty.count:
        v = slot[j] if slot else 0
        if run.state.total:
            run.state.total[j] += idle.tx * x[j] + idle.tv * v
        if slot:
            slot[j] = <real>(idle.vx * x[j] + idle.vv * v)
        x[j] = <real>(idle.xx * x[j] + idle.xv * v)
        if idle.l1:
            set_coefficients(&c, &run.rule, 1)
            c.lr = <real>(idle.l1 * factors[j] if factors else idle.l1)
            x[j] = shrink(x[j], adaptive_rate(&c, slot[j]))
        j += linear.matrix.width


cdef void flush_deferred(Job* job, Run* run) noexcept nogil:
    cdef Deferred* d = <Deferred*>job.workspace
    cdef int64_t column, width = d.rows.linear.matrix.width
    if d.catches_up:
        for column in range(width):
            if d.reached[column] < d.now:
                catch_up(d, run, column)
    memset(d.reached, 0, width * sizeof(uint32_t))
    d.now = 0


cdef inline int64_t touch_group(
    Deferred* d, const Run* run, int64_t position, int size, int64_t count
) noexcept nogil:
    """Touches `size` entries of one row, and returns the new count of columns.

    Where a column is listed depends on `reached` of those before it. A processor may hold each read
    until it knows where all earlier writes go, so the group's reads all come first.
    """
    cdef int64_t columns[TOUCH_GROUP]
    cdef uint32_t reached[TOUCH_GROUP]
    cdef uint32_t now = <uint32_t>d.now
    cdef int i
    for i in range(size):
        columns[i] = column_at(&d.rows.linear.matrix, position + i)
        reached[i] = d.reached[columns[i]]
    if d.catches_up:
        for i in range(size):
            if reached[i] < now:
                catch_up(d, run, columns[i])
    for i in range(size):
        d.reached[columns[i]] = now + 1
        d.touched[count] = columns[i]
        count += reached[i] <= now  # no branch: it could not be predicted
    return count


cdef int64_t touch_columns(Deferred* d, const Run* run, const Batch* batch) noexcept nogil:
    """Lists the batch's columns, each once, and brings them up to date."""
    cdef const Matrix* matrix = &d.rows.linear.matrix
    cdef int64_t i, row, position, end, count = 0
    for i in range(batch.count):
        row = batch.rows[i] if batch.rows else i
        position, end = row_start(matrix, row), row_start(matrix, row + 1)
        while position + TOUCH_GROUP <= end:
            count = touch_group(d, run, position, TOUCH_GROUP, count)
            position += TOUCH_GROUP
        count = touch_group(d, run, position, <int>(end - position), count)
    return count


cdef inline void exchange(
    const Deferred* d, char* packed, char* whole, int itemsize, bint packing
) noexcept nogil:
    """Copies the touched elements of an array to their packed places, or back."""
    cdef const int64_t* touched = d.touched
    cdef int64_t i
    for i in range(d.packed.size):
        if packing:
            memcpy(packed + i * itemsize, whole + touched[i] * itemsize, itemsize)
        else:
            memcpy(whole + touched[i] * itemsize, packed + i * itemsize, itemsize)


cdef inline void exchange_state(const Deferred* d, const Span* whole, bint packing) noexcept nogil:
    cdef char* packed
    cdef int i, itemsize
    exchange(d, <char*>d.packed.x, <char*>whole.x, sizeof(real), packing)
    for i in range(whole.slots.count):
        packed, itemsize = slot_bytes(&d.packed, i), whole.slots.itemsizes[i]
        if itemsize == sizeof(real):  # a constant size makes each copy one instruction
            exchange(d, packed, slot_bytes(whole, i), sizeof(real), packing)
        else:
            exchange(d, packed, slot_bytes(whole, i), itemsize, packing)


cdef inline void pack_factors(
    const Deferred* d, real* packed, const void* factors, int64_t first
) noexcept nogil:
    if factors:
        exchange(d, <char*>packed, <char*>factors_from(factors, first), sizeof(real), packing=True)


cdef void step_touched(Deferred* d, const Descent* descent, int64_t first) noexcept nogil:
    """Steps the touched coefficients of the output whose parameters begin at `first`."""
    cdef const Run* run = descent.run
    cdef Span all_outputs = Span(run.state.x, run.gradient, &run.state.slots, 0, descent.size)
    cdef Span whole = part_of(&all_outputs, first, 0)
    cdef int64_t i
    exchange(d, <char*>d.packed.gradient, <char*>whole.gradient, sizeof(real), packing=True)
    exchange_state(d, &whole, packing=True)
    pack_factors(d, d.l2_factors, descent.penalty.l2_factors, first)
    pack_factors(d, d.l1_factors, descent.penalty.l1_factors, first)
    apply_penalized_rule(descent, &d.packed, d.l2_factors, d.l1_factors)
    exchange_state(d, &whole, packing=False)
    for i in range(d.packed.size):
        (<real*>whole.gradient)[d.touched[i]] = 0
    if run.low or run.state.total:
        for i in range(d.packed.size):
            project_and_average(run, first + d.touched[i], first + d.touched[i] + 1)


cdef Status deferred_step(Job* job, Run* run, const Batch* batch, double* value) noexcept nogil:
    cdef const Linear* linear = <const Linear*>job.problem
    cdef Deferred* d = <Deferred*>job.workspace
    cdef real* gradient = <real*>run.gradient
    cdef int64_t k, boundary = job.problem.penalty.count
    cdef Descent descent
    plan_descent(&descent, job.problem, run, batch.count)
    d.packed.size = touch_columns(d, run, batch)
    d.rows.batch = batch
    value[0] = linear_rows(&d.rows, 0, batch.count, gradient, d.scores) / batch.count

    for k in range(linear.targets.outputs):
        step_touched(d, &descent, k * linear.matrix.width)
    descend_range(&descent, boundary, job.problem.size)
    memset(gradient + boundary, 0, (job.problem.size - boundary) * sizeof(real))

    if d.catches_up and not d.idle_decay:
        d.idle[d.now] = idle_step(run, &descent.penalized, d.now + 1)
    d.now += 1
    run.work += batch.count * job.problem.cost
    return OK
