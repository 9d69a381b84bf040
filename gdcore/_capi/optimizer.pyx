cdef enum:
    NAME_LENGTH = 16

cdef struct Optimizer "gd_optimizer":
    Step step
    Tensor tensor
    Rule rule
    int64_t epochs
    double start  # the loss that `gd_minimize` judges divergence by
    void* memory  # holds the slots
    char name[NAME_LENGTH]
    Settings settings
    Tables tables


cdef void offer_rule(Settings* settings, Rule* rule, const char* name) noexcept nogil:
    """The tests hold these defaults and ranges to those of the Python rules."""
    cdef bint rmsprop = named(name, "rmsprop"), adagrad = named(name, "adagrad")
    cdef bint adamw = named(name, "adamw"), nesterov = named(name, "nesterov")
    cdef bint adam = adamw or named(name, "adam")
    offer(settings, "lr", &rule.lr, NONNEGATIVE, 1e-2 if rmsprop or adagrad else 1e-3)
    offer(settings, "weight_decay", &rule.weight_decay, NONNEGATIVE, 1e-2 if adamw else 0)
    if nesterov or named(name, "momentum"):
        offer(settings, "momentum", &rule.momentum, UP_TO_ONE, 0.9)
        offer(settings, "lr_in_velocity", &rule.lr_in_velocity, FLAG, False)
    if nesterov:
        offer(settings, "next_momentum", &rule.next_momentum, UP_TO_ONE, rule.momentum)
    if rmsprop:
        offer(settings, "beta", &rule.beta2, BELOW_ONE, 0.99)
    if adam:
        offer(settings, "beta1", &rule.beta1, BELOW_ONE, 0.9)
        offer(settings, "beta2", &rule.beta2, BELOW_ONE, 0.999)
    if rmsprop or adam:
        offer(settings, "eps", &rule.eps, NONNEGATIVE, 1e-8)
        offer(settings, "eps_in_sqrt", &rule.eps_in_sqrt, FLAG, False)
    if adagrad:
        offer(settings, "eps", &rule.eps, NONNEGATIVE, 1e-10)


cdef inline size_t array_bytes(const Optimizer* self) noexcept nogil:
    return <size_t>self.tensor.span.size * self.tensor.kernels.itemsize


cdef bint allocate_slots(Optimizer* self) noexcept nogil:
    """A loop over arrays that begin at the same place in a page is slow, so large ones do not."""
    cdef size_t period = PAGE if array_bytes(self) >= PAGE else CACHE_LINE
    cdef size_t stride = round_up(array_bytes(self), period) + STAGGER % period
    self.memory = malloc(self.rule.slots * stride + 2 * period)
    if not self.memory:
        return False
    cdef char* first = <char*>round_up(<uintptr_t>self.memory, period) + STAGGER % period
    self.tensor.span.first = first if self.rule.slots > 0 else NULL
    self.tensor.span.second = first + stride if self.rule.slots > 1 else NULL
    return True


cdef gd_status open_optimizer(
    Optimizer* self, const char* name, gd_dtype dtype, int64_t size
) noexcept nogil:
    cdef gd_status status = load_tables(&self.tables, dtype)
    if status != GD_OK:
        return status
    if not self.tables.chosen.find_rule(name, &self.rule):
        return GD_UNKNOWN_NAME
    if size < 0:
        return GD_BAD_VALUE
    if not addressable(<double>size):
        return GD_NO_MEMORY
    strncpy(self.name, name, NAME_LENGTH - 1)
    self.step.tensors, self.step.count = &self.tensor, 1
    self.tensor.kernels, self.tensor.rule = self.tables.chosen, &self.rule

    offer_rule(&self.settings, &self.rule, name)
    offer(&self.settings, "clip_norm", &self.step.clip_norm, NONNEGATIVE, 0)
    offer(&self.settings, "check_finite", &self.step.check_finite, FLAG, False)
    offer(&self.settings, "threads", &self.step.threads, THREADS, 1)
    offer(&self.settings, "size", &self.tensor.span.size, READ_ONLY, <double>size)
    offer(&self.settings, "steps", &self.tensor.steps, READ_ONLY, 0)
    offer(&self.settings, "epochs", &self.epochs, READ_ONLY, 0)

    if not allocate_slots(self):
        return GD_NO_MEMORY
    return gd_optimizer_reset(self)  # which also spares the first step its page faults


cdef public gd_status gd_optimizer_new(
    const char* rule, gd_dtype dtype, int64_t size, Optimizer** out
) noexcept nogil:
    if not rule or not out:
        return GD_NULL_POINTER
    cdef Optimizer* self = <Optimizer*>calloc(1, sizeof(Optimizer))
    cdef gd_status status = open_optimizer(self, rule, dtype, size) if self else GD_NO_MEMORY
    if status == GD_OK:
        out[0] = self
    else:
        gd_optimizer_free(self)
    return status


cdef public void gd_optimizer_free(Optimizer* self) noexcept nogil:
    if self:
        free(self.memory)
        free(self)


cdef public gd_status gd_optimizer_set(
    Optimizer* self, const char* name, double value
) noexcept nogil:
    if not self or not name:
        return GD_NULL_POINTER
    cdef gd_status status = set_setting(&self.settings, name, value)
    if status == GD_OK and named(name, "momentum"):
        self.rule.next_momentum = value
    return status


cdef public gd_status gd_optimizer_get(
    const Optimizer* self, const char* name, double* value
) noexcept nogil:
    if not self or not name or not value:
        return GD_NULL_POINTER
    return get_setting(&self.settings, name, value)


cdef public gd_status gd_optimizer_step(
    Optimizer* self, void* params, const void* grads
) noexcept nogil:
    if not self or not params or not grads:
        return GD_NULL_POINTER
    cdef const Kernels* kernels = self.tensor.kernels
    if misaligned(params, kernels.itemsize) or misaligned(grads, kernels.itemsize):
        return GD_BAD_ARRAY
    if overlap(params, grads, array_bytes(self)):
        return GD_BAD_ARRAY
    self.tensor.span.x, self.tensor.span.gradient = params, grads
    return public_status(kernels.step(&self.step))


cdef public gd_status gd_optimizer_reset(Optimizer* self) noexcept nogil:
    if not self:
        return GD_NULL_POINTER
    cdef int i
    for i in range(self.rule.slots):
        memset(slot(self, i), 0, array_bytes(self))
    self.tensor.steps = self.epochs = 0
    self.start = NAN
    return GD_OK


cdef inline void* slot(const Optimizer* self, int i) noexcept nogil:
    return self.tensor.span.second if i else self.tensor.span.first
