# An optimizer's state as bytes: a header, then the slots. The buffer need not be aligned.

cdef enum:
    MAGIC = 0x67645354  # also tells the byte order
    STATE_VERSION = 1

cdef struct Kind:  # what two optimizers must share to exchange state; it has no padding
    char rule[NAME_LENGTH]
    uint32_t lr_in_velocity, itemsize
    int64_t size

cdef struct Header:
    uint32_t magic, version
    Kind kind
    int64_t steps, epochs
    double start


cdef void fill_header(const Optimizer* self, Header* header) noexcept nogil:
    header.magic, header.version = MAGIC, STATE_VERSION
    memcpy(header.kind.rule, self.name, NAME_LENGTH)
    header.kind.lr_in_velocity = self.rule.lr_in_velocity
    header.kind.itemsize = self.tensor.kernels.itemsize
    header.kind.size = self.tensor.span.size
    header.steps, header.epochs, header.start = self.tensor.steps, self.epochs, self.start


cdef inline size_t slot_offset(const Optimizer* self, int i) noexcept nogil:
    return sizeof(Header) + i * array_bytes(self)


cdef public gd_status gd_optimizer_state_size(const Optimizer* self, size_t* size) noexcept nogil:
    if not self or not size:
        return GD_NULL_POINTER
    size[0] = slot_offset(self, self.rule.slots)
    return GD_OK


cdef public gd_status gd_optimizer_save(
    const Optimizer* self, void* buffer, size_t size
) noexcept nogil:
    cdef Header header
    cdef int i
    if not self or not buffer:
        return GD_NULL_POINTER
    if size < slot_offset(self, self.rule.slots):
        return GD_BAD_STATE
    fill_header(self, &header)
    memcpy(buffer, &header, sizeof(Header))
    for i in range(self.rule.slots):
        memcpy(<char*>buffer + slot_offset(self, i), slot(self, i), array_bytes(self))
    return GD_OK


cdef public gd_status gd_optimizer_load(
    Optimizer* self, const void* buffer, size_t size
) noexcept nogil:
    cdef Header own, saved
    cdef int i
    if not self or not buffer:
        return GD_NULL_POINTER
    if size < sizeof(Header):
        return GD_BAD_STATE
    memcpy(&saved, buffer, sizeof(Header))
    if saved.magic != MAGIC or saved.version != STATE_VERSION:
        return GD_BAD_STATE
    if not (allowed(COUNT, <double>saved.steps) and allowed(COUNT, <double>saved.epochs)):
        return GD_BAD_STATE
    fill_header(self, &own)
    if memcmp(&saved.kind, &own.kind, sizeof(Kind)):
        return GD_MISMATCH
    if size < slot_offset(self, self.rule.slots):
        return GD_BAD_STATE
    for i in range(self.rule.slots):
        memcpy(slot(self, i), <const char*>buffer + slot_offset(self, i), array_bytes(self))
    self.tensor.steps, self.epochs, self.start = saved.steps, saved.epochs, saved.start
    return GD_OK
