# Epochs of an optimizer on a problem. The user's callbacks may change the settings of both.

cdef struct Training:  # one call of gd_minimize
    Optimizer* optimizer
    const Objective* objective
    Run run
    int64_t revision   # of the objective, that the run was set up for
    gd_status refusal  # with which a hook has stopped the run


cdef Partition partition_of(const Objective* objective) noexcept nogil:
    cdef int64_t rows = objective.problem.rows, size = objective.batch_size
    if size == 0 or size >= rows:
        return Partition(rows, 1, rows, 0, IN_ORDER, 0)
    cdef int64_t batches = rows // size if objective.drop_last else (rows - 1) // size + 1
    cdef Shuffle shuffle = BY_ROWS if objective.shuffle else IN_ORDER
    return Partition(rows, batches, size, 0, shuffle, objective.seed)


cdef uint32_t digest_of(const Partition* partition) noexcept nogil:
    cdef uint64_t digest = 0
    cdef int64_t field
    cdef int64_t[5] fields = [
        partition.rows, partition.batches, partition.size, partition.shuffle, partition.seed
    ]
    for field in fields:
        digest = (digest + field) * 0x9E3779B97F4A7C15ULL
    return digest >> 32


cdef gd_status check_settings(const Optimizer* self, const Objective* objective) noexcept nogil:
    cdef const Problem* problem = objective.problem
    cdef int itemsize = objective.tables.chosen.itemsize
    cdef double momentum = self.rule.momentum
    if itemsize == sizeof(float):
        momentum = <float>momentum
    if objective.drop_last and objective.batch_size > problem.rows:  # no row would be left
        return GD_BAD_VALUE
    if itemsize != weight_size(self) or problem.size != self.tensor.span.size:
        return GD_MISMATCH
    if self.state_bits or (objective.low and self.rule.traits.refuses_bounds):
        return GD_UNSUPPORTED
    if problem.penalty.l1 and (momentum == 1 or self.rule.traits.refuses_l1):
        return GD_UNSUPPORTED
    return GD_BAD_TARGET if not targets_fit(objective) else GD_OK


cdef inline void record(Optimizer* self, const Run* run) noexcept nogil:
    """Field by field: a wide copy would wait for the loop's last narrow writes."""
    cdef const Cursor* cursor = &run.state.cursor
    self.cursor.epoch, self.cursor.start = cursor.epoch, cursor.start
    self.cursor.loss_sum, self.cursor.penalty = cursor.loss_sum, cursor.penalty
    self.cursor.batch, self.tensor.steps = cursor.batch, cursor.steps
    memcpy(self.tensor.scalars, cursor.scalars, sizeof(cursor.scalars))


cdef gd_status take_rule(Training* training) noexcept nogil:
    """The optimizer's settings that an open run can follow."""
    cdef Optimizer* self = training.optimizer
    training.run.rule, training.run.clip_norm = self.rule, self.step.clip_norm
    self.change = UNCHANGED
    return check_settings(self, training.objective)


cdef Status steer(void* owner, Run* run) noexcept nogil:
    """Gives the next step its settings, or stops the run so that it can be set up anew."""
    cdef Training* training = <Training*>owner
    cdef Optimizer* self = training.optimizer
    cdef double rate = run.rule.lr
    cdef bint has_pending_steps = run.flush != NULL and run.work > 0
    record(self, run)
    self.is_unsettled = run.flush != NULL or run.publish != NULL
    if self.change == RESHAPED or training.revision != training.objective.revision:
        if not has_pending_steps:
            return STOPPED
    if self.schedule:
        training.refusal = scheduled_rate(self, &rate)
    if self.change == TUNED and training.refusal == GD_OK:
        training.refusal = take_rule(training)
    if self.schedule and run.rate_varies:
        run.rule.lr = rate
    return OK if training.refusal == GD_OK else STOPPED


cdef Status report(void* owner, Run* run, double loss) noexcept nogil:
    cdef Training* training = <Training*>owner
    cdef Optimizer* self = training.optimizer
    record(self, run)
    self.is_unsettled = False
    if progress_stops(training.objective, run.state.x, self.tensor.steps, loss):
        training.refusal = GD_INTERRUPTED
        return STOPPED
    return OK


cdef void place_cursor(Training* training) noexcept nogil:
    """An epoch that was cut short goes on, unless its rows are now divided in another way."""
    cdef Optimizer* self = training.optimizer
    cdef Run* run = &training.run
    cdef Cursor* cursor = &run.state.cursor
    cdef uint32_t digest = digest_of(&run.partition)
    cursor[0] = self.cursor
    cursor.steps, cursor.scalars = self.tensor.steps, self.tensor.scalars
    if digest != self.partition or cursor.batch > run.partition.batches:
        cursor.batch, cursor.loss_sum, run.snapshot_count = 0, 0, 0
    cursor.seen = run.kernels.batch_start(&run.partition, cursor.batch)
    self.partition = digest


cdef gd_status run_until_change(Training* training) noexcept nogil:
    """Sets the run up for the present settings. It may return GD_OK before its last epoch."""
    cdef Optimizer* self = training.optimizer
    cdef const Objective* objective = training.objective
    cdef Run* run = &training.run
    cdef gd_status refusal = take_rule(training)
    if refusal != GD_OK:
        return refusal
    cdef Job job = new_job(objective, max(
        resolve_threads(self.step.threads), resolve_threads(objective.solving.threads)
    ))
    run.partition = partition_of(objective)
    run.check_finite = self.step.check_finite or self.step.clip_norm != 0
    run.rate_varies = self.schedule != NULL
    run.steer, run.report = NULL, NULL
    if objective.solving.progress:
        run.report = report
    if run.rate_varies or run.report or objective.problem.calls_user:
        run.steer = steer
    training.revision = objective.revision
    place_cursor(training)
    record(self, run)
    cdef int64_t steps = self.tensor.steps
    cdef Status status = run.kernels.run_epochs(&job, run)
    if status == NO_MEMORY and run.state.cursor.steps != steps:
        # Only the pass that looks into a doubtful loss allocates so late. The next call would take
        # this x for a sound start.
        run.kernels.roll_back(job.problem, run)
    record(self, run)
    return public_status(status) or training.refusal


cdef void* reserve_copies(const Optimizer* self, Run* run) noexcept nogil:
    """One block for x as it was given, for the first x, and for the states to fall back on."""
    cdef size_t stride = round_up(array_bytes(self), CACHE_LINE)
    cdef size_t state = stride + place_slots(self, &run.snapshots[0].slots, 0)
    cdef size_t first = stride if run.low else 0  # only bounds make the two differ
    cdef char* block = <char*>malloc(first + stride + 2 * state)
    if not block:
        return NULL
    run.first_x = block + first
    for i in range(2):
        run.snapshots[i].x = block + first + stride + i * state
        place_slots(self, &run.snapshots[i].slots, <uintptr_t>run.snapshots[i].x + stride)
    return block


cdef public gd_status gd_minimize(
    Optimizer* self, const Objective* objective, void* x, int64_t epochs, double* losses
) noexcept nogil:
    if not self or not objective or not x:
        return GD_NULL_POINTER
    if self.is_training:
        return GD_BUSY
    cdef gd_status status = check_settings(self, objective)
    if not allowed(COUNT, <double>epochs):
        return GD_BAD_VALUE
    status = status or check_finite(objective.tables.chosen, x, objective.problem.size)
    if status != GD_OK or epochs == 0:
        return status

    cdef Training training
    cdef Run* run = &training.run
    memset(&training, 0, sizeof(Training))
    training.optimizer, training.objective, run.owner = self, objective, &training
    run.kernels, run.float64 = objective.tables.chosen, &objective.tables.float64
    run.weight_scale, run.threshold, run.checks_last_step = 1, -1, True
    run.low, run.high = objective.low, objective.high
    run.state.x, run.state.slots = x, self.slots
    run.last_epoch = self.cursor.epoch + epochs
    cdef void* given_x = reserve_copies(self, run)
    if not given_x:
        return GD_NO_MEMORY
    memcpy(given_x, x, array_bytes(self))
    if run.low:
        keep_to_bounds(objective, x)
        memcpy(<void*>run.first_x, x, array_bytes(self))

    cdef Cursor given = self.cursor
    cdef uint32_t partition = self.partition
    cdef int64_t steps = self.tensor.steps
    cdef bint was_training = objective.is_training  # as when another run's callback calls this
    self.is_training = (<Objective*>objective).is_training = True
    while status == GD_OK and self.cursor.epoch < run.last_epoch:
        run.losses = losses + epochs - (run.last_epoch - self.cursor.epoch) if losses else NULL
        status = run_until_change(&training)
    self.is_training = self.is_unsettled = False
    (<Objective*>objective).is_training = was_training
    if status != GD_DIVERGED and self.tensor.steps == steps and self.cursor.epoch == given.epoch:
        memcpy(x, given_x, array_bytes(self))  # it has failed before its first step
        self.cursor, self.partition = given, partition
    free(given_x)
    return status
