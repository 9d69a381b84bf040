# Epochs of an optimizer on a problem.

cdef Partition partition_of(const Objective* objective) noexcept nogil:
    cdef int64_t rows = objective.problem.rows, size = objective.batch_size
    if size == 0 or size >= rows:
        return Partition(rows, 1, rows, 0, IN_ORDER, 0)
    cdef int64_t batches = rows // size if objective.drop_last else (rows - 1) // size + 1
    cdef Shuffle shuffle = BY_ROWS if objective.shuffle else IN_ORDER
    return Partition(rows, batches, size, 0, shuffle, objective.seed)


cdef gd_status check_run(
    const Optimizer* self, const Objective* objective, const void* x, int64_t epochs
) noexcept nogil:
    cdef const Kernels* kernels = objective.tables.chosen
    cdef const Problem* problem = objective.problem
    cdef double momentum = self.rule.momentum
    if kernels.itemsize == sizeof(float):
        momentum = <float>momentum
    if not allowed(COUNT, <double>epochs):
        return GD_BAD_VALUE
    if objective.drop_last and objective.batch_size > problem.rows:  # no row would be left
        return GD_BAD_VALUE
    if kernels.itemsize != weight_size(self) or problem.size != self.tensor.span.size:
        return GD_MISMATCH
    if self.step.clip_norm or self.state_bits:
        return GD_UNSUPPORTED
    if problem.penalty.l1 and (momentum == 1 or self.rule.traits.refuses_l1):
        return GD_UNSUPPORTED
    if is_linear(objective) and not targets_fit(objective):
        return GD_BAD_TARGET
    return check_finite(kernels, x, problem.size)


cdef void* reserve_run(const Optimizer* self, Run* run) noexcept nogil:
    """One block for the states to fall back on, and the order of the rows."""
    cdef int64_t rows = run.partition.rows if run.partition.size < run.partition.rows else 0
    cdef size_t stride = round_up(array_bytes(self), CACHE_LINE)
    cdef size_t state = stride + place_slots(self, &run.snapshots[0].slots, 0)
    cdef char* block = <char*>malloc(2 * state + rows * sizeof(int64_t))
    cdef int i
    if not block:
        return NULL
    for i in range(2):
        run.snapshots[i].x = block + i * state
        place_slots(self, &run.snapshots[i].slots, <uintptr_t>run.snapshots[i].x + stride)
    run.order = <int64_t*>(block + 2 * state) if rows else NULL
    return block


cdef struct Monitor:  # evaluates the whole objective, in memory that is reserved before any step
    Job job
    void* gradient  # a callback always writes one


cdef Monitor open_monitor(const Objective* objective, int threads) noexcept nogil:
    cdef Monitor monitor = Monitor(new_job(objective, resolve_threads(threads)), NULL)
    cdef const Problem* problem = objective.problem
    problem.open(&monitor.job, NULL)
    if problem.calls_user:
        monitor.gradient = reserve(&monitor.job, problem.size * objective.tables.chosen.itemsize)
    return monitor


cdef Status whole_loss(
    const Kernels* kernels, Monitor* monitor, const void* x, double* loss
) noexcept nogil:
    cdef const Problem* problem = monitor.job.problem
    cdef Batch every_row = Batch(NULL, problem.rows, problem.rows)
    cdef Status status = problem.evaluate(&monitor.job, x, &every_row, loss, monitor.gradient)
    loss[0] += kernels.penalty_value(&problem.penalty, x)
    return status


cdef gd_status run_monitored(const Objective* objective, Run* run, Monitor* monitor) noexcept nogil:
    """Divergence is judged by the whole objective, since one batch's loss may be far below it."""
    cdef const Kernels* kernels = objective.tables.chosen
    cdef Cursor* cursor = &run.state.cursor
    cdef double loss = NAN
    keep_to_bounds(objective, run.state.x)
    cdef Status status = whole_loss(kernels, monitor, run.state.x, &loss)
    if status != OK:
        return public_status(status)
    # No call ends diverged, so such a loss here means that x or the problem is another.
    if isfinite(loss) and (not isfinite(cursor.start) or kernels.diverged(cursor.start, loss)):
        cursor.start = loss

    cdef Job job = new_job(objective, monitor.job.threads)
    status = kernels.run_epochs(&job, run)
    if status == OK:  # the loop has seen each loss before its step, and none after the last
        status = whole_loss(kernels, monitor, run.state.x, &loss)
        if status == OK and kernels.diverged(cursor.start, loss):
            kernels.roll_back(objective.problem, run)
            status = DIVERGED
    return public_status(status)


cdef public gd_status gd_minimize(
    Optimizer* self, const Objective* objective, void* x, int64_t epochs, double* losses
) noexcept nogil:
    if not self or not objective or not x:
        return GD_NULL_POINTER
    cdef gd_status status = check_run(self, objective, x, epochs)
    if status != GD_OK or epochs == 0:
        return status

    cdef Run run
    cdef Cursor* cursor = &run.state.cursor
    memset(&run, 0, sizeof(Run))
    run.rule, run.partition = self.rule, partition_of(objective)
    run.weight_scale, run.threshold, run.float64 = 1, -1, &objective.tables.float64
    run.low, run.high = objective.low, objective.high
    run.state.x, run.state.slots = x, self.slots
    cursor.steps, cursor.epoch, cursor.start = self.tensor.steps, self.epochs, self.start
    cursor.scalars = self.tensor.scalars
    run.last_epoch, run.losses = self.epochs + epochs, losses

    cdef Monitor monitor = open_monitor(objective, self.step.threads)
    cdef void* block = reserve_run(self, &run)
    status = GD_NO_MEMORY
    if block and not monitor.job.out_of_memory:
        status = run_monitored(objective, &run, &monitor)
    free(block)
    release(&monitor.job)
    if status != GD_NO_MEMORY or cursor.steps != self.tensor.steps:
        self.tensor.steps, self.epochs, self.start = cursor.steps, cursor.epoch, cursor.start
        self.tensor.scalars = cursor.scalars
    return status
