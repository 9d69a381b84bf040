"""Arrays in low precision. NumPy has no bfloat16, so a slot holds its bits as uint16."""

from gdcore._binding.buffers cimport readable, writable
from gdcore._binding.core cimport kernels_for
from gdcore._binding.rules cimport fill_rule
from gdcore._kernels.interface cimport (
    BFLOAT16,
    FLOAT16,
    NATIVE,
    SIGNED_BYTES,
    UNSIGNED_BYTES,
    Format,
    Packed,
    Rule,
    RuleRow,
    Slots,
    Spell,
    Tensor,
)
from gdcore._kernels.precision cimport block_count, has_scales, scale_count, slot_format
from libc.stdint cimport int32_t, int64_t
from libc.string cimport strcmp

import numpy as np

cdef dict DTYPES = {
    BFLOAT16: np.dtype(np.uint16),
    FLOAT16: np.dtype(np.float16),
    SIGNED_BYTES: np.dtype(np.int8),
    UNSIGNED_BYTES: np.dtype(np.uint8),
}
cdef dict FORMATS = {dtype: format for format, dtype in DTYPES.items()}
cdef dict FLOATS = {size: np.dtype(f"f{size}") for size in (4, 8)}


def slot_types(dict constants, int itemsize, int state_bits):
    """The dtype of each of a rule's slots, where the arithmetic has this item size."""
    cdef Rule rule
    cdef RuleRow row
    fill_rule(&rule, &row, constants, itemsize)
    return {
        each.name.decode(): DTYPES.get(slot_format(each.range, state_bits), FLOATS[itemsize])
        for each in row.slots[:row.slot_count]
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


cdef int fill_spells(Tensor* tensor, spells) except -1:
    cdef int64_t words = spell_words(tensor.span.size)
    if tensor.precision.x != NATIVE and not tensor.precision.master:
        tensor.precision.spells = <Spell*>writable("the spells", spells, np.uint32, words)
    return 0


def unpack(stored, scales, values):
    cdef int64_t size = values.size
    cdef Packed array = Packed(
        FORMATS[stored.dtype], <void*>readable("the state", stored, stored.dtype, size), NULL
    )
    if has_scales(array.format):
        array.scales = <int32_t*>readable(
            "the scales", required(scales), np.int32, scale_count(array.format, size)
        )
    cdef void* out = writable("the values", values, FLOATS[values.itemsize], size)
    kernels_for(values.itemsize).unpack(&array, size, out)


def pack(values, stored, scales):
    cdef int64_t size = values.size
    cdef Packed array = Packed(
        FORMATS[stored.dtype], writable("the state", stored, stored.dtype, size), NULL
    )
    array.scales = writable_scales(array.format, scales, size)
    cdef const void* given = readable("the values", values, FLOATS[values.itemsize], size)
    kernels_for(values.itemsize).pack(&array, size, given)


cdef object required(scales):
    if scales is None:
        raise ValueError("8-bit state needs its scales")
    return scales


cdef int32_t* writable_scales(Format format, scales, int64_t size) except? NULL:
    if not has_scales(format):
        return NULL
    return <int32_t*>writable("the scales", required(scales), np.int32, scale_count(format, size))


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


cdef int fill_state(Tensor* tensor, Slots* slots, const RuleRow* row, arrays) except -1:
    """Points at each slot, followed by its scales if it has 8 bits, and then at any master weights.

    The caller keeps the arrays alive.
    """
    cdef int64_t size = tensor.span.size
    cdef Format format
    cdef int i
    real, remaining = FLOATS[tensor.kernels.itemsize], iter(arrays)
    for i in range(row.slot_count):
        name, array = f"the {row.slots[i].name.decode()}", next(remaining, None)
        if array is None:
            raise ValueError(f"{row.name.decode()} keeps {row.slot_count} arrays; {name} is absent")
        format = NATIVE if array.dtype == np.float16 else FORMATS.get(array.dtype, NATIVE)
        slots.arrays[i] = writable(name, array, DTYPES.get(format, real), size)
        slots.itemsizes[i], tensor.precision.slots[i] = array.itemsize, format
        if has_scales(format):
            tensor.precision.scales[i] = writable_scales(format, next(remaining, None), size)
    slots.count = row.slot_count
    if tensor.precision.x != NATIVE:
        tensor.precision.master = writable("the master weights", next(remaining, None), real, size)
    if next(remaining, None) is not None:
        raise ValueError(f"{row.name.decode()} keeps {row.slot_count} arrays, and was given more")
    if tensor.precision.x == FLOAT16 and size and not tensor.precision.master:
        raise ValueError("float16 weights need master weights")
    return 0
