# How every rule serves low precision: a block of a tensor is unpacked into the first-level cache,
# where the rule sees a span of `real`s, and is then packed again. Memory is passed over once.

include "noise.pyx"

cdef enum:
    BUFFERS = MOST_SLOTS + 2  # the slots, the weights and the gradient

cdef struct Segment:  # consecutive parameters of a tensor
    int64_t first, size
    int64_t gradient_first  # differs from `first` if the gradient holds only some rows

cdef struct Unpacked:
    Span span
    Slots slots
    real room[BUFFERS * SCALE_BLOCK + CACHE_LINE]  # with enough to align the buffers


cdef inline bint is_packed(const Tensor* tensor) noexcept nogil:
    cdef bint packed = tensor.precision.x != NATIVE or tensor.precision.gradient != NATIVE
    cdef int slot
    for slot in range(tensor.span.slots.count):
        packed |= tensor.precision.slots[slot] != NATIVE
    return packed


cdef inline bint rounds_weights(const Tensor* tensor) noexcept nogil:
    """Whether it does so stochastically."""
    return tensor.precision.x != NATIVE and not tensor.precision.master


cdef inline bint shares_scales(const Tensor* tensor) noexcept nogil:
    """Whether a write to one element may change how its block's others are stored."""
    cdef int slot
    for slot in range(tensor.span.slots.count):
        if has_scales(tensor.precision.slots[slot]):
            return True
    return False


cdef inline real* buffer_of(Unpacked* block, int number) noexcept nogil:
    return <real*>whole_lines(<uintptr_t>&block.room[0]) + number * SCALE_BLOCK


cdef inline Packed packed_slot(const Tensor* tensor, int slot) noexcept nogil:
    return Packed(
        tensor.precision.slots[slot], tensor.span.slots.arrays[slot], tensor.precision.scales[slot]
    )


cdef inline Segment stored_together(
    const Tensor* tensor, Format format, Segment part
) noexcept nogil:
    """The part, or its whole block if that has one scale."""
    if has_scales(format):
        part.first -= <uint64_t>part.first % SCALE_BLOCK
        part.size = block_size(part.first, tensor.span.size)
    return part


cdef inline real* unpack_weights(const Tensor* tensor, Segment part, real* buffer) noexcept nogil:
    cdef Format format = tensor.precision.x
    if format == NATIVE:
        return <real*>tensor.span.x + part.first
    cdef const uint16_t* halves = <const uint16_t*>tensor.span.x + part.first
    if not tensor.precision.master:
        widen_halves(format, halves, buffer, part.size)
        return buffer
    adopt_changes(format, halves, <real*>tensor.precision.master + part.first, part.size)
    return <real*>tensor.precision.master + part.first


cdef inline const real* unpack_gradient(
    const Tensor* tensor, int64_t first, int64_t size, real* buffer
) noexcept nogil:
    if tensor.precision.gradient == NATIVE:
        return <const real*>tensor.span.gradient + first
    widen_halves(
        tensor.precision.gradient, <const uint16_t*>tensor.span.gradient + first, buffer, size
    )
    return buffer


cdef inline real* unpack_slot(
    const Tensor* tensor, int slot, Segment part, real* buffer
) noexcept nogil:
    cdef Packed array = packed_slot(tensor, slot)
    if array.format == NATIVE:
        return <real*>array.values + part.first
    cdef Segment stored = stored_together(tensor, array.format, part)
    unpack_block(&array, stored.first, stored.size, buffer)
    return buffer + (part.first - stored.first)


cdef void unpack_state(const Tensor* tensor, Segment part, Unpacked* block) noexcept nogil:
    """Makes `block.span` of a part within one block, without a gradient."""
    cdef int slot
    block.slots.count = tensor.span.slots.count
    for slot in range(block.slots.count):
        block.slots.arrays[slot] = unpack_slot(tensor, slot, part, buffer_of(block, slot))
    cdef real* x = unpack_weights(tensor, part, buffer_of(block, MOST_SLOTS))
    block.span = Span(x, NULL, &block.slots, 0, part.size)


cdef inline void pack_slot(
    const Tensor* tensor, int slot, Segment part, const real* buffer, Noise noise
) noexcept nogil:
    cdef Packed array = packed_slot(tensor, slot)
    cdef Segment stored = stored_together(tensor, array.format, part)
    cdef Dither dither = slot_dither(noise, slot, stored.first)
    pack_block(&array, stored.first, stored.size, buffer, dither, stored.size > part.size)


cdef void pack_state(
    const Tensor* tensor, Segment part, Unpacked* block, Noise noise
) noexcept nogil:
    cdef Packed weights = Packed(tensor.precision.x, tensor.span.x, NULL)
    cdef Dither dither = weights_dither(noise, part.first)
    cdef int slot
    for slot in range(block.slots.count):
        if tensor.precision.slots[slot] != NATIVE:
            pack_slot(tensor, slot, part, buffer_of(block, slot), noise)
    if weights.format != NATIVE:
        dither = to_nearest() if tensor.precision.master else dither
        pack_block(&weights, part.first, part.size, <const real*>block.span.x, dither, False)


cdef inline void prefetch_values(
    const void* array, Format format, int64_t first, int64_t size
) noexcept nogil:
    cdef int itemsize = stored_size(format, sizeof(real))
    prefetch_all(<const char*>array + first * itemsize, size * itemsize)


cdef inline void prefetch_state(const Tensor* tensor, int64_t first, int64_t size) noexcept nogil:
    cdef int slot
    prefetch_values(tensor.span.x, tensor.precision.x, first, size)
    if tensor.precision.master:
        prefetch_values(tensor.precision.master, NATIVE, first, size)
    for slot in range(tensor.span.slots.count):
        prefetch_values(tensor.span.slots.arrays[slot], tensor.precision.slots[slot], first, size)
