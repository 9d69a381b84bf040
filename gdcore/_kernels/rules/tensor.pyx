# What a step does to one array, in its own element type and formats.

include "packed_adam.pyx"

cdef enum:
    ROWS_AHEAD = 8


cdef inline int64_t gradient_size(const Tensor* tensor) noexcept nogil:
    if not tensor.span.gradient:
        return 0
    if tensor.selection.index:
        return tensor.selection.outer * tensor.selection.count * tensor.selection.inner
    return tensor.span.size


cdef double gradient_squares(
    const Tensor* tensor, int64_t first, int64_t last, double scale
) noexcept nogil:
    cdef real buffer[SCALE_BLOCK]
    cdef double total = 0
    cdef int64_t size
    while first < last:
        size = last - first if tensor.precision.gradient == NATIVE else block_size(first, last)
        total += square_sum(unpack_gradient(tensor, first, size, buffer), size, scale)
        first += size
    return total


cdef void update_in_blocks(
    const Coefficients* c, Clipping clipping, const Tensor* tensor, Segment part
) noexcept nogil:
    cdef int64_t i, end = part.first + part.size
    cdef const real* gradient
    cdef Unpacked block
    cdef real* buffer = buffer_of(&block, MOST_SLOTS + 1)
    cdef bint rounds_weights = tensor.precision.x != NATIVE and not tensor.precision.master
    cdef Noise noise = Noise(0, 0, 0)
    while part.first < end:
        part.size = block_size(part.first, end)
        gradient = unpack_gradient(tensor, part.gradient_first, part.size, buffer)
        if not c.sums:
            noise = noise_at(tensor, rounds_weights, part.first, part.size, gradient[0])
        if clipping.scale < TINY:  # too small for the element type, unlike its square root
            for i in range(part.size):
                buffer[i] = <real>(gradient[i] * clipping.root * clipping.root)
            gradient = buffer
        unpack_state(tensor, part, &block)
        block.span.gradient = gradient
        apply_rule(c, &block.span)
        if not c.sums:
            pack_state(tensor, part, &block, noise)
            note_movement(tensor, part.first, part.size)
        part.first += part.size
        part.gradient_first += part.size


cdef inline void update_stretch(
    const Coefficients* c, Clipping clipping, const Tensor* tensor, Segment part
) noexcept nogil:
    cdef Span span
    if narrowest_format(tensor) != NATIVE or clipping.scale < TINY:
        update_in_blocks(c, clipping, tensor, part)
    else:
        span = Span(
            <real*>tensor.span.x + part.first,
            <const real*>tensor.span.gradient + part.gradient_first,
            tensor.span.slots, part.first, part.size,
        )
        apply_rule(c, &span)


cdef inline Segment selected_row(const Selection* s, int64_t number) noexcept nogil:
    """The parameters of the gradient's run `number` of `inner` elements."""
    cdef int64_t row = number // s.count * s.rows + s.index[number % s.count]
    return Segment(row * s.inner, s.inner, number * s.inner)


cdef void update_rows(
    const Coefficients* c, Clipping clipping, const Tensor* tensor, int64_t first, int64_t last
) noexcept nogil:
    cdef const Selection* selection = &tensor.selection
    cdef int64_t number, ahead = min(selection.inner, 1024 // <int64_t>sizeof(real))
    for number in range(first, last + ROWS_AHEAD):
        if number < last:
            prefetch_state(tensor, selected_row(selection, number).first, ahead)
        if number - ROWS_AHEAD >= first:
            update_stretch(c, clipping, tensor, selected_row(selection, number - ROWS_AHEAD))


cdef inline int64_t share_unit(const Tensor* tensor) noexcept nogil:
    """The elements of the gradient that two threads must not divide between them."""
    if not tensor.selection.index:
        return 1 if narrowest_format(tensor) == NATIVE else SCALE_BLOCK
    # Any two rows may lie in one block.
    return gradient_size(tensor) if has_scales(narrowest_format(tensor)) else tensor.selection.inner


cdef void update_tensor(
    const Tensor* tensor, Clipping clipping, int64_t first, int64_t last, StepSums* sums
) noexcept nogil:
    """Takes the next step for elements first to last of the gradient, or measures it into sums."""
    cdef int64_t unit = share_unit(tensor), inner = tensor.selection.inner
    cdef Coefficients c
    set_coefficients(&c, tensor.rule, tensor.steps + 1)
    add_weight_decay(&c, tensor.rule)
    c.scalars = &tensor.scalars[0]
    c.sums = sums
    if clipping.scale >= TINY:
        c.scale *= <real>clipping.scale
    if unit > 1:  # a unit belongs to the share that holds its first element
        last = min((last + unit - 1) // unit * unit, gradient_size(tensor))
        first = min((first + unit - 1) // unit * unit, last)
    if tensor.selection.index:
        update_rows(&c, clipping, tensor, first // inner, last // inner)
        return
    if unit == SCALE_BLOCK and clipping.scale >= TINY:
        first = step_packed_adam(c, tensor, first, last)
    if first < last:
        update_stretch(&c, clipping, tensor, Segment(first, last - first, first))


cdef inline bint has_first_values(const Tensor* tensor) noexcept nogil:
    """Whether a slot that does not start at zero was given values, as by a loaded state."""
    cdef Rule rule = tensor.rule[0]
    cdef RuleRow row
    cdef int itemsize
    describe_rule(&rule, &row)
    for slot in range(row.slot_count):
        if row.slots[slot].starts_at_x or row.slots[slot].start:
            itemsize = stored_size(tensor.precision.slots[slot], sizeof(real))
            for i in range(tensor.span.size * itemsize):
                if (<const char*>tensor.span.slots.arrays[slot])[i]:
                    return True
    return False


cdef void start_tensor(const Tensor* tensor) noexcept nogil:
    cdef Segment part = Segment(0, 0, 0)
    cdef Unpacked block
    if has_first_values(tensor):
        return
    while part.first < tensor.span.size:
        part.size = block_size(part.first, tensor.span.size)
        unpack_state(tensor, part, &block)
        start_slots(tensor.rule, &block.span)
        pack_state(tensor, part, &block, draw_noise(tensor.precision.seed, part.first, 0, 0, 0))
        part.first += part.size


cdef void tensor_answer(const Tensor* tensor, void* out) noexcept nogil:
    """Writes the rule's answer, which is not always x, in the format of the gradient."""
    cdef RuleAnswer answer = rule_kernels(tensor.rule.kind).answer if tensor.steps else NULL
    cdef Packed array = Packed(tensor.precision.gradient, out, NULL)
    cdef Segment part = Segment(0, 0, 0)
    cdef Unpacked block
    cdef real* values = buffer_of(&block, MOST_SLOTS + 1)
    while part.first < tensor.span.size:
        part.size = block_size(part.first, tensor.span.size)
        unpack_state(tensor, part, &block)
        if array.format == NATIVE:
            values = <real*>out + part.first
        memcpy(values, block.span.x, part.size * sizeof(real))
        if answer:
            answer(tensor.rule, values, &block.span)
        pack_block(array, part.first, part.size, values, to_nearest(), False)
        part.first += part.size
