# Adam on whole blocks with bfloat16 weights or state. The conversions are inside its loop, where
# they run while the divider is busy, and the prefetches are spread through it, so that memory is
# read at an even pace. The bits are those of the general loop, in `unpacked.pyx`.

cdef enum:
    CHUNK = 64  # elements between prefetches, since a loop that holds one is not vectorized
    PREFETCH_AHEAD = 2048  # bytes; the next block's bfloat16 weights must be there to be hashed

cdef struct Pair:
    real even, odd

cdef struct Stepped:
    real x, m, s


cdef inline void prefetch_chunk(Format format, const void* array, int64_t i) noexcept nogil:
    """The one that lies `PREFETCH_AHEAD` after element i."""
    cdef int line, itemsize = stored_size(format, sizeof(real))
    cdef uintptr_t start = <uintptr_t>array + i * itemsize + PREFETCH_AHEAD
    for line in range(CHUNK * itemsize // CACHE_LINE):
        prefetch_near(<const void*>(start + line * CACHE_LINE))


cdef inline void prefetch_chunks(
    Format weights, Format moments, const Span* span, int64_t i
) noexcept nogil:
    prefetch_chunk(weights, span.x, i)
    prefetch_chunk(weights, span.gradient, i)
    prefetch_chunk(moments, span.slots.arrays[0], i)
    prefetch_chunk(moments, span.slots.arrays[1], i)


cdef inline Stepped adam_step(const Coefficients* c, real x, real g, real m, real s) noexcept nogil:
    cdef real state[2]
    state[0], state[1] = m, s
    x = adam(c, x, seen_gradient(c, g, x), &state[0])
    return Stepped(x, state[0], state[1])


cdef inline Pair read_pair(Format format, const void* array, int64_t i) noexcept nogil:
    """As the halves of one word, neighbours in bfloat16 need no lanes shuffled."""
    cdef uint32_t word
    if format == NATIVE:
        return Pair((<const real*>array)[i], (<const real*>array)[i + 1])
    memcpy(&word, <const uint16_t*>array + i, sizeof(word))
    return Pair(from_bfloat16(word), bits_float(word & 0xFFFF0000U))


cdef inline void write_pair(
    Format format, void* array, int64_t i, real even, real odd, Dither dither, int offset
) noexcept nogil:
    if format == NATIVE:
        (<real*>array)[i], (<real*>array)[i + 1] = even, odd
        return
    cdef uint32_t low = to_bfloat16(<float>even, phase_at(dither, offset) >> 16)
    cdef uint32_t word = low | to_bfloat16(<float>odd, phase_at(dither, offset + 1) >> 16) << 16
    memcpy(<uint16_t*>array + i, &word, sizeof(word))


cdef inline void adam_on_pairs(
    const Coefficients* c, Format weights, Format moments, Noise noise, int64_t first,
    Unaliased x, Unaliased gradient, Unaliased m, Unaliased s,
) noexcept nogil:
    cdef Pair points, slopes, means, squares
    cdef Stepped even, odd
    cdef int64_t i
    cdef int j
    for j in range(CHUNK // 2):
        i = first + 2 * j
        points, slopes = read_pair(weights, x, i), read_pair(weights, gradient, i)
        means, squares = read_pair(moments, m, i), read_pair(moments, s, i)
        even = adam_step(c, points.even, slopes.even, means.even, squares.even)
        odd = adam_step(c, points.odd, slopes.odd, means.odd, squares.odd)
        write_pair(weights, x, i, even.x, odd.x, weights_dither(noise, first), 2 * j)
        write_pair(moments, m, i, even.m, odd.m, slot_dither(noise, 0, first), 2 * j)
        write_pair(moments, s, i, even.s, odd.s, slot_dither(noise, 1, first), 2 * j)


cdef inline Noise block_noise(Format weights, const Tensor* tensor, int64_t first) noexcept nogil:
    cdef real slope = read_pair(weights, tensor.span.gradient, first).even
    return noise_at(tensor, weights != NATIVE, first, SCALE_BLOCK, slope)


cdef inline void adam_in_halves(
    Coefficients c, Format weights, Format moments, Tensor tensor, int64_t first, int64_t end
) noexcept nogil:
    """The formats are constants. No store can reach the tensor's copy, so it is read only once."""
    cdef void* m = tensor.span.slots.arrays[0]
    cdef void* s = tensor.span.slots.arrays[1]
    cdef void* gradient = <void*>tensor.span.gradient
    cdef Noise noise, following = block_noise(weights, &tensor, first)
    while first < end:
        noise = following
        if first + SCALE_BLOCK < end:  # a block early, so that the loop never waits for the hash
            following = block_noise(weights, &tensor, first + SCALE_BLOCK)
        for _ in range(SCALE_BLOCK // CHUNK):
            prefetch_chunks(weights, moments, &tensor.span, first)
            adam_on_pairs(&c, weights, moments, noise, first, tensor.span.x, gradient, m, s)
            first += CHUNK
        if weights != NATIVE:
            note_movement(&tensor, first - SCALE_BLOCK, SCALE_BLOCK)


cdef int64_t step_packed_adam(
    Coefficients c, const Tensor* tensor, int64_t first, int64_t last
) noexcept nogil:
    """Steps whole blocks, if the rule and formats have a loop here. Returns where it stopped."""
    cdef const Precision* stored = &tensor.precision
    cdef int64_t end = last - (last - first) % SCALE_BLOCK
    cdef uint16_t one = 1
    if sizeof(real) != 4 or not (<uint8_t*>&one)[0]:  # the pairs are little-endian
        return first
    if rule_kernels(c.rule.kind).apply != apply_adam or c.rule.amsgrad or stored.master:
        return first
    if stored.x != stored.gradient or first == end:
        return first
    c.l1_form, c.slot_count = NO_L1, 2
    fold_bias_corrections(&c)
    if stored.x == NATIVE and stored.slots[0] == stored.slots[1] == BFLOAT16:
        adam_in_halves(c, NATIVE, BFLOAT16, tensor[0], first, end)
    elif stored.x == BFLOAT16 and stored.slots[0] == stored.slots[1] == NATIVE:
        adam_in_halves(c, BFLOAT16, NATIVE, tensor[0], first, end)
    elif stored.x == stored.slots[0] == stored.slots[1] == BFLOAT16:
        adam_in_halves(c, BFLOAT16, BFLOAT16, tensor[0], first, end)
    else:
        return first
    return end
