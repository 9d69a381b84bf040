# An optimizer's handle, and the memory of its state.

cdef enum:
    STAGGER = 17 * CACHE_LINE  # between the places in a page where the slots begin

cdef enum Change:  # of the settings, since a run took them
    UNCHANGED
    TUNED
    RESHAPED  # one was turned on or off, so that the run may need other kernels

cdef struct Piece:  # of memory
    void* start
    size_t size

cdef struct Optimizer "gd_optimizer":
    Step step
    Tensor tensor
    Rule rule
    RuleRow row
    Slots slots
    gd_schedule schedule
    void* schedule_data
    Cursor cursor       # of `gd_minimize`, but the steps and the scalars are the tensor's
    uint32_t partition  # a digest of the one that the cursor points into
    Change change
    bint is_training   # `gd_minimize` is running, and holds the state's addresses
    bint is_unsettled  # it may hold the state's values too, in a layout of its own
    int state_bits  # 16 or 8, or 0 for full precision
    bint master_weights
    void* memory  # holds the slots, and then the master weights or the spells
    Piece pieces[MOST_SLOTS + 2]  # of the state: the slots, the scalars and any master weights
    int piece_count
    Settings settings  # those that are not the rule's
    Tables tables


cdef inline int weight_size(const Optimizer* self) noexcept nogil:
    return stored_size(self.tensor.precision.x, self.tensor.kernels.itemsize)


cdef inline size_t array_bytes(const Optimizer* self) noexcept nogil:
    return <size_t>self.tensor.span.size * weight_size(self)


cdef size_t place_slots(const Optimizer* self, Slots* slots, uintptr_t start) noexcept nogil:
    """Lays the slots out from an address, and returns the most bytes that they take from any.

    A loop over arrays that begin at the same place in a page is slow, so large ones do not.
    """
    cdef size_t period = PAGE if array_bytes(self) >= PAGE else CACHE_LINE
    cdef size_t offset = STAGGER % period
    slots[0] = self.slots
    for i in range(slots.count):
        slots.arrays[i] = <void*>(round_up(start, period) + offset)
        offset += round_up(self.pieces[i].size, period) + STAGGER % period
    return period + offset


cdef inline size_t scale_bytes(const Tensor* tensor, int slot) noexcept nogil:
    return scale_count(tensor.precision.slots[slot], tensor.span.size) * sizeof(int32_t)


cdef void measure_slots(Optimizer* self) noexcept nogil:
    """Sets their formats and sizes. Any scales follow a slot's values."""
    cdef Format* formats = self.tensor.precision.slots
    cdef size_t values, scales
    self.slots.count = self.row.slot_count
    for i in range(self.slots.count):
        formats[i] = slot_format(self.row.slots[i].range, self.state_bits)
        values = stored_size(formats[i], self.tensor.kernels.itemsize) * self.tensor.span.size
        scales = scale_bytes(&self.tensor, i)
        self.pieces[i].size = round_up(values, sizeof(int32_t)) + scales if scales else values


cdef gd_status allocate_state(Optimizer* self) noexcept nogil:
    """Zeros, in new memory. After a failure the handle must be freed or restored."""
    cdef Precision* precision = &self.tensor.precision
    cdef int64_t size = self.tensor.span.size
    cdef bint has_master = precision.x != NATIVE and self.master_weights
    cdef size_t extra = size * sizeof(float) if has_master else 0
    if precision.x != NATIVE and not has_master:
        extra = (1 + block_count(size)) * sizeof(Spell)
    measure_slots(self)
    cdef size_t room = place_slots(self, &self.slots, 0)
    cdef int i, count = self.slots.count
    self.memory = malloc(room + extra)
    if not self.memory:
        return GD_NO_MEMORY
    memset(self.memory, 0, room + extra)  # also spares the first step page faults
    place_slots(self, &self.slots, <uintptr_t>self.memory)
    for i in range(count):
        self.pieces[i].start = self.slots.arrays[i]
        precision.scales[i] = <int32_t*>(
            <char*>self.slots.arrays[i] + self.pieces[i].size - scale_bytes(&self.tensor, i)
        )
    precision.master = <char*>self.memory + room if has_master else NULL
    precision.spells = <Spell*>(<char*>self.memory + room) if extra and not has_master else NULL
    self.pieces[count] = Piece(&self.tensor.scalars[0], self.row.scalar_count * sizeof(double))
    self.pieces[count + 1] = Piece(precision.master, extra)
    self.piece_count = count + 1 + has_master
    return GD_OK


cdef void take_over_state(Optimizer* self, const Optimizer* former) noexcept nogil:
    """Copies each slot that keeps its name and its format, and frees the former memory."""
    cdef const Precision* new = &self.tensor.precision
    cdef const Precision* old = &former.tensor.precision
    for i in range(self.slots.count):
        for j in range(former.slots.count):
            if named(self.row.slots[i].name, former.row.slots[j].name):
                if new.slots[i] == old.slots[j]:
                    memcpy(self.slots.arrays[i], former.slots.arrays[j], self.pieces[i].size)
    if new.master and old.master:
        memcpy(new.master, old.master, self.tensor.span.size * sizeof(float))
    free(former.memory)
