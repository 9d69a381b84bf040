# An optimizer's state as bytes: a header, and then its pieces. The buffer need not be aligned.
#
# The checksum stands where 0.1.0 had the number 1, so a state has the size that it had then. A
# program may have that size in a buffer, or expect it of a file. So within an epoch, the place
# in it takes the room of the optimizer's kind, of which only a checksum is left.

cdef enum:
    MAGIC = 0x67645332  # tells the version of the format, and the byte order
    MID_EPOCH_MAGIC = 0x67644D33
    UNCHECKED_MAGIC = 0x67645354  # that of 0.1.0
    UNCHECKED_BYTES = 8           # the magic number and the checksum itself
    NAME_LENGTH = 16

cdef struct Kind:  # what two optimizers must share to exchange state; it has no padding
    char rule[NAME_LENGTH]
    uint32_t variant  # a bit for each flag that changes the state, in the order of the rule's row
    uint32_t types    # the item size of the arithmetic; low precision sets the higher bytes
    int64_t size

cdef struct Place:  # within an epoch
    uint32_t kind, partition  # a checksum and a digest
    int64_t batch
    double loss_sum, penalty

cdef union KindOrPlace:
    Kind kind
    Place place

cdef struct Header:
    uint32_t magic, checksum
    KindOrPlace either
    int64_t steps, epochs
    double start


cdef Kind kind_of(const Optimizer* self) noexcept nogil:
    cdef uint32_t weights = self.tensor.precision.x, bit = 1
    cdef uint32_t has_master = self.tensor.precision.master != NULL
    cdef Kind kind
    memset(&kind, 0, sizeof(Kind))
    strncpy(kind.rule, self.row.name, NAME_LENGTH - 1)
    for i in range(self.row.setting_count):
        if self.row.settings[i].changes_state:
            kind.variant |= bit if self.row.settings[i].field[0] else 0
            bit *= 2
    kind.types = self.tensor.kernels.itemsize
    kind.types |= weights << 8 | self.state_bits << 16 | has_master << 24
    kind.size = self.tensor.span.size
    return kind


cdef Header header_of(const Optimizer* self) noexcept nogil:
    cdef const Cursor* cursor = &self.cursor
    cdef Kind kind = kind_of(self)
    cdef Header header
    header.magic, header.checksum, header.either.kind = MAGIC, 0, kind
    header.steps, header.epochs, header.start = self.tensor.steps, cursor.epoch, cursor.start
    if cursor.batch:
        header.magic = MID_EPOCH_MAGIC
        header.either.place = Place(
            checksum(&kind, sizeof(Kind)), self.partition, cursor.batch, cursor.loss_sum,
            cursor.penalty,
        )
    return header


cdef size_t state_bytes(const Optimizer* self) noexcept nogil:
    cdef size_t size = sizeof(Header)
    for i in range(self.piece_count):
        size += self.pieces[i].size
    return size


cdef uint32_t state_checksum(const Optimizer* self, const void* buffer) noexcept nogil:
    return checksum(<const char*>buffer + UNCHECKED_BYTES, state_bytes(self) - UNCHECKED_BYTES)


cdef public gd_status gd_optimizer_state_size(const Optimizer* self, size_t* size) noexcept nogil:
    if not self or not size:
        return GD_NULL_POINTER
    size[0] = state_bytes(self)
    return GD_OK


cdef public gd_status gd_optimizer_save(
    const Optimizer* self, void* buffer, size_t size
) noexcept nogil:
    if not self or not buffer:
        return GD_NULL_POINTER
    if size < state_bytes(self):
        return GD_BAD_STATE
    if self.is_unsettled:
        return GD_BUSY
    cdef Header header = header_of(self)
    cdef char* next = <char*>memcpy(buffer, &header, sizeof(Header)) + sizeof(Header)
    for i in range(self.piece_count):
        memcpy(next, self.pieces[i].start, self.pieces[i].size)
        next += self.pieces[i].size
    header.checksum = state_checksum(self, buffer)
    memcpy(buffer, &header, UNCHECKED_BYTES)
    return GD_OK


cdef public gd_status gd_optimizer_load(
    Optimizer* self, const void* buffer, size_t size
) noexcept nogil:
    cdef Header saved
    cdef Place place = Place(0, 0, 0, 0, 0)
    if not self or not buffer:
        return GD_NULL_POINTER
    if self.is_training:
        return GD_BUSY
    if size < sizeof(Header):
        return GD_BAD_STATE
    memcpy(&saved, buffer, sizeof(Header))
    cdef bint is_checked = saved.magic == MAGIC or saved.magic == MID_EPOCH_MAGIC
    if not (is_checked or (saved.magic == UNCHECKED_MAGIC and saved.checksum == 1)):
        return GD_BAD_STATE
    if not (allowed(COUNT, <double>saved.steps) and allowed(COUNT, <double>saved.epochs)):
        return GD_BAD_STATE
    cdef Kind own = kind_of(self)
    if saved.magic == MID_EPOCH_MAGIC:
        place = saved.either.place
        if place.kind != checksum(&own, sizeof(Kind)):
            return GD_MISMATCH
    elif memcmp(&saved.either.kind, &own, sizeof(Kind)):
        return GD_MISMATCH
    if size < state_bytes(self) or place.batch < 0:
        return GD_BAD_STATE
    if is_checked and saved.checksum != state_checksum(self, buffer):
        return GD_BAD_STATE
    cdef const char* next = <const char*>buffer + sizeof(Header)
    for i in range(self.piece_count):
        memcpy(self.pieces[i].start, next, self.pieces[i].size)
        next += self.pieces[i].size
    self.tensor.steps, self.cursor.epoch, self.cursor.start = saved.steps, saved.epochs, saved.start
    self.partition, self.cursor.batch = place.partition, place.batch
    self.cursor.loss_sum, self.cursor.penalty = place.loss_sum, place.penalty
    return GD_OK
