cdef struct Optimizer "gd_optimizer":
    Step step
    Tensor tensor
    Rule rule
    RuleRow row
    Slots slots
    int64_t epochs
    double start  # the loss that `gd_minimize` judges divergence by
    void* memory  # holds the slots
    Settings settings  # those that are not the rule's
    Tables tables


cdef inline size_t array_bytes(const Optimizer* self) noexcept nogil:
    return <size_t>self.tensor.span.size * self.tensor.kernels.itemsize


cdef inline size_t slot_size(const Optimizer* self, int i) noexcept nogil:
    return <size_t>self.tensor.span.size * self.row.slots[i].itemsize


cdef size_t place_slots(const Optimizer* self, Slots* slots, uintptr_t start) noexcept nogil:
    """Lays the slots out from an address, and returns the most bytes that they take from any.

    A loop over arrays that begin at the same place in a page is slow, so large ones do not.
    """
    cdef size_t period = PAGE if array_bytes(self) >= PAGE else CACHE_LINE
    cdef size_t offset = STAGGER % period
    cdef int i
    slots.count = self.row.slot_count
    for i in range(slots.count):
        slots.arrays[i] = <void*>(round_up(start, period) + offset)
        slots.itemsizes[i] = self.row.slots[i].itemsize
        offset += round_up(slot_size(self, i), period) + STAGGER % period
    return period + offset


cdef gd_status allocate_slots(Optimizer* self, const RuleRow* former) noexcept nogil:
    """Those that the former row had too keep their values. A failure changes nothing."""
    cdef Slots slots
    cdef void* memory = malloc(place_slots(self, &slots, 0))
    cdef int i, j
    if not memory:
        return GD_NO_MEMORY
    place_slots(self, &slots, <uintptr_t>memory)
    for i in range(slots.count):
        memset(slots.arrays[i], 0, slot_size(self, i))  # also spares the first step page faults
        for j in range(former.slot_count if former else 0):
            if named(former.slots[j].name, self.row.slots[i].name):
                memcpy(slots.arrays[i], self.slots.arrays[j], slot_size(self, i))
    free(self.memory)
    self.memory, self.slots = memory, slots
    return GD_OK


cdef gd_status open_optimizer(
    Optimizer* self, const char* name, gd_dtype dtype, int64_t size
) noexcept nogil:
    cdef gd_status status = load_tables(&self.tables, dtype)
    if status != GD_OK:
        return status
    if not self.tables.chosen.find_rule(name, &self.rule, &self.row):
        return GD_UNKNOWN_NAME
    if size < 0:
        return GD_BAD_VALUE
    if not addressable(<double>size):
        return GD_NO_MEMORY
    self.step.tensors, self.step.count = &self.tensor, 1
    self.tensor.kernels, self.tensor.rule = self.tables.chosen, &self.rule
    self.tensor.span.slots = &self.slots

    offer(&self.settings, "clip_norm", &self.step.clip_norm, NONNEGATIVE, 0)
    offer(&self.settings, "check_finite", &self.step.check_finite, FLAG, False)
    offer(&self.settings, "threads", &self.step.threads, THREADS, 1)
    offer(&self.settings, "size", &self.tensor.span.size, READ_ONLY, <double>size)
    offer(&self.settings, "steps", &self.tensor.steps, READ_ONLY, 0)
    offer(&self.settings, "epochs", &self.epochs, READ_ONLY, 0)

    self.start = NAN
    return allocate_slots(self, NULL)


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


cdef const RuleSetting* find_rule_setting(const RuleRow* row, const char* name) noexcept nogil:
    cdef int i
    for i in range(row.setting_count):
        if named(name, row.settings[i].name):
            return &row.settings[i]
    return NULL


cdef bint rule_allows(const RuleSetting* setting, double value) noexcept nogil:
    cdef Range limits = setting.allowed
    if setting.is_flag:
        return value == 0 or value == 1
    if value == limits.low or value == limits.high:
        return limits.includes_low if value == limits.low else limits.includes_high
    return limits.low < value < limits.high


cdef void assign(Optimizer* self, const RuleSetting* setting, double value) noexcept nogil:
    setting.field[0] = value
    if setting.field == &self.rule.momentum:
        self.rule.next_momentum = value
    self.tensor.kernels.describe_rule(&self.rule, &self.row)


cdef gd_status change_variant(
    Optimizer* self, const RuleSetting* setting, double value
) noexcept nogil:
    """Turns on or off a setting that may add or drop a slot."""
    cdef RuleRow former = self.row
    cdef double former_value = setting.field[0]
    assign(self, setting, value)
    if self.row.slot_count != former.slot_count and allocate_slots(self, &former) != GD_OK:
        assign(self, setting, former_value)
        return GD_NO_MEMORY
    return GD_OK


cdef public gd_status gd_optimizer_set(
    Optimizer* self, const char* name, double value
) noexcept nogil:
    if not self or not name:
        return GD_NULL_POINTER
    cdef const RuleSetting* setting = find_rule_setting(&self.row, name)
    if not setting:
        return set_setting(&self.settings, name, value)
    if not rule_allows(setting, value):
        return GD_BAD_VALUE
    if setting.changes_state and (value != 0) != (setting.field[0] != 0):
        return change_variant(self, setting, value)
    assign(self, setting, value)
    return GD_OK


cdef public gd_status gd_optimizer_get(
    const Optimizer* self, const char* name, double* value
) noexcept nogil:
    if not self or not name or not value:
        return GD_NULL_POINTER
    cdef const RuleSetting* setting = find_rule_setting(&self.row, name)
    if not setting:
        return get_setting(&self.settings, name, value)
    value[0] = setting.field[0]
    return GD_OK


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


cdef public gd_status gd_optimizer_iterate(
    const Optimizer* self, const void* params, void* out
) noexcept nogil:
    if not self or not params or not out:
        return GD_NULL_POINTER
    cdef const Kernels* kernels = self.tensor.kernels
    if misaligned(params, kernels.itemsize) or misaligned(out, kernels.itemsize):
        return GD_BAD_ARRAY
    if overlap(params, out, array_bytes(self)):
        return GD_BAD_ARRAY
    cdef Span span = Span(<void*>params, NULL, &self.slots, 0, self.tensor.span.size)
    if self.tensor.steps:
        kernels.write_answer(&self.rule, &span, out)
    else:
        memcpy(out, params, array_bytes(self))
    return GD_OK


cdef public gd_status gd_optimizer_reset(Optimizer* self) noexcept nogil:
    if not self:
        return GD_NULL_POINTER
    cdef int i
    for i in range(self.slots.count):
        memset(self.slots.arrays[i], 0, slot_size(self, i))
    memset(self.tensor.scalars, 0, sizeof(self.tensor.scalars))
    self.tensor.steps = self.epochs = 0
    self.start = NAN
    return GD_OK
