# An optimizer's settings and steps.

cdef gd_status open_optimizer(
    Optimizer* self, const char* name, gd_dtype dtype, int64_t size
) noexcept nogil:
    cdef Format format = BFLOAT16 if dtype == GD_BF16 else FLOAT16 if dtype == GD_F16 else NATIVE
    cdef gd_status status = load_tables(&self.tables, dtype if format == NATIVE else GD_F32)
    if status != GD_OK:
        return status
    if not self.tables.chosen.find_rule(name, &self.rule, &self.row):
        return GD_UNKNOWN_NAME
    if size < 0:
        return GD_BAD_VALUE
    if not addressable(<double>size):
        return GD_NO_MEMORY
    self.step.tensors, self.step.count, self.step.phases = &self.tensor, 1, ALL_PHASES
    self.tensor.kernels, self.tensor.rule = self.tables.chosen, &self.rule
    self.tensor.span.slots, self.tensor.span.size = &self.slots, size
    self.tensor.precision.x = self.tensor.precision.gradient = format

    offer(&self.settings, "clip_norm", &self.step.clip_norm, NONNEGATIVE, 0)
    offer(&self.settings, "check_finite", &self.step.check_finite, FLAG, False)
    offer(&self.settings, "threads", &self.step.threads, THREADS, 1)
    offer(&self.settings, "state_bits", &self.state_bits, STATE_BITS, 0)
    offer(&self.settings, "master_weights", &self.master_weights, FLAG, format == FLOAT16)
    offer(&self.settings, "seed", &self.tensor.precision.seed, COUNT, 0)
    show(&self.settings, "size", &self.tensor.span.size)
    show(&self.settings, "steps", &self.tensor.steps)
    show(&self.settings, "epochs", &self.cursor.epoch)

    self.cursor.start = NAN
    return allocate_state(self)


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
    for i in range(row.setting_count):
        if named(name, row.settings[i].name):
            return &row.settings[i]
    return NULL


cdef gd_status assign(Optimizer* self, const char* name, double value) noexcept nogil:
    cdef const RuleSetting* setting = find_rule_setting(&self.row, name)
    if not setting:
        return set_setting(&self.settings, name, value)
    if not (allowed(FLAG, value) if setting.is_flag else is_within(setting.allowed, value)):
        return GD_BAD_VALUE
    setting.field[0] = value
    if setting.field == &self.rule.momentum:
        self.rule.next_momentum = value
    self.tensor.kernels.describe_rule(&self.rule, &self.row)
    return GD_OK


cdef gd_status reshape_state(Optimizer* self, const char* name, double value) noexcept nogil:
    """Assigns a setting that decides which arrays the state has, or their formats.

    The formats may change only while there is no state to lose.
    """
    cdef Optimizer former = self[0]
    cdef gd_status status = assign(self, name, value)
    cdef bint reformats = not find_rule_setting(&self.row, name)
    cdef bint lacks_master = self.tensor.precision.x == FLOAT16 and not self.master_weights
    if status == GD_OK and self.is_training:
        status = GD_BUSY
    elif reformats and (self.tensor.steps or lacks_master):
        status = GD_BAD_VALUE
    elif status == GD_OK and (reformats or self.row.slot_count != former.row.slot_count):
        status = allocate_state(self)
    if status != GD_OK:
        self[0] = former
    elif self.memory != former.memory:
        take_over_state(self, &former)
    return status


cdef public gd_status gd_optimizer_set(
    Optimizer* self, const char* name, double value
) noexcept nogil:
    cdef double former
    cdef gd_status status = gd_optimizer_get(self, name, &former)
    if status != GD_OK:
        return status
    cdef const RuleSetting* setting = find_rule_setting(&self.row, name)
    cdef bint toggles = (value == 0) != (former == 0), reshapes
    if setting:
        reshapes = toggles and setting.changes_state
    else:
        reshapes = value != former and (named(name, "state_bits") or named(name, "master_weights"))
    status = reshape_state(self, name, value) if reshapes else assign(self, name, value)
    if status != GD_OK:
        return status
    if named(name, "lr") and self.schedule:
        return gd_optimizer_set_schedule(self, NULL, NULL)
    if toggles or (value != former and named(name, "threads")):
        self.change = RESHAPED
    elif self.change == UNCHANGED:
        self.change = TUNED
    return GD_OK


cdef public gd_status gd_optimizer_set_schedule(
    Optimizer* self, gd_schedule rate, void* data
) noexcept nogil:
    if not self:
        return GD_NULL_POINTER
    if (rate == NULL) != (self.schedule == NULL):
        self.change = RESHAPED
    self.schedule, self.schedule_data = rate, data
    return GD_OK


cdef gd_status scheduled_rate(Optimizer* self, double* rate) noexcept nogil:
    """That of the next step."""
    rate[0] = self.schedule(self.tensor.steps, self.schedule_data)
    return GD_OK if allowed(NONNEGATIVE, rate[0]) else GD_BAD_VALUE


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
    if are_unfit(params, grads, self.tensor.span.size, weight_size(self)):
        return GD_BAD_ARRAY
    if self.is_training:
        return GD_BUSY
    cdef double rate = self.rule.lr
    if self.schedule and scheduled_rate(self, &rate) != GD_OK:
        return GD_BAD_VALUE
    self.tensor.span.x, self.tensor.span.gradient = params, grads
    self.rule.lr, rate = rate, self.rule.lr
    cdef Status status = self.tensor.kernels.step(&self.step)
    self.rule.lr = rate
    return public_status(status)


cdef public gd_status gd_optimizer_iterate(
    const Optimizer* self, const void* params, void* out
) noexcept nogil:
    if not self or not params or not out:
        return GD_NULL_POINTER
    if are_unfit(out, params, self.tensor.span.size, weight_size(self)):
        return GD_BAD_ARRAY
    if self.is_unsettled:
        return GD_BUSY
    cdef Tensor tensor = self.tensor
    tensor.span.x = <void*>params
    tensor.kernels.tensor_answer(&tensor, out)
    return GD_OK


cdef public gd_status gd_optimizer_reset(Optimizer* self) noexcept nogil:
    if not self:
        return GD_NULL_POINTER
    if self.is_training:
        return GD_BUSY
    for i in range(self.piece_count):
        memset(self.pieces[i].start, 0, self.pieces[i].size)
    memset(&self.cursor, 0, sizeof(Cursor))
    self.tensor.steps, self.cursor.start = 0, NAN
    return GD_OK
