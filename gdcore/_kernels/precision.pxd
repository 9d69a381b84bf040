# The sizes of the formats, for the kernels and for whoever allocates their arrays.

from gdcore._kernels.interface cimport *
from libc.stdint cimport int64_t


cdef inline Format slot_format(SlotRange values, int state_bits) noexcept nogil:
    """`state_bits` is 16, 8, or 0 for full precision."""
    if state_bits == 0 or values == EXACT:
        return NATIVE
    if state_bits == 16:
        return BFLOAT16
    return SIGNED_BYTES if values == SIGNED else UNSIGNED_BYTES


cdef inline bint has_scales(Format format) noexcept nogil:
    return format == SIGNED_BYTES or format == UNSIGNED_BYTES


cdef inline int stored_size(Format format, int native_size) noexcept nogil:
    return native_size if format == NATIVE else 1 if has_scales(format) else 2


cdef inline int64_t block_count(int64_t size) noexcept nogil:
    return (size + SCALE_BLOCK - 1) // SCALE_BLOCK


cdef inline int64_t scale_count(Format format, int64_t size) noexcept nogil:
    return block_count(size) if has_scales(format) else 0
