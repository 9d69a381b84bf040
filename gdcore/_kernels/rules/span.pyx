# Runs of parameters, and their places in a rule's slots.

cdef inline Span part_of(const Span* whole, int64_t first, int64_t size) noexcept nogil:
    return Span(
        <real*>whole.x + first, <const real*>whole.gradient + first, whole.slots,
        whole.start + first, size,
    )


cdef inline char* slot_bytes(const Span* span, int slot) noexcept nogil:
    return <char*>span.slots.arrays[slot] + span.start * span.slots.itemsizes[slot]


cdef inline real* real_slot(const Span* span, int slot) noexcept nogil:
    """The span's part of a slot that has the parameters' type."""
    return <real*>span.slots.arrays[slot] + span.start
