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


cdef inline Format narrowest_format(const Tensor* tensor) noexcept nogil:
    """Of all its arrays. If it has scales, a write to one element may change its block's others."""
    cdef Format format = max(tensor.precision.x, tensor.precision.gradient)
    for slot in range(tensor.span.slots.count):
        format = max(format, tensor.precision.slots[slot])
    return format


cdef inline real* buffer_of(Unpacked* block, int number) noexcept nogil:
    return <real*>whole_lines(<uintptr_t>&block.room[0]) + number * SCALE_BLOCK


cdef inline Packed packed_slot(const Tensor* tensor, int slot) noexcept nogil:
    return Packed(
        tensor.precision.slots[slot], tensor.span.slots.arrays[slot], tensor.precision.scales[slot]
    )


cdef inline Segment stored_together(const Tensor* tensor, int slot, Segment part) noexcept nogil:
    """The part, or its whole block if the slot has one scale for that."""
    if has_scales(tensor.precision.slots[slot]):
        part.first -= <uint64_t>part.first % SCALE_BLOCK
        part.size = block_size(part.first, tensor.span.size)
    return part


cdef inline const real* unpack_gradient(
    const Tensor* tensor, int64_t first, int64_t size, real* buffer
) noexcept nogil:
    cdef Packed gradient = Packed(tensor.precision.gradient, <void*>tensor.span.gradient, NULL)
    return unpack_block(gradient, first, size, buffer)


cdef void unpack_state(const Tensor* tensor, Segment part, Unpacked* block) noexcept nogil:
    """Makes `block.span` of a part within one block, without a gradient."""
    cdef Packed weights = Packed(tensor.precision.x, tensor.span.x, NULL)
    cdef Segment stored
    cdef real* values
    block.slots.count = tensor.span.slots.count
    for slot in range(block.slots.count):
        stored, values = stored_together(tensor, slot, part), buffer_of(block, slot)
        values = unpack_block(packed_slot(tensor, slot), stored.first, stored.size, values)
        block.slots.arrays[slot] = values + (part.first - stored.first)
    if tensor.precision.master:
        values = <real*>tensor.precision.master + part.first
        adopt_changes(weights.format, <uint16_t*>weights.values + part.first, values, part.size)
    else:
        values = unpack_block(weights, part.first, part.size, buffer_of(block, MOST_SLOTS))
    block.span = Span(values, NULL, &block.slots, 0, part.size)


cdef void pack_state(
    const Tensor* tensor, Segment part, Unpacked* block, Noise noise
) noexcept nogil:
    cdef Packed weights = Packed(tensor.precision.x, tensor.span.x, NULL)
    cdef Dither dither = weights_dither(noise, part.first)
    cdef Segment stored
    for slot in range(block.slots.count):
        stored = stored_together(tensor, slot, part)
        pack_block(
            packed_slot(tensor, slot), stored.first, stored.size, buffer_of(block, slot),
            slot_dither(noise, slot, stored.first), stored.size > part.size,
        )
    dither = to_nearest() if tensor.precision.master else dither
    pack_block(weights, part.first, part.size, <const real*>block.span.x, dither, False)


cdef inline void prefetch_values(
    const void* array, Format format, int64_t first, int64_t size
) noexcept nogil:
    cdef int itemsize = stored_size(format, sizeof(real))
    prefetch_all(<const char*>array + first * itemsize, size * itemsize)


cdef inline void prefetch_state(const Tensor* tensor, int64_t first, int64_t size) noexcept nogil:
    prefetch_values(tensor.span.x, tensor.precision.x, first, size)
    if tensor.precision.master:
        prefetch_values(tensor.precision.master, NATIVE, first, size)
    for slot in range(tensor.span.slots.count):
        prefetch_values(tensor.span.slots.arrays[slot], tensor.precision.slots[slot], first, size)
