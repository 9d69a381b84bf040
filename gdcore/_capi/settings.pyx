# A handle's named settings. Each points at the field that the kernels read.

cdef enum:
    MOST_SETTINGS = 16

cdef struct Setting:
    const char* name
    void* field
    Domain domain

cdef struct Settings:
    Setting entries[MOST_SETTINGS]
    int count


cdef bint allowed(Domain domain, double value) noexcept nogil:
    if domain == TWEEDIE_POWER:
        return isfinite(value) and not 0 < value < 1
    if domain == READ_ONLY or not 0 <= value <= DBL_MAX:
        return False
    if domain >= FLAG and value != floor(value):
        return False
    if domain == POSITIVE:
        return value > 0
    if domain == FLAG:
        return value <= 1
    if domain == INSIDE_ONE:
        return 0 < value < 1
    if domain == BELOW_ONE:
        return value < 1
    if domain == ACTIVATION:
        return value <= <int>SIGMOID
    if domain == THREADS:
        return value <= INT32_MAX
    if domain == STATE_BITS:
        return value == 0 or value == 8 or value == 16
    if domain == CLASSES:  # labels are held in the element type
        return 2 <= value <= 1 << 24
    return domain == NONNEGATIVE or value <= 1LL << 53  # a double holds every count up to there


cdef void store(const Setting* setting, double value) noexcept nogil:
    if setting.domain >= COUNT:
        (<int64_t*>setting.field)[0] = <int64_t>value
    elif setting.domain >= FLAG:
        (<int*>setting.field)[0] = <int>value
    else:
        (<double*>setting.field)[0] = value


cdef void offer(
    Settings* settings, const char* name, void* field, Domain domain, double default
) noexcept nogil:
    settings.entries[settings.count] = Setting(name, field, domain)
    store(&settings.entries[settings.count], default)
    settings.count += 1


cdef void show(Settings* settings, const char* name, const int64_t* field) noexcept nogil:
    settings.entries[settings.count] = Setting(name, <void*>field, READ_ONLY)
    settings.count += 1


cdef const Setting* find_setting(const Settings* settings, const char* name) noexcept nogil:
    for i in range(settings.count):
        if named(name, settings.entries[i].name):
            return &settings.entries[i]
    return NULL


cdef gd_status set_setting(Settings* settings, const char* name, double value) noexcept nogil:
    cdef const Setting* setting = find_setting(settings, name)
    if not setting:
        return GD_UNKNOWN_NAME
    if not allowed(setting.domain, value):
        return GD_BAD_VALUE
    store(setting, value)
    return GD_OK


cdef gd_status get_setting(
    const Settings* settings, const char* name, double* value
) noexcept nogil:
    cdef const Setting* setting = find_setting(settings, name)
    if not setting:
        return GD_UNKNOWN_NAME
    if setting.domain >= COUNT:
        value[0] = <double>(<int64_t*>setting.field)[0]
    elif setting.domain >= FLAG:
        value[0] = (<int*>setting.field)[0]
    else:
        value[0] = (<double*>setting.field)[0]
    return GD_OK


cdef inline bint named(const char* name, const char* candidate) noexcept nogil:
    return strcmp(name, candidate) == 0
