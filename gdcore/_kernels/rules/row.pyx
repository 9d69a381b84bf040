# What a rule describes its settings, slots and scalars with.

cdef inline Range nonnegative() noexcept nogil:
    return Range(0, INFINITY, True, False)


cdef inline Range between(double low, double high) noexcept nogil:
    return Range(low, high, False, False)


cdef inline Range below_one() noexcept nogil:
    return Range(0, 1, True, False)


cdef inline Range up_to_one() noexcept nogil:
    return Range(0, 1, True, True)


cdef RuleSetting* add_setting(
    RuleRow* row, const char* name, double* field, double preset, Range allowed
) noexcept nogil:
    row.settings[row.setting_count] = RuleSetting(name, name, field, preset, allowed, False, False)
    row.setting_count += 1
    return &row.settings[row.setting_count - 1]


cdef RuleSetting* add_flag(RuleRow* row, const char* name, double* field) noexcept nogil:
    cdef RuleSetting* setting = add_setting(row, name, field, False, up_to_one())
    setting.is_flag = True
    return setting


cdef SlotType* add_slot(RuleRow* row, const char* name, SlotRange values) noexcept nogil:
    cdef SlotType* slot = &row.slots[row.slot_count]
    memset(slot, 0, sizeof(SlotType))
    slot.name, slot.range = name, values
    row.slot_count += 1
    return slot


cdef void add_scalar(RuleRow* row, const char* name) noexcept nogil:
    row.scalars[row.scalar_count] = name
    row.scalar_count += 1


cdef void start_row(
    RuleRow* row, Rule* rule, const char* name, double lr, double weight_decay
) noexcept nogil:
    """Names a rule, and gives the defaults of the two settings that every rule has."""
    memset(&rule.traits, 0, sizeof(RuleTraits))
    row.name, row.setting_count, row.slot_count, row.scalar_count = name, 0, 0, 0
    add_setting(row, "lr", &rule.lr, lr, nonnegative())
    add_setting(row, "weight_decay", &rule.weight_decay, weight_decay, nonnegative())


cdef void add_betas(RuleRow* row, Rule* rule, double beta1, double beta2) noexcept nogil:
    add_setting(row, "beta1", &rule.beta1, beta1, below_one()).argument = "betas"
    add_setting(row, "beta2", &rule.beta2, beta2, below_one()).argument = "betas"
