# Arrays in any format, a block at a time. `first` is where a block begins, unless the format has
# 16 bits.

cdef inline int64_t block_size(int64_t first, int64_t end) noexcept nogil:
    """The elements from `first` to the end of its block, or to `end` if that is sooner."""
    return min(<int64_t>(SCALE_BLOCK - <uint64_t>first % SCALE_BLOCK), end - first)


cdef inline real* unpack_block(
    Packed array, int64_t first, int64_t size, real* buffer
) noexcept nogil:
    """Where the values lie: in the buffer, unless the array is of `real`s itself."""
    cdef const uint16_t* halves = <const uint16_t*>array.values
    if array.format == NATIVE:
        return <real*>array.values + first
    if has_scales(array.format):
        dequantize(
            array.format == SIGNED_BYTES, <const uint8_t*>array.values + first, buffer, size,
            array.scales[<uint64_t>first // SCALE_BLOCK],
        )
    elif array.format == BFLOAT16:
        for i in range(size):
            buffer[i] = from_bfloat16(halves[first + i])
    else:
        for i in range(size):
            buffer[i] = from_float16(halves[first + i])
    return buffer


cdef void pack_bytes(
    Packed array, int64_t first, int64_t size, const real* values, Dither dither, bint is_partial
) noexcept nogil:
    cdef uint8_t* codes = <uint8_t*>array.values + first
    cdef int32_t* scale = &array.scales[first // SCALE_BLOCK]
    if array.format == SIGNED_BYTES:
        scale[0] = quantize(True, values, codes, size, dither, scale if is_partial else NULL)
    else:
        scale[0] = quantize(False, values, codes, size, dither, scale if is_partial else NULL)


cdef inline void pack_block(
    Packed array, int64_t first, int64_t size, const real* values, Dither dither, bint is_partial
) noexcept nogil:
    """An array of `real`s has its values already. float16 is rounded to the nearest, as is all
    under a dither without a stride. `is_partial` says that only some of the values have changed."""
    cdef uint16_t* halves = <uint16_t*>array.values
    if has_scales(array.format):
        pack_bytes(array, first, size, values, dither, is_partial)
    elif array.format == BFLOAT16 and dither.stride:
        for i in range(size):
            halves[first + i] = to_bfloat16(<float>values[i], dither.phase >> 16)
            dither.phase += dither.stride
    elif array.format == BFLOAT16:
        for i in range(size):
            halves[first + i] = nearest_bfloat16(<float>values[i])
    elif array.format == FLOAT16:
        for i in range(size):
            halves[first + i] = to_float16(<float>values[i])


cdef void unpack(const Packed* array, int64_t size, void* values) noexcept nogil:
    cdef int64_t first = 0
    while first < size:
        unpack_block(array[0], first, block_size(first, size), <real*>values + first)
        first += SCALE_BLOCK


cdef void pack(const Packed* array, int64_t size, const void* values) noexcept nogil:
    """Rounds to the nearest."""
    cdef const real* block
    cdef int64_t count, first = 0
    while first < size:
        block, count = <const real*>values + first, block_size(first, size)
        if not (has_scales(array.format) and restore_codes(
            array.format == SIGNED_BYTES, block, <uint8_t*>array.values + first, count,
            &array.scales[first // SCALE_BLOCK],
        )):
            pack_block(array[0], first, count, block, to_nearest(), False)
        first += SCALE_BLOCK
