# Arrays in low precision. NumPy has no bfloat16, so a slot holds its bits as uint16.

cdef dict DTYPES = {
    BFLOAT16: np.dtype(np.uint16),
    SIGNED_BYTES: np.dtype(np.int8),
    UNSIGNED_BYTES: np.dtype(np.uint8),
}
cdef dict FORMATS = {dtype: format for format, dtype in DTYPES.items()}


def slot_types(CompiledRule rule not None, int itemsize, int state_bits):
    """The dtype of each of a rule's slots, where the arithmetic has this item size."""
    return {
        each.name.decode(): DTYPES.get(slot_format(each.range, state_bits), FLOATS[itemsize])
        for each in rule.row.slots[:rule.row.slot_count]
    }


def scales_needed(dtype, int64_t size):
    """How many scales go with an array of state; None if its format has none."""
    cdef Format format = FORMATS.get(dtype, NATIVE)
    return scale_count(format, size) if has_scales(format) else None


def new_spells(int64_t size):
    """A blank record for an array of weights that are rounded stochastically."""
    return np.zeros(spell_words(size), np.uint32)


cdef int64_t spell_words(int64_t size) noexcept:
    return (1 + block_count(size)) * (sizeof(Spell) // sizeof(int32_t))


cdef Packed read_packed(str name, array, following, int itemsize, int64_t size) except *:
    """An array of state. If its format has scales, they are the next item of `following`."""
    if array is None:
        raise ValueError(f"{name} is absent")
    cdef Format format = FORMATS.get(array.dtype, NATIVE)
    cdef Packed packed = Packed(format, NULL, NULL)
    packed.values = <void*>readable(name, array, DTYPES.get(format, FLOATS[itemsize]), size)
    if has_scales(format):
        if (scales := next(following, None)) is None:
            raise ValueError("8-bit state needs its scales")
        packed.scales = <int32_t*>readable("the scales", scales, np.int32, block_count(size))
    return packed


def unpack(stored, scales, values):
    cdef Packed array = read_packed("the state", stored, iter([scales]), 4, values.size)
    cdef void* out = writable("the values", values, FLOATS[values.itemsize], values.size)
    kernels_for(values.itemsize).unpack(&array, values.size, out)


def pack(values, stored, scales):
    """Rounds the values to the nearest that the stored format has."""
    cdef Packed array = read_packed("the state", stored, iter([scales]), 4, values.size)
    cdef const void* given = readable("the values", values, FLOATS[values.itemsize], values.size)
    kernels_for(values.itemsize).pack(&array, values.size, given)


cdef bint read_format(const Py_buffer* view, Format* format) noexcept:
    """Whether a buffer holds weights or gradients that the kernels read.

    NumPy marks the format of an unaligned or byte-swapped array, so those do not.
    """
    if strcmp(view.format, "f") == 0 or strcmp(view.format, "d") == 0:
        format[0] = NATIVE
    elif strcmp(view.format, "T{H:bfloat16:}") == 0:
        format[0] = BFLOAT16
    elif strcmp(view.format, "e") == 0:
        format[0] = FLOAT16
    else:
        return False
    return True
