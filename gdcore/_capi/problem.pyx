# A problem's handle: its settings, and what they make of the kernels' structs.

cdef struct Solving:  # what gd_solve reads; gd_minimize shares the threads and the progress
    double tol       # 0 for the default tests
    int64_t memory   # 0 for the solver's own choice
    int64_t max_steps
    int threads
    gd_progress progress
    void* data

cdef struct Objective "gd_problem":  # it owns every array but the user's X and y
    Problem* problem  # the start of one of the next three
    Network model     # a linear one has no `sizes`
    Traced traced
    Function function
    Matrix matrix    # `bind_model` hands these two on
    Targets targets  # a function has no y
    double lowest, highest  # of the targets
    bint whole              # they are all integers
    void* memory  # a network's sizes, a function's rows, or a sorted copy of a CSR matrix
    const double* exact_weights  # the block also holds those of the targets, in the element type
    double total_weight
    double dispersion            # 0 for the loss's own, or an estimate
    const void* low              # bounds, in one block: both or neither
    const void* high
    Solving solving
    int64_t batch_size, seed
    bint shuffle, drop_last
    int64_t revision  # counts the changes of settings, for gd_minimize to follow
    bint is_training  # a run is under way, and holds the size and the arrays' addresses
    Settings settings
    Tables tables


cdef inline bint is_linear(const Objective* self) noexcept nogil:
    return self.problem == &self.model.problem and not self.model.sizes


cdef inline bint is_network(const Objective* self) noexcept nogil:
    return self.model.sizes != NULL


cdef inline bint is_nonlinear(const Objective* self) noexcept nogil:
    return self.problem == &self.traced.problem


cdef LossInfo loss_info(const Objective* self) noexcept nogil:
    return self.tables.chosen.describe_loss(&self.targets.loss)


cdef inline bint estimates_dispersion(const Objective* self) noexcept nogil:
    return not self.dispersion and loss_info(self).dispersion == ESTIMATED_DISPERSION


cdef bint targets_fit(const Objective* self) noexcept nogil:
    cdef Support support = loss_info(self).support if self.targets.y else REAL_Y
    cdef int64_t last_class = max(self.targets.outputs - 1, 1)
    if support == CLASS_Y or support == BINARY_Y:
        return self.whole and self.lowest >= 0 and self.highest <= last_class
    if support == PROBABILITY_Y:
        return self.lowest >= 0 and self.highest <= 1
    if support == POSITIVE_Y:
        return self.lowest > 0
    return support == REAL_Y or self.lowest >= 0


cdef void give_targets(const Objective* self, Traced* traced) noexcept nogil:
    traced.problem.rows, traced.fits = self.matrix.rows, 1
    traced.loss, traced.outputs = self.targets.loss, self.targets.outputs
    traced.y = Column(self.targets.y, 1, 0, self.tables.chosen.itemsize == sizeof(float))
    traced.weights = Column(self.exact_weights, 1, 0, False)


cdef Traced in_float64(const Objective* self) noexcept nogil:
    """A nonlinear problem, for the solver and the covariance. Its callback keeps its own type."""
    cdef Traced traced = self.traced
    self.tables.float64.bind_traced(&traced.problem)
    return traced


cdef double parameter_count(const Network* model) noexcept nogil:
    """With every intercept, and as a double, which cannot overflow."""
    cdef double count = 0, inputs = <double>model.matrix.width
    for layer in range(1, model.depth):
        count += (inputs + 1) * model.sizes[layer]
        inputs = <double>model.sizes[layer]
    return count + (inputs + 1) * model.targets.outputs


cdef gd_status bind_model(Objective* self) noexcept nogil:
    """Brings the problem up to date with the settings and the arrays."""
    # A parameter may yet be set, and decide what y may be; so then y is checked only on use.
    if not loss_info(self).parameter and not targets_fit(self):
        return GD_BAD_TARGET
    self.model.matrix, self.model.targets = self.matrix, self.targets
    if not addressable(parameter_count(&self.model)):
        return GD_NO_MEMORY
    if is_nonlinear(self):
        give_targets(self, &self.traced)
        self.tables.chosen.bind_traced(self.problem)
    elif is_linear(self):
        self.tables.chosen.bind_linear(&self.model)
    elif is_network(self):
        (<int64_t*>self.model.sizes)[self.model.depth] = self.targets.outputs
        self.tables.chosen.bind_network(&self.model)
    return GD_OK


cdef public void gd_problem_free(Objective* self) noexcept nogil:
    if self:
        free(self.memory)
        free(<void*>self.exact_weights)
        free(<void*>self.targets.offset)
        free(<void*>self.model.problem.penalty.l2_factors)
        free(<void*>self.low)
        free(self)


cdef bint arrays_still_fit(const Objective* self, int64_t size, int64_t outputs) noexcept nogil:
    """The offsets, the penalty's weights and the bounds were copied for these former numbers."""
    if self.targets.outputs != outputs and (self.targets.offset or self.problem.penalty.l2_factors):
        return False
    return self.problem.size == size or not self.low


cdef public gd_status gd_problem_set(
    Objective* self, const char* name, double value
) noexcept nogil:
    if not self or not name:
        return GD_NULL_POINTER
    if self.is_training and (named(name, "intercept") or named(name, "n_classes")):
        return GD_BUSY
    cdef int64_t size = self.problem.size, outputs = self.targets.outputs
    cdef double former
    cdef gd_status status = get_setting(&self.settings, name, &former)
    status = status or set_setting(&self.settings, name, value)
    if status != GD_OK:
        return status
    status = bind_model(self)
    if status == GD_OK and not arrays_still_fit(self, size, outputs):
        status = GD_MISMATCH
    if status != GD_OK:
        set_setting(&self.settings, name, former)
        bind_model(self)
    self.revision += status == GD_OK
    return status


cdef public gd_status gd_problem_get(
    const Objective* self, const char* name, double* value
) noexcept nogil:
    if not self or not name or not value:
        return GD_NULL_POINTER
    return get_setting(&self.settings, name, value)


cdef Job new_job(const Objective* self, int threads) noexcept nogil:
    cdef Job job
    memset(&job, 0, sizeof(Job))
    job.problem, job.threads = self.problem, threads
    return job


cdef bint progress_stops(
    const Objective* self, const void* x, int64_t steps, double loss
) noexcept nogil:
    cdef gd_progress progress = self.solving.progress
    return progress != NULL and progress(x, self.problem.size, steps, loss, self.solving.data) != 0


cdef public gd_status gd_problem_evaluate(
    const Objective* self, const void* x, double* value, void* gradient
) noexcept nogil:
    if not self or not x or not value:
        return GD_NULL_POINTER
    if are_unfit(gradient, x, self.problem.size, self.tables.chosen.itemsize):
        return GD_BAD_ARRAY
    if not targets_fit(self):
        return GD_BAD_TARGET
    cdef Job job = new_job(self, self.solving.threads)
    job.most_rows = self.batch_size
    cdef Batch whole = Batch(NULL, self.problem.rows, self.problem.rows)
    cdef Evaluation evaluation = Evaluation(x, whole, 0, 0, gradient)
    cdef Status status = self.tables.chosen.evaluate(&job, &evaluation)
    if status == OK:
        value[0] = evaluation.value + evaluation.penalty
    return public_status(status)


cdef public gd_status gd_problem_start(const Objective* self, void* x) noexcept nogil:
    if not self or not x:
        return GD_NULL_POINTER
    if misaligned(x, self.tables.chosen.itemsize):
        return GD_BAD_ARRAY
    if is_network(self):
        self.tables.chosen.start_network(&self.model, self.seed, self.solving.threads, x)
    else:
        memset(x, 0, self.problem.size * self.tables.chosen.itemsize)
    return GD_OK
